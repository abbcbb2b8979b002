package gormflake_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/ptr"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/migrate"
	"github.com/gormflake/gormflake/snowflake"
)

// These modes change what SHOW CREATE TABLE says of a counter.
var sqlModes = map[dialect.Engine][]string{
	dialect.MySQL:   {"ANSI", "ANSI_QUOTES"},
	dialect.MariaDB: {"ANSI", "ORACLE", "MYSQL40", "NO_TABLE_OPTIONS", "NO_FIELD_OPTIONS"},
}

func TestTheBandAndTheFenceAreSeenInEverySQLMode(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, raw *testdb.DB) {
		requireWarnings := func(want int) {
			t.Helper()
			for _, mode := range sqlModes[raw.Engine] {
				for _, session := range []gorm.Session{{}, {SkipDefaultTransaction: true, PrepareStmt: true}} {
					pool := raw.Connect(t, "sql_mode="+mode)
					pool.SetMaxOpenConns(1)
					db := startOn(t, raw, pool)
					require.NoError(t, db.Session(&session).Create(&Shop{}).Error, mode)
					require.Len(t, db.log.about("table=shops"), want, mode)
					if raw.Engine == dialect.MySQL {
						var expiry int
						require.NoError(t, pool.QueryRow("SELECT @@information_schema_stats_expiry").Scan(&expiry))
						require.NotZero(t, expiry, "the connection's setting is put back")
					}
					require.NoError(t, db.plugin.Close())
					require.NoError(t, pool.Close())
				}
			}
		}
		createLegacy(t, raw, "bigint")
		runMigration(t, raw, migrate.Request{Action: migrate.Prepare, Layout: ptr.To(snowflake.Default())})
		dormant := startOn(t, raw, raw.Connect(t, "sql_mode=ANSI"))
		require.NoError(t, dormant.Create(&Shop{}).Error)
		runMigration(t, raw, migrate.Request{Action: migrate.Switch, Force: true})
		require.NoError(t, dormant.Create(&Shop{}).Error)
		requireWarnings(0)

		runMigration(t, raw, migrate.Request{})
		requireWarnings(0)
		raw.Run(t, "ANALYZE TABLE shops", "DROP TABLE shelves", "TRUNCATE shops") // MySQL's statistics now are stale
		requireWarnings(1)
	}, dialect.MySQL, dialect.MariaDB)
}
