package verify

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/migrate/internal/refs"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// reference is columns whose values a parent must have.
type reference struct {
	columns []*schema.Column
	// parents has the matching columns of each table that may be meant. A name can fit several.
	parents  [][]*schema.Column
	declared bool
}

// findReferences returns, by the table that has them, the references with a requested table at either end.
func findReferences(d *database) map[*schema.Table][]reference {
	var all []reference
	for _, fk := range d.Catalog.ForeignKeys {
		ref := reference{parents: make([][]*schema.Column, 1), declared: true}
		for _, pair := range d.Catalog.Pairs(fk) {
			ref.columns, ref.parents[0] = append(ref.columns, pair[0]), append(ref.parents[0], pair[1])
		}
		repeats := func(o reference) bool {
			return slices.Equal(o.columns, ref.columns) && slices.Equal(o.parents[0], ref.parents[0])
		}
		if len(ref.columns) == len(fk.Columns) && !slices.ContainsFunc(all, repeats) {
			all = append(all, ref)
		}
	}
	places := map[*schema.Column]int{}
	for _, k := range d.Keys {
		for _, r := range k.Refs {
			if !r.Holds || r.Declared || !pointsToOneRow(d, r.Column) {
				continue
			}
			if _, known := places[r.Column]; !known {
				places[r.Column], all = len(all), append(all, reference{columns: []*schema.Column{r.Column}})
			}
			ref := &all[places[r.Column]]
			ref.parents = append(ref.parents, []*schema.Column{k.Column})
		}
	}
	byTable := map[*schema.Table][]reference{}
	for _, ref := range all {
		t := ref.columns[0].Table
		if d.requested(t) || slices.ContainsFunc(ref.parents, func(p []*schema.Column) bool {
			return d.requested(p[0].Table)
		}) {
			byTable[t] = append(byTable[t], ref)
		}
	}
	return byTable
}

// pointsToOneRow leaves out the columns that have to fit a key's IDs, and yet need not hold one of them.
func pointsToOneRow(d *database, c *schema.Column) bool {
	return c.Kind == schema.Integer && c.Generated == "" && !c.Inherited && d.Finder.Source(c) == nil &&
		!refs.Polymorphic(c)
}

// orphanTest finds the rows whose parent is not in their database, and then looks for it in the others.
func (r *run) orphanTest(d *database, ref reference) rowTest {
	var same, given, parents []string
	for i, c := range ref.columns {
		same = append(same, "p."+d.Dialect.Quote(ref.parents[0][i].Name)+" = "+d.column(c))
		switch {
		case c.Kind != schema.Integer:
			given = append(given, d.column(c)+" IS NOT NULL")
		case !ref.declared: // old code writes -1 for none too
			given = append(given, fmt.Sprintf("%[1]s <> 0 AND %[1]s <> -1", d.column(c)))
		case len(ref.columns) == 1 || ref.parents[0][i] == refs.KeyOf(ref.parents[0][i].Table):
			given = append(given, d.column(c)+" <> 0")
		default: // 0 is a fair tenant or line number
			given = append(given, d.column(c)+" IS NOT NULL")
		}
	}
	for _, p := range ref.parents {
		parents = append(parents, p[0].Table.Name.String())
	}
	o := orphans{run: r, in: d, reference: ref}
	text, remedy := "These rows refer to a row of "+strings.Join(parents, " or ")+" that is not there",
		"Restore the parents, or delete these rows or empty their reference."
	if ref.declared {
		text += ", despite a foreign key"
	} else {
		remedy += " If a shard with the parents was not given, add its --dsn. " +
			"If the column is no reference, add " + skipRef(ref.columns[0]) + "."
	}
	o.orphan = r.open(Orphan, d, ref.columns, text+".", remedy)
	o.elsewhere = r.open(ParentElsewhere, d, ref.columns,
		"The parents of these rows are in "+parents[0]+" of another database, which their foreign key cannot see.",
		"Move the rows to the database of their parents, or drop the foreign key.")
	o.stuck = r.openStuck(d, ref.columns[0])
	first := ref.parents[0][0]
	return rowTest{
		join:    "LEFT JOIN " + d.Engine.Quote(first.Table.Name) + " p ON " + strings.Join(same, " AND "),
		where:   strings.Join(given, " AND ") + " AND p." + d.Dialect.Quote(first.Name) + " IS NULL",
		columns: ref.columns, judge: o.judge,
	}
}

