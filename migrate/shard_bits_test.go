package migrate_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/migrate"
	"github.com/gormflake/gormflake/snowflake"
)

// sixteenShards is the default layout with four bits given to the shard.
func sixteenShards() snowflake.Layout {
	l := snowflake.Default()
	l.DatacenterBits, l.MachineBits, l.SequenceBits, l.ShardBits = 0, 8, 10, 4
	return l
}

func nextFor(key any) string { return fmt.Sprintf("SELECT gormflake_next_for(%v)", key) }

// spreadsEvenly allows each of 16 shards from a quarter to twice its share, which chance stays within from 800 IDs on.
func spreadsEvenly(t *testing.T, ids []int64) {
	t.Helper()
	var counts [16]int
	for _, id := range ids {
		counts[id%16]++
	}
	assert.Greater(t, slices.Min(counts[:]), len(ids)/64, counts)
	assert.Less(t, slices.Max(counts[:]), len(ids)/8, counts)
}

func TestNextForBesideNextAndGenerators(t *testing.T) {
	t.Parallel()
	workerLast, shortSequence := sixteenShards(), sixteenShards()
	workerLast.WorkerLast, shortSequence.SequenceBits = true, 3
	for _, layout := range []snowflake.Layout{sixteenShards(), workerLast, shortSequence} {
		t.Run(layout.String(), func(t *testing.T) {
			parallel(t, func(t *testing.T, db *testdb.DB) {
				installNext(t, layout, db)
				gen, start := generatorOn(t, db), time.Now()
				var burst, plain, keyed []int64
				var sessions sync.WaitGroup
				sessions.Go(func() { burst = drawNext(t, db, 800) })
				for n := range int64(800) {
					var id, idFor int64
					key := []int64{n, math.MaxInt64 - n}[n%2]
					require.NoError(t, db.QueryRow(nextFor(key)+", gormflake_next()").Scan(&idFor, &id))
					require.Equal(t, key%16, idFor%16)
					plain, keyed = append(plain, id), append(keyed, idFor)
				}
				generated := make([]int64, 1000)
				require.NoError(t, gen.Fill(t.Context(), generated))
				sessions.Wait()
				spreadsEvenly(t, burst)
				spreadsEvenly(t, plain)
				assert.IsIncreasing(t, keyed)

				ids, reserved := slices.Concat(burst, plain, keyed), reservedIn(t, leasesIn(t, db))
				var unsharded []int64
				for _, id := range slices.Concat(ids, generated) {
					unsharded = append(unsharded, id>>4)
				}
				noRepeats(t, unsharded) // so no choice of keys could have made a duplicate
				for _, id := range ids {
					parts, err := layout.Decode(id)
					require.NoError(t, err)
					require.Equal(t, reserved, []int{parts.Worker})
					require.WithinRange(t, parts.Time, start.Add(-time.Second), time.Now().Add(time.Second))
				}
			}, servers...)
		})
	}
}

func TestNextForInStatementsAndWhatItRefuses(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		plain := testdb.New(t, db.Engine)
		installNext(t, snowflake.Default(), plain)
		_, err := plain.Exec(nextFor(1))
		assert.ErrorContains(t, err, "needs a layout with shard bits")

		installNext(t, sixteenShards(), db)
		db.Run(t, "CREATE TABLE carts (id bigint PRIMARY KEY, customer int)", "INSERT INTO carts VALUES (1, 0)")
		for n := range 6 {
			db.Run(t, fmt.Sprintf("INSERT INTO carts SELECT gormflake_next_for(customer + %d), customer + %[1]d FROM carts", 1<<n))
		}
		assert.EqualValues(t, 63, db.Int(t, "SELECT COUNT(*) FROM carts WHERE id % 16 = customer % 16"))
		var id int64
		require.NoError(t, db.QueryRow(db.Engine.Bind(nextFor("?")), int64(math.MaxInt64-2)).Scan(&id))
		assert.EqualValues(t, 13, id%16)
		assert.EqualValues(t, 5, db.Int(t, nextFor("'21'"))%16)

		bad, lax := []string{"NULL", "-1", "-16"}, db.DB
		if db.Engine == dialect.Postgres {
			assert.EqualValues(t, 5, db.Int(t, "SELECT gormflake_next(21)")%16)
		} else {
			bad, lax = append(bad, "''", "'abc'", "'7up'", "1.5", "'茶'"), db.Connect(t, "sql_mode=''")
			assert.EqualValues(t, 15, db.Int(t, nextFor(uint64(math.MaxUint64)))%16)
			assert.EqualValues(t, 5, db.Int(t, nextFor("21.00"))%16)
		}
		for _, key := range bad {
			_, err := lax.Exec(nextFor(key))
			assert.ErrorContains(t, err, "needs a shard key of 0 or more, and got", key)
			assert.ErrorContains(t, err, key)
		}
	}, servers...)
}

