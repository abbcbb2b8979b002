package gormflake

import (
	"context"
	"database/sql"
	"fmt"
	"math"
	"strings"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/internal/catalog"
	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/journal"
	"github.com/gormflake/gormflake/snowflake"
)

// tableID names the table of a Create.
type tableID struct {
	name, expr string
	pool       *sql.DB // with dbresolver, one name is a table in each source
}

func (p *Plugin) tableID(stmt *gorm.Statement) tableID {
	name, expr := targetOf(stmt)
	return tableID{name, expr, p.routedPool(stmt)}
}

type warningID struct {
	tableID
	text string
}

func (p *Plugin) warnOnce(stmt *gorm.Statement, text string) {
	table := tableID{name: tableOf(stmt).Name, pool: p.routedPool(stmt)}
	if p.warned.add(warningID{table, text}, true) {
		p.logger.WarnContext(stmt.Context, "gormflake: "+text, "table", table.name)
	}
}

// checkTable refuses a table that is not ready for the IDs, until it is. No lock
// keeps two checks apart, since its holder could be waiting for a connection.
func (p *Plugin) checkTable(c *creation) error {
	m, id := c.model, p.tableID(c.stmt)
	if first := m.firstChecked.Load(); first != nil && *first == id || m.checked.get(id) || engineOf(c.stmt.DB) == "" {
		return nil
	}
	ready, err := p.inspect(c.stmt, m.fields)
	if ready {
		m.checked.add(id, true)
		m.firstChecked.CompareAndSwap(nil, new(id))
	}
	return err
}

// inspect finds a missing table neither ready nor wrong, since the INSERT reports it.
func (p *Plugin) inspect(stmt *gorm.Statement, fields []*field) (ready bool, err error) {
	check := tableCheck{Table: tableOf(stmt), gen: p.Generator()}
	if check.Engine == dialect.SQLite && inTransaction(stmt) {
		// A transaction that reads before it writes cannot wait for another writer.
		takeLock := fmt.Sprintf("INSERT INTO %s (%s) SELECT NULL WHERE 0", check.SQL, check.Engine.Quote(fields[0].DBName))
		if _, err := check.DB.ExecContext(stmt.Context, takeLock); err != nil {
			return false, err
		}
	}
	columns, err := check.Columns(stmt.Context)
	if err != nil || len(columns) == 0 {
		return false, err
	}
	for _, f := range fields {
		if err := check.field(stmt.Context, f, columns[strings.ToLower(f.DBName)]); err != nil {
			return false, fmt.Errorf("gormflake: %w", f.explain(err))
		}
	}
	if check.warning != "" {
		p.warnOnce(stmt, check.warning)
	}
	return true, nil
}

type tableCheck struct {
	catalog.Table
	gen     *snowflake.Generator
	warning string
}

func (t *tableCheck) remedy() string { return "run `gormflake migrate apply --dsn DSN " + t.Name + "`" }

func (t *tableCheck) field(ctx context.Context, f *field, column catalog.Column) error {
	soleKey := f.isKey() && len(f.Schema.PrimaryFields) == 1
	switch narrow := column.Narrow(t.Engine); {
	case narrow && soleKey:
		return fmt.Errorf("the column %s.%s is %s, too narrow for a 64-bit ID: %s", t.Name, f.DBName, column.Type, t.remedy())
	case narrow:
		return fmt.Errorf("the column %s.%s is %s, too narrow for a 64-bit ID: change it to BIGINT "+
			"(`gormflake migrate apply` widens only a single-column key)", t.Name, f.DBName, column.Type)
	case column.GeneratedAlways:
		return fmt.Errorf("the column %s.%s is GENERATED ALWAYS, so it takes no ID: %s", t.Name, f.DBName, t.remedy())
	case !soleKey || f.source != nil || column.Hidden: // no index to read, not our IDs, or no right to
		return nil
	}
	highest, err := t.highest(ctx, f.DBName)
	if err == nil {
		if err := t.gen.CheckMax(ctx, highest); err != nil {
			return fmt.Errorf("new IDs would sort below rows of %s, and could collide with them: %s, "+
				"or use the layout and store that made those keys (%w)", t.Name, t.remedy(), err)
		}
		err = t.band(ctx, f, column)
	}
	if err != nil && t.Engine.MySQLFamily() && ctx.Err() == nil { // a user may be allowed to insert and not to read
		t.warning, err = "the table's keys could not be checked: "+err.Error(), nil
	}
	return err
}

// highest returns the highest key outside the legacy band.
func (t *tableCheck) highest(ctx context.Context, column string) (int64, error) {
	lo, hi := t.gen.Layout().Band()
	highest, err := t.Extreme(ctx, "MAX", column, math.MaxInt64)
	if lo <= highest && highest <= hi {
		return t.Extreme(ctx, "MAX", column, lo-1)
	}
	return highest, err
}

// band sets the warning if an auto-increment writer could take the next snowflake.
func (t *tableCheck) band(ctx context.Context, f *field, column catalog.Column) error {
	if t.Engine == dialect.Postgres { // an insert does not move its sequences
		return nil
	}
	counter, err := t.Counter(ctx, column)
	if lo, _ := t.gen.Layout().Band(); err != nil || counter >= lo || counter == 0 && t.Engine.MySQLFamily() {
		return err
	}
	const danger = ", so a writer that relies on auto-increment can collide with snowflake IDs: "
	switch stage, err := journal.StageOf(ctx, t.DB, t.Engine, t.Name); {
	case stage == journal.Enabled:
		t.warning = "the table has lost its legacy band" + danger + t.remedy() + " again"
		return nil
	case err != nil || counter == 0 || stage == journal.NoBand || stage == journal.Finished:
		return err
	case stage == journal.Legacy && f.AutoIncrement && f.IndirectFieldType != idType:
		// AutoMigrate gives this model a counter even in a new table, which has no small keys.
		if lowest, err := t.Extreme(ctx, "MIN", f.DBName, math.MaxUint32); lowest == 0 {
			return err
		}
	}
	t.warning = "the table has no legacy band" + danger + t.remedy() + ", with --no-band if there is no such writer"
	return nil
}
