package segment_test

import (
	"database/sql"
	"log/slog"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/sourcetest"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/source/segment"
)

const (
	maxID    = "SELECT max_id FROM leaf_alloc WHERE biz_tag = 'orders'"
	patience = 30 * time.Second
)

func open(t *testing.T, db *sql.DB, options ...segment.Option) *segment.Source {
	t.Helper()
	source, err := segment.New(t.Context(), db, "orders", append(options, segment.WithLogger(slog.New(slog.DiscardHandler)))...)
	require.NoError(t, err)
	t.Cleanup(func() { _ = source.Close() })
	return source
}

func awaitMaxID(t *testing.T, db *testdb.DB, want int64) {
	t.Helper()
	require.Eventually(t, func() bool { return db.Int(t, maxID) == want }, patience, 5*time.Millisecond, "max_id never became %d", want)
}

// The step is 1, so the suite's bursts outrun every early range.
func TestConformance(t *testing.T) {
	for _, engine := range []dialect.Engine{dialect.SQLite, dialect.MySQL, dialect.MariaDB, dialect.Postgres} {
		t.Run(string(engine), func(t *testing.T) {
			sourcetest.Run(t, sourcetest.Subject{
				Create: func(t *testing.T) (string, func() func()) {
					db := testdb.New(t, engine)
					return db.Driver + " " + db.Source, func() func() {
						tx, err := db.Begin()
						require.NoError(t, err)
						_, err = tx.Exec("UPDATE leaf_alloc SET description = 'locked'")
						require.NoError(t, err)
						return func() { _ = tx.Rollback() }
					}
				},
				Open: func(t *testing.T, address string) sourcetest.Source {
					driver, source, _ := strings.Cut(address, " ")
					db, err := sql.Open(driver, source)
					require.NoError(t, err)
					t.Cleanup(func() { _ = db.Close() })
					return open(t, db, segment.WithCreate(1))
				},
			})
		})
	}
}

// leafFetch is the transaction with which a Leaf server takes a range.
func leafFetch(db *sql.DB) (ids []int64, err error) {
	tx, err := db.Begin()
	if err != nil {
		return nil, err
	}
	defer func() { _ = tx.Rollback() }()
	var end, step int64
	if _, err := tx.Exec("UPDATE leaf_alloc SET max_id = max_id + step WHERE biz_tag = 'orders'"); err != nil {
		return nil, err
	}
	if err := tx.QueryRow("SELECT max_id, step FROM leaf_alloc WHERE biz_tag = 'orders'").Scan(&end, &step); err != nil {
		return nil, err
	}
	for id := end - step; id < end; id++ {
		ids = append(ids, id)
	}
	return ids, tx.Commit()
}

func TestSharesATableWithLeaf(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.DB) {
		db.Run(t, `CREATE TABLE leaf_alloc (biz_tag varchar(128) NOT NULL DEFAULT '' PRIMARY KEY, max_id bigint NOT NULL DEFAULT 1,
			step int NOT NULL, description varchar(256), update_time timestamp NOT NULL DEFAULT CURRENT_TIMESTAMP)`,
			"INSERT INTO leaf_alloc (biz_tag, step) VALUES ('orders', 20)")
		var group errgroup.Group
		var leafs [2][]int64
		for i := range leafs {
			group.Go(func() error {
				for range 100 {
					ids, err := leafFetch(db.DB)
					if leafs[i] = append(leafs[i], ids...); err != nil {
						return err
					}
				}
				return nil
			})
		}
		var ours []int64
		for range 15 {
			ours = append(ours, sourcetest.Take(t, open(t, db.DB), 70)...)
		}
		require.NoError(t, group.Wait())
		sourcetest.RequireUnique(t, slices.Concat(ours, leafs[0], leafs[1]))
		assert.EqualValues(t, 20, db.Int(t, "SELECT step FROM leaf_alloc"), "the step column is never rewritten")
	})
}

func TestPrefetchesGrowingRangesWithoutGaps(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.DB) {
		source := open(t, db.DB, segment.WithCreate(100))
		ids := sourcetest.Take(t, source, 10)
		assert.EqualValues(t, 101, db.Int(t, maxID))
		for _, c := range []struct {
			take  int
			maxID int64
		}{{1, 201}, {100, 401}, {110, 801}} {
			ids = append(ids, sourcetest.Take(t, source, c.take)...)
			awaitMaxID(t, db, c.maxID)
		}
		for i, id := range ids {
			require.EqualValues(t, i+1, id)
		}
	})
}

func TestSizeFollowsDemand(t *testing.T) {
	for _, c := range []struct {
		size             int64
		age              time.Duration
		step, need, want int64
	}{
		{400, 14 * time.Minute, 100, 1, 800},
		{400, 16 * time.Minute, 100, 1, 400},
		{400, 31 * time.Minute, 100, 1, 200},
		{150, time.Hour, 100, 1, 100},
		{600_000, 0, 100, 1, 1_000_000},
		{4, 0, 1, 5000, 5000},
		{4, 0, 1, 5_000_000, 1_000_000},
		{4, 0, 3_000_000, 1, 3_000_000},
	} {
		assert.Equal(t, c.want, segment.SizeAfter(c.size, c.age, c.step, c.need), "%+v", c)
	}
}

func TestNextAllocatesNothing(t *testing.T) {
	source, ctx := open(t, testdb.New(t, dialect.SQLite).DB, segment.WithCreate(100_000)), t.Context()
	assert.Zero(t, testing.AllocsPerRun(1000, func() { _, _ = source.Next(ctx) }))
}

