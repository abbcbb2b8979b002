package migrate

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gormflake/gormflake/internal/await"
	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/journal"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/mysql"
	"github.com/gormflake/gormflake/migrate/internal/postgres"
	"github.com/gormflake/gormflake/migrate/internal/refs"
	"github.com/gormflake/gormflake/migrate/internal/schema"
	"github.com/gormflake/gormflake/migrate/internal/sqlite"
)

// database is one database of a job, and what planning has learned of it.
type database struct {
	engine.Session
	job  *job
	name string

	catalog *schema.Catalog
	finder  *refs.Finder
	// records is the journal as the steps planned so far will leave it.
	records    map[schema.Name]record
	originals  map[schema.ColumnName]engine.Retype // of all records, as read
	works      []*engine.Work
	hasJournal bool

	wanted  []string // the tables that were named
	keys    []*key
	altered []schema.Name
	result  DatabasePlan
}

// connect chooses the engine. Nothing else in this package knows one from another.
func (d *database) connect(ctx context.Context, db *sql.DB) (err error) {
	if db == nil {
		return errors.New("its DB is nil")
	}
	d.Session = engine.Session{
		Pool: db, LockWait: d.job.lockWait(), RowsPerSecond: d.job.RowsPerSecond,
		Progress: func(done, total int64) { d.job.report(done, total, "") },
		Note:     func(text string) { d.job.report(0, 0, text) },
	}
	if d.Dialect, err = dialect.Detect(ctx, db); err != nil {
		return err
	}
	if limit := db.Stats().MaxOpenConnections; d.Dialect != dialect.SQLite && 0 < limit && limit < 3 {
		return fmt.Errorf("a migration needs 3 connections, and the pool allows %d: raise SetMaxOpenConns", limit)
	}
	switch d.Dialect {
	case dialect.MySQL, dialect.MariaDB:
		d.Engine = mysql.New(&d.Session)
	case dialect.Postgres:
		d.Engine = postgres.New(&d.Session)
	case dialect.SQLite:
		d.Engine = sqlite.New(&d.Session)
	}
	d.result.Setup, err = d.Engine.Connect(ctx)
	return err
}

// wrap names the database in an error, where there are several.
func (d *database) wrap(err error) error {
	if err == nil || len(d.job.Databases) == 1 {
		return err
	}
	return fmt.Errorf("%s: %w", d.name, err)
}

// lock waits for the migration lock. The holder may be a killed run whose last statement is still ending.
func (d *database) lock(ctx context.Context) error {
	start := time.Now()
	for try := 0; ; try++ {
		err := d.Engine.Lock(ctx)
		switch {
		case !errors.Is(err, ErrBusy):
			return err
		case time.Since(start) >= d.LockWait:
			return fmt.Errorf("%w, so nothing was done: wait for it to end, or end it if its host is gone, and check that no database is given twice under different names", err)
		case try == 3:
			d.Note("waiting: " + err.Error())
		}
		if err := await.Sleep(ctx, 100*time.Millisecond); err != nil {
			return err
		}
	}
}

// inspect reads the catalog and the journal.
func (d *database) inspect(ctx context.Context) error {
	var rows []journal.Row
	err := d.Retry(ctx, nil, func() (err error) {
		if d.catalog, err = d.Engine.Inspect(ctx); err != nil {
			return fmt.Errorf("cannot read the schema: %w", err)
		}
		if d.hasJournal, err = d.Dialect.HasTable(ctx, d.Conn, journal.Table); err == nil {
			rows, err = journal.Read(ctx, d.Conn, d.Dialect)
		}
		return err
	})
	if err != nil {
		return err
	}
	d.records, d.originals = map[schema.Name]record{}, map[schema.ColumnName]engine.Retype{}
	for _, row := range rows {
		if err := d.readRow(row); err != nil {
			return err
		}
		d.job.decide(row.Kind, row.Schema, row.Name, row.Stage)
	}
	d.job.decide(d.catalog.Fingerprint())
	d.finder = refs.NewFinder(d.catalog, d.sample)
	return nil
}

// readRow also puts the foreign keys that an interrupted run dropped back into the catalog.
func (d *database) readRow(row journal.Row) error {
	if row.Kind == journal.KindTable {
		r, err := parseRecord(row)
		d.records[r.Name] = r
		if t := d.catalog.Table(r.Name); t != nil {
			t.Key = r.Key
		}
		for _, original := range r.Originals {
			d.originals[original.ColumnName] = original
		}
		return err
	}
	work, err := engine.ParseWork(row)
	if err != nil {
		return err
	}
	d.works = append(d.works, work)
	for _, fk := range work.Drops {
		exists := slices.ContainsFunc(d.catalog.ForeignKeys, func(o *schema.ForeignKey) bool { return o.Table == fk.Table && o.Name == fk.Name })
		if !exists && d.catalog.Table(fk.Table) != nil {
			fk.Dropped = true
			d.catalog.ForeignKeys = append(d.catalog.ForeignKeys, fk)
		}
	}
	return nil
}

// add appends a step to the plan.
func (d *database) add(step engine.Step) {
	d.job.steps = append(d.job.steps, boundStep{step, d})
}

// put returns the statement that stores a record, or none if the journal has it so.
func (d *database) put(r record) []string {
	if old, found := d.records[r.Name]; found && old.row() == r.row() {
		return nil
	}
	d.records[r.Name] = r
	return []string{r.row().Put(d.Dialect)}
}

// note adds a step that only writes to the journal, if there is anything to write.
func (d *database) note(summary string, statements []string) {
	if len(statements) == 0 {
		return
	}
	if !d.hasJournal {
		statements, d.hasJournal = append([]string{journal.Create(d.Dialect)}, statements...), true
	}
	d.add(engine.Step{Summary: summary, Locks: "nothing", Journal: statements, Atomic: true})
}

// label names a table or column in a warning.
func (d *database) label(name fmt.Stringer) string {
	if len(d.job.Databases) == 1 {
		return name.String()
	}
	return name.String() + " in " + d.name
}
