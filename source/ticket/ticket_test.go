package ticket_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/ptr"
	"github.com/gormflake/gormflake/internal/sourcetest"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/source/ticket"
)

var engines = []dialect.Engine{dialect.MySQL, dialect.MariaDB}

// A database of its own, with session variables, stands for each ticket server.
func newServer(t *testing.T, engine dialect.Engine, idType, storage string) *testdb.DB {
	db := testdb.New(t, engine)
	db.Run(t, "CREATE TABLE Tickets64 (id "+idType+" NOT NULL AUTO_INCREMENT, stub char(1) NOT NULL DEFAULT '', "+
		"PRIMARY KEY (id), UNIQUE KEY stub (stub)) ENGINE="+storage)
	return db
}

func flickr(t *testing.T, engine dialect.Engine) *testdb.DB {
	return newServer(t, engine, "bigint unsigned", "InnoDB")
}

func series(increment, offset int) string {
	return fmt.Sprintf("auto_increment_increment=%d&auto_increment_offset=%d", increment, offset)
}

func open(t *testing.T, servers ...*sql.DB) *ticket.Source {
	t.Helper()
	source, err := ticket.New(t.Context(), servers, ticket.WithLogger(slog.New(slog.DiscardHandler)))
	require.NoError(t, err)
	return source
}

func lock(t *testing.T, db *testdb.DB) (unlock func()) {
	conn, err := db.Conn(t.Context())
	require.NoError(t, err)
	_, err = conn.ExecContext(t.Context(), "LOCK TABLES Tickets64 WRITE")
	require.NoError(t, err)
	return func() {
		_, err := conn.ExecContext(t.Context(), "UNLOCK TABLES")
		require.NoError(t, errors.Join(err, conn.Close()))
	}
}

func TestConformance(t *testing.T) {
	for _, engine := range engines {
		t.Run(string(engine), func(t *testing.T) {
			sourcetest.Run(t, sourcetest.Subject{
				Unordered: true,
				Create: func(t *testing.T) (string, func() func()) {
					// On a MySQL whose purge is behind, this many tickets from InnoDB take a minute.
					storage := map[dialect.Engine]string{dialect.MySQL: "MyISAM", dialect.MariaDB: "InnoDB"}[engine]
					odd, even := newServer(t, engine, "bigint unsigned", storage), newServer(t, engine, "bigint unsigned", "MyISAM")
					return odd.Source + "&" + series(2, 1) + " " + even.Source + "&" + series(2, 2), func() func() {
						unlockOdd, unlockEven := lock(t, odd), lock(t, even)
						return func() { unlockOdd(); unlockEven() }
					}
				},
				Open: func(t *testing.T, address string) sourcetest.Source {
					var servers []*sql.DB
					for source := range strings.FieldsSeq(address) {
						db, err := sql.Open("mysql", source)
						require.NoError(t, err)
						t.Cleanup(func() { _ = db.Close() })
						servers = append(servers, db)
					}
					return open(t, servers...)
				},
			})
		})
	}
}

func TestSharesATableAndDrawsABatchInOneStatement(t *testing.T) {
	for _, engine := range engines {
		db := flickr(t, engine)
		db.Run(t, "INSERT INTO Tickets64 VALUES (72157623227190423, 'a')")
		pool := db.Connect(t, series(2, 1)+"&autocommit=0")
		pool.SetMaxOpenConns(1)
		ids := sourcetest.Take(t, open(t, pool), 50)
		assert.EqualValues(t, 72157623227190425, ids[0])
		assert.Equal(t, ids[49], db.Int(t, "SELECT id FROM Tickets64"))
		var statements int
		require.NoError(t, pool.QueryRow("SHOW SESSION STATUS LIKE 'Com_replace'").Scan(new(string), &statements))
		assert.Equal(t, 1, statements)
	}
}

