package gormflake_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os/exec"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/lease/sqllease"
	"github.com/gormflake/gormflake/snowflake"
)

// bounded turns a deadlock into a failure.
func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	return ctx
}

// renewed waits until the generator has written its worker's record again.
func renewed(t *testing.T, gen *snowflake.Generator, meanwhile func()) {
	t.Helper()
	ctx := bounded(t)
	version := func() int64 {
		w, err := gen.Store().Worker(ctx, gen.Stats().Worker)
		require.NoError(t, err)
		return w.Version
	}
	for first := version(); version() == first; time.Sleep(20 * time.Millisecond) {
		meanwhile()
	}
}

func TestProcessesAndGoroutinesInsertSideBySide(t *testing.T) {
	each(t, func(t *testing.T, db app) {
		var group sync.WaitGroup
		var written [8][]Order
		for i := range written {
			if i%2 == 0 {
				db = start(t, db.raw)
			}
			written[i] = newOrders(fmt.Sprint(i, "/"), 5)
			process := db.DB
			group.Go(func() { assert.NoError(t, writePaths["struct"](process, written[i])) })
		}
		group.Wait()
		for _, orders := range written {
			db.requireStored(t, orders...)
		}
	}, &Order{}, &Item{})
}

func TestOneConnectionInALongTransaction(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, raw *testdb.DB) {
		t.Parallel()
		pool := raw.Connect(t, "")
		pool.SetMaxOpenConns(1)
		db := startOn(t, raw, pool)
		require.NoError(t, db.AutoMigrate(&Order{}, &Item{}))
		var orders []Order
		require.NoError(t, db.WithContext(bounded(t)).Transaction(func(tx *gorm.DB) error {
			// Until a renewal has waited for the connection; SQLite's never does.
			waits := pool.Stats().WaitCount
			for more := true; more; time.Sleep(50 * time.Millisecond) {
				more = raw.Engine != dialect.SQLite && pool.Stats().WaitCount == waits
				batch := newOrders(fmt.Sprint(len(orders), "/"), 1)
				if err := tx.Clauses(doNothing).Create(batch).Error; err != nil {
					return err
				}
				orders = append(orders, batch...)
			}
			return nil
		}))
		db.requireStored(t, orders...)
	})
}

func TestAnInMemoryDatabaseLastsThroughRenewals(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)))
		pool, err := sql.Open("sqlite3", ":memory:")
		require.NoError(t, err)
		defer pool.Close()
		db := startOn(t, &testdb.DB{DB: pool, Engine: dialect.SQLite}, pool)
		require.NoError(t, db.AutoMigrate(&Order{}, &Item{}))
		orders := newOrders("o", 20)
		require.NoError(t, db.Transaction(func(tx *gorm.DB) error {
			return oneByOne(func(tx *gorm.DB, o *Order) error {
				time.Sleep(time.Minute)
				return tx.Create(o).Error
			})(tx, orders)
		}))
		db.requireStored(t, orders...)
		require.Equal(t, 1, pool.Stats().OpenConnections)
	})
}

func TestSQLiteIsNeverLocked(t *testing.T) {
	t.Parallel()
	for _, journal := range []string{"DELETE", "WAL"} {
		t.Run("renewal in a read-then-write transaction/"+journal, func(t *testing.T) {
			t.Parallel()
			raw := testdb.New(t, dialect.SQLite)
			pool, err := sql.Open(raw.Driver, raw.Name+"?_busy_timeout=0&_synchronous=OFF&_journal_mode="+journal)
			require.NoError(t, err)
			t.Cleanup(func() { _ = pool.Close() })
			db := startOn(t, raw, pool)
			require.NoError(t, db.AutoMigrate(&Order{}))
			require.NoError(t, db.Transaction(func(tx *gorm.DB) error {
				renewed(t, db.plugin.Generator(), func() { require.NoError(t, tx.Find(&[]Order{}).Error) })
				return tx.Create(&Order{}).Error
			}))
		})
		t.Run("first insert beside a writer/"+journal, func(t *testing.T) {
			raw := testdb.New(t, dialect.SQLite)
			db := startOn(t, raw, raw.Connect(t, "_journal_mode="+journal))
			require.NoError(t, db.AutoMigrate(&Order{}))
			raw.Run(t, "CREATE TABLE notes (id integer PRIMARY KEY, note text)")
			writer, err := raw.Begin()
			require.NoError(t, err)
			_, err = writer.Exec("INSERT INTO orders (id, code) VALUES (1, 'first')")
			require.NoError(t, err)
			committed := make(chan error)
			time.AfterFunc(200*time.Millisecond, func() { committed <- writer.Commit() })
			var group sync.WaitGroup
			group.Go(func() { assert.NoError(t, db.Create(&Order{}).Error) })
			group.Go(func() { assert.NoError(t, db.Table("notes").Create(map[string]any{"note": "no model"}).Error) })
			group.Wait()
			require.NoError(t, <-committed)
		})
	}
}

