package pgcatalog

import (
	"context"
	"database/sql"
	_ "embed"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

var (
	//go:embed dependants.sql
	dependantsQuery string
	//go:embed dependencies.sql
	dependenciesQuery string
)

// Dependant is an object that keeps a column's type from changing, or that would
// be lost with one that does. It is dropped before the change and created after.
type Dependant struct {
	// Label is for people, such as "view public.sales".
	Label string
	// Kind is view, matview, function, rule, trigger, policy, index, statistics, constraint or generated.
	Kind string
	// Drop is empty if gormflake cannot create the object again.
	Drop string
	// Create also restores its owner, grants, comments and options.
	Create []string
	Owned  bool
	// Owner is the role that owns a view or function, as SQL spells it.
	Owner string
	// Users are the objects that depend on it directly. Only DependantsOfTables fills it.
	Users []*Dependant
}

// Graph is the database's dependencies. Its keys are as in dependencies.sql.
type Graph struct {
	Objects map[string]*Dependant
	users   map[string][]string // of an object or a column
}

// ColumnKey returns a column's key in the Graph.
func ColumnKey(rel Relation, column string) string {
	return fmt.Sprintf("column:%d:%d", rel.OID, rel.columns[column])
}

// DependantsOfTables returns what has to be dropped before tables can be replaced, in an order in which it can
// be. That leaves out their indexes, constraints, statistics and sequences. The search path of tx must be pg_catalog.
func DependantsOfTables(ctx context.Context, tx *sql.Tx, tables []int64) ([]*Dependant, error) {
	g, _, err := readGraph(ctx, tx, tables, nil)
	if err != nil {
		return nil, err
	}
	for key, d := range g.Objects {
		for _, user := range g.users[key] {
			if g.Objects[user] != nil {
				d.Users = append(d.Users, g.Objects[user])
			}
		}
	}
	return g.DependantsOf("replaced"), nil
}

// readGraph also returns the statements that create the objects. only, if set, is an array of the OIDs to read.
func readGraph(ctx context.Context, tx *sql.Tx, replaced []int64, only *string) (
	g *Graph, definitions []string, err error,
) {
	argument, _ := json.Marshal(append([]int64{}, replaced...)) // plain data
	g = &Graph{Objects: map[string]*Dependant{}, users: map[string][]string{}}
	var user, used, label string
	err = engine.Query(ctx, tx, dependenciesQuery, []any{&user, &used, &label}, func() {
		g.users[used] = append(g.users[used], user)
		g.Objects[user] = &Dependant{Label: label}
	}, string(argument), only)
	if err != nil {
		return nil, nil, err
	}
	var d Dependant
	var name string
	var create List[string]
	row := []any{&user, &name, &d.Kind, &d.Owned, &d.Owner, &d.Drop, &create}
	err = engine.Query(ctx, tx, dependantsQuery, row, func() {
		if found := g.Objects[user]; found != nil && !schema.Own(name) {
			d.Label, d.Create = found.Label, create
			*found = d
			definitions = append(definitions, fingerprinted(create)...)
		} else {
			delete(g.Objects, user)
		}
	}, only)
	return g, definitions, err
}

var roleChange = regexp.MustCompile(`^SET LOCAL ROLE (("[^"]*")+|\w+); |; SET LOCAL ROLE (("[^"]*")+|\w+)$`)

// fingerprinted leaves out labels and grantors, which the fingerprints of saved plans do not cover.
func fingerprinted(create []string) (statements []string) {
	for _, statement := range create {
		if !strings.HasPrefix(statement, "SECURITY LABEL ") {
			statements = append(statements, roleChange.ReplaceAllString(statement, ""))
		}
	}
	return statements
}

// findObstacles marks the narrow columns on which something depends that gormflake cannot recreate.
func (r *reader) findObstacles(ctx context.Context) error {
	g, definitions, err := readGraph(ctx, r.tx, nil, nil)
	if err != nil {
		return err
	}
	r.Graph, r.Others = g, append(r.Others, definitions...)
	for _, t := range r.Tables {
		rel := r.Relations[t.Name]
		for _, c := range t.Columns {
			if c.Kind != schema.Integer || c.Wide || c.Obstacle != "" {
				continue
			}
			all := g.DependantsOf(fmt.Sprintf("table:%d", rel.OID), ColumnKey(rel, c.Name))
			if i := slices.IndexFunc(all, func(d *Dependant) bool { return d.Drop == "" }); i >= 0 {
				c.Obstacle = all[i].Label +
					" depends on it, and gormflake cannot recreate that: drop it, migrate, and create it again"
			}
		}
	}
	return nil
}

// DependantsOf returns whatever depends on the keys, however indirectly, in an
// order in which it can be dropped. The reverse order creates it.
func (g *Graph) DependantsOf(keys ...string) (order []*Dependant) {
	seen := map[string]bool{}
	var visit func(key string)
	visit = func(key string) {
		for _, user := range g.users[key] {
			if d := g.Objects[user]; d != nil && !seen[user] {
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

// DependantsOf returns what stands in the way of a group's changes, in an order
// in which it can be dropped.
func (db *Database) DependantsOf(g *engine.Group) []*Dependant {
	var keys []string
	for _, r := range g.Retypes {
		keys = append(keys, ColumnKey(db.Relations[r.Name], r.Column))
	}
	return db.Graph.DependantsOf(keys...)
}
