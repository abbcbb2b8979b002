package gormflake_test

import (
	"context"
	"crypto/rand"
	"database/sql"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/logger"

	"github.com/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/journal"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/migrate"
	"github.com/gormflake/gormflake/snowflake"
)

// load is writers that run until stop is called.
type load struct {
	writers sync.WaitGroup
	rounds  []*atomic.Int64
	stopped atomic.Bool
}

func (l *load) add(t *testing.T, write func(round int64) error) {
	t.Helper()
	rounds := new(atomic.Int64)
	l.rounds = append(l.rounds, rounds)
	t.Cleanup(l.stop)
	l.writers.Go(func() {
		for !l.stopped.Load() && assert.NoError(t, write(rounds.Load())) {
			rounds.Add(1)
			time.Sleep(10 * time.Millisecond) // SQLite's lock is not fair
		}
	})
}

// await returns when each writer has made some more rounds.
func (l *load) await(t *testing.T) {
	t.Helper()
	for _, rounds := range l.rounds {
		goal := rounds.Load() + 3
		require.Eventually(t, func() bool { return t.Failed() || rounds.Load() >= goal }, time.Minute, time.Millisecond)
	}
}

func (l *load) stop() {
	l.stopped.Store(true)
	l.writers.Wait()
}

// errorLog fails the test for an error that GORM logs.
type errorLog struct {
	logger.Interface
	t *testing.T
}

func (l errorLog) Trace(_ context.Context, _ time.Time, _ func() (string, int64), err error) {
	assert.NoError(l.t, err)
}

func TestSwitchUnderLoadRefusesOnlyForAStranger(t *testing.T) {
	blog(t, func(t *testing.T, raw *testdb.DB) {
		createFirstRows(t, raw)
		var ours, stranger load
		// One writer has all upserts of the first post, since two would deadlock in InnoDB.
		for i, paths := range [][]string{{"ignore", "do nothing", "maps"}, {"associations", "batches", "one"}} {
			db := startBlog(t, raw).Session(&gorm.Session{Logger: errorLog{logger.Discard, t}})
			ours.add(t, func(round int64) error {
				return db.Transaction(func(tx *gorm.DB) error {
					result, _, _ := createPaths[paths[round%3]](tx, fmt.Sprint(i, "-", round, "-"))
					time.Sleep(2 * time.Millisecond)
					return result.Error
				})
			})
		}
		var mine []ID
		single := startBlog(t, raw)
		ours.add(t, func(int64) error {
			p := Post{Name: "single"}
			err := single.Create(&p).Error
			mine = append(mine, p.ID)
			return err
		})
		ours.await(t)
		if raw.Engine != dialect.Postgres { // there a stranger gets snowflakes
			stranger.add(t, func(int64) error {
				_, err := raw.ExecContext(t.Context(), "INSERT INTO remarks (name) VALUES ('stranger')")
				return err
			})
			err := migrate.New(raw.DB).Run(t.Context(), migrate.Request{Action: migrate.Switch, Tables: blogTables})
			require.ErrorContains(t, err, "remarks got")
			require.ErrorContains(t, err, "that no process with gormflake claims")
			stranger.stop()
		}

		migrateBlog(t, raw, migrate.Request{Action: migrate.Switch, Tables: blogTables})
		ours.await(t)
		ours.stop()
		require.IsIncreasing(t, mine)
		require.Less(t, mine[0], ID(lowestSnowflake))
		require.Greater(t, mine[len(mine)-1], ID(lowestSnowflake))
		require.Equal(t, len(mine), single.count(t, "posts WHERE name = 'single'"))
		require.Zero(t, single.count(t, "remarks WHERE post_id NOT IN (SELECT id FROM posts)"))
		const twice = "(SELECT 1 FROM posts WHERE name <> 'single' GROUP BY name HAVING COUNT(*) > 1) n"
		require.Zero(t, single.count(t, twice))
		require.Empty(t, single.log.about("gormflake"))
	})
}

