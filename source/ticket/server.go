package ticket

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"time"

	_ "github.com/go-sql-driver/mysql" // a program may rely on this package to register the driver

	"github.com/gormflake/gormflake/internal/await"
	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/failover"
)

var errUsedUp = failover.Refusef("the table has used up its column's type, or the signed 64-bit integers: " +
	"widen the column, or retire the server")

type server struct {
	db       *sql.DB
	name     string
	admitted atomic.Pointer[counter] // nil until the server has been checked
	highest  atomic.Int64
	wentBack atomic.Bool
	failing  atomic.Bool
}

// series is the IDs offset, offset+increment, and so on.
type series struct{ increment, offset int64 }

func (a series) String() string {
	return fmt.Sprintf("auto_increment_increment %d and auto_increment_offset %d", a.increment, a.offset)
}

// meets reports whether two series have a member in common.
func (a series) meets(b series) bool {
	divisor, rest := a.increment, b.increment
	for rest != 0 {
		divisor, rest = rest, divisor%rest
	}
	return (a.offset-b.offset)%divisor == 0
}

// counter is a series in a table, which ends with its column's type.
type counter struct {
	series
	table string // with its database, because the application may run USE on a connection
	limit int64
}

// draw fills ids from one server; with none, it only checks the server. The
// settings are read on every connection used, because a restart can lose them.
func (s *Source) draw(ctx context.Context, server *server, ids []int64) error {
	conn, err := server.db.Conn(ctx)
	if err != nil {
		if stats := server.db.Stats(); stats.MaxOpenConnections > 0 && stats.InUse >= stats.MaxOpenConnections {
			return fmt.Errorf("%w: every connection of the pool is in use, perhaps by the caller's transaction: "+
				"give the tickets a pool of their own", err)
		}
		return err
	}
	defer conn.Close()
	var now series
	var manualCommit bool
	err = conn.QueryRowContext(ctx, "SELECT @@auto_increment_increment, @@auto_increment_offset, @@autocommit = 0").
		Scan(&now.increment, &now.offset, &manualCommit)
	if err != nil {
		if engine, _ := dialect.Detect(ctx, conn); engine != "" && !engine.Storage().Tickets {
			return failover.Refusef("it is %s, and tickets need MySQL or MariaDB: use package segment", engine)
		}
		return err
	}
	c, err := s.admit(ctx, server, conn, now)
	if err != nil || len(ids) == 0 {
		return err
	}
	highest := server.highest.Load()
	first, err := replace(ctx, conn, c.table, len(ids))
	if err == nil && manualCommit {
		_, err = conn.ExecContext(ctx, "COMMIT")
	}
	switch {
	case err != nil:
		return err
	case first < 1 || first > c.limit-int64(len(ids))*c.increment: // a counter can give its last value again
		return errUsedUp
	case first <= highest || server.wentBack.Load():
		server.wentBack.Store(true) // more draws would only carry it past what this process has seen
		return failover.Refusef("the counter of %s went back (a restore or a failover?), so IDs would repeat: "+
			"set its AUTO_INCREMENT above every ID in use, and restart this process", s.table)
	}
	for i := range ids {
		ids[i] = first + int64(i)*c.increment
	}
	for last := ids[len(ids)-1]; highest < last && !server.highest.CompareAndSwap(highest, last); {
		highest = server.highest.Load()
	}
	return nil
}

// replace draws n tickets and returns the first. A statement whose number of
// rows is known gets consecutive ones, in every engine and lock mode.
func replace(ctx context.Context, conn *sql.Conn, table string, n int) (int64, error) {
	statement := "REPLACE INTO " + table + " (stub) VALUES ('a')" + strings.Repeat(",('a')", n-1)
	for delay := time.Millisecond; ; delay = min(2*delay, 50*time.Millisecond) {
		result, err := conn.ExecContext(ctx, statement)
		if err == nil {
			return result.LastInsertId()
		}
		if dialect.Is(err, dialect.OutOfRange, dialect.DuplicateKey) { // either, once a counter has reached its end
			return 0, fmt.Errorf("%w (%w)", errUsedUp, err)
		}
		if !dialect.Is(err, dialect.Deadlock) || await.Sleep(ctx, rand.N(delay)) != nil {
			return 0, err
		}
	}
}

// admit returns the server's counter, unless it could collide with another's.
func (s *Source) admit(ctx context.Context, server *server, conn *sql.Conn, now series) (*counter, error) {
	if c := server.admitted.Load(); c != nil {
		if c.series != now {
			return nil, failover.Refusef("it had %v, and now has %v: set them back, or restart this process",
				c.series, now)
		}
		return c, nil
	}
	remedy := fmt.Sprintf("give all servers one increment of at least %d, "+
		"and each its own offset from 1 to the increment", len(s.servers))
	if now.offset > now.increment || now.increment == 1 && len(s.servers) > 1 {
		return nil, failover.Refusef("it has %v, so its IDs could collide: %s", now, remedy)
	}
	c, err := findCounter(ctx, conn, s.table, now)
	if err != nil {
		return nil, err
	}
	s.admitting.Lock()
	defer s.admitting.Unlock()
	for _, other := range s.servers {
		if o := other.admitted.Load(); o != nil && other != server && o.meets(now) {
			return nil, failover.Refusef("it has %v, and %s has %v, so their IDs could collide: %s",
				now, other.name, o.series, remedy)
		}
	}
	server.admitted.Store(c)
	return c, nil
}

func findCounter(ctx context.Context, conn *sql.Conn, table string, now series) (*counter, error) {
	var database, kind string
	var unsigned int
	err := conn.QueryRowContext(ctx,
		"SELECT DATABASE(), LOWER(data_type), column_type LIKE '%unsigned%' FROM information_schema.columns "+
			"WHERE table_schema = DATABASE() AND table_name = ? AND extra LIKE '%auto_increment%'",
		table).Scan(&database, &kind, &unsigned)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, failover.Refusef("it has no table %q with an AUTO_INCREMENT column: "+
			"create it, or name another with WithTable", table)
	}
	c := &counter{now, dialect.MySQL.Quote(database, table), math.MaxInt64}
	if bits, small := map[string]int{"tinyint": 7, "smallint": 15, "mediumint": 23, "int": 31}[kind]; small {
		c.limit = 1<<(bits+unsigned) - 1
	}
	return c, err
}
