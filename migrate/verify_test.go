package migrate_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/migrate"
	"github.com/gormflake/gormflake/migrate/internal/migratetest"
	"github.com/gormflake/gormflake/migrate/internal/verify"
	"github.com/gormflake/gormflake/snowflake"
)

const bareOrders = "CREATE TABLE orders (id {key}, note varchar(40));\n"

// noForeignKeys lets a script break foreign keys.
var noForeignKeys = map[dialect.Engine]string{
	dialect.MySQL: "SET foreign_key_checks = 0;\n", dialect.MariaDB: "SET foreign_key_checks = 0;\n",
	dialect.SQLite: "PRAGMA foreign_keys = OFF;\n", dialect.Postgres: "SET session_replication_role = replica;\n",
}

func verified(t *testing.T, request migrate.VerifyRequest, dbs ...*testdb.DB) *migrate.Report {
	t.Helper()
	report, err := migratorOf(dbs...).Verify(verify.WithoutWriters(t.Context()), request)
	require.NoError(t, err)
	return report
}

// finds checks all findings, each given as KIND TABLE.COLUMNS COUNT or, for the ID space, as KIND COUNT.
func finds(t *testing.T, report *migrate.Report, want ...string) {
	t.Helper()
	var got []string
	for _, f := range report.Findings {
		subject := strings.TrimPrefix(f.Table+"."+strings.Join(f.Columns, ",")+" ", ". ")
		got = append(got, fmt.Sprintf("%s %s%d", f.Kind, subject, f.Count))
		assert.Len(t, f.Examples, int(min(f.Count, 5)))
		assert.NotEmpty(t, f.Remedy)
	}
	require.ElementsMatch(t, want, got, report)
	assert.Equal(t, len(want) == 0, report.Clean)
}

func rowsOf(f migrate.Finding) (rows []string) {
	for _, e := range f.Examples {
		rows = append(rows, e.Row)
	}
	return rows
}

var everything migrate.VerifyRequest

func TestVerifyIsCleanAtEveryStageAndChangesNothing(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, shop)
		tables, before := migratetest.Tables(t, db), migratetest.Schema(t, db)
		report := verified(t, migrate.VerifyRequest{All: true}, db)
		assert.Equal(t, "Checked 2 tables in 1 database: clean.\n", report.String())
		assert.Equal(t, tables, migratetest.Tables(t, db))
		assert.Equal(t, before, migratetest.Schema(t, db))

		layout := snowflake.Default()
		for _, request := range []migrate.Request{
			{Action: migrate.Prepare, Tables: orders.Tables, Layout: &layout},
			{Action: migrate.Switch, Tables: orders.Tables, Force: true}, orders, as(migrate.Finish, orders),
		} {
			m := migratorOf(db)
			m.Approve = func(*migrate.Plan) error { // the migration lock is held
				finds(t, verified(t, everything, db))
				return nil
			}
			require.NoError(t, m.Run(t.Context(), request))
		}
		record := spaceOf(t, db)
		finds(t, verified(t, everything, db))
		assert.Equal(t, record, spaceOf(t, db))
	})
}

func TestVerifyCountsOldKeysApartFromDuplicates(t *testing.T) {
	parallel(t, func(t *testing.T, a *testdb.DB) {
		b, c := testdb.New(t, a.Engine), testdb.New(t, a.Engine)
		load(t, a, bareOrders+"INSERT INTO orders (id) VALUES (-7), (1), (2), (3), (50);")
		load(t, b, bareOrders+"INSERT INTO orders (id) VALUES (-7), (-6), (2), (4), (50);")
		load(t, c, bareOrders+"INSERT INTO orders (id) VALUES (2), (60);")
		finds(t, verified(t, everything, a, b, c), "old-key-overlap orders.id 3")

		apply(t, orders, a, b, c)
		id := nextID(t, a)
		insertOrder(t, a, id)
		insertOrder(t, c, id)
		insertOrder(t, b, nextID(t, a))
		report := verified(t, migrate.VerifyRequest{Tables: orders.Tables}, a, b, c)
		finds(t, report, "duplicate-key orders.id 1", "old-key-overlap orders.id 3")
		assert.Equal(t, []migrate.Example{{Databases: []string{a.Name, c.Name}, Row: fmt.Sprint("id = ", id)}},
			report.Findings[0].Examples)
		assert.Equal(t, []string{"id = -7", "id = 2", "id = 50"}, rowsOf(report.Findings[1]))
		assert.Equal(t, []string{a.Name, b.Name, c.Name}, report.Findings[1].Examples[1].Databases)

		allow := migrate.VerifyRequest{Allow: []migrate.FindingKind{migrate.FindingOverlap}}
		assert.False(t, verified(t, allow, a, b, c).Clean)
		c.Run(t, fmt.Sprint("DELETE FROM orders WHERE id = ", id))
		report = verified(t, allow, a, b, c)
		assert.True(t, report.Clean)
		assert.Contains(t, report.String(), "clean, and 1 allowed")
	})
}