func TestTheFenceAloneWakesATable(t *testing.T) {
	blog(t, func(t *testing.T, raw *testdb.DB) {
		createFirstRows(t, raw)
		early, ignoring := startBlog(t, raw), startBlog(t, raw)
		requirePath(t, raw, early.DB, "one", "early ", nil)
		requirePath(t, raw, ignoring.DB, "one", "ignoring ", nil)
		switchTables(t, raw, "posts")
		raw.Run(t, "UPDATE "+journal.Table+" SET stage = 'prepared'") // as if the command had been killed
		if raw.Engine == dialect.MariaDB {                            // without its trigger, IGNORE reports nothing
			var trigger string
			const query = "SELECT trigger_name FROM information_schema.triggers WHERE trigger_schema = DATABASE()"
			require.NoError(t, raw.QueryRowContext(t.Context(), query).Scan(&trigger))
			raw.Run(t, "DROP TRIGGER "+trigger)
		}
		switched := map[string]bool{"posts": true}
		requirePath(t, raw, early.DB, "batch", "early ", switched)
		requirePath(t, raw, startBlog(t, raw).DB, "batch", "late ", switched)
		if raw.Engine.MySQLFamily() {
			mixed := []Post{{ID: 900, Name: "set"}, {Name: "empty"}}
			result := ignoring.Clauses(clause.Insert{Modifier: "IGNORE"}).Create(&mixed)
			require.NoError(t, result.Error)
			require.EqualValues(t, 2, result.RowsAffected)
			ignoring.requireRow(t, mixed[1].ID, "posts WHERE name = 'empty'")
		}
	}, dialect.SQLite, dialect.MySQL, dialect.MariaDB)
}

func TestATransactionWithAnOldSnapshotWakes(t *testing.T) {
	blog(t, func(t *testing.T, raw *testdb.DB) {
		db := startBlog(t, raw)
		requirePath(t, raw, db.DB, "one", "", nil)
		tx := db.Begin(&sql.TxOptions{Isolation: sql.LevelRepeatableRead})
		defer tx.Rollback()
		require.NoError(t, tx.Create(&Blogger{Name: "before"}).Error)
		require.NoError(t, tx.Find(&[]Blogger{}).Error)
		switchTables(t, raw, "posts", "remarks")
		first, second := Post{Name: "first"}, Post{Name: "second"}
		require.NoError(t, tx.Create(&first).Error)
		migrateBlog(t, raw, migrate.Request{Action: migrate.Finish, Tables: []string{"remarks", "labels"}})
		require.NoError(t, tx.Create(&Remark{}).Error)
		require.NoError(t, tx.Create(&Label{}).Error)
		require.NoError(t, tx.Create(&second).Error)
		require.NoError(t, tx.Commit().Error)
		db.requireRow(t, first.ID, "posts WHERE name = 'first'")
		require.Greater(t, second.ID, first.ID)
		require.Equal(t, 1, db.count(t, "bloggers"))
	}, dialect.MySQL, dialect.MariaDB, dialect.Postgres)
}

func TestADormantTableFollowsTheOtherCommands(t *testing.T) {
	blog(t, func(t *testing.T, raw *testdb.DB) {
		createFirstRows(t, raw)
		db := startBlog(t, raw)
		idle := startBlog(t, raw)
		requirePath(t, raw, db.DB, "associations", "", nil)
		migrateBlog(t, raw, migrate.Request{Action: migrate.Rollback, Tables: []string{"labels"}})
		migrateBlog(t, raw, migrate.Request{Action: migrate.Enable, Tables: []string{"bloggers"}})
		migrateBlog(t, raw, migrate.Request{Action: migrate.Finish, Tables: []string{"remarks"}})
		time.Sleep(journal.RecheckEvery)
		requirePath(t, raw, db.DB, "associations", "later ", map[string]bool{"bloggers": true, "remarks": true})
		requirePath(t, raw, idle.DB, "associations", "idle ", map[string]bool{"bloggers": true, "remarks": true})
		if raw.Engine == dialect.Postgres { // it has no band
			return
		}

		migrateBlog(t, raw, migrate.Request{Action: migrate.Enable, Tables: []string{"posts"}})
		band, _ := db.plugin.Generator().Layout().Band()
		require.NoError(t, db.Create(&Post{}).Error) // it may get a band ID, which shows the new stage
		var p Post
		require.NoError(t, db.Create(&p).Error)
		require.True(t, lowestSnowflake < p.ID && p.ID < ID(band), p.ID)
	})
}

func TestAUserWhoMayNotReadTheJournalIsRefused(t *testing.T) {
	blog(t, func(t *testing.T, raw *testdb.DB) {
		gen, user := startBlog(t, raw).plugin.Generator(), "gormflake_"+strings.ToLower(rand.Text()[:12])
		raw.Run(t, "CREATE USER "+user, "GRANT SELECT, INSERT ON posts TO "+user,
			"GRANT SELECT ON gormflake_space TO "+user, "GRANT SELECT ON gormflake_workers TO "+user)
		var pool *sql.DB
		if raw.Engine == dialect.Postgres {
			defer raw.Run(t, "DROP OWNED BY "+user, "DROP USER "+user)
			raw.Run(t, "GRANT USAGE ON SEQUENCE posts_id_seq TO "+user)
			pool = raw.Connect(t, "role="+user)
		} else {
			defer raw.Run(t, "DROP USER "+user)
			limited := *raw
			limited.Source = user + raw.Source[strings.LastIndex(raw.Source, "@"):]
			pool = limited.Connect(t, "")
		}
		db := startOn(t, raw, pool, gormflake.WithGenerator(gen))
		require.Regexp(t, "GRANT SELECT ON .*gormflake_migrations", db.Create(&Post{}).Error)

		raw.Run(t, "GRANT SELECT ON gormflake_migrations TO "+user)
		requirePath(t, raw, db.DB, "one", "dormant ", nil)
		switchTables(t, raw, "posts")
		requirePath(t, raw, db.DB, "one", "waking ", map[string]bool{"posts": true})
	}, dialect.MySQL, dialect.MariaDB, dialect.Postgres)
}

