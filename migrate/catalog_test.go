package migrate_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/migrate"
)

// recorder is a connector that tells of every query before it runs.
type recorder struct {
	db   *testdb.DB
	mu   sync.Mutex
	note func(query string)
}

func (r *recorder) Driver() driver.Driver { return r.db.DB.Driver() }

func (r *recorder) Connect(context.Context) (driver.Conn, error) {
	conn, err := r.Driver().Open(r.db.Source)
	return recordedConn{conn, r}, err
}

// recordedConn hides the driver's shortcuts for queries, so that all go through Prepare.
type recordedConn struct {
	driver.Conn
	*recorder
}

func (c recordedConn) Prepare(query string) (driver.Stmt, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.note(query)
	return c.Conn.Prepare(query)
}

func (c recordedConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	return c.Conn.(driver.ExecerContext).ExecContext(ctx, query, args)
}

func (c recordedConn) BeginTx(ctx context.Context, options driver.TxOptions) (driver.Tx, error) {
	return c.Conn.(driver.ConnBeginTx).BeginTx(ctx, options)
}

func planRecorded(t *testing.T, db *testdb.DB, request migrate.Request, note func(query string)) *migrate.Plan {
	pool := sql.OpenDB(&recorder{db: db, note: note})
	defer pool.Close()
	plan, err := migrate.New(pool).Plan(t.Context(), request)
	require.NoError(t, err)
	return plan
}

// queriesOf returns how many queries of a plan concern one table, and how many anything else.
func queriesOf(t *testing.T, db *testdb.DB, request migrate.Request) (single, catalog int) {
	planRecorded(t, db, request, func(query string) {
		if strings.Contains(query, "_thing") {
			single++
		} else {
			catalog++
		}
	})
	return single, catalog
}

// The table is renamed away for one query, as at the end of somebody's ALTER.
func TestPlanningSeesATableThatMariaDBLeavesOutOfOneListing(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, shop)
		want := planRecorded(t, db, orders, func(string) {}).Fingerprint
		for _, view := range []string{"tables", "columns", "key_column_usage", "referential_constraints", "statistics"} {
			listings := 0
			hidden := false
			got := planRecorded(t, db, orders, func(query string) {
				if hidden {
					db.Run(t, "RENAME TABLE gormflake_hidden TO items")
				}
				lists := strings.Contains(query, "information_schema."+view+" WHERE") && !strings.Contains(query, "<>")
				if lists {
					listings++
				}
				if hidden = lists && listings == 1; hidden {
					db.Run(t, "RENAME TABLE items TO gormflake_hidden")
				}
			})
			require.Positive(t, listings, view)
			assert.Equal(t, want, got.Fingerprint, view)
		}
	}, dialect.MariaDB)
}

func TestPlanningTakesAFixedNumberOfCatalogQueries(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		tables := map[dialect.Engine]int{dialect.SQLite: 988}[db.Engine] + 12
		create := func(from, to int) {
			var script strings.Builder
			for i := from; i < to; i++ {
				fmt.Fprintf(&script, "CREATE TABLE m%d_things (id {key}, m%d_thing_id {int}, thing_id {int});\n", i, max(i-1, 0))
			}
			load(t, db, "BEGIN;\n"+script.String()+"COMMIT")
		}
		create(0, 3)
		_, few := queriesOf(t, db, migrate.Request{All: true})
		create(3, tables)
		single, many := queriesOf(t, db, migrate.Request{All: true})
		assert.Equal(t, few, many)
		assert.LessOrEqual(t, single, 4*tables, "for each table its maximum, a sample of each reference, and on MySQL its definition")
	})
}