func TestStartsAboveATable(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.DB) {
		const odd = `it's "a" ? table`
		db.Run(t, "CREATE TABLE a (id bigint, code varchar(9))", "CREATE TABLE b (id int)", "CREATE TABLE none (id int)",
			"INSERT INTO a VALUES (9007199254740993, '99')", "INSERT INTO b VALUES (7)")
		first := func(options ...segment.Option) int64 {
			return sourcetest.Take(t, open(t, db.DB, append(options, segment.WithTable(odd), segment.WithCreate(100))...), 1)[0]
		}
		assert.EqualValues(t, 8, first(segment.WithAbove("b", "id"), segment.WithAbove("none", "id")))
		assert.EqualValues(t, 108, first(segment.WithAbove("b", "id")), "a tag is never lowered")
		assert.EqualValues(t, 9007199254740994, first(segment.WithAbove("a", "id"), segment.WithAbove("b", "id")))

		_, err := segment.New(t.Context(), db.DB, "orders", segment.WithAbove("a", "typo"))
		assert.ErrorContains(t, err, "cannot read the highest typo of a")
		_, err = segment.New(t.Context(), db.DB, "orders", segment.WithAbove("a", "code"))
		assert.ErrorContains(t, err, "not an integer column")
	})
}

func TestRefusals(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.DB) {
		_, err := segment.New(t.Context(), db.DB, "orders")
		assert.ErrorIs(t, err, segment.ErrUnknownTag)
		_, err = segment.New(t.Context(), db.DB, "orders", segment.WithCreate(0))
		assert.ErrorContains(t, err, "the step is 0")
		open(t, db.DB, segment.WithCreate(10))
		for _, tag := range []string{"", "other", "ORDERS", "orders ", "' OR ''='", "\x00", "\xff", strings.Repeat("x", 129)} {
			_, err := segment.New(t.Context(), db.DB, tag)
			assert.ErrorIs(t, err, segment.ErrUnknownTag, "%q", tag)
		}
		assert.EqualValues(t, 11, db.Int(t, "SELECT SUM(max_id) FROM leaf_alloc"))

		for message, change := range map[string]string{
			"went back":      "UPDATE leaf_alloc SET max_id = 1",
			"has the step 0": "UPDATE leaf_alloc SET step = 0",
			"unknown tag":    "DELETE FROM leaf_alloc",
		} {
			db.Run(t, "DELETE FROM leaf_alloc")
			source := open(t, db.DB, segment.WithCreate(10))
			db.Run(t, change)
			assert.EqualValues(t, 10, sourcetest.Take(t, source, 10)[9], "the range in hand is still good")
			_, err := source.Next(t.Context())
			assert.ErrorContains(t, err, message)

			db.Run(t, "DELETE FROM leaf_alloc", "INSERT INTO leaf_alloc (biz_tag, max_id, step) VALUES ('orders', 9223372036854775805, 10)")
			assert.Equal(t, []int64{math.MaxInt64 - 2, math.MaxInt64 - 1}, sourcetest.Take(t, source, 2))
			_, err = source.Next(t.Context())
			assert.ErrorContains(t, err, "used up the 64-bit integers")
		}
	})
}

func TestWarnsOnceOfEachFailure(t *testing.T) {
	db := testdb.New(t, dialect.SQLite)
	var log strings.Builder
	source, err := segment.New(t.Context(), db.DB, "orders", segment.WithCreate(1), segment.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
	require.NoError(t, err)
	defer source.Close()
	for failure := range 2 {
		db.Run(t, "UPDATE leaf_alloc SET step = 0")
		for range 5 {
			require.ErrorContains(t, source.Fill(t.Context(), make([]int64, 100)), "has the step 0")
		}
		assert.Equal(t, failure+1, strings.Count(log.String(), "level=WARN"))
		db.Run(t, "UPDATE leaf_alloc SET step = 1")
		sourcetest.Take(t, source, 1)
	}
}

func TestCommitsWhereAutocommitIsOff(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.DB) {
		open(t, db.Connect(t, "autocommit=0"), segment.WithCreate(10))
		assert.EqualValues(t, 11, db.Int(t, maxID))
	}, dialect.MySQL, dialect.MariaDB)
}

func TestKeepsItsTableWhenAConnectionChangesSchema(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.DB) {
		db.SetMaxOpenConns(1)
		source := open(t, db.DB, segment.WithCreate(10))
		if db.Engine == dialect.Postgres {
			db.Run(t, "SET search_path = pg_catalog")
		} else {
			db.Run(t, "USE information_schema")
		}
		assert.EqualValues(t, 50, sourcetest.Take(t, source, 50)[49])
	}, dialect.MySQL, dialect.MariaDB, dialect.Postgres)
}

func TestRidesOutAnOutage(t *testing.T) {
	db := testdb.New(t, dialect.SQLite)
	pool := db.Connect(t, "")
	source := open(t, pool, segment.WithCreate(10), segment.WithWait(500*time.Millisecond))
	db.Run(t, "ALTER TABLE leaf_alloc RENAME TO away")
	sourcetest.Take(t, source, 10)
	_, err := source.Next(t.Context())
	assert.ErrorIs(t, err, segment.ErrUnavailable)
	assert.ErrorContains(t, err, "no such table")

	db.Run(t, "ALTER TABLE away RENAME TO leaf_alloc")
	awaitMaxID(t, db, 21)
	require.NoError(t, pool.Close())
	assert.ErrorContains(t, source.Fill(t.Context(), make([]int64, 11)), "database is closed")
}
