package migrate_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/migrate"
	"github.com/gormflake/gormflake/migrate/internal/engine"
)

// numbered fills orders with the keys 1 to 2^doublings.
func numbered(doublings int) string {
	script := "CREATE TABLE orders (id {key});\nINSERT INTO orders VALUES (1);\n"
	for i := range doublings {
		script += fmt.Sprintf("INSERT INTO orders SELECT id + %d FROM orders;\n", 1<<i)
	}
	return script
}

// Each table is longer than a chunk, and a row that two chunks or none had would change a count.
func TestVerifyReadsEveryRowOnceWhateverThePrimaryKey(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		text, opaque, opaqueValue := "CONCAT('a''\\\\', id)", "binary(32)", "UNHEX(SHA2(id, 256))"
		switch db.Engine {
		case dialect.SQLite:
			text, opaque, opaqueValue = `'a''\' || id`, "blob", "randomblob(16)"
		case dialect.Postgres:
			text, opaque, opaqueValue = `'a''\' || id`, "uuid", "md5(id::text)::uuid"
		default:
		}
		const some = " FROM orders WHERE id <= 20500;\n"
		load(t, db, numbered(15)+
			"CREATE TABLE pairs (a int, b varchar(20), thing int, PRIMARY KEY (a, b));\n"+
			"INSERT INTO pairs SELECT id % 2 - 1, "+text+", 2147483647"+some+
			"CREATE TABLE opaque (a "+opaque+" PRIMARY KEY, thing int);\n"+
			"INSERT INTO opaque SELECT "+opaqueValue+", 2147483647"+some+
			"CREATE TABLE keyless (order_id int);\nINSERT INTO keyless SELECT id + 32700"+some)
		finds(t, verified(t, migrate.VerifyRequest{Refs: []string{"keyless.order_id=orders"}}, db),
			"stuck-at-limit pairs.thing 20500", "stuck-at-limit opaque.thing 20500", "orphan keyless.order_id 20432")

		other := testdb.New(t, db.Engine)
		load(t, other, "CREATE TABLE orders (id {key});\nINSERT INTO orders VALUES (20000), (20001), (32768), (32769);")
		db.Run(t, "DROP TABLE pairs", "DROP TABLE opaque", "DROP TABLE keyless")
		finds(t, verified(t, migrate.VerifyRequest{ShardKeys: []string{"orders.id"}}, other, db),
			"old-key-overlap orders.id 3", "wrong-shard orders.id 2", "wrong-shard orders.id 16384")
	})
}

func TestVerifyTakesNoMoreMemoryForMoreRows(t *testing.T) { //nolint:paralleltest // it measures the whole heap
	peak := func(doublings int) (bytes uint64) {
		a := testdb.New(t, dialect.SQLite)
		load(t, a, numbered(doublings))
		m := migratorOf(a, clone(t, a))
		load(t, a, "CREATE TABLE items (id {key}, order_id int);\n"+
			"INSERT INTO items SELECT id, -id - 1 FROM orders WHERE id % 8 = 0;")
		m.Progress = func(migrate.Progress) {
			var memory runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&memory)
			bytes = max(bytes, memory.HeapAlloc)
		}
		report, err := m.Verify(t.Context(), migrate.VerifyRequest{Tables: orders.Tables})
		require.NoError(t, err)
		finds(t, report, fmt.Sprint("old-key-overlap orders.id ", 1<<doublings),
			fmt.Sprint("orphan items.order_id ", 1<<doublings/8))
		return bytes
	}
	// Holding the further keys alone would take 8 MB. How many chunks are in flight at a sample varies by about 1 MB.
	assert.Less(t, peak(19), peak(15)+3<<20)
}

func TestVerifyReportsOnlyWhatLasts(t *testing.T) {
	parallel(t, func(t *testing.T, a *testdb.DB) {
		b := testdb.New(t, a.Engine)
		const tables = bareOrders + "CREATE TABLE refunds (id int PRIMARY KEY, order_id int);\n"
		load(t, a, tables+"INSERT INTO orders (id) VALUES (1), (2);\nINSERT INTO refunds VALUES (1, 1), (2, 3), (3, 4), (4, 5);")
		load(t, b, tables+"INSERT INTO orders (id) VALUES (2);")
		writes := []func(){
			func() { a.Run(t, "DELETE FROM orders WHERE id = 2") }, // a move ends
			func() { a.Run(t, "INSERT INTO orders (id) VALUES (3)", "DELETE FROM refunds WHERE id = 3") },
		}
		ctx := engine.WithFault(t.Context(), func(point string) error {
			if point == "recheck" {
				writes[0]()
				writes = writes[1:]
			}
			return nil
		})
		report, err := migratorOf(a, b).Verify(ctx, everything)
		require.NoError(t, err)
		assert.Empty(t, writes)
		finds(t, report, "orphan refunds.order_id 1")
		assert.Equal(t, []string{"id = 4, order_id = 5"}, rowsOf(report.Findings[0]))
	})
}

