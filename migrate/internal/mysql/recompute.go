package mysql

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/sqlscan"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/hazard"
	"github.com/gormflake/gormflake/migrate/internal/mysql/ddl"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// probe is a query that selects whether a copy of a table would compute something else than is stored.
// It has no query where the server cannot be asked.
type probe struct{ subject, query, otherwise string }

// Recomputes implements engine.Recomputer. Either mode copies the whole table.
func (e *Engine) Recomputes(ctx context.Context, columns []*schema.Column, _ bool) (string, error) {
	for _, c := range columns {
		if e.recomputed[c.Table] {
			continue
		}
		probes, err := e.probes(ctx, c.Table)
		if err != nil {
			return "", err
		}
		for _, p := range probes {
			if p.query == "" {
				continue
			}
			if why, err := e.runProbe(ctx, c.Table, p); why != "" || err != nil {
				return why, err
			}
		}
		e.recomputed[c.Table] = true
	}
	return "", nil
}

// Hazards implements engine.Warner. It names the indexes that Recomputes cannot check.
func (e *Engine) Hazards(ctx context.Context, columns []*schema.Column) (all []hazard.Hazard, err error) {
	seen := map[*schema.Table]bool{}
	for _, c := range columns {
		if seen[c.Table] {
			continue
		}
		seen[c.Table] = true
		probes, err := e.probes(ctx, c.Table)
		if err != nil {
			return nil, err
		}
		for _, p := range probes {
			if p.query == "" {
				all = append(all, hazard.RecomputedIndex.On(c.Table.Name.String(), fmt.Sprintf(
					"A copy of %s computes %s anew under this session's settings, and its present values cannot be "+
						"read to compare. If the application sets time_zone, div_precision_increment, lc_time_names "+
						"or default_week_format, put the same in the DSN.", c.Table.Name, p.subject)))
			}
		}
	}
	return all, nil
}

func (e *Engine) runProbe(ctx context.Context, t *schema.Table, p probe) (string, error) {
	var differs bool
	err := e.Retry(ctx, []schema.Name{t.Name}, func() error {
		return e.Conn.QueryRowContext(ctx, p.query).Scan(&differs)
	})
	switch {
	case dialect.Is(err, dialect.MissingPrivilege): // the user who applies the plan can read the table
		return "", nil
	case err != nil:
		return "", fmt.Errorf("cannot compute %s as a copy of the table would: %w", p.subject, err)
	case !differs:
		return "", nil
	}
	var settings string
	err = e.Conn.QueryRowContext(ctx, `SELECT CONCAT('time_zone=', @@time_zone, ', div_precision_increment=',
		@@div_precision_increment, ', lc_time_names=', @@lc_time_names,
		', default_week_format=', @@default_week_format)`).Scan(&settings)
	return fmt.Sprintf("a copy of %s computes %s anew, and some rows would get another result than they have, "+
		"because they were written under other settings than this session's (%s). Put the application's settings in "+
		"the DSN, as in time_zone=%%27%%2B08:00%%27 for '+08:00'. If its sessions differ, or sql_mode is the cause, %s",
		t.Name, p.subject, settings, p.otherwise), err
}

func (e *Engine) probes(ctx context.Context, t *schema.Table) (probes []probe, err error) {
	d, err := e.definitions.Get(ctx, t.Name)
	if err != nil {
		return nil, err
	}
	table, indexes := e.Quote(t.Name), d.Indexes()
	anyRow := func(condition string) string {
		return "SELECT EXISTS (SELECT 1 FROM " + table + " WHERE " + condition + ")"
	}
	const dropIndex = "drop that index, migrate, and create it again"
	for _, c := range t.Columns {
		if c.Generated == "" {
			continue
		}
		name := ddl.Quote(c.Name)
		expression, stored := d.Generation(c.Name)
		if stored {
			probes = append(probes, probe{
				"the generated column " + c.String(), anyRow("(" + holds(c, expression) + ") IS NOT TRUE"),
				"make it an ordinary column, which keeps its values",
			})
			continue
		}
		for _, index := range indexes {
			if !slices.ContainsFunc(index.Parts, func(p sqlscan.Tokens) bool { return p.String() == name }) {
				continue
			}
			subject := "the index " + index.Name + " on " + c.String()
			if index.Hidden {
				probes = append(probes, probe{subject: subject})
				continue
			}
			// Read from an index alone, a virtual column has the value that was stored there.
			sum := "(SELECT SUM(CRC32(CONCAT_WS(',', " + ddl.Join(append([]string{c.Name}, t.PrimaryKey...), ", ",
				func(name string) string { return "CRC32(" + ddl.Quote(name) + ")" }) + "))) FROM " + table
			probes = append(probes, probe{
				subject,
				"SELECT NOT (" + sum + " FORCE INDEX (" + ddl.Quote(index.Name) + ")) <=> " + sum + " USE INDEX ()))",
				dropIndex,
			})
		}
	}
	for _, index := range indexes {
		unsteady := func(part sqlscan.Tokens) bool { return len(part) > 1 && readsSettings(t, part) }
		if slices.ContainsFunc(index.Parts, unsteady) {
			probes = append(probes, probe{"the index " + index.Name, e.missesRow(ctx, t, index), dropIndex})
		}
	}
	for _, check := range d.Constraints("CHECK") {
		// MariaDB copies with its checks turned off.
		if !e.OnMariaDB() && check.Clause.Index("ENFORCED") < 0 && !ddl.IsGuard(t.Name.Table, check.Name) {
			probes = append(probes, probe{
				"the constraint " + check.Name, anyRow("NOT " + check.Clause[1:].String()),
				"drop that constraint, or correct the rows",
			})
		}
	}
	return probes, nil
}