func TestNextForIsGrantedRepairedAndCloned(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		prepareOneTable(t, sixteenShards(), db)
		warnings := warningsOf(apply(t, forcedSwitch, db))
		db.Run(t, "DROP FUNCTION gormflake_next_for")
		assert.Len(t, statusOf(t, db, "orders").Drift, 1)
		user, limited := db.Name, *db
		if db.Engine == dialect.Postgres {
			assert.Regexp(t, `orders cannot see a row's shard key.*gormflake_next_for.*verify --shard-key`, warnings)
			apply(t, forcedSwitch, db)
			db.Run(t, "CREATE ROLE "+user)
			t.Cleanup(func() { _, _ = db.Exec("DROP ROLE " + user) })
			limited.DB = db.Connect(t, "role="+user)
		} else {
			assert.Contains(t, warnings, ".gormflake_next_for TO app_user")
			apply(t, forcedSwitch, db)
			db.Run(t, "CREATE USER "+user, "GRANT EXECUTE ON FUNCTION gormflake_next_for TO "+user)
			t.Cleanup(func() { _, _ = db.Exec("DROP USER " + user) })
			limited.Source = user + db.Source[strings.LastIndex(db.Source, "@"):]
			limited.DB = limited.Connect(t, "")
		}
		assert.EqualValues(t, 7, limited.Int(t, nextFor(7))%16)
		require.NoError(t, limited.Close())

		twin := clone(t, db)
		apply(t, migrate.Request{}, db, twin)
		apply(t, forcedSwitch, db, twin)
		noDrift(t, db, twin)
		var workers []int
		for _, shard := range []*testdb.DB{db, twin} {
			parts, err := sixteenShards().Decode(shard.Int(t, nextFor(7)))
			require.NoError(t, err)
			assert.Equal(t, 7, parts.Shard)
			workers = append(workers, parts.Worker)
		}
		assert.ElementsMatch(t, reservedIn(t, leasesIn(t, db)), workers)
	}, servers...)
}

