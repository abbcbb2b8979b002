package planner

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/hazard"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// orphanRows bounds the rows of one table whose parents are looked up.
const orphanRows = 100_000

// orphanHazards counts the rows that break a declared foreign key on one of the holders.
func orphanHazards(ctx context.Context, inv *inventory, holders []*schema.Column) (all []hazard.Hazard, err error) {
	holds := map[*schema.Column]bool{}
	for _, c := range holders {
		holds[c] = true
	}
	refers := func(pair [2]*schema.Column) bool { return holds[pair[0]] }
	for _, fk := range inv.catalog.ForeignKeys {
		pairs := inv.catalog.Pairs(fk)
		if len(pairs) < len(fk.Columns) || !slices.ContainsFunc(pairs, refers) {
			continue
		}
		h, err := inv.rows().orphans(ctx, fk)
		if err != nil && !dialect.Is(err, dialect.MissingPrivilege) {
			return nil, fmt.Errorf("cannot look for rows of %s without a parent: %w", fk.Table, err)
		}
		all = append(all, h)
	}
	return all, nil
}

func (r rowReader) orphans(ctx context.Context, fk *schema.ForeignKey) (hazard.Hazard, error) {
	var columns, given, same []string
	for i, name := range fk.Columns {
		column := "c." + r.Dialect.Quote(name)
		columns, given = append(columns, column), append(given, column+" IS NOT NULL")
		same = append(same, "p."+r.Dialect.Quote(fk.ParentColumns[i])+" = "+column)
	}
	child, parent := r.Engine.Quote(fk.Table), r.Engine.Quote(fk.Parent)
	// A scalar subquery is a lookup for each row, where NOT EXISTS may read all of a huge parent.
	orphan := fmt.Sprintf("%s AND (SELECT 1 FROM %s p WHERE %s LIMIT 1) IS NULL",
		strings.Join(given, " AND "), parent, strings.Join(same, " AND "))
	query := fmt.Sprintf("SELECT COUNT(*), COUNT(CASE WHEN %s THEN 1 END), %s FROM (SELECT %s FROM %s c LIMIT %d) c",
		orphan, r.Dialect.HidesRows(parent), strings.Join(columns, ", "), child, orphanRows)
	var rows, orphans int64
	var hidden bool
	err := r.Retry(ctx, []schema.Name{fk.Table, fk.Parent}, func() error {
		return r.Conn.QueryRowContext(ctx, query).Scan(&rows, &orphans, &hidden)
	})
	subject := fk.Table.String() + "." + strings.Join(fk.Columns, ",")
	listing := "SELECT c.* FROM " + child + " c WHERE " + orphan
	count := engine.Count(orphans, "row")
	switch {
	case err != nil || hidden || orphans == 0 && rows < orphanRows:
		return hazard.Hazard{}, err
	case orphans == 0:
		return hazard.UncountedOrphans.On(subject, fmt.Sprintf("Only the first %d rows of %s were checked "+
			"for a parent in %s, and all have one. This checks the rest: %s",
			rows, fk.Table, fk.Parent, listing)), nil
	case rows == orphanRows:
		count = fmt.Sprintf("at least %s, among its first %d,", count, rows)
	}
	return hazard.Orphans.On(subject, fmt.Sprintf("%s has %s without a parent in %s, despite the foreign key on %s. "+
		"Such orphans stay as they are, and none is deleted. This lists them: %s",
		fk.Table, count, fk.Parent, subject, listing)), nil
}