var typeParts = regexp.MustCompile(`^(\w+)(\(\d+(?:,(\d+))?\))?`)

// holds returns the condition that a column has an expression's value, converted as storing it would.
func holds(c *schema.Column, expression string) string {
	name, m := ddl.Quote(c.Name), typeParts.FindStringSubmatch(c.Type)
	base, size, scale := m[1], m[2], m[3]
	both := func(format string) string {
		return fmt.Sprintf(format, name) + " <=> " + fmt.Sprintf(format, expression)
	}
	switch {
	case c.Kind == schema.Integer: // a half is rounded by the rule of the expression's type
		return both("CAST(%s AS DECIMAL(65))") + " OR " + both("ROUND(%s)")
	case c.Kind == schema.Float:
		rounding := "0"
		if scale != "" {
			rounding = "1e-" + scale
		}
		return fmt.Sprintf("%s OR ABS(%[2]s - %s) <= ABS(%[2]s) * 1e-6 + %[4]s", both("%s"), name, expression, rounding)
	case base == "decimal", base == "date", base == "time":
		return both("CAST(%s AS " + base + size + ")")
	case base == "datetime", base == "timestamp":
		return both("CAST(%s AS DATETIME" + size + ")")
	case base == "year": // two digits get a century
		return both("%s") + " OR MOD(" + name + ", 100) <=> " + expression
	case base == "set": // the members are stored in the type's order
		members := slices.DeleteFunc(ddl.Scan(c.Type), func(t sqlscan.Token) bool { return t.Kind != sqlscan.String })
		var same []string
		for _, member := range members {
			same = append(same, fmt.Sprintf("(FIND_IN_SET(%s, %s) > 0) <=> (FIND_IN_SET(%[1]s, %[3]s) > 0)",
				member.Text, name, expression))
		}
		return both("%s") + " OR " + strings.Join(same, " AND ")
	case c.Kind == schema.Text:
		// A collation takes different texts for the same. A quotient is stored with more digits than it is shown with.
		return both("CAST(RTRIM(CONVERT(%s USING utf8mb4)) AS BINARY)") +
			" OR COERCIBILITY(" + expression + ") = 5 AND " + both("CAST(%s AS DECIMAL(65,30))")
	case base == "binary":
		return both("TRIM(TRAILING x'00' FROM CAST(%s AS BINARY))")
	case base == "json":
		return both("JSON_EXTRACT(CONCAT('[', %s, ']'), '$')")
	}
	return both("%s") + " OR " + both("CAST(%s AS BINARY)")
}

// settingReaders are the functions that an index may use although their results depend on the session.
var settingReaders = strings.Fields("week dayname monthname date_format from_unixtime unix_timestamp aes_encrypt")

// readsSettings reports whether an expression may depend on the session.
func readsSettings(t *schema.Table, expression sqlscan.Tokens) bool {
	return slices.ContainsFunc(expression, func(token sqlscan.Token) bool {
		c := t.Column(token.Value)
		return token.Is("/") || slices.ContainsFunc(settingReaders, token.Is) ||
			c != nil && strings.HasPrefix(c.Type, "timestamp")
	})
}

var oneRowLookup = regexp.MustCompile(`(?i)-> (single-row )?(?:covering )?index lookup on b `)

// missesRow returns a query that looks every row up in a functional index, whose values cannot be selected.
// It returns "" where the server would not go straight to the row.
func (e *Engine) missesRow(ctx context.Context, t *schema.Table, index ddl.Index) string {
	// A quotient is rounded in the index, so a lookup would miss it under any settings.
	if index.Hidden || slices.Concat(index.Parts...).Index("/") >= 0 {
		return ""
	}
	parts := slices.Clone(index.Parts)
	for _, name := range t.PrimaryKey {
		parts = append(parts, ddl.Scan(ddl.Quote(name)))
	}
	var same, comparable []string
	for _, part := range parts {
		outer := slices.Clone(part)
		for i, token := range outer {
			if token.Kind == sqlscan.QuotedName {
				outer[i].Text = "a." + token.Text
			}
		}
		same = append(same, part.String()+" = "+outer.String())
		comparable = append(comparable, outer.String()+" IS NOT NULL")
	}
	query := fmt.Sprintf("SELECT EXISTS (SELECT 1 FROM %s a USE INDEX () WHERE %s AND "+
		"(SELECT 1 FROM %[1]s b FORCE INDEX (%[3]s) WHERE %s LIMIT 1) IS NULL)",
		e.Quote(t.Name), strings.Join(comparable, " AND "), ddl.Quote(index.Name), strings.Join(same, " AND "))
	plan, err := engine.Strings(ctx, e.Conn, "EXPLAIN FORMAT=TREE "+query)
	lookup := oneRowLookup.FindStringSubmatch(strings.Join(plan, ""))
	if err != nil || lookup == nil || lookup[1] == "" && !index.Unique {
		return ""
	}
	return query
}
