package sqlid_test

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/migrate"
	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/sqlid"
)

func TestInsertForCarriesTheShardFromTheSwitchOn(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, db *testdb.DB) {
		t.Parallel()
		ctx := t.Context()
		key := map[dialect.Engine]string{
			dialect.SQLite: "integer PRIMARY KEY AUTOINCREMENT", dialect.Postgres: "bigserial PRIMARY KEY",
			dialect.MySQL: "bigint AUTO_INCREMENT PRIMARY KEY", dialect.MariaDB: "bigint AUTO_INCREMENT PRIMARY KEY",
		}[db.Engine]
		db.Run(t, "CREATE TABLE orders (id "+key+", customer_id bigint)")
		layout, err := snowflake.ParseLayout("epoch=2024-01-01,time=41,worker=6,sequence=6,shard=10")
		require.NoError(t, err)
		request := migrate.Request{Action: migrate.Prepare, Tables: []string{"orders"}, Layout: &layout}
		require.NoError(t, migrate.New(db.DB).Run(ctx, request))
		conn, err := db.Conn(ctx)
		require.NoError(t, err)
		defer conn.Close()

		const customer = 1<<40 + 777
		row := sqlid.Row{"customer_id": customer}
		inserts := []func(*sqlid.Keys) (int64, error){
			func(k *sqlid.Keys) (int64, error) { return k.InsertFor(ctx, db.DB, "orders", customer, row) },
			func(k *sqlid.Keys) (int64, error) { return k.InsertFor(ctx, conn, "orders", customer, row) },
			func(k *sqlid.Keys) (int64, error) {
				tx, err := db.BeginTx(ctx, nil)
				require.NoError(t, err)
				defer func() { require.NoError(t, tx.Commit()) }()
				return k.InsertWithFor(ctx, tx, "orders", customer, func(id int64) (int64, error) {
					value := db.Engine.NextKey()
					if id != 0 {
						value = strconv.FormatInt(id, 10)
					}
					if _, err := tx.ExecContext(ctx, "INSERT INTO orders VALUES ("+value+", 777)"); err != nil {
						return 0, err
					}
					err := tx.QueryRowContext(ctx, "SELECT MAX(id) FROM orders").Scan(&id)
					return id, err
				})
			},
		}
		var processes []*sqlid.Keys
		for i, insert := range inserts {
			processes = append(processes, start(t, db))
			id, err := insert(processes[i])
			require.NoError(t, err)
			require.EqualValues(t, i+1, id)
		}
		for _, bad := range []int64{0, -1} {
			_, err = processes[0].InsertFor(ctx, db.DB, "orders", bad, row)
			require.ErrorContains(t, err, "the row has no shard")
		}
		if db.Engine == dialect.Postgres {
			_, err = processes[0].InsertWithFor(ctx, db.DB, "orders", customer, nil)
			require.ErrorContains(t, err, "insert in a transaction")
		}

		request = migrate.Request{Action: migrate.Switch, Tables: request.Tables, Force: true}
		require.NoError(t, migrate.New(db.DB).Run(ctx, request))
		for i, insert := range inserts {
			id, err := insert(processes[i])
			require.NoError(t, err)
			require.Greater(t, id, int64(lowestSnowflake))
		}
		require.EqualValues(t, len(inserts), db.Int(t, "SELECT COUNT(*) FROM orders WHERE id % 1024 = 777"))
		require.EqualValues(t, 2*len(inserts), db.Int(t, "SELECT COUNT(*) FROM orders"))
	})
}

func TestInsertForNeedsShardBits(t *testing.T) {
	t.Parallel()
	db := testdb.New(t, dialect.SQLite)
	_, err := start(t, db).InsertFor(t.Context(), db.DB, "orders", 1, nil)
	require.ErrorIs(t, err, snowflake.ErrNoShardBits)
}
