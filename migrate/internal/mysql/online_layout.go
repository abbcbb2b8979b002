package mysql

import (
	"context"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// layout is all that a widening knows of the schema. The journal stores it,
// because after the swap the schema no longer tells.
type layout struct {
	// Prefix starts the name of everything that the widening creates.
	Prefix string `json:"prefix"`
	// Tables are those that get a shadow, parents first as far as cycles allow.
	Tables []shadowed `json:"tables"`
	// Parents are the other tables that they refer to.
	Parents []string `json:"parents,omitempty"`
	// Scopes are what a log entry can name. The first are the Tables' primary keys.
	Scopes  []scope `json:"scopes"`
	Watches []watch `json:"watches,omitempty"`
}

// shadowed is a table with its shadow.
type shadowed struct {
	Name   string `json:"name"`
	Shadow string `json:"shadow"`
	// Old is the table's name after the swap.
	Old string `json:"old"`
	// Digest changes with the table's definition, and not with its counter.
	Digest string `json:"digest"`
	// Columns are those that are not generated, and Terms what each adds to a checksum.
	Columns []string `json:"columns"`
	Terms   []string `json:"terms"`
	// Changes turn an empty likeness of the table into the shadow. Each is one ALTER's clauses.
	Changes  []string      `json:"changes,omitempty"`
	Links    []link        `json:"links,omitempty"`
	Triggers []userTrigger `json:"triggers,omitempty"`
}

// link is a foreign key of a shadowed table.
type link struct {
	Name string `json:"name"`
	// Interim is its name on the shadow. A foreign key's name is unique in its database.
	Interim string `json:"interim"`
	// Clause follows the name in a definition. ShadowClause refers to the parent's
	// shadow, and is empty if the parent has none.
	Clause       string `json:"clause"`
	ShadowClause string `json:"shadowClause,omitempty"`
	// Anchor is set if the parent's rows can vanish by a cascade and pass it on: see anchor.
	Anchor *anchor `json:"anchor,omitempty"`
}

func prefixOf(g *engine.Group) string {
	return fmt.Sprintf("gormflake_%.4x_", sha256.Sum256([]byte(g.Name().String())))
}

// The swap on MariaDB needs the log's name to sort before all others under the prefix.
func (l *layout) log() string    { return l.Prefix + "log" }
func (l *layout) sentry() string { return l.Prefix + "sentry" }

func (l *layout) index(table string) int {
	return slices.IndexFunc(l.Tables, func(t shadowed) bool { return t.Name == table })
}

func (l *layout) names() []schema.Name {
	return tableNames(mapped(l.Tables, func(t shadowed) string { return t.Name })...)
}

// locked returns the user's tables that the swap locks.
func (l *layout) locked() []schema.Name { return append(l.names(), tableNames(l.Parents...)...) }

func unsupported(format string, args ...any) error {
	return engine.Unsupported(fmt.Sprintf(format, args...))
}

// layOut returns the layout for a group's changes, or why there is none.
func (e *Engine) layOut(ctx context.Context, c *schema.Catalog, g *engine.Group) (layout, error) {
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
		l.Tables = append(l.Tables, shadowed{Name: name.Table, Shadow: fmt.Sprint(l.Prefix, "new_", i), Old: fmt.Sprint(l.Prefix, "old_", i)})
	}
	types, err := e.keyTypes(ctx, names)
	if err != nil {
		return l, err
	}
	for i, name := range names {
		if _, err := l.addScope(types, i, c.Table(name).PrimaryKey); err != nil {
			return l, err
		}
		if err := e.describe(ctx, &l, c, &l.Tables[i], g.RetypesOf(c.Table(name))); err != nil {
			return l, err
		}
	}
	return l, l.addWatches(c, types)
}

var (
	// innoDB finds the engine and the counter among a table's options.
	innoDB = regexp.MustCompile(`^(\)(?: /\*!.*?\*/)? ENGINE=InnoDB)(?: AUTO_INCREMENT=(\d+))?`)
	// unfit matches what a shadow would lose (the first two), what makes every ALTER copy
	// the table (the next two), and what keeps a row from being copied again under a lock.
	unfit = regexp.MustCompile(`DATA DIRECTORY|SYSTEM VERSIONING|UNIQUE KEY .* USING HASH|WITHOUT OVERLAPS|FTS_DOC_ID|\b(nextval|lastval|setval)\(`)
	// keyPrefix matches the length of an indexed prefix.
	keyPrefix = regexp.MustCompile("`\\(\\d+\\)")
)

func (d *definition) digest() string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(joined(d.Items, ",", item.String)+innoDB.ReplaceAllString(d.Tail, "$1"))))
}

// counter returns the table's next auto-increment value, or "" if that is 1 or there is none.
func (d *definition) counter() string {
	if m := innoDB.FindStringSubmatch(d.Tail); m != nil {
		return m[2]
	}
	return ""
}

// constraints returns the names of the constraints of a kind, FOREIGN or CHECK, and what follows each.
func (d *definition) constraints(kind string) (names []string, clauses []item) {
	for _, it := range d.Items {
		if len(it) > 4 && it[0] == "CONSTRAINT" && it[4] == kind {
			names, clauses = append(names, unquote(it[2])), append(clauses, it[4:])
		}
	}
	return names, clauses
}

