package mysql

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// remedies are the errors of a rehearsal that the real table would meet too.
var remedies = map[string]string{
	"Error 1071": "shorten that index",
	"Error 1118": "shorten a column, or change it to TEXT or the table to ROW_FORMAT=DYNAMIC",
	"Error 3750": "give it a primary key, or add sql_require_primary_key=0 to the DSN",
}

// Rehearse implements engine.Rehearser. A wider column can take an index or a row
// past the server's limit, and to find that out halfway would leave foreign keys
// dropped. An empty temporary table shows it, where the user may create one.
func (e *Engine) Rehearse(ctx context.Context, columns []*schema.Column) string {
	columns = slices.DeleteFunc(slices.Clone(columns), func(c *schema.Column) bool { return c.Kind != schema.Integer || c.Wide })
	for _, c := range columns {
		d, err := e.definition(ctx, c.Table.Name)
		if err != nil || !d.nearLimits(c) {
			continue
		}
		// Other keys' references in the table grow too.
		growing := slices.DeleteFunc(slices.Clone(c.Table.Columns), func(o *schema.Column) bool { return !e.rehearsed[o] && !slices.Contains(columns, o) })
		if _, err = e.conn.ExecContext(ctx, "CREATE TEMPORARY TABLE gormflake_rehearsal "+e.widenedBody(d, growing)); err == nil {
			_, _ = e.conn.ExecContext(ctx, "DROP TEMPORARY TABLE gormflake_rehearsal") // or it goes with the connection
			continue
		}
		for code, remedy := range remedies {
			if strings.Contains(err.Error(), code) {
				return fmt.Sprintf("the server would refuse to widen %s (%v): %s", c, err, remedy)
			}
		}
	}
	for _, c := range columns {
		e.rehearsed[c] = true
	}
	return ""
}

var stringType = regexp.MustCompile(`(?:char|binary)\((\d+)\)|text|blob`)

// nearLimits spares most tables the rehearsal. It errs on the side of true.
func (d *definition) nearLimits(c *schema.Column) bool {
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
		if slices.ContainsFunc(d.Items, func(it item) bool {
			return slices.Contains(it, quote(c.Name)) && slices.Contains(it, quote(other.Name))
		}) {
			return true
		}
	}
	return bytes >= shortestRowLimit || len(c.Table.PrimaryKey) == 0
}

var partitioning = regexp.MustCompile(`(?s)\n(?:/\*!\d+)? PARTITION BY .*`)

// widenedBody returns the definition after the table's name, with wide columns
// and without what a temporary table cannot have.
func (e *Engine) widenedBody(d *definition, columns []*schema.Column) string {
	var items []string
	for _, it := range d.Items {
		if len(it) == 0 || it[0] == "CONSTRAINT" || it[0] == "FULLTEXT" {
			continue
		}
		text := it.String()
		if i := slices.IndexFunc(columns, func(c *schema.Column) bool { return quote(c.Name) == it[0] }); i >= 0 {
			text, _ = d.column(columns[i].Name, e.WideType(columns[i]), false) // planning the step reports a failure
		}
		items = append(items, text)
	}
	return "(" + strings.Join(items, ", ") + partitioning.ReplaceAllString(d.Tail, "")
}
