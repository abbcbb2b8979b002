package sqlid_test

import (
	"database/sql"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/lease/sqllease"
	"github.com/gormflake/gormflake/migrate"
	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/sqlid"
)

const lowestSnowflake = 1 << 50

func start(t *testing.T, db *testdb.DB) *sqlid.Keys {
	t.Helper()
	store, err := sqllease.New(t.Context(), db.DB)
	require.NoError(t, err)
	gen, err := snowflake.New(t.Context(), store)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, gen.Close()) })
	keys, err := sqlid.New(t.Context(), db.DB, gen)
	require.NoError(t, err)
	t.Cleanup(keys.Close)
	return keys
}

func TestInsertReturnsTheStoredKeyAtEveryStage(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, db *testdb.DB) {
		t.Parallel()
		key := map[dialect.Engine]string{
			dialect.SQLite: "integer PRIMARY KEY AUTOINCREMENT", dialect.MySQL: "int AUTO_INCREMENT PRIMARY KEY",
			dialect.MariaDB:  "int unsigned AUTO_INCREMENT PRIMARY KEY",
			dialect.Postgres: "int GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
		}[db.Engine]
		db.Run(t, "CREATE TABLE orders (num "+key+", "+db.Engine.Quote("why?")+" bigint)")
		move := func(request migrate.Request) {
			request.Tables = []string{"orders"}
			require.NoError(t, migrate.New(db.DB).Run(t.Context(), request))
		}
		keys, last := start(t, db), int64(0)
		insert := func(keys *sqlid.Keys, q dialect.Querier) int64 {
			id, err := keys.Insert(t.Context(), q, "orders", sqlid.Row{"why?": last})
			require.NoError(t, err)
			var stored int64
			require.NoError(t, q.QueryRowContext(t.Context(), "SELECT MAX(num) FROM orders").Scan(&stored))
			require.Equal(t, stored, id)
			require.Greater(t, id, last)
			last = id
			return id
		}
		if db.Engine != dialect.SQLite {
			_, err := keys.Insert(t.Context(), db.DB, "orders", nil)
			require.ErrorContains(t, err, "gormflake migrate prepare --dsn DSN orders")
		}

		move(migrate.Request{Action: migrate.Prepare})
		require.EqualValues(t, 1, insert(keys, db.DB))
		tx, err := db.BeginTx(t.Context(), nil)
		require.NoError(t, err)
		require.EqualValues(t, 2, insert(keys, tx))
		require.NoError(t, tx.Commit())

		move(migrate.Request{Action: migrate.Switch, Force: true})
		tx, err = db.BeginTx(t.Context(), nil)
		require.NoError(t, err)
		for range 3 {
			require.Greater(t, insert(keys, tx), int64(lowestSnowflake))
		}
		require.NoError(t, tx.Commit())

		move(migrate.Request{Action: migrate.Finish})
		insert(keys, db.DB)
		require.EqualValues(t, 6, db.Int(t, "SELECT COUNT(*) FROM orders"))
	})
}

func TestANewTableGetsSnowflakesAndMistakesAreNamed(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, db *testdb.DB) {
		db.Run(t, "CREATE TABLE orders (id bigint PRIMARY KEY, code int UNIQUE)",
			"CREATE TABLE pairs (a bigint, b bigint, PRIMARY KEY (a, b))")
		keys := start(t, db)
		id, err := keys.Insert(t.Context(), db.DB, "orders", sqlid.Row{"code": 1})
		require.NoError(t, err)
		require.Greater(t, id, int64(lowestSnowflake))
		require.Equal(t, id, db.Int(t, "SELECT id FROM orders"))

		id, err = keys.Insert(t.Context(), db.DB, "orders", sqlid.Row{"code": 1})
		require.True(t, dialect.Is(err, dialect.DuplicateKey), err)
		require.Zero(t, id)
		_, err = keys.Insert(t.Context(), db.DB, "orders", sqlid.Row{"ID": 1})
		require.ErrorContains(t, err, "the row has the key, ID: leave it out")
		_, err = keys.Insert(t.Context(), db.DB, "pairs", nil)
		require.ErrorContains(t, err, "not one integer column")
		_, err = keys.Insert(t.Context(), db.DB, "missing", nil)
		require.Regexp(t, "no such table|doesn't exist", err)
	})
}

// rowless has no QueryRowContext, like the types of ent.
type rowless struct{ sqlid.Querier }

func TestInsertWithRepeatsOnlyWhatTheFenceStopped(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, db *testdb.DB) {
		db.Run(t, "CREATE TABLE orders (id int AUTO_INCREMENT PRIMARY KEY, code int UNIQUE)")
		move := func(request migrate.Request) {
			request.Tables = []string{"orders"}
			require.NoError(t, migrate.New(db.DB).Run(t.Context(), request))
		}
		keys := start(t, db)
		move(migrate.Request{Action: migrate.Prepare})
		var given []int64
		// MariaDB reports no error when this statement meets the fence.
		ignoring := func(code int, id int64) (int64, error) {
			given = append(given, id)
			result, err := db.ExecContext(t.Context(), "INSERT IGNORE INTO orders VALUES (?, ?)", id, code)
			if err != nil {
				return 0, err
			}
			return result.LastInsertId()
		}
		insert := func(write sqlid.InsertFunc) (int64, error) {
			given = nil
			return keys.InsertWith(t.Context(), rowless{db.DB}, "orders", write)
		}
		id, err := insert(func(id int64) (int64, error) { return ignoring(1, id) })
		require.NoError(t, err)
		require.EqualValues(t, 1, id)
		_, err = insert(func(id int64) (int64, error) { return ignoring(1, id) })
		require.ErrorIs(t, err, sql.ErrNoRows)
		require.Equal(t, []int64{0}, given)

		id, err = insert(func(id int64) (int64, error) {
			if id == 0 {
				move(migrate.Request{Action: migrate.Switch, Force: true})
			}
			return ignoring(2, id)
		})
		require.NoError(t, err)
		require.Greater(t, id, int64(lowestSnowflake))
		require.Equal(t, []int64{0, id}, given)
		require.Equal(t, id, db.Int(t, "SELECT id FROM orders WHERE code = 2"))
	}, dialect.MySQL, dialect.MariaDB)
}

func TestInsertWithNeverRepeatsAStoredRow(t *testing.T) {
	t.Parallel()
	db := testdb.New(t, dialect.SQLite)
	db.Run(t, "CREATE TABLE orders (id integer PRIMARY KEY AUTOINCREMENT)")
	keys := start(t, db)
	request := migrate.Request{Action: migrate.Prepare, Tables: []string{"orders"}}
	require.NoError(t, migrate.New(db.DB).Run(t.Context(), request))
	var fence error
	_, err := keys.InsertWith(t.Context(), db.DB, "orders", func(id int64) (int64, error) {
		require.Zero(t, id)
		db.Run(t, "INSERT INTO orders VALUES (NULL)")
		request.Action, request.Force = migrate.Switch, true
		require.NoError(t, migrate.New(db.DB).Run(t.Context(), request))
		_, fence = db.ExecContext(t.Context(), "INSERT INTO orders VALUES (NULL)")
		return 1, fence
	})
	require.True(t, dialect.MetFence(fence), fence)
	require.Equal(t, fence, errors.Unwrap(err))
}
