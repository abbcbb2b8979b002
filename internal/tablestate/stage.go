package tablestate

import (
	"context"
	"fmt"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/dialect/catalog"
	"github.com/gormflake/gormflake/internal/journal"
	"github.com/gormflake/gormflake/internal/writers"
)

// stage returns the table's stage. A journal that the user may not read counts as
// empty, as it always has, unless the database shows that prepare has run there.
func (t Table) stage(ctx context.Context) (journal.Stage, error) {
	stage, hidden, err := t.readJournal(ctx)
	prepared := false
	if hidden {
		prepared, err = catalog.WasPrepared(ctx, t.DB, t.Engine, writers.Table)
	}
	switch {
	case err != nil:
		return "", fmt.Errorf("cannot tell whether %s was migrated: %w", t.Name, err)
	case prepared:
		return "", fmt.Errorf("`gormflake migrate prepare` has run in this database, and this user may not read "+
			"whether %s takes snowflakes yet: run `GRANT SELECT ON %s TO app_user`, with the user's name",
			t.Name, journal.Table)
	}
	return stage, nil
}

// readJournal reports a journal as hidden if there may be one that the user may not read.
func (t Table) readJournal(ctx context.Context) (stage journal.Stage, hidden bool, err error) {
	if t.Engine.FailureAbortsTransaction() {
		table := catalog.Table{DB: t.DB, Engine: t.Engine, Name: journal.Table, SQL: journal.Table}
		columns, err := table.Columns(ctx)
		if column, found := columns["stage"]; !found || column.Unreadable {
			return journal.Legacy, found, err
		}
	}
	stage, err = journal.StageOf(ctx, t.DB, t.Engine, t.Name)
	if dialect.Is(err, dialect.MissingPrivilege) && t.Engine.HidesPrivileges() {
		return journal.Legacy, true, nil
	}
	if err != nil || stage != journal.Legacy || !t.Engine.HidesPrivileges() {
		return stage, false, err
	}
	found, err := t.Engine.HasTable(ctx, t.DB, journal.Table)
	return stage, !found && err == nil, err
}