// flakyStore fails every request that starts a renewal, once it is down.
type flakyStore struct {
	lease.Store
	down atomic.Bool
}

func (s *flakyStore) Now(ctx context.Context) (time.Time, error) {
	if s.down.Load() {
		return time.Time{}, errors.New("the store is down")
	}
	return s.Store.Now(ctx)
}

func TestInsertsGoOnForHoursWithTheStoreDown(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)))
		store := &flakyStore{Store: lease.NewMemory()}
		gen, err := snowflake.New(t.Context(), store, quiet)
		require.NoError(t, err)
		defer gen.Close()
		db, orders := start(t, testdb.New(t, dialect.SQLite), gormflake.WithGenerator(gen)), newOrders("o", 12)
		require.NoError(t, db.AutoMigrate(&Order{}, &Item{}))
		store.down.Store(true)
		require.NoError(t, oneByOne(func(db *gorm.DB, o *Order) error {
			time.Sleep(10 * time.Minute)
			return db.Create(o).Error
		})(db.DB, orders))
		require.ErrorContains(t, gen.Stats().Err, "the store is down")
		db.requireStored(t, orders...)
	})
}

func TestDatabasesShareOneGenerator(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, raw *testdb.DB) {
		home := start(t, raw)
		gen := home.plugin.Generator()
		member := start(t, testdb.New(t, raw.Engine), gormflake.WithGenerator(gen))
		var ids []ID
		for i, db := range []app{home, member, start(t, raw, gormflake.WithGenerator(gen)), member} {
			order := Order{Code: fmt.Sprint(i)}
			require.NoError(t, errors.Join(db.AutoMigrate(&order), db.Create(&order).Error))
			db.requireStored(t, order)
			ids = append(ids, order.ID)
		}
		require.IsIncreasing(t, ids)

		err := openGORM(t, raw.Engine, member.raw.DB).Use(gormflake.New())
		require.ErrorIs(t, err, snowflake.ErrNotHome)
		require.ErrorContains(t, err, "WithGenerator")

		foreign := start(t, testdb.New(t, dialect.SQLite)).plugin.Generator()
		for _, db := range []app{home, member} {
			other := openGORM(t, raw.Engine, db.raw.DB)
			require.ErrorContains(t, other.Use(gormflake.New(gormflake.WithGenerator(foreign))),
				"belongs to the ID space")
		}

		require.NoError(t, member.plugin.Close())
		_, err = gen.Next(t.Context())
		require.NoError(t, err, "the generator is its owner's to close")
	})
}

func TestTheMemoryStoreTouchesNoTable(t *testing.T) {
	t.Parallel()
	db := start(t, testdb.New(t, dialect.SQLite), gormflake.WithGenerator(memoryGenerator(t)))
	require.Zero(t, db.count(t, "sqlite_master"))
	require.NoError(t, db.AutoMigrate(&Order{}))
	require.Len(t, db.statements(t, func(db *gorm.DB) error { return db.Create(&Order{}).Error }), 1)
}

func TestLifecycle(t *testing.T) {
	t.Parallel()
	raw := testdb.New(t, dialect.SQLite)
	idle := gormflake.New()
	_, err := idle.Next(t.Context())
	require.ErrorContains(t, err, "call db.Use first")
	require.NoError(t, idle.Close())
	require.ErrorContains(t, openGORM(t, raw.Engine, raw.DB).Use(idle), "the plugin is closed")

	db := start(t, raw)
	require.ErrorContains(t, openGORM(t, raw.Engine, raw.DB).Use(db.plugin), "serves a database already")
	require.NoError(t, errors.Join(db.AutoMigrate(&Order{}, &Untouched{}), db.plugin.Close(), db.plugin.Close()))
	_, err = db.plugin.Next(t.Context())
	require.ErrorIs(t, err, snowflake.ErrClosed)
	require.ErrorIs(t, db.Create(&Order{}).Error, snowflake.ErrClosed)
	require.NoError(t, db.Create(&Untouched{}).Error)

	store, err := sqllease.New(t.Context(), raw.DB)
	require.NoError(t, err)
	workers, err := store.Workers(t.Context())
	require.NoError(t, err)
	require.Len(t, workers, 1)
	require.Empty(t, workers[0].Holder)
}