func TestVerifyComparesUnsignedKeysWithSignedOnes(t *testing.T) {
	parallel(t, func(t *testing.T, a *testdb.DB) {
		b, c := testdb.New(t, a.Engine), testdb.New(t, a.Engine)
		const unsigned = "CREATE TABLE t (id bigint unsigned PRIMARY KEY);\nINSERT INTO t VALUES (0), (18446744073709551615), "
		load(t, a, unsigned+"(5), (18446744073709551614);")
		load(t, b, unsigned+"(9223372036854775808);")
		load(t, c, "CREATE TABLE t (id bigint PRIMARY KEY);\nINSERT INTO t VALUES (-9223372036854775808), (-2), (5);")
		report := verified(t, everything, a, b, c)
		finds(t, report, "old-key-overlap t.id 3")
		assert.Equal(t, []string{"id = 0", "id = 5", "id = 18446744073709551615"}, rowsOf(report.Findings[0]))
	}, mysqls...)
}

func TestVerifyFindsClonesAndOtherSpaces(t *testing.T) {
	parallel(t, func(t *testing.T, first *testdb.DB) {
		load(t, first, bareOrders)
		apply(t, orders, first)
		second := clone(t, first)
		finds(t, verified(t, everything, first, second), "clone 2")
		apply(t, migrate.Request{}, first, second)
		third := clone(t, second)
		finds(t, verified(t, everything, first, second))
		report := verified(t, everything, second, third)
		finds(t, report, "clone 2")
		assert.Contains(t, report.Notes[0], "--store")

		other := testdb.New(t, first.Engine)
		load(t, other, bareOrders)
		finds(t, verified(t, everything, first, other), "other-space 2")
		apply(t, orders, other)
		finds(t, verified(t, everything, first, second, other), "two-homes 2")
		finds(t, verified(t, everything, second, other), "other-space 2")
		apply(t, migrate.Request{}, first, second, third, other)
		finds(t, verified(t, everything, first, second, third, other))
	})
}

func TestVerifyFindsCountersAndRowsInOtherSlices(t *testing.T) {
	parallel(t, func(t *testing.T, a *testdb.DB) {
		b := testdb.New(t, a.Engine)
		load(t, a, bareOrders)
		load(t, b, bareOrders)
		apply(t, orders, a, b)
		move := func(from, to *testdb.DB) int64 {
			id := legacyID(t, from)
			from.Run(t, fmt.Sprint("DELETE FROM orders WHERE id = ", id))
			insertOrder(t, to, id)
			return id
		}
		id := move(a, b)
		if a.Engine == dialect.Postgres { // no row moves a sequence, forwards or back
			finds(t, verified(t, everything, a, b))
			b.Run(t, fmt.Sprintf("SELECT setval('orders_id_seq', %d)", id))
			legacyID(t, b)
			finds(t, verified(t, everything, a, b), "counter-in-other-slice orders.id 1", "row-in-other-slice orders.id 1")
		} else {
			finds(t, verified(t, everything, a, b), "moved-band-row orders.id 1")
			move(b, a)
			legacyID(t, a)
			report := verified(t, everything, a, b)
			finds(t, report, "counter-in-other-slice orders.id 1", "row-in-other-slice orders.id 1",
				"moved-band-row orders.id 1", "moved-band-row orders.id 1")
			assert.Equal(t, a.Name, report.Findings[0].Database)
			assert.Contains(t, report.Findings[0].Text, "belongs to "+b.Name)
		}
		apply(t, orders, a, b)
		legacyID(t, a)
		legacyID(t, b)
		finds(t, verified(t, everything, a, b))
		if a.Engine != dialect.Postgres {
			low, high := a, b
			if spaceOf(t, a).Slice > spaceOf(t, b).Slice {
				low, high = b, a
			}
			move(low, high)
			finds(t, verified(t, everything, a, b), "moved-band-row orders.id 1")
			apply(t, migrate.Request{Action: migrate.Switch, Tables: orders.Tables, Force: true}, a, b)
			finds(t, verified(t, everything, a, b))
		}
	})
}

