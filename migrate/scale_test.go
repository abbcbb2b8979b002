package migrate_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/ptr"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/migrate"
	"github.com/gormflake/gormflake/snowflake"
)

var (
	// polling matches the looks and tries for a lock, whose number depends on the server's load.
	polling = regexp.MustCompile(`performance_schema|(?i:processlist)|^(SET|LOCK TABLES|UNLOCK|KILL|DO 0|BEGIN|ROLLBACK)`)
	// wholeCatalog matches a query of each engine's inspection.
	wholeCatalog = regexp.MustCompile(`referential_constraints|^-- The user.s tables|pragma_foreign_key_list`)
)

type work struct{ statements, inspections, connections int }

// workCounter is a connector that counts what its connections are asked to do.
type workCounter struct {
	db *testdb.DB
	mu sync.Mutex
	work
}

func (w *workCounter) Driver() driver.Driver { return w.db.DB.Driver() }

func (w *workCounter) Connect(context.Context) (driver.Conn, error) {
	conn, err := w.Driver().Open(w.db.Source)
	if err != nil {
		return nil, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.connections++
	return countedConn{conn.(fullConn), w}, nil
}

func (w *workCounter) count(query string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if wholeCatalog.MatchString(query) {
		w.inspections++
	}
	if !polling.MatchString(query) {
		w.statements++
	}
}

type fullConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ExecerContext
	driver.QueryerContext
	driver.Pinger
}

type countedConn struct {
	fullConn
	counter *workCounter
}

func (c countedConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	c.counter.count(query)
	return c.fullConn.ExecContext(ctx, query, args)
}

func (c countedConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	c.counter.count(query)
	return c.fullConn.QueryContext(ctx, query, args)
}

// workOfAll takes a hub, and n times a child of it, a pair and a table with a view, through the stages and back.
func workOfAll(t *testing.T, db *testdb.DB, n int) work {
	script := "CREATE TABLE hub (id {key});\n"
	for i := range n {
		script += strings.ReplaceAll(`CREATE TABLE lone# (id {key});
CREATE VIEW seen# AS SELECT id FROM lone#;
CREATE TABLE parent# (id {key});
CREATE TABLE child# (id {key}, up {int}, FOREIGN KEY (up) REFERENCES parent# (id));
CREATE TABLE spoke# (id {key}, up {int}, FOREIGN KEY (up) REFERENCES hub (id));
`, "#", fmt.Sprint(i))
	}
	load(t, db, script)
	counter := &workCounter{db: db}
	pool := sql.OpenDB(counter)
	defer pool.Close()
	m := migrate.New(pool)
	for _, request := range []migrate.Request{
		{Action: migrate.Prepare, All: true, Layout: ptr.To(snowflake.Default())},
		{Action: migrate.Switch, All: true, Force: true},
		{All: true},
	} {
		require.NoError(t, m.Run(t.Context(), request))
	}
	all, err := m.Status(t.Context())
	require.NoError(t, err)
	require.Len(t, all, 1+4*n)
	require.NoError(t, m.Run(t.Context(), migrate.Request{Action: migrate.Rollback, All: true}))
	return counter.work
}

func TestApproveSeesTheOnlyPlanAndCanRefuseIt(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, shop)
		counter := &workCounter{db: db}
		pool := sql.OpenDB(counter)
		defer pool.Close()
		m, want := migrate.New(pool), planOf(t, orders, db).Fingerprint
		m.Approve = func(plan *migrate.Plan) error {
			assert.Equal(t, want, plan.Fingerprint)
			return assert.AnError
		}
		require.ErrorIs(t, m.Run(t.Context(), orders), assert.AnError)
		assert.Equal(t, 1, counter.inspections)
		assert.Equal(t, migrate.StageLegacy, statusOf(t, db, "orders").Stage)
	}, dialect.SQLite)
}

func TestWorkGrowsInStepWithTheTables(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		one := workOfAll(t, db, 1)
		two, five := workOfAll(t, testdb.New(t, db.Engine), 2), workOfAll(t, testdb.New(t, db.Engine), 5)
		t.Logf("%+v, %+v, %+v", one, two, five)
		// One statement for each pair of tables would add 192. The slack is for statements that are tried again.
		assert.InDelta(t, two.statements+3*(two.statements-one.statements), five.statements, 40)
		assert.Positive(t, one.inspections)
		assert.Equal(t, one.inspections, five.inspections)
		assert.Less(t, five.connections, one.connections+16, "each table gets a connection")
	})
}