// orphans judges the rows of one reference in one database.
type orphans struct {
	*run
	reference
	in                       *database
	orphan, elsewhere, stuck *finding
}

func (o orphans) judge(ctx context.Context, rows []row) (suspects []suspect, err error) {
	if err := o.in.checkVisible(ctx, o.parents[0][0].Table); err != nil {
		return nil, err
	}
	found := map[string]bool{}
	for _, parent := range o.parents {
		for _, d := range o.databases {
			if d == o.in && slices.Equal(parent, o.parents[0]) {
				continue // the join has looked there
			}
			if err := o.lookUp(ctx, d, parent, rows, found); err != nil {
				return nil, err
			}
		}
	}
	for _, row := range rows {
		switch exists := found[o.valuesOf(row)]; {
		case exists && o.declared:
			suspects = append(suspects, row.as(o.elsewhere))
		case exists:
		case len(o.columns) == 1 && isLimit(row.values[0].String):
			suspects = append(suspects, row.as(o.stuck))
		default:
			suspects = append(suspects, row.as(o.orphan))
		}
	}
	return suspects, nil
}

// valuesOf returns the first columns of a child or a parent, on which the two are matched.
func (o orphans) valuesOf(r row) string {
	values := make([]string, len(o.columns))
	for i, c := range o.columns {
		values[i] = literal(o.in.Dialect, c, r.values[i])
	}
	return strings.Join(values, ", ")
}

// lookUpRows keeps a list of alternatives within SQLite's limit on the depth of an expression.
const lookUpRows = 500

// lookUp adds to found the parents of the rows that a database has.
func (o orphans) lookUp(ctx context.Context, d *database, parent []*schema.Column, rows []row,
	found map[string]bool,
) error {
	var columns []*schema.Column
	for _, p := range parent {
		c := d.Catalog.Column(p.FullName())
		if c == nil || !hasLiterals(c) {
			return nil
		}
		columns = append(columns, c)
	}
	var wanted []string
	for _, row := range rows {
		if !found[o.valuesOf(row)] && (d == o.in || !o.isAmbiguous(parent, row)) {
			wanted = append(wanted, d.match(columns, row))
		}
	}
	slices.Sort(wanted)
	for some := range slices.Chunk(slices.Compact(wanted), lookUpRows) {
		where := "(" + strings.Join(some, ") OR (") + ")"
		if len(columns) == 1 {
			where = d.column(columns[0]) + " IN (" + strings.Join(some, ", ") + ")"
		}
		parents, err := d.selectRows(ctx, columns, "WHERE "+where)
		if err != nil {
			return err
		}
		for _, p := range parents {
			found[o.valuesOf(p)] = true
		}
	}
	return nil
}

// match returns the one value that the parent of a row has or, for several columns, a condition.
func (d *database) match(parent []*schema.Column, child row) string {
	if len(parent) == 1 {
		return literal(d.Dialect, parent[0], child.values[0])
	}
	same := make([]string, len(parent))
	for i, c := range parent {
		same[i] = d.column(c) + " = " + literal(d.Dialect, c, child.values[i])
	}
	return strings.Join(same, " AND ")
}

// isAmbiguous reports whether a row refers to an old key of a table whose old keys overlap.
// Another database's row of that number is then no evidence of a parent.
func (o orphans) isAmbiguous(parent []*schema.Column, child row) bool {
	t := parent[0].Table
	overlap := o.overlaps[t.Name]
	if len(parent) > 1 || parent[0] != refs.KeyOf(t) || overlap == nil || overlap.Count == 0 {
		return false
	}
	k, err := parseKey(child.values[0].String)
	return err != nil || k.isOld(o.lastOld(t.Name))
}
