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
