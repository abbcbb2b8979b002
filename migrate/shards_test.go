package migrate_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/ptr"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/lease/sqllease"
	"github.com/gormflake/gormflake/migrate"
	"github.com/gormflake/gormflake/migrate/internal/migratetest"
	"github.com/gormflake/gormflake/snowflake"
)

// clone copies a database as its engine's tools would: tables, rows and counters.
func clone(t *testing.T, db *testdb.DB) *testdb.DB {
	twin := testdb.New(t, db.Engine)
	switch db.Engine {
	case dialect.SQLite:
		require.NoError(t, twin.Close())
		db.Run(t, "VACUUM INTO '"+twin.Name+"'")
		twin.DB = twin.Connect(t, "")
	case dialect.Postgres:
		admin := testdb.New(t, db.Engine)
		db.SetMaxIdleConns(0)
		twin.SetMaxIdleConns(0)
		admin.Run(t, "DROP DATABASE "+twin.Name+" WITH (FORCE)", "CREATE DATABASE "+twin.Name+" TEMPLATE "+db.Name)
	case dialect.MySQL, dialect.MariaDB:
		script := "SET foreign_key_checks = 0;\n"
		for _, table := range migratetest.Tables(t, db) {
			script += fmt.Sprintf("%s;\nINSERT INTO %s SELECT * FROM %s.%[2]s;\n", migratetest.Select(t, db, "SHOW CREATE TABLE "+table)[0][1], table, db.Name)
		}
		load(t, twin, script)
	}
	return twin
}

func spaceOf(t *testing.T, db *testdb.DB) lease.Space {
	store, err := sqllease.New(t.Context(), db.DB)
	require.NoError(t, err)
	record, err := store.Space(t.Context())
	require.NoError(t, err)
	return record
}

func TestACloneRepeatsNoID(t *testing.T) {
	t.Parallel()
	for name, request := range map[string]migrate.Request{"with the table": orders, "with no table": {}} {
		t.Run(name, func(t *testing.T) {
			parallel(t, func(t *testing.T, first *testdb.DB) {
				load(t, first, shop)
				apply(t, orders, first)
				seen := map[int64]bool{1: true, 2: true, 3: true, legacyID(t, first): true}
				note := func(id int64) int64 {
					require.False(t, seen[id], "%d came twice", id)
					seen[id] = true
					return id
				}
				insertOrder(t, first, note(nextID(t, first)))
				second := clone(t, first)
				all, err := migratorOf(first, second).Status(t.Context(), "orders")
				require.NoError(t, err)
				assert.Contains(t, all[1].Drift[0], "clone")

				apply(t, request, first, second)
				noDrift(t, first, second)
				assert.Equal(t, lease.Member, spaceOf(t, second).Role, "it cannot lease by itself")
				third := clone(t, second)
				apply(t, request, second, third, first)
				gen := generatorOn(t, first)
				for range 10 {
					for _, db := range []*testdb.DB{first, second, third} {
						id, err := gen.Next(t.Context())
						require.NoError(t, err)
						insertOrder(t, db, note(id))
						note(legacyID(t, db))
					}
				}
				refuses(t, second, orders, "leases are in "+first.Name)
			})
		})
	}
}

func TestShardsShareOneSpaceAboveThemAll(t *testing.T) {
	parallel(t, func(t *testing.T, a *testdb.DB) {
		b := testdb.New(t, a.Engine)
		load(t, a, shop)
		before := migratetest.Tables(t, a)
		assert.ErrorContains(t, migratorOf(a, b).Run(t.Context(), orders), b.Name+`: there is no table "orders"`)
		assert.Equal(t, before, migratetest.Tables(t, a), "all are checked before the first is changed")
		assert.ErrorContains(t, migratorOf(a, a).Run(t.Context(), orders), "given twice")

		load(t, b, shop+"\nINSERT INTO orders (id) VALUES (900);")
		m := migratorOf(a, b)
		m.Store = lease.NewMemory()
		require.NoError(t, m.Run(t.Context(), orders))
		home, err := m.Store.Space(t.Context())
		require.NoError(t, err)
		assert.Equal(t, []any{lease.Home, int64(900), home.ID, home.ID}, []any{home.Role, home.Floor, spaceOf(t, a).ID, spaceOf(t, b).ID})
		first := legacyID(t, a)
		assert.Greater(t, first, int64(900))
		assert.Greater(t, legacyID(t, b)-first, int64(1e12))
	})
}

func TestAMaximumAboveToday(t *testing.T) {
	const dated = int64(2099123100000000001)
	high := func(id int64) string {
		return fmt.Sprintf("CREATE TABLE orders (id {key}, note varchar(9));\nINSERT INTO orders (id) VALUES (%d)", id)
	}
	parallel(t, func(t *testing.T, db *testdb.DB) {
		loadWide(t, db, high(dated))
		refuses(t, db, migrate.Request{Tables: orders.Tables, Layout: ptr.To(snowflake.Default())}, "Give --layout epoch=")
		refuses(t, db, migrate.Request{Tables: orders.Tables, Layout: ptr.To(snowflake.JSSafe())}, "No epoch", "segment source")
		plan := apply(t, orders, db)
		assert.Regexp(t, `earlier epoch \d{4}-.*leaves 52 years`, warningsOf(plan))
		gen := generatorOn(t, db)
		id, err := gen.Next(t.Context())
		require.NoError(t, err)
		assert.Greater(t, id, dated)
		parts, err := gen.Layout().Decode(id)
		require.NoError(t, err)
		assert.WithinDuration(t, time.Now(), parts.Time, time.Hour)

		loadWide(t, db, strings.ReplaceAll(high(2*dated), "orders", "late"))
		refuses(t, db, migrate.Request{Tables: []string{"late"}}, "has issued IDs", "segment source that starts above 4198246200000000002")

		other := testdb.New(t, db.Engine)
		tweet, _ := snowflake.Twitter().Range(time.Now().Add(-time.Hour), time.Now())
		loadWide(t, other, high(tweet))
		assert.Contains(t, warningsOf(planOf(t, orders, other)), "--layout twitter")
		assert.Equal(t, snowflake.Twitter(), *apply(t, migrate.Request{Tables: orders.Tables, Layout: ptr.To(snowflake.Twitter())}, other).Layout)

		other.Run(t, "CREATE TABLE topped (id bigint PRIMARY KEY)", "INSERT INTO topped VALUES (9223372036854775000)")
		refuses(t, other, migrate.Request{Tables: []string{"topped"}}, "No epoch", "segment source")
	})
}
