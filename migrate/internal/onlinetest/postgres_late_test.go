package onlinetest_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPostgresOnlineKeepsALateRefresh(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"", "CONCURRENTLY"} {
		db := pgDatabase(t, "", shop+`
CREATE MATERIALIZED VIEW seen AS SELECT id, note FROM orders;
CREATE UNIQUE INDEX ON seen (id);`)
		ctx := pgBefore(t, pgLastMoment, func() error {
			db.Run(t, "INSERT INTO orders (note) VALUES ('late')", "REFRESH MATERIALIZED VIEW "+how+" seen")
			return nil
		})
		require.NoError(t, migratorOf(db).Run(ctx, pgOnline))
		assert.EqualValues(t, 1, db.Int(t, "SELECT count(*) FROM seen WHERE note = 'late'"), how)
	}
}

func TestPostgresOnlineGivesANewPartitionItsKey(t *testing.T) {
	t.Parallel()
	db := pgDatabase(t, "", pgSurrounded)
	pgStopBefore(t, db, "Validate the foreign keys")
	db.Run(t, "CREATE TABLE meanwhile PARTITION OF later FOR VALUES IN (30)", "INSERT INTO events VALUES (30, 404)")
	assert.ErrorContains(t, migratorOf(db).Run(t.Context(), pgOnline), "rows of meanwhile break")
	_, err := db.Exec("INSERT INTO events VALUES (30, 405)")
	require.ErrorContains(t, err, "violates foreign key")

	db.Run(t, "DELETE FROM events WHERE item = 404")
	apply(t, pgOnline, db)
	assert.EqualValues(t, 5, db.Int(t, "SELECT count(*) FROM pg_constraint WHERE contype = 'f' AND convalidated "+
		"AND conrelid IN (SELECT relid FROM pg_partition_tree('events'))"))
}

// The grant to pg_signal_backend comes first in each list of privileges, before the one that it now rests on.
func TestPostgresOnlineKeepsGrantsInAnyOrder(t *testing.T) {
	t.Parallel()
	db := pgDatabase(t, "", pgAudited+`
GRANT INSERT ON orders, sales TO PUBLIC;
GRANT SELECT ON orders, sales TO pg_read_all_stats, pg_read_all_settings WITH GRANT OPTION;
SET ROLE pg_read_all_stats;
GRANT SELECT ON orders, sales TO pg_signal_backend;
SET ROLE pg_read_all_settings;
GRANT SELECT ON orders, sales TO pg_read_all_stats WITH GRANT OPTION;
RESET ROLE;
REVOKE SELECT ON orders, sales FROM pg_read_all_stats;`)
	require.ErrorContains(t, migratorOf(db).Run(t.Context(), pgOnline), "older than its own grant option")
	db.Run(t, `SET ROLE pg_read_all_stats; REVOKE ALL ON orders FROM pg_signal_backend;
		GRANT SELECT ON orders TO pg_signal_backend; RESET ROLE`)
	apply(t, pgOnline, db)
	for _, relation := range []string{"orders", "sales"} {
		assert.EqualValues(t, 1, db.Int(t, "SELECT has_table_privilege('pg_signal_backend', '"+relation+"', 'SELECT')::int"))
	}
}

func TestPostgresOnlineNamesAViewThatItCannotCopy(t *testing.T) {
	t.Parallel()
	db := pgDatabase(t, "", shop+`
CREATE SCHEMA "a (b";
CREATE MATERIALIZED VIEW "a (b".note AS SELECT "a (b".note FROM orders "a (b";`)
	require.ErrorContains(t, migratorOf(db).Run(t.Context(), pgOnline), "reads like the relation")

	db.Run(t, `DROP SCHEMA "a (b" CASCADE`, "CREATE MATERIALIZED VIEW notes AS SELECT note FROM orders WHERE note = 'twice'",
		"CREATE UNIQUE INDEX ON notes (note)", "INSERT INTO orders (note) VALUES ('twice'), ('twice')")
	require.ErrorContains(t, migratorOf(db).Run(t.Context(), pgOnline), "can no longer be refreshed")
	db.Run(t, "REFRESH MATERIALIZED VIEW notes WITH NO DATA")
	apply(t, pgOnline, db)
}