func TestVerifyFindsOrphansAndStuckValues(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, shop+"\n"+noForeignKeys[db.Engine]+`
INSERT INTO items VALUES (3, 77), (4, 0), (5, 2147483647);
CREATE TABLE "odd ""refunds"" %s?" (code varchar(9) PRIMARY KEY, order_id int);
INSERT INTO "odd ""refunds"" %s?" VALUES ('a', 1), ('b', NULL), ('c', 0), ('d', -1), ('it''s', 9);
CREATE TABLE comments (id int PRIMARY KEY, order_id int, order_type varchar(9));
INSERT INTO comments VALUES (1, 1, 'order'), (2, 88, 'quote');
CREATE TABLE parcels (region varchar(9), seq int, PRIMARY KEY (region, seq));
CREATE TABLE scans (region varchar(9), seq int, FOREIGN KEY (region, seq) REFERENCES parcels (region, seq));
INSERT INTO parcels VALUES ('eu', 1), ('us', 2);
INSERT INTO scans VALUES ('eu', 1), ('eu', 2), ('eu', 2), (NULL, 3), ('us', 0);
CREATE TABLE audit (id int PRIMARY KEY, thing int, other bigint, quantity int);
INSERT INTO audit VALUES (1, 2147483647, 4294967295, 2147483647), (2, 2147483647, 2147483646, 1);`)
		odd := `odd "refunds" %s?`
		if db.Engine.MySQLFamily() {
			odd = strings.ReplaceAll(odd, `"`, "`")
		}
		always := []string{
			"stuck-at-limit audit.thing 2", "stuck-at-limit audit.other 1", "stuck-at-limit items.order_id 1",
			"orphan items.order_id 1", "orphan " + odd + ".order_id 1",
		}
		report := verified(t, everything, db)
		finds(t, report, append(always, "orphan scans.region,seq 3")...)
		assert.Contains(t, report.String(), "code = 'it''s', order_id = 9\n")
		finds(t, verified(t, migrate.VerifyRequest{Tables: orders.Tables}, db), always...)
		finds(t, verified(t, migrate.VerifyRequest{
			Tables: orders.Tables, SkipRefs: []string{"audit.thing", "audit.other", odd + ".order_id"},
			Refs: []string{"parcels.seq=items"},
		}, db), "stuck-at-limit items.order_id 1", "orphan items.order_id 1")

		db.Run(t, "INSERT INTO orders (id) VALUES (9), (77)", "DROP TABLE audit", "DELETE FROM scans")
		apply(t, migrate.Request{Tables: orders.Tables, WidenOnly: true}, db)
		insertOrder(t, db, 2147483647) // a wide key passes that number as it does any other
		finds(t, verified(t, everything, db))
	})
}