func (e *Engine) describe(ctx context.Context, l *layout, c *schema.Catalog, t *shadowed, retypes []engine.Retype) error {
	table := c.Table(schema.Name{Table: t.Name})
	d, err := e.definition(ctx, table.Name)
	if err != nil {
		return err
	}
	code := slices.DeleteFunc(token.FindAllString(joined(d.Items, "\n", item.String)+d.Tail, -1), func(t string) bool { return t[0] == '\'' })
	switch option := unfit.FindString(item(code).String()); {
	case !innoDB.MatchString(d.Tail):
		return unsupported("%s is not an InnoDB table", t.Name)
	case option != "":
		return unsupported("the definition of %s has %s", t.Name, strings.TrimSuffix(option, "("))
	case keyPrefix.MatchString(d.find("PRIMARY KEY").String()):
		return unsupported("the primary key of %s holds only the start of a column", t.Name)
	}
	t.Digest = d.digest()
	for _, column := range table.Columns {
		if column.Generated == "" {
			t.Columns, t.Terms = append(t.Columns, column.Name), append(t.Terms, checksumTerm(column))
		}
	}
	var changes []string
	for _, r := range retypes {
		if column := c.Column(r.ColumnName); column != nil {
			clause, err := e.modify(ctx, column, r.Type, column.Counter != nil)
			if err != nil {
				return err
			}
			changes = append(changes, clause)
		}
	}
	changes = append(changes, d.rebuildFunctional(retypes)...)
	keepIndexes, err := e.describeLinks(ctx, l, c, t)
	if err != nil {
		return err
	}
	dropChecks, addChecks, err := e.describeChecks(d, t)
	if err != nil {
		return err
	}
	for _, clauses := range [][]string{append(keepIndexes, dropChecks...), append(changes, addChecks...)} {
		if len(clauses) > 0 {
			t.Changes = append(t.Changes, strings.Join(clauses, ", "))
		}
	}
	t.Triggers, err = e.userTriggers(ctx, t)
	return err
}

// madeUp matches a foreign key's name that the server made up, and changes with the table's.
var madeUp = regexp.MustCompile(`^(\w+)(_ibfk_\d+)$`)

// describeLinks fills t.Links, and returns the clauses that keep their indexes as they are.
func (e *Engine) describeLinks(ctx context.Context, l *layout, c *schema.Catalog, t *shadowed) (keepIndexes []string, err error) {
	for _, fk := range c.ForeignKeys {
		if fk.Table != (schema.Name{Table: t.Name}) {
			continue
		}
		if fk.Dropped || c.Table(fk.Parent) == nil || fk.Parent.Schema != "" {
			return nil, unsupported("the foreign key %s of %s refers to %s, which is in another database or missing", fk.Name, t.Name, fk.Parent)
		}
		defined, clauses, err := e.dropForeignKey(ctx, *fk)
		if err != nil {
			return nil, err
		}
		for _, clause := range clauses[1:] {
			if !slices.Contains(keepIndexes, clause) {
				keepIndexes = append(keepIndexes, clause)
			}
		}
		clause := item(token.FindAllString(defined.Definition, -1)[4:])
		k := link{Name: fk.Name, Interim: fmt.Sprint(t.Shadow, "_fk_", len(t.Links)), Clause: clause.String()}
		if m := madeUp.FindStringSubmatch(fk.Name); m != nil && m[1] == t.Name {
			k.Interim = t.Shadow + m[2]
		}
		if parent := l.index(fk.Parent.Table); parent >= 0 {
			clause[slices.Index(clause, "REFERENCES")+2] = quote(l.Tables[parent].Shadow)
			k.ShadowClause = clause.String()
		} else if !slices.Contains(l.Parents, fk.Parent.Table) {
			l.Parents = append(l.Parents, fk.Parent.Table)
		}
		t.Links = append(t.Links, k)
	}
	return keepIndexes, nil
}

// describeChecks returns the clauses that name a shadow's CHECK constraints. On MySQL such
// a name is unique in its database, and only RENAME TABLE changes one without a copy.
func (e *Engine) describeChecks(d *definition, t *shadowed) (drops, adds []string, err error) {
	if e.s.Dialect == dialect.MariaDB {
		return nil, nil, nil
	}
	names, clauses := d.constraints("CHECK")
	for i, name := range names {
		suffix, ok := strings.CutPrefix(name, t.Name+"_chk_")
		if !ok || len(t.Shadow+"_chk_"+suffix) > 64 {
			return nil, nil, unsupported("MySQL can give the CHECK constraint %s of %s its name back only by a locked copy", name, t.Name)
		}
		drops = append(drops, "DROP CHECK "+quote(fmt.Sprint(t.Shadow, "_chk_", i+1)))
		adds = append(adds, "ADD CONSTRAINT "+quote(t.Shadow+"_chk_"+suffix)+" "+clauses[i].String())
	}
	return drops, adds, nil
}
