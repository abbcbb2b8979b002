package tablestate

import (
	"context"
	"fmt"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/dialect/catalog"
	"github.com/gormflake/gormflake/internal/journal"
	"github.com/gormflake/gormflake/internal/writers"
)

func (t Table) stage(ctx context.Context) (journal.Stage, error) {
	row, err := t.record(ctx)
	return row.Stage, err
}

// record returns the table's row. The journal is wherever the migration's DSN led, which is the table's
// own schema or, as far as can be known, where the caller's connection leads, or would without its search_path.
func (t Table) record(ctx context.Context) (journal.Row, error) {
	if route, err := t.route(ctx); err != nil || route.Sharded { // a sharded keyspace has no journal
		return journal.Row{Stage: journal.Legacy}, err
	}
	schema, name, err := t.Locate(ctx)
	row := journal.Row{Stage: journal.Legacy}
	if err == nil {
		row, err = t.recordIn(ctx, schema, name, "", schema)
	}
	if err == nil && row.Stage == journal.Legacy && schema != "" {
		row, err = t.recordIn(ctx, "", name, schema)
	}
	if err == nil && row.Stage == journal.Legacy && schema != "" {
		var usual string
		if usual, err = t.BypassedSchema(ctx); usual != "" {
			row, err = t.recordIn(ctx, usual, name, schema)
		}
	}
	if err != nil {
		return journal.Row{}, fmt.Errorf("cannot tell whether %s was migrated: %w", t.Name, err)
	}
	return row, nil
}

// recordIn reads one journal. One that the user may not read counts as empty, unless prepare has run there.
func (t Table) recordIn(ctx context.Context, in, name string, schemas ...string) (journal.Row, error) {
	table := catalog.Table{DB: t.DB, Engine: t.Engine, Name: journal.Table, SQL: t.Engine.Quote(in, journal.Table)}
	row, hidden := journal.Row{Stage: journal.Legacy}, false
	var err error
	if t.Engine.FailureAbortsTransaction() {
		columns, err := table.Columns(ctx)
		column, found := columns["stage"]
		if !found {
			return row, err
		}
		hidden = column.Unreadable
	}
	if !hidden {
		row, err = journal.RowOf(ctx, t.DB, t.Engine, in, name, schemas...)
	}
	switch {
	case !t.Engine.HidesPrivileges():
	case dialect.Is(err, dialect.MissingPrivilege):
		hidden, err = true, nil
	case err == nil && row.Stage == journal.Legacy:
		var found bool
		found, err = t.Engine.HasTableIn(ctx, t.DB, in, journal.Table)
		hidden = !found
	}
	if !hidden || err != nil {
		return row, err
	}
	prepared, err := catalog.WasPrepared(ctx, t.DB, t.Engine, in, writers.Table)
	if prepared {
		err = fmt.Errorf("`gormflake migrate prepare` has run in this database, and this user may not read the "+
			"journal: run GRANT SELECT ON %s TO app_user, with the user's name", table.SQL)
	}
	return row, err
}