func TestVerifyNeedsOnlySelectAndWaitsForNoWriter(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, shop+"\nCREATE TABLE refunds (id int PRIMARY KEY, order_id int, thing int);\n"+
			"INSERT INTO refunds VALUES (1, 1, 1), (2, 9, 2);")
		reader := *db
		switch db.Engine {
		case dialect.SQLite:
			reader.DB = db.Connect(t, "_query_only=1")
		case dialect.Postgres:
			db.Run(t, "CREATE ROLE "+db.Name, "GRANT SELECT ON ALL TABLES IN SCHEMA public TO "+db.Name,
				"ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO "+db.Name)
			t.Cleanup(func() { _, _ = db.Exec("DROP OWNED BY " + db.Name + "; DROP ROLE " + db.Name) })
			reader.DB = db.Connect(t, "default_transaction_read_only=on&role="+db.Name)
		default:
			user, _ := userOn(t, db, "r", "SELECT")
			reader = *user
		}
		finds(t, verified(t, everything, &reader), "orphan refunds.order_id 1")
		for _, request := range []migrate.Request{orders, {Action: migrate.Switch, Tables: orders.Tables, Force: true}} {
			apply(t, request, db)
			tx, err := db.BeginTx(t.Context(), nil)
			require.NoError(t, err)
			_, err = tx.ExecContext(t.Context(), "UPDATE refunds SET order_id = 8")
			require.NoError(t, err)
			finds(t, verified(t, everything, &reader), "orphan refunds.order_id 1")
			require.NoError(t, tx.Rollback())
		}
		if db.Engine != dialect.Postgres {
			return
		}
		db.Run(t, "CREATE TABLE secrets (thing int)", "REVOKE SELECT ON secrets FROM "+db.Name)
		db.Run(t, "CREATE TABLE tenants (thing int)", "ALTER TABLE tenants ENABLE ROW LEVEL SECURITY")
		report := verified(t, migrate.VerifyRequest{Tables: orders.Tables}, &reader)
		assert.Regexp(t, "may not read it: secrets.*tenants was not searched", strings.Join(report.Notes, " "))
		db.Run(t, "ALTER TABLE refunds ENABLE ROW LEVEL SECURITY")
		_, err := migratorOf(&reader).Verify(t.Context(), migrate.VerifyRequest{Tables: orders.Tables})
		assert.ErrorContains(t, err, "cannot read refunds: row-level security")
	})
}

func TestVerifyReadsPartitionsThroughTheirTable(t *testing.T) {
	parallel(t, func(t *testing.T, a *testdb.DB) {
		load(t, a, bareOrders+`CREATE TABLE events (id serial, day int, order_id int REFERENCES orders, PRIMARY KEY (id, day)) PARTITION BY LIST (day);
CREATE TABLE events_1 PARTITION OF events FOR VALUES IN (1);
CREATE TABLE events_2 PARTITION OF events FOR VALUES IN (2);
CREATE TABLE marks (event int, day int, FOREIGN KEY (event, day) REFERENCES events);
`+noForeignKeys[a.Engine]+`INSERT INTO events VALUES (1, 1, NULL), (1, 2, 7);
INSERT INTO marks VALUES (1, 1), (1, 2);`)
		finds(t, verified(t, everything, a), "orphan events.order_id 1")
		finds(t, verified(t, everything, a, clone(t, a)),
			"old-key-overlap events.id 1", "orphan events.order_id 1", "orphan events.order_id 1")
	}, postgres...)
}

func TestVerifyDoesNotGuessWhereAHiddenSequenceStands(t *testing.T) {
	t.Parallel()
	role := pgRole(t)
	a, b := testdb.New(t, dialect.Postgres), testdb.New(t, dialect.Postgres)
	load(t, a, bareOrders)
	load(t, b, bareOrders)
	apply(t, orders, a, b)
	insertOrder(t, b, legacyID(t, a))
	a.Run(t, "DELETE FROM orders")
	for _, db := range []*testdb.DB{a, b} {
		db.Run(t, "GRANT SELECT ON ALL TABLES IN SCHEMA public TO "+role)
	}
	readerA, readerB := *a, *b
	readerA.DB, readerB.DB = a.Connect(t, "role="+role), b.Connect(t, "role="+role)
	report := verified(t, everything, &readerA, &readerB)
	finds(t, report)
	assert.Contains(t, strings.Join(report.Notes, " "), "lacks SELECT on the sequence")
}
