package mysql

import (
	"context"
	"fmt"
	"strings"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// reportOrphans counts the rows that break the foreign keys which an interrupted
// run had left dropped. It runs after the locks are gone, and changes no row.
func (e *Engine) reportOrphans(ctx context.Context, keys []*schema.ForeignKey) {
	for _, fk := range keys {
		if !fk.Dropped {
			continue
		}
		var given, same []string
		for i, column := range fk.Columns {
			given = append(given, "c."+quote(column)+" IS NOT NULL")
			same = append(same, "p."+quote(fk.ParentColumns[i])+" = c."+quote(column))
		}
		from := fmt.Sprintf(" FROM %s c WHERE %s AND NOT EXISTS (SELECT 1 FROM %s p WHERE %s)",
			e.Quote(fk.Table), strings.Join(given, " AND "), e.Quote(fk.Parent), strings.Join(same, " AND "))
		var orphans int64
		if err := e.conn.QueryRowContext(ctx, "SELECT COUNT(*)"+from).Scan(&orphans); err != nil {
			e.s.Note(fmt.Sprintf("cannot look for orphans in %s (%v). This lists them: SELECT c.*%s", fk.Table, err, from))
		} else if orphans > 0 {
			e.s.Note(fmt.Sprintf("ORPHANS: %s is back, and %s has %s without a parent, perhaps from while it was gone. This lists them: SELECT c.*%s",
				fk.Name, fk.Table, engine.Count(orphans, "row"), from))
		}
	}
}
