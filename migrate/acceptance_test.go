package migrate_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/migrate"
	"github.com/gormflake/gormflake/migrate/internal/migratetest"
)

// acceptance is a schema whose {key} and {int} columns must be widened, and nothing else touched.
type acceptance struct {
	name    string
	engines []dialect.Engine
	schema  string
	request migrate.Request // orders, unless it is set
	// inserts adds a parent and its children, with {id} for a snowflake.
	inserts string
	// wide is what else must differ afterwards, as pairs of old and new text in schema.
	wide []string
}

func TestAcceptance(t *testing.T) {
	t.Parallel()
	for _, c := range acceptanceCases {
		t.Run(c.name, func(t *testing.T) { parallel(t, c.run, c.engines...) })
	}
}

func (c acceptance) run(t *testing.T, db *testdb.DB) {
	request := c.request
	if len(request.Tables) == 0 && !request.All {
		request.Tables = orders.Tables
	}
	load(t, db, c.schema)
	direct := testdb.New(t, db.Engine)
	loadWide(t, direct, strings.NewReplacer(c.wide...).Replace(c.schema))
	tables, original, rows := migratetest.Tables(t, db), migratetest.Schema(t, db), migratetest.Rows(t, db)
	same := func(schema, when string) {
		t.Helper()
		require.Equal(t, schema, migratetest.Schema(t, db), when)
		require.Equal(t, rows, migratetest.Rows(t, db), when)
	}

	planOf(t, request, db)
	require.Equal(t, tables, migratetest.Tables(t, db), "a plan creates nothing")

	apply(t, request, db)
	same(migratetest.Schema(t, direct), "after apply")
	apply(t, as(migrate.Finish, request), db)
	noDrift(t, db)
	apply(t, as(migrate.Rollback, request), db)
	same(original, "after finish and rollback")

	require.NoError(t, migratorOf(db).Run(t.Context(), request))
	load(t, db, strings.ReplaceAll(c.inserts, "{id}", strconv.FormatInt(nextID(t, db), 10)))
	noDrift(t, db)
	again := planOf(t, request, db)
	assert.True(t, again.Empty(), again)
}
