package mysql

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/migrate/internal/mysql/ddl"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

func isNarrowInteger(c *schema.Column) bool { return c != nil && c.Kind == schema.Integer && !c.Wide }

// setObstacle records why columns cannot be widened, on those that would have to be.
func setObstacle(why string, columns ...*schema.Column) {
	for _, c := range columns {
		if isNarrowInteger(c) {
			c.Obstacle = why
		}
	}
}

// markDangling finds the columns that a foreign key ties to a table which is gone or
// hidden from this user. Only MySQL can widen one, and only if the table is really gone.
func (e *Engine) markDangling(c *schema.Catalog) {
	for _, fk := range c.ForeignKeys {
		if c.Table(fk.Parent) != nil || schema.Own(fk.Parent.Table) || !e.OnMariaDB() && fk.Parent.Schema == "" {
			continue
		}
		why := fmt.Sprintf("its foreign key %s refers to %s, which does not exist or is hidden from this user: "+
			"drop that key, or grant privileges on the table", fk.Name, fk.Parent)
		for _, name := range fk.Columns {
			setObstacle(why, c.Column(schema.ColumnName{Name: fk.Table, Column: name}))
		}
	}
}

// markSequenceUsers finds the tables that MariaDB cannot alter under LOCK TABLES, even with the sequence locked.
func (r *reader) markSequenceUsers(ctx context.Context) error {
	var column string
	query := "SELECT table_name, column_name FROM information_schema.columns WHERE table_schema = " + r.in +
		" AND column_default REGEXP '(next|last|set)val[(]`'"
	return r.eachRow(ctx, query, []any{&column}, func(t *schema.Table) {
		setObstacle(fmt.Sprintf("the default of %s.%s uses a sequence, and MariaDB cannot alter such a table "+
			"while it is locked: drop that default, migrate, and set it again", t.Name, column), t.Columns...)
	})
}

// markProxies finds the tables that only stand for others, and the members of
// MERGE tables. To change one side alone would break the other.
func (r *reader) markProxies(ctx context.Context) error {
	var storage string
	proxies := map[*schema.Table]string{}
	err := r.eachRow(ctx, "SELECT table_name, UPPER(engine) FROM information_schema.tables WHERE table_schema = "+r.in+
		" AND UPPER(engine) IN ('MRG_MYISAM', 'FEDERATED', 'SPIDER', 'CONNECT')",
		[]any{&storage}, func(t *schema.Table) { proxies[t] = storage })
	for _, t := range r.Tables {
		if proxies[t] == "" {
			continue
		}
		why := fmt.Sprintf("%s is a %s table, which must match the tables behind it: "+
			"drop it, migrate those, and create it again with BIGINT", t.Name, proxies[t])
		setObstacle(why, t.Columns...)
		d, err := r.definitions.Get(ctx, t.Name)
		if err != nil {
			continue // the table is broken already
		}
		for _, name := range d.MergedTables() {
			if member := r.table(name); member != nil {
				setObstacle(why, member.Columns...)
			}
		}
	}
	return err
}

// remedies are the errors of a rehearsal that the real table would meet too.
var remedies = map[dialect.ErrorKind]string{
	dialect.KeyTooLong:         "shorten that index",
	dialect.RowTooLarge:        "shorten a column, or change it to TEXT or the table to ROW_FORMAT=DYNAMIC",
	dialect.PrimaryKeyRequired: "give it a primary key, or add sql_require_primary_key=0 to the DSN",
}

// Rehearse implements engine.Rehearser. A wider column can take an index or a row
// past the server's limit, and to find that out halfway would leave foreign keys
// dropped. An empty temporary table shows it, where the user may create one.
func (e *Engine) Rehearse(ctx context.Context, columns []*schema.Column) string {
	columns = slices.DeleteFunc(slices.Clone(columns), func(c *schema.Column) bool { return !isNarrowInteger(c) })
	for _, c := range columns {
		d, err := e.definitions.Get(ctx, c.Table.Name)
		if err != nil || !nearLimits(d, c) {
			continue
		}
		newTypes := map[string]string{}
		for _, other := range c.Table.Columns {
			if e.rehearsed[other] || slices.Contains(columns, other) { // references to other keys grow too
				newTypes[other.Name] = e.WideType(other)
			}
		}
		_, err = e.Conn.ExecContext(ctx, "CREATE TEMPORARY TABLE gormflake_rehearsal "+d.TemporaryBody(newTypes))
		if err == nil {
			_, _ = e.Conn.ExecContext(ctx, "DROP TEMPORARY TABLE gormflake_rehearsal") // or it goes with the connection
		} else if remedy := remedies[dialect.KindOf(err)]; remedy != "" {
			return fmt.Sprintf("the server would refuse to widen %s (%v): %s", c, err, remedy)
		}
	}
	for _, c := range columns {
		e.rehearsed[c] = true
	}
	return ""
}

var stringType = regexp.MustCompile(`(?:char|binary)\((\d+)\)|text|blob`)

// nearLimits reports whether widening c might exceed a limit. Most tables are far from any, and need no rehearsal.
func nearLimits(d *ddl.Definition, c *schema.Column) bool {
	const shortestRowLimit, fixedBytes, characterBytes = 8000, 40, 4
	bytes := 0
	for _, other := range c.Table.Columns {
		bytes += fixedBytes
		m := stringType.FindStringSubmatch(other.Type)
		if m == nil {
			continue
		}
		length, _ := strconv.Atoi(m[1]) // 0 for what is stored outside the row
		bytes += characterBytes * length
		if d.UsesTogether(c.Name, other.Name) {
			return true
		}
	}
	return bytes >= shortestRowLimit || len(c.Table.PrimaryKey) == 0
}
