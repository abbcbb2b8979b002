package postgres

import (
	"context"
	_ "embed"
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

var (
	//go:embed dependants.sql
	dependantsQuery string
	//go:embed dependencies.sql
	dependenciesQuery string
)

// dependant is an object that keeps a column's type from changing, or that would
// be lost with one that does. It is dropped before the change and created after.
type dependant struct {
	// Label is for people, such as "view public.sales".
	Label string
	// Kind is view, matview, function, rule, trigger, policy, index, statistics, constraint or generated.
	Kind string
	// Drop is empty if gormflake cannot create the object again.
	Drop string
	// Create also restores its owner, grants, comments and options.
	Create []string
	owned  bool
}

// graph is the database's dependencies. Its keys are as in dependencies.sql.
type graph struct {
	objects map[string]*dependant
	users   map[string][]string // of an object or a column
}

func columnKey(rel relation, column string) string {
	return fmt.Sprintf("column:%d:%d", rel.oid, rel.columns[column])
}

func (r *reader) graph(ctx context.Context) error {
	g := &graph{objects: map[string]*dependant{}, users: map[string][]string{}}
	r.dependants = g
	var user, used, label string
	err := engine.Query(ctx, r.tx, dependenciesQuery, []any{&user, &used, &label}, func() {
		g.users[used] = append(g.users[used], user)
		g.objects[user] = &dependant{Label: label}
	})
	if err != nil {
		return err
	}
	var d dependant
	var name string
	var create list[string]
	err = engine.Query(ctx, r.tx, dependantsQuery, []any{&user, &name, &d.Kind, &d.owned, &d.Drop, &create}, func() {
		if found := g.objects[user]; found != nil && !schema.Own(name) {
			d.Label, d.Create = found.Label, create
			*found = d
			r.Others = append(r.Others, create...)
		} else {
			delete(g.objects, user)
		}
	})
	for _, t := range r.Tables {
		for _, c := range t.Columns {
			if c.Kind != schema.Integer || c.Wide || c.Obstacle != "" {
				continue
			}
			all := g.dependantsOf(fmt.Sprintf("table:%d", r.relations[t.Name].oid), columnKey(r.relations[t.Name], c.Name))
			if i := slices.IndexFunc(all, func(d *dependant) bool { return d.Drop == "" }); i >= 0 {
				c.Obstacle = all[i].Label + " depends on it, and gormflake cannot recreate that: drop it, migrate, and create it again"
			}
		}
	}
	return err
}

// dependantsOf returns whatever depends on the keys, however indirectly, in an
// order in which it can be dropped. The reverse order creates it.
func (g *graph) dependantsOf(keys ...string) (order []*dependant) {
	seen := map[string]bool{}
	var visit func(key string)
	visit = func(key string) {
		for _, user := range g.users[key] {
			if d := g.objects[user]; d != nil && !seen[user] {
				seen[user] = true
				visit(user)
				order = append(order, d)
			}
		}
	}
	for _, key := range keys {
		visit(key)
	}
	return order
}

// dependantsOf returns what stands in the way of a group's changes, in an order
// in which it can be dropped.
func (e *Engine) dependantsOf(g *engine.Group) []*dependant {
	var keys []string
	for _, r := range g.Retypes {
		keys = append(keys, columnKey(e.relations[r.Name], r.Column))
	}
	return e.dependants.dependantsOf(keys...)
}