func TestThePluginMayBeGivenToOpen(t *testing.T) {
	t.Parallel()
	raw := testdb.New(t, dialect.SQLite)
	plugin := gormflake.New(gormflake.WithSource("bills", &counter{}))
	defer plugin.Close()
	db, err := gorm.Open(testdb.Dialector(raw.Engine, raw.DB), &gorm.Config{
		Plugins: map[string]gorm.Plugin{"any name": plugin}, SkipDefaultTransaction: true, PrepareStmt: true,
	})
	require.NoError(t, err)
	var bill Bill
	require.NoError(t, errors.Join(db.AutoMigrate(&bill), db.Create(&bill).Error))
	app{raw: raw}.requireRow(t, bill.ID, "bills WHERE number = 1")

	other := testdb.New(t, dialect.SQLite)
	second, err := gorm.Open(testdb.Dialector(other.Engine, other.DB), db.Config)
	if second.Config == db.Config {
		require.ErrorContains(t, err, "serves a database already")
		return
	}
	// GORM 1.30 copies the Config, as dbresolver does for a source, so the database joins the ID space.
	var order Order
	require.NoError(t, errors.Join(err, second.AutoMigrate(&order), second.Create(&order).Error))
	app{raw: other}.requireRow(t, order.ID, "orders")
	require.ErrorIs(t, openGORM(t, other.Engine, other.DB).Use(gormflake.New()), snowflake.ErrNotHome)
}

func TestWrongOptionsChangeNothing(t *testing.T) {
	t.Parallel()
	type Keyless struct{ Name string }
	raw, source := testdb.New(t, dialect.SQLite), &counter{}
	for want, options := range map[string][]gormflake.Option{
		`"False" is reserved`:         {gormflake.WithSource("False", source)},
		`"snowflake" is reserved`:     {gormflake.WithSource("snowflake", source)},
		"cannot be written in a tag":  {gormflake.WithSource("a;b", source)},
		`the source "a" is nil`:       {gormflake.WithSource("a", nil)},
		"is given twice":              {gormflake.WithSource("a", source), gormflake.WithSource("a", source)},
		"WithGenerator was given nil": {gormflake.WithGenerator(nil)},
		"leave WithLayout out": {gormflake.WithGenerator(memoryGenerator(t)),
			gormflake.WithLayout(snowflake.JSSafe())},
		"invalid layout":                {gormflake.WithLayout(snowflake.Layout{})},
		"string is not a model":         {gormflake.WithModels("orders")},
		"<nil> is not a model":          {gormflake.WithModels(nil)},
		"Keyless has no single primary": {gormflake.WithModels(&Keyless{})},
	} {
		require.ErrorContains(t, openGORM(t, raw.Engine, raw.DB).Use(gormflake.New(options...)), want)
	}
	require.Zero(t, raw.Int(t, "SELECT COUNT(*) FROM sqlite_master"))
}

func TestTheLayoutIsRecorded(t *testing.T) {
	t.Parallel()
	raw := testdb.New(t, dialect.SQLite)
	start(t, raw, gormflake.WithLayout(snowflake.JSSafe()))
	id, err := start(t, raw).plugin.Next(t.Context())
	require.NoError(t, err)
	require.Less(t, id, ID(1<<53))
	require.ErrorContains(t,
		openGORM(t, raw.Engine, raw.DB).Use(gormflake.New(gormflake.WithLayout(snowflake.Default()))), "could collide")
}

func TestCreatedBetween(t *testing.T) {
	each(t, func(t *testing.T, db app) {
		layout := snowflake.Default()
		may, june := time.Date(2024, 5, 1, 0, 0, 0, 0, time.UTC), time.Date(2024, 6, 1, 0, 0, 0, 0, time.UTC)
		lo, hi := layout.Range(may, june)
		band, _ := layout.Band()
		for code, id := range map[string]int64{"legacy": 1, "april": lo - 1, "may 1": lo, "may 31": hi - 1, "june": hi,
			"now": 0, "band": band} {
			require.NoError(t, db.Create(&Order{ID: ID(id), Code: code}).Error)
		}
		between := func(from, to time.Time) (codes []string) {
			require.NoError(t, db.Model(&Order{}).Joins("LEFT JOIN items ON items.order_id = orders.id").
				Scopes(db.plugin.CreatedBetween(from, to)).Order("orders.id").Pluck("code", &codes).Error)
			return codes
		}
		require.Equal(t, []string{"may 1", "may 31"}, between(may, june))
		require.Equal(t, []string{"legacy", "april"}, between(time.Time{}, may))
		require.Equal(t, []string{"june", "now"}, between(june, time.Time{}))
		require.Empty(t, between(june, may))
		require.ErrorContains(t, db.Scopes(gormflake.New().CreatedBetween(may, june)).Find(&[]Order{}).Error,
			"call db.Use first")
	}, &Order{}, &Item{})
}

func TestThePackageImportsNoDriver(t *testing.T) {
	t.Parallel()
	modules, err := exec.Command("go", "list", "-deps", "-f", "{{with .Module}}{{.Path}}{{end}}", ".").Output()
	require.NoError(t, err)
	require.Regexp(t, `^((gorm\.io/gorm|github\.com/(jinzhu/\w+|gormflake/gormflake)|golang\.org/x/text)\n)+$`,
		string(modules))
}