func TestVerifyLooksForParentsOnTheOtherShards(t *testing.T) {
	parallel(t, func(t *testing.T, a *testdb.DB) {
		b := testdb.New(t, a.Engine)
		const tables = bareOrders + `CREATE TABLE refunds (id int PRIMARY KEY, order_id int);
CREATE TABLE items (order_id int, line int, PRIMARY KEY (order_id, line), FOREIGN KEY (order_id) REFERENCES orders (id));
`
		load(t, a, tables+noForeignKeys[a.Engine]+`INSERT INTO orders (id) VALUES (1), (3);
INSERT INTO refunds VALUES (1, 1), (2, 2), (3, 5);
INSERT INTO items VALUES (1, 1), (2, 1), (2, 2);`)
		load(t, b, tables+"INSERT INTO orders (id) VALUES (2);\nCREATE TABLE only_here (id int PRIMARY KEY);")
		report := verified(t, everything, a, b)
		finds(t, report, "orphan refunds.order_id 1", "parent-elsewhere items.order_id 2")
		assert.Equal(t, []string{"id = 3, order_id = 5"}, rowsOf(report.Findings[0]))
		assert.Contains(t, strings.Join(report.Notes, "\n"), "only_here is missing in "+a.Name)

		b.Run(t, "INSERT INTO orders (id) VALUES (1)") // now each shard seems to number its own orders
		finds(t, verified(t, everything, a, b),
			"old-key-overlap orders.id 1", "orphan refunds.order_id 2", "orphan items.order_id 2")
	})
}

func TestVerifyFindsRowsOnTheWrongShard(t *testing.T) {
	parallel(t, func(t *testing.T, a *testdb.DB) {
		b := testdb.New(t, a.Engine)
		const table = "CREATE TABLE orders (id {key}, buyer bigint);\nINSERT INTO orders VALUES "
		load(t, a, table+"(1, 2), (2, 3), (3, NULL), (4, -2), (5, 0);")
		load(t, b, table+"(6, 1), (7, -3), (8, 9007199254740993);")
		layout, err := snowflake.ParseLayout("default,worker=8,sequence=10,shard=4")
		require.NoError(t, err)
		apply(t, migrate.Request{Tables: orders.Tables, Layout: &layout}, a, b)
		gen := generatorOn(t, a)
		for _, drawnFor := range []int64{21, 23} {
			id, err := gen.NextFor(t.Context(), drawnFor)
			require.NoError(t, err)
			b.Run(t, fmt.Sprintf("INSERT INTO orders VALUES (%d, 21)", id))
		}
		b.Run(t, "INSERT INTO orders (buyer) VALUES (21), (21)")

		finds(t, verified(t, everything, a, b))
		rule := migrate.VerifyRequest{ShardKeys: []string{"orders.buyer"}}
		report := verified(t, rule, a, b)
		finds(t, report, "wrong-shard orders.buyer 1", "wrong-shard-bits orders.buyer 1")
		assert.Equal(t, []string{"id = 2, buyer = 3"}, rowsOf(report.Findings[0]))
		finds(t, verified(t, rule, b, a),
			"wrong-shard orders.buyer 7", "wrong-shard orders.buyer 3", "wrong-shard-bits orders.buyer 1")
	})
}

func TestVerifyRefusesWhatItCannotCheck(t *testing.T) {
	parallel(t, func(t *testing.T, a *testdb.DB) {
		b := testdb.New(t, a.Engine)
		load(t, a, shop)
		load(t, b, bareOrders)
		for words, request := range map[string]migrate.VerifyRequest{
			`there is no table "nope"`:             {Tables: []string{"nope"}},
			b.Name + `: there is no table "items"`: {Tables: []string{"items"}},
			"not both":                             {Tables: orders.Tables, All: true},
			"is not TABLE.COLUMN":                  {ShardKeys: []string{"id"}},
			"must be an integer":                   {ShardKeys: []string{"orders.note"}},
			"is none of two-homes":                 {Allow: []migrate.FindingKind{"all"}},
		} {
			_, err := migratorOf(a, b).Verify(t.Context(), request)
			assert.ErrorContains(t, err, words)
		}
		m := migratorOf(a)
		m.Databases = append(m.Databases, migrate.Database{Name: "another address", DB: a.Connect(t, "")})
		_, err := m.Verify(t.Context(), everything)
		assert.ErrorContains(t, err, "another address: it is given twice, also as "+a.Name)
	})
}