// Concurrent statements deadlock only now and then, so a trigger reports three.
func TestDeadlocksAreRetried(t *testing.T) {
	for _, engine := range engines {
		db := flickr(t, engine)
		db.SetMaxOpenConns(1)
		db.Run(t, "SET @deadlocks = 3", `CREATE TRIGGER deadlock BEFORE INSERT ON Tickets64 FOR EACH ROW
			IF @deadlocks > 0 THEN SET @deadlocks = @deadlocks - 1; SIGNAL SQLSTATE '40001' SET MYSQL_ERRNO = 1213; END IF`)
		var log strings.Builder
		source, err := ticket.New(t.Context(), []*sql.DB{db.DB}, ticket.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
		require.NoError(t, err)
		sourcetest.Take(t, source, 1)
		assert.Zero(t, db.Int(t, "SELECT @deadlocks"))
		assert.Empty(t, log.String(), "a deadlock is no failure of the server")
	}
}

func TestBatchesDoNotInterleave(t *testing.T) {
	for _, engine := range engines {
		source := open(t, flickr(t, engine).DB)
		var ids [16][30]int64
		var group errgroup.Group
		for i := range ids {
			group.Go(func() (err error) {
				for batch := range slices.Chunk(ids[i][:], 1+i%4*3) {
					err = errors.Join(err, source.Fill(t.Context(), batch))
				}
				return err
			})
		}
		require.NoError(t, group.Wait())
		var all []int64
		for i := range ids {
			all = append(all, ids[i][:]...)
		}
		sourcetest.RequireUnique(t, all)
	}
}

func TestRefusesServersThatCouldCollide(t *testing.T) {
	a, b := flickr(t, dialect.MySQL), flickr(t, dialect.MariaDB)
	for _, c := range []struct {
		a, b    string
		refused bool
	}{
		{series(1, 1), series(1, 1), true},
		{series(2, 1), series(2, 1), true},
		{series(2, 1), series(3, 2), true},
		{series(2, 1), series(4, 3), true},
		{series(2, 1), series(2, 4), true},
		{series(2, 1), series(4, 2), false},
		{series(10, 10), series(10, 1), false},
	} {
		source, err := ticket.New(t.Context(), []*sql.DB{a.Connect(t, c.a), b.Connect(t, c.b)})
		if c.refused {
			assert.ErrorContains(t, err, "could collide", "%+v", c)
		} else if assert.NoError(t, err) {
			sourcetest.RequireUnique(t, sourcetest.Take(t, source, 100))
		}
	}
}

func TestATableOfAnotherName(t *testing.T) {
	db := flickr(t, dialect.MariaDB)
	db.Run(t, "ALTER TABLE Tickets64 RENAME TO `it's ``32```, AUTO_INCREMENT = 70")
	source, err := ticket.New(t.Context(), []*sql.DB{db.DB}, ticket.WithTable("it's `32`"))
	require.NoError(t, err)
	assert.Equal(t, []int64{70, 71}, sourcetest.Take(t, source, 2))
}

func TestRefusals(t *testing.T) {
	for message, servers := range map[string][]*sql.DB{
		"one *sql.DB for each":  nil,
		"none that is nil":      {nil},
		"need MySQL or MariaDB": {testdb.New(t, dialect.SQLite).DB},
		"it has no table":       {testdb.New(t, dialect.MySQL).DB},
	} {
		_, err := ticket.New(t.Context(), servers)
		assert.ErrorContains(t, err, message)
	}
}

// switchable is a server that can be down, and can come back with other settings.
type switchable struct {
	*sql.DB
	source atomic.Pointer[string] // nil while it is down
}

func newSwitchable(t *testing.T) *switchable {
	s := new(switchable)
	s.DB = sql.OpenDB(s)
	s.SetMaxIdleConns(0)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func (s *switchable) Driver() driver.Driver { return mysql.MySQLDriver{} }

func (s *switchable) Connect(context.Context) (driver.Conn, error) {
	if source := s.source.Load(); source != nil {
		return s.Driver().Open(*source)
	}
	return nil, errors.New("connection refused")
}

func TestFailover(t *testing.T) {
	odd, even := flickr(t, dialect.MySQL), flickr(t, dialect.MariaDB)
	first, second := newSwitchable(t), newSwitchable(t)
	_, err := ticket.New(t.Context(), []*sql.DB{first.DB, second.DB})
	require.ErrorContains(t, err, "server 2: connection refused")

	first.source.Store(ptr.To(odd.Source + "&" + series(2, 1)))
	var log strings.Builder
	source, err := ticket.New(t.Context(), []*sql.DB{first.DB, second.DB}, ticket.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
	require.NoError(t, err)
	assert.Contains(t, log.String(), `a ticket server is failing" server="server 2"`)
	for _, want := range []int64{1, 3, 5} {
		assert.Equal(t, want, sourcetest.Take(t, source, 1)[0])
	}

	// One comes back with the wrong offset, and the other has lost its own.
	first.source.Store(&odd.Source)
	second.source.Store(ptr.To(even.Source + "&" + series(2, 1)))
	_, err = source.Next(t.Context())
	assert.ErrorContains(t, err, "server 1: it had auto_increment_increment 2")
	assert.ErrorContains(t, err, "could collide")

	second.source.Store(ptr.To(even.Source + "&" + series(2, 2)))
	assert.Equal(t, []int64{2, 4}, sourcetest.Take(t, source, 2))
}

func TestASilentServerIsPassedOver(t *testing.T) {
	odd, even := flickr(t, dialect.MariaDB), flickr(t, dialect.MariaDB)
	source := open(t, odd.Connect(t, series(2, 1)), even.Connect(t, series(2, 2)))
	defer lock(t, odd)()
	assert.Equal(t, []int64{2, 4, 6}, sourcetest.Take(t, source, 3))
}

func TestKeepsItsTableWhenAConnectionChangesDatabase(t *testing.T) {
	db, other := flickr(t, dialect.MySQL), flickr(t, dialect.MySQL)
	db.SetMaxOpenConns(1)
	db.Run(t, "INSERT INTO Tickets64 VALUES (41, 'a')")
	source := open(t, db.DB)
	db.Run(t, "USE "+other.Name)
	assert.EqualValues(t, 42, sourcetest.Take(t, source, 1)[0])
}

func TestACounterThatWentBackIsGivenUp(t *testing.T) {
	db := flickr(t, dialect.MySQL)
	source := open(t, db.DB)
	sourcetest.Take(t, source, 2)
	db.Run(t, "TRUNCATE Tickets64")
	for range 5 {
		_, err := source.Next(t.Context())
		assert.ErrorContains(t, err, "went back")
	}
}

func TestTheEndOfTheColumnIsAnError(t *testing.T) {
	for _, engine := range engines {
		for idType, last := range map[string]string{"int unsigned": "4294967292", "int": "2147483644", "bigint unsigned": "9223372036854775804"} {
			db := newServer(t, engine, idType, "InnoDB")
			db.Run(t, "INSERT INTO Tickets64 VALUES ("+last+", 'a')")
			sourcetest.Take(t, open(t, db.DB), 2)
			for range 3 { // new processes, which have seen nothing
				_, err := open(t, db.DB).Next(t.Context())
				assert.ErrorContains(t, err, "used up", "%s %s", engine, idType)
			}
		}
	}
}