func TestEveryStageWithShardBits(t *testing.T) {
	jsSafe := snowflake.JSSafe()
	jsSafe.SequenceBits, jsSafe.ShardBits = jsSafe.SequenceBits-2, 2
	t.Parallel()
	// The servers meet the usual layout in the other tests.
	for layout, engines := range map[snowflake.Layout][]dialect.Engine{sixteenShards(): {dialect.SQLite}, jsSafe: nil} {
		t.Run(layout.String(), func(t *testing.T) {
			parallel(t, func(t *testing.T, db *testdb.DB) {
				second := testdb.New(t, db.Engine)
				load(t, db, shop)
				load(t, second, shop)
				prepare := migrate.Request{Action: migrate.Prepare, Tables: orders.Tables, Layout: &layout}
				tomorrow, _ := layout.Range(time.Now().Add(24*time.Hour), layout.End())
				tooHigh := testdb.New(t, db.Engine)
				loadWide(t, tooHigh, oneTable)
				insertOrder(t, tooHigh, tomorrow)
				refuses(t, tooHigh, prepare, "today's snowflakes are only at", fmt.Sprint(",shard=", layout.ShardBits))

				apply(t, prepare, db, second)
				assert.Less(t, legacyID(t, db), int64(math.MaxInt32))
				gen, shards := generatorOn(t, db), int64(1)<<layout.ShardBits
				lo, hi := layout.Band()
				var ids []int64
				write := func(stage string) {
					t.Helper()
					for i, shard := range []*testdb.DB{db, second} {
						id, err := gen.NextFor(t.Context(), shards-1-int64(i))
						require.NoError(t, err)
						insertOrder(t, shard, id)
						ids = append(ids, id)
						assert.EqualValues(t, stage, statusOf(t, shard, "orders").Stage)
					}
					noDrift(t, db, second)
				}

				apply(t, forcedSwitch, db, second)
				write("switched")
				id, err := insertLegacy(t, db)
				if db.Engine == dialect.Postgres {
					require.NoError(t, err)
					parts, err := layout.Decode(id)
					require.NoError(t, err)
					assert.Contains(t, reservedIn(t, leasesIn(t, db)), parts.Worker)
					assert.NoError(t, gen.CheckMax(t.Context(), id))
				} else {
					require.Error(t, err)
				}

				apply(t, orders, db, second)
				write("enabled")
				old := []int64{legacyID(t, db), legacyID(t, second)}
				for _, id := range old {
					assert.Equal(t, db.Engine != dialect.Postgres, lo <= id && id <= hi, id)
					assert.False(t, gen.CarriesShard(id), id)
				}

				apply(t, as(migrate.Finish, orders), db, second)
				write("finished")
				_, err = insertLegacy(t, db)
				assert.Error(t, err)
				noRepeats(t, append(old, ids...))
				for _, id := range ids {
					assert.True(t, gen.CarriesShard(id), id)
				}
			}, engines...)
		})
	}
}

func TestAfterARollbackNoCountersIDCarriesAShard(t *testing.T) {
	parallel(t, func(t *testing.T, home *testdb.DB) {
		member, rollback := testdb.New(t, home.Engine), as(migrate.Rollback, orders)
		installNext(t, sixteenShards(), home, member)
		read := func() snowflake.Space {
			ids, err := snowflake.ReadSpace(t.Context(), leasesIn(t, home))
			require.NoError(t, err)
			return ids
		}
		// The member's snowflake is the later one by far, so the home's rollback does not cover it.
		lastYear, _ := sixteenShards().Range(time.Now().AddDate(-1, 0, 0), time.Now())
		insertOrder(t, home, lastYear)
		insertOrder(t, member, nextID(t, home))
		require.True(t, read().CarriesShard(lastYear))

		_, scriptErr := apply(t, rollback, home).SQL()
		assert.False(t, read().CarriesShard(legacyID(t, home)))
		dragged := home.Engine != dialect.Postgres
		assert.Equal(t, dragged, scriptErr != nil, "a script could not raise the floor")
		assert.Equal(t, !dragged, read().CarriesShard(lastYear), "a sequence stays small, and needs no higher floor")
		assert.Equal(t, dragged, strings.Contains(warningsOf(planOf(t, rollback, member)), "as --store"))

		m := migratorOf(member)
		m.Store = leasesIn(t, home)
		require.NoError(t, m.Run(t.Context(), rollback))
		assert.False(t, read().CarriesShard(legacyID(t, member)))
		assert.Greater(t, nextID(t, home), read().Floor)
	})
}

func TestARollbackRaisesNoFloorIntoTheFuture(t *testing.T) {
	db := testdb.New(t, dialect.SQLite)
	installNext(t, sixteenShards(), db)
	nextYear, _ := sixteenShards().Range(time.Now().AddDate(1, 0, 0), sixteenShards().End())
	insertOrder(t, db, nextYear)
	assert.Contains(t, warningsOf(apply(t, as(migrate.Rollback, orders), db)), "CarriesShard will be true")
	assert.Less(t, nextID(t, db), nextYear)
}
