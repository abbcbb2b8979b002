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

// recorder is a connector that notes every query.
type recorder struct {
	db      *testdb.DB
	mu      sync.Mutex
	queries []string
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
	c.queries = append(c.queries, query)
	return c.Conn.Prepare(query)
}

func (c recordedConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	return c.Conn.(driver.ExecerContext).ExecContext(ctx, query, args)
}

func (c recordedConn) BeginTx(ctx context.Context, options driver.TxOptions) (driver.Tx, error) {
	return c.Conn.(driver.ConnBeginTx).BeginTx(ctx, options)
}

// queriesOf returns how many queries of a plan concern one table, and how many anything else.
func queriesOf(t *testing.T, db *testdb.DB, request migrate.Request) (single, catalog int) {
	r := &recorder{db: db}
	pool := sql.OpenDB(r)
	defer pool.Close()
	_, err := migrate.New(pool).Plan(t.Context(), request)
	require.NoError(t, err)
	for _, query := range r.queries {
		if strings.Contains(query, "_thing") {
			single++
		}
	}
	return single, len(r.queries) - single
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
