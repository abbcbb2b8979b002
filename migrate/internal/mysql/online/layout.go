package online

import (
	"context"
	"crypto/sha256"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/mysql/ddl"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// layout is all that a widening knows of the schema. The journal stores it,
// because after the swap the schema no longer tells.
type layout struct {
	Prefix   string     `json:"prefix"`            // starts the name of everything that the widening creates
	Tables   []shadowed `json:"tables"`            // parents first, as far as cycles allow
	Parents  []string   `json:"parents,omitempty"` // the other tables that they refer to
	Scopes   []scope    `json:"scopes"`            // the first are the primary keys of Tables, in that order
	Cascades []cascade  `json:"watches,omitempty"`
}

// shadowed is a table with its shadow.
type shadowed struct {
	Name        string        `json:"name"`
	Shadow      string        `json:"shadow"`
	Old         string        `json:"old"`               // the table's name after the swap
	Digest      string        `json:"digest"`            // of its definition
	Columns     []string      `json:"columns"`           // those that are not generated
	Terms       []string      `json:"terms"`             // what each column adds to a checksum
	Changes     []string      `json:"changes,omitempty"` // the clauses of each ALTER after CREATE TABLE ... LIKE
	ForeignKeys []foreignKey  `json:"links,omitempty"`
	Triggers    []userTrigger `json:"triggers,omitempty"`
}

// foreignKey is a foreign key of a shadowed table.
type foreignKey struct {
	Name         string       `json:"name"`
	Interim      string       `json:"interim"`                // its name on the shadow: names are unique in a database
	Clause       string       `json:"clause"`                 // what follows the name in a definition
	ShadowClause string       `json:"shadowClause,omitempty"` // the same with the parent's shadow, if there is one
	ParentCheck  *parentCheck `json:"anchor,omitempty"`
}

func prefixOf(g *engine.Group) string {
	return fmt.Sprintf("gormflake_%.4x_", sha256.Sum256([]byte(g.Name().String())))
}

// same compares by value. An empty list in a layout must be nil, which is how the journal gives it back.
func (l *layout) same(other layout) bool { return reflect.DeepEqual(*l, other) }

// The swap on MariaDB needs the log's name to sort before all others under the prefix.
func (l *layout) log() string    { return l.Prefix + "log" }
func (l *layout) sentry() string { return l.Prefix + "sentry" }

func (l *layout) index(table string) int {
	return slices.IndexFunc(l.Tables, func(t shadowed) bool { return t.Name == table })
}

func (l *layout) names() []schema.Name {
	return ddl.Map(l.Tables, func(t shadowed) schema.Name { return named(t.Name) })
}

func (l *layout) shadowsAndLog() []string {
	return append(ddl.Map(l.Tables, func(t shadowed) string { return t.Shadow }), l.log())
}

// locked returns the tables that the swap locks: the user's, and then the given ones of its own.
func (l *layout) locked(own ...string) []schema.Name {
	return slices.Concat(l.names(), ddl.Map(l.Parents, named), ddl.Map(own, named))
}

// named returns the name of a table in the session's database.
func named(table string) schema.Name { return schema.Name{Table: table} }

func quote(name string) string { return ddl.Quote(name) }

// layOut returns the layout for a group's changes, or why there is none.
func (s Server) layOut(ctx context.Context, c *schema.Catalog, g *engine.Group) (layout, error) {
	l := layout{Prefix: prefixOf(g)}
	names := toShadow(c, g.Names())
	for i, name := range names {
		switch t := c.Table(name); {
		case t == nil:
			return l, unsupported("a foreign key refers to %s, which does not exist", name)
		case name.Schema != "":
			return l, unsupported("%s is in another database", name)
		case t.Partitioned:
			return l, unsupported("%s is partitioned", name)
		case len(t.PrimaryKey) == 0:
			return l, unsupported("%s has no primary key", name)
		}
		shadow, old := fmt.Sprint(l.Prefix, "new_", i), fmt.Sprint(l.Prefix, "old_", i)
		l.Tables = append(l.Tables, shadowed{Name: name.Table, Shadow: shadow, Old: old})
	}
	types, err := s.keyTypes(ctx, l)
	if err != nil {
		return l, err
	}
	for i, name := range names {
		if _, err := l.addScope(types, i, c.Table(name).PrimaryKey); err != nil {
			return l, err
		}
		if err := s.describe(ctx, &l, c, g, &l.Tables[i]); err != nil {
			return l, err
		}
	}
	return l, l.addCascades(c, types)
}

var unsupportedOption = regexp.MustCompile(`DATA DIRECTORY|SYSTEM VERSIONING` + // a shadow would lose these
	`|UNIQUE KEY .* USING HASH|WITHOUT OVERLAPS` + // these make every ALTER copy the table
	`|FTS_DOC_ID|\b(nextval|lastval|setval)\(`) // these keep a row from being copied again under a lock

// describe fills in all of t but its names.
func (s Server) describe(ctx context.Context, l *layout, c *schema.Catalog, g *engine.Group, t *shadowed) error {
	table := c.Table(named(t.Name))
	d, err := s.Definitions.Get(ctx, table.Name)
	if err != nil {
		return err
	}
	switch option := unsupportedOption.FindString(d.WithoutStrings()); {
	case !d.IsInnoDB():
		return unsupported("%s is not an InnoDB table", t.Name)
	case option != "":
		return unsupported("the definition of %s has %s", t.Name, strings.TrimSuffix(option, "("))
	case d.HasPrefixInPrimaryKey():
		return unsupported("the primary key of %s holds only the start of a column", t.Name)
	}
	t.Digest = d.Digest()
	for _, column := range table.Columns {
		if column.Generated == "" {
			t.Columns, t.Terms = append(t.Columns, column.Name), append(t.Terms, checksumTerm(column))
		} else if _, stored := d.Generation(column.Name); stored { // a writer's settings may give it another value
			t.Terms = append(t.Terms, checksumTerm(column))
		}
	}
	second, err := s.Definitions.Retype(ctx, g, table)
	if err != nil {
		return err
	}
	first, err := s.addForeignKeys(ctx, l, c, t)
	if err != nil {
		return err
	}
	// On MySQL a CHECK constraint's name is unique in its database, and only RENAME TABLE changes one without
	// a copy. So the shadow's constraints get the names that the RENAME will turn into the table's.
	if !s.OnMariaDB() {
		for i, check := range d.Constraints("CHECK") {
			suffix, generated := strings.CutPrefix(check.Name, t.Name+"_chk_")
			if check.Name == ddl.GuardName(t.Name) {
				suffix, generated = ddl.SwappedGuard, true
			}
			if !generated || len(t.Shadow+"_chk_"+suffix) > 64 {
				return unsupported("MySQL can give the CHECK constraint %s of %s its name back only by a locked copy",
					check.Name, t.Name)
			}
			first = append(first, "DROP CHECK "+quote(fmt.Sprint(t.Shadow, "_chk_", i+1)))
			second = append(second, addConstraint(t.Shadow+"_chk_"+suffix, check.Clause.String()))
		}
	}
	for _, clauses := range [][]string{first, second} {
		if len(clauses) > 0 {
			t.Changes = append(t.Changes, strings.Join(clauses, ", "))
		}
	}
	t.Triggers, err = s.userTriggers(ctx, t)
	return err
}

func addConstraint(name, clause string) string { return "ADD CONSTRAINT " + quote(name) + " " + clause }

// generatedName matches a foreign key's name that the server chose, and changes with the table's.
var generatedName = regexp.MustCompile(`^(\w+)(_ibfk_\d+)$`)

// addForeignKeys fills t.ForeignKeys, and returns the clauses that keep their indexes as they are.
func (s Server) addForeignKeys(ctx context.Context, l *layout, c *schema.Catalog, t *shadowed) ([]string, error) {
	var keepIndexes []string
	for _, fk := range c.ForeignKeys {
		if fk.Table != named(t.Name) {
			continue
		}
		if fk.Dropped || c.Table(fk.Parent) == nil || fk.Parent.Schema != "" {
			return nil, unsupported("the foreign key %s of %s refers to %s, which is in another database or missing",
				fk.Name, t.Name, fk.Parent)
		}
		constraint, clauses, err := s.Definitions.ForeignKey(ctx, fk)
		if err != nil {
			return nil, err
		}
		keepIndexes = ddl.AppendNew(keepIndexes, clauses...)
		interim := fmt.Sprint(t.Shadow, "_fk_", len(t.ForeignKeys))
		if m := generatedName.FindStringSubmatch(fk.Name); m != nil && m[1] == t.Name {
			interim = t.Shadow + m[2]
		}
		k := foreignKey{Name: fk.Name, Interim: interim, Clause: constraint.Clause.String()}
		if parent := l.index(fk.Parent.Table); parent >= 0 {
			k.ShadowClause = constraint.WithParent(l.Tables[parent].Shadow)
		} else {
			l.Parents = ddl.AppendNew(l.Parents, fk.Parent.Table)
		}
		t.ForeignKeys = append(t.ForeignKeys, k)
	}
	return keepIndexes, nil
}