func TestAJournalThatFailsIsNotTakenForEmpty(t *testing.T) {
	blog(t, func(t *testing.T, raw *testdb.DB) {
		raw.Run(t, "ALTER TABLE "+journal.Table+" RENAME COLUMN detail TO aside")
		db := startBlog(t, raw)
		require.ErrorContains(t, db.Create(&Post{}).Error, "cannot tell whether posts was migrated")
		raw.Run(t, "ALTER TABLE "+journal.Table+" RENAME COLUMN aside TO detail")
		requirePath(t, raw, db.DB, "one", "", nil)
	})
}

// grownRemark and grownLabel make AutoMigrate change their tables. On SQLite a CHECK rebuilds one.
type grownRemark struct {
	ID   int64  `gorm:"primaryKey;autoIncrement:false;snowflake"`
	Name string `gorm:"size:50;check:name <> 'x'"`
}

type grownLabel struct {
	ID   ID
	Name string `gorm:"size:50;unique;check:name <> 'x'"`
}

func (grownRemark) TableName() string { return "remarks" }
func (grownLabel) TableName() string  { return "labels" }

func TestAutoMigrateKeepsTheCounterAndTheFence(t *testing.T) {
	for _, stage := range []journal.Stage{journal.Prepared, journal.Switched} {
		t.Run(string(stage), func(t *testing.T) {
			blog(t, func(t *testing.T, raw *testdb.DB) {
				if stage == journal.Switched {
					switchTables(t, raw, "remarks", "labels")
				}
				require.NoError(t, startBlog(t, raw).AutoMigrate(&grownRemark{}, &grownLabel{}))
				for _, table := range []string{"remarks", "labels"} {
					_, err := raw.ExecContext(t.Context(), "INSERT INTO "+table+" (name) VALUES ('old code')")
					if stage == journal.Switched && raw.Engine != dialect.Postgres {
						require.True(t, dialect.MetFence(err), err)
						continue
					}
					require.NoError(t, err)
					id := raw.Int(t, "SELECT id FROM "+table)
					require.Equal(t, stage == journal.Switched, id > lowestSnowflake)
					require.Positive(t, id)
				}
			})
		})
	}
}

// The database's snowflakes come from another worker, so within a tick they may be above the generator's.
func TestKeysRiseAcrossPostgreSQLsSwitch(t *testing.T) {
	t.Parallel()
	raw := testdb.New(t, dialect.Postgres)
	raw.Run(t, "CREATE TABLE bloggers (id serial PRIMARY KEY, name text)")
	layout := snowflake.JSSafe()
	layout.Tick = time.Second
	migrateBlog(t, raw, migrate.Request{Action: migrate.Prepare, All: true, Layout: &layout})
	db, keys := startBlog(t, raw), []uint(nil)
	create := func() {
		var b Blogger
		require.NoError(t, db.Create(&b).Error)
		keys = append(keys, b.ID)
	}
	create()
	// This default stands for the fence, with a high worker of the next tick.
	next, _ := layout.Range(time.Now(), layout.End())
	raw.Run(t, fmt.Sprintf("ALTER TABLE bloggers ALTER id SET DEFAULT %d", next+1<<14))
	create()
	raw.Run(t, "UPDATE "+journal.Table+" SET stage = 'switched'")
	create()
	require.IsIncreasing(t, keys)
}

func TestTheJournalOfATableInAnotherSchemaIsFound(t *testing.T) {
	blog(t, func(t *testing.T, raw *testdb.DB) {
		gen, schema := startBlog(t, raw).plugin.Generator(), raw.Name
		other := testdb.New(t, raw.Engine)
		pool := other.DB
		if raw.Engine == dialect.Postgres {
			raw.Run(t, "CREATE SCHEMA other")
			schema, pool = "public", raw.Connect(t, "search_path=other")
		}
		db := startOn(t, raw, pool, gormflake.WithGenerator(gen))
		var p Post
		require.NoError(t, db.Table(schema+".posts").Create(&p).Error)
		require.EqualValues(t, 1, p.ID)
	}, dialect.MySQL, dialect.MariaDB, dialect.Postgres)
}
