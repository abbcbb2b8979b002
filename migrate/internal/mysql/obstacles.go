package mysql

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// obstruct says why a column cannot be widened, if it would have to be.
func obstruct(c *schema.Column, why string) {
	if c != nil && c.Kind == schema.Integer && !c.Wide {
		c.Obstacle = why
	}
}

// markDangling finds the columns that a foreign key ties to a table which is gone or
// hidden from this user. Only MySQL can widen one, and only if the table is really gone.
func (e *Engine) markDangling(c *schema.Catalog) {
	for _, fk := range c.ForeignKeys {
		if c.Table(fk.Parent) != nil || schema.Own(fk.Parent.Table) || e.s.Dialect == dialect.MySQL && fk.Parent.Schema == "" {
			continue
		}
		for _, name := range fk.Columns {
			obstruct(c.Column(schema.ColumnName{Name: fk.Table, Column: name}), fmt.Sprintf(
				"its foreign key %s refers to %s, which does not exist or is hidden from this user: drop that key, or grant privileges on the table",
				fk.Name, fk.Parent))
		}
	}
}

// markSequenceUsers finds the tables that MariaDB cannot alter under LOCK TABLES, even with the sequence locked.
func (r *reader) markSequenceUsers(ctx context.Context) error {
	var table, column string
	return engine.Query(ctx, r.conn, "SELECT table_name, column_name FROM information_schema.columns WHERE table_schema = "+r.in+
		" AND column_default REGEXP '(next|last|set)val[(]`'", []any{&table, &column}, func() {
		if t := r.table(table); t != nil {
			for _, c := range t.Columns {
				obstruct(c, fmt.Sprintf("the default of %s.%s uses a sequence, and MariaDB cannot alter such a table while it is locked: "+
					"drop that default, migrate, and set it again", t.Name, column))
			}
		}
	})
}

var unionMember = regexp.MustCompile("(?:(`(?:[^`]|``)+`)\\.)?(`(?:[^`]|``)+`)")

// markProxies finds the tables that only stand for others, and the members of
// MERGE tables. To change one side alone would break the other.
func (e *Engine) markProxies(ctx context.Context, r *reader) error {
	var name, storage string
	proxies := map[*schema.Table]string{}
	err := engine.Query(ctx, r.conn, "SELECT table_name, UPPER(engine) FROM information_schema.tables WHERE table_schema = "+r.in+
		" AND UPPER(engine) IN ('MRG_MYISAM', 'FEDERATED', 'SPIDER', 'CONNECT')", []any{&name, &storage}, func() {
		if t := r.table(name); t != nil {
			proxies[t] = storage
		}
	})
	for _, t := range r.Tables {
		if proxies[t] == "" {
			continue
		}
		tables := []*schema.Table{t}
		why := fmt.Sprintf("%s is a %s table, which must match the tables behind it: drop it, migrate those, and create it again with BIGINT", t.Name, proxies[t])
		if d, err := e.definition(ctx, t.Name); err == nil { // else it is broken already
			_, union, _ := strings.Cut(d.Tail, " UNION=(")
			for _, m := range unionMember.FindAllStringSubmatch(union, -1) {
				if member := r.table(unquote(m[2])); member != nil && m[1] == "" {
					tables = append(tables, member)
				}
			}
		}
		for _, table := range tables {
			for _, c := range table.Columns {
				obstruct(c, why)
			}
		}
	}
	return err
}
