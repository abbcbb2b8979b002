package verify

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/prose"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// The highest values of 32 bits, signed and unsigned. MySQL outside strict mode stores them for any that is higher.
const signedLimit, unsignedLimit = "2147483647", "4294967295"

func isLimit(value string) bool {
	value = strings.TrimLeft(value, "0") // ZEROFILL
	return value == signedLimit || value == unsignedLimit
}

func skipRef(c *schema.Column) string { return "--skip-ref " + prose.ShellWord(c.String()) }

func (r *run) openStuck(d *database, c *schema.Column) *finding {
	if c == integerKey(c.Table) && c.Counter != nil && !c.Wide {
		return r.open(Stuck, d, []*schema.Column{c},
			"The key has reached the end of "+c.Type+", by counting or through an ID that did not fit.",
			"Widen it with `gormflake migrate prepare`, and see whether this row was meant to have another ID.")
	}
	remedy := "If the column was not just widened too late, look for code that still has 32 bits"
	if !c.Wide {
		remedy = "The column is still " + c.Type + ": widen it, with `gormflake migrate prepare` or `apply` and " +
			"--ref " + prose.ShellWord(c.String()+"=PARENT") + " if the plan misses it"
	}
	return r.open(Stuck, d, []*schema.Column{c},
		"These rows hold the highest 32-bit number, which is what is left of an ID that did not fit.",
		remedy+". Then restore the true values from a log or a backup. "+
			"If the column holds no IDs, add "+skipRef(c)+".")
}

// limitTests searches the columns that may hold IDs and are no known reference. In one
// that is, a limit is a fair value if the parent exists, so orphanTest judges those.
func (r *run) limitTests(d *database, t *schema.Table, references []reference) []rowTest {
	var test rowTest
	var conditions []string
	var findings []*finding
	for _, c := range t.Columns {
		refers := func(ref reference) bool { return slices.Contains(ref.columns, c) }
		switch {
		case c.Kind != schema.Integer || c.Max < math.MaxInt32 || c.Generated != "":
		case c == integerKey(t) && (c.Wide || !d.requested(t) && c.Counter != nil): // a counter passes every number
		case slices.ContainsFunc(references, refers) || d.Finder.Source(c) != nil:
		case slices.Contains(d.RuledOut, c) || d.Finder.NamesMeasure(c):
		default:
			limits := signedLimit + ", " + unsignedLimit
			if c == integerKey(t) {
				limits = fmt.Sprint(c.Max)
			}
			test.columns, findings = append(test.columns, c), append(findings, r.openStuck(d, c))
			conditions = append(conditions, d.column(c)+" IN ("+limits+")")
		}
	}
	if len(conditions) == 0 {
		return nil
	}
	test.where = strings.Join(conditions, " OR ")
	test.judge = func(_ context.Context, rows []row) (suspects []suspect, err error) {
		for _, row := range rows {
			for i, f := range findings {
				if isLimit(row.values[i].String) {
					suspects = append(suspects, row.as(f))
				}
			}
		}
		return suspects, nil
	}
	return []rowTest{test}
}
