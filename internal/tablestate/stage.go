package tablestate

import (
	"context"
	"fmt"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/dialect/catalog"
	"github.com/gormflake/gormflake/internal/journal"
	"github.com/gormflake/gormflake/internal/writers"
)

// stage returns the table's stage. The journal is wherever the migration's DSN led, which is the table's
// own schema or, as far as can be known, where the caller's connection leads, or would without its search_path.
func (t Table) stage(ctx context.Context) (journal.Stage, error) {
	if route, err := t.route(ctx); err != nil || route.Sharded { // a sharded keyspace has no journal
		return journal.Legacy, err
	}
	schema, name, err := t.Locate(ctx)
	stage := journal.Legacy
	if err == nil {
		stage, err = t.stageIn(ctx, schema, name, "", schema)
	}
	if err == nil && stage == journal.Legacy && schema != "" {
		stage, err = t.stageIn(ctx, "", name, schema)
	}
	if err == nil && stage == journal.Legacy && schema != "" {
		var usual string
		if usual, err = t.BypassedSchema(ctx); usual != "" {
			stage, err = t.stageIn(ctx, usual, name, schema)
		}
	}
	if err != nil {
		return "", fmt.Errorf("cannot tell whether %s was migrated: %w", t.Name, err)
	}
	return stage, nil
}

// stageIn reads one journal. One that the user may not read counts as empty, unless prepare has run there.
func (t Table) stageIn(ctx context.Context, in, name string, schemas ...string) (journal.Stage, error) {
	table := catalog.Table{DB: t.DB, Engine: t.Engine, Name: journal.Table, SQL: t.Engine.Quote(in, journal.Table)}
	stage, hidden := journal.Legacy, false
	var err error
	if t.Engine.FailureAbortsTransaction() {
		columns, err := table.Columns(ctx)
		column, found := columns["stage"]
		if !found {
			return stage, err
		}
		hidden = column.Unreadable
	}
	if !hidden {
		stage, err = journal.StageOf(ctx, t.DB, t.Engine, in, name, schemas...)
	}
	switch {
	case !t.Engine.HidesPrivileges():
	case dialect.Is(err, dialect.MissingPrivilege):
		hidden, err = true, nil
	case err == nil && stage == journal.Legacy:
		var found bool
		found, err = t.Engine.HasTableIn(ctx, t.DB, in, journal.Table)
		hidden = !found
	}
	if !hidden || err != nil {
		return stage, err
	}
	prepared, err := catalog.WasPrepared(ctx, t.DB, t.Engine, in, writers.Table)
	if prepared {
		err = fmt.Errorf("`gormflake migrate prepare` has run in this database, and this user may not read the "+
			"journal: run GRANT SELECT ON %s TO app_user, with the user's name", table.SQL)
	}
	return stage, err
}
