package migrate_test

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/migrate/internal/migratetest"
	"github.com/gormflake/gormflake/snowflake"
)

func TestNextInStoredProgramsOnMySQL(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		installNext(t, snowflake.Default(), db)
		db.SetMaxOpenConns(1)
		db.Run(t, "CREATE TABLE small (id int AUTO_INCREMENT PRIMARY KEY, flake bigint) AUTO_INCREMENT = 7",
			"CREATE TRIGGER fill BEFORE INSERT ON small FOR EACH ROW SET NEW.flake = gormflake_next()",
			`CREATE PROCEDURE place() BEGIN
				DECLARE EXIT HANDLER FOR NOT FOUND, SQLWARNING SIGNAL SQLSTATE '45000';
				SET @id = gormflake_next();
				INSERT INTO orders VALUES (@id, 'procedure');
			END`,
			"INSERT INTO small () VALUES (), ()", "CALL place()", "INSERT INTO orders VALUES (gormflake_next(), 'a')")
		assert.Empty(t, migratetest.Select(t, db, "SHOW WARNINGS"))
		for range 9 {
			db.Run(t, "INSERT INTO orders SELECT gormflake_next(), note FROM orders")
		}
		assert.EqualValues(t, 7, db.Int(t, "SELECT LAST_INSERT_ID()"))
		assert.EqualValues(t, 1026, db.Int(t, "SELECT COUNT(*) FROM (SELECT id FROM orders UNION SELECT flake FROM small) ids"))
		assert.EqualValues(t, 4096, db.Int(t, "SELECT COUNT(*) FROM gormflake_next_counter"))

		db.SetMaxOpenConns(0)
		all, err := migratorOf(db).Status(t.Context())
		require.NoError(t, err)
		assert.Len(t, all, 2, "the function's tables are not the user's")
	}, mysqls...)
}

func TestNextWhateverTheSessionHasSetOnMySQL(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		installNext(t, snowflake.Default(), db)
		settings := []string{
			"time_zone = '+13:00'", "timestamp = 2000000000", "timestamp = 1700000000", "auto_increment_increment = 7",
			"sql_mode = 'ANSI'", "unique_checks = 0, foreign_key_checks = 0", "sql_safe_updates = 1", "binlog_format = MIXED",
		}
		start := time.Now()
		drawn := make([][]int64, len(settings))
		var sessions sync.WaitGroup
		for i, setting := range settings {
			own := *db
			own.DB = db.Connect(t, "")
			own.SetMaxOpenConns(1)
			own.Run(t, "SET "+setting)
			tx := begin(t, &own)
			sessions.Go(func() {
				for n := 0; n < 100 && !t.Failed(); n++ {
					drawn[i] = append(drawn[i], drawNext(t, tx, 2)...)
				}
			})
		}
		sessions.Wait()
		ids := slices.Concat(drawn...)
		noRepeats(t, ids)
		lo, hi := snowflake.Default().Range(start.Add(-time.Second), time.Now().Add(time.Second))
		assert.Greater(t, slices.Min(ids), lo)
		assert.Less(t, slices.Max(ids), hi)
	}, mysqls...)
}

// The function reads the server's real clock, so a later epoch stands in for a clock that was set back.
func TestNextWithTheClockSetBackOnMySQL(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		installNext(t, snowflake.Default(), db)
		db.SetMaxIdleConns(1) // so that all draws are in one slot
		ids := drawNext(t, db, 5)
		db.Run(t, "UPDATE gormflake_next_settings SET epoch_ms = epoch_ms + 3600000, first_tick = 1")
		ids = append(ids, drawNext(t, db, 5)...)
		db.Run(t, "ALTER TABLE gormflake_next_counter AUTO_INCREMENT = 1") // as on a promoted replica
		ids = append(ids, drawNext(t, db, 5)...)

		db.Run(t, "UPDATE gormflake_next_counter SET started = 1") // as after a restart
		ids = append(ids, drawNext(t, db, 5)...)
		assert.Greater(t, ids[15]>>22, ids[4]>>22+1000, "the draws that a crash may have lost are left out")

		reloaded := clone(t, db) // which leaves the function out
		apply(t, forcedSwitch, reloaded)
		ids = append(ids, drawNext(t, reloaded, 5)...)
		assert.IsIncreasing(t, ids)
	}, mysqls...)
}

func TestWhatNextRefusesOnMySQL(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		layout := snowflake.Default()
		prepareOneTable(t, layout, db)
		db.Run(t, "CREATE FUNCTION gormflake_next() RETURNS int DETERMINISTIC RETURN 1")
		assert.Contains(t, warningsOf(apply(t, forcedSwitch, db)), "another function has that name")
		db.Run(t, "DROP FUNCTION gormflake_next")
		apply(t, forcedSwitch, db)

		if db.Int(t, "SELECT @@log_bin") == 1 {
			_, err := db.Connect(t, "binlog_format=STATEMENT").ExecContext(t.Context(), selectNext)
			assert.ErrorContains(t, err, "set binlog_format to ROW or MIXED")
		}
		lifetime := layout.End().UnixMilli() - layout.EpochMillis
		db.Run(t, fmt.Sprint("UPDATE gormflake_next_settings SET epoch_ms = epoch_ms - ", lifetime))
		_, err := db.ExecContext(t.Context(), selectNext)
		assert.ErrorContains(t, err, "end of its layout")
	}, mysqls...)
}
