package lock

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// series is what one table's change leaves for the next, so that a run over many
// tables neither connects anew for each, nor watches each from the beginning.
type series struct {
	kept []Connection
	// looks counts the looks at all tables of the server, and inUse holds those that any of them found in use.
	looks    int
	inUse    map[schema.Name]bool
	lookedAt time.Time
}

// looksLast is the longest pause after which earlier looks still count.
const looksLast = time.Second

// reuse returns a kept connection that still works, if there is one.
func (s *series) reuse(ctx context.Context) (c Connection, found bool) {
	for len(s.kept) > 0 {
		c, s.kept = s.kept[0], s.kept[1:]
		if c.PingContext(ctx) == nil {
			return c, true
		}
		engine.Discard(c.Conn)
	}
	return Connection{}, false
}

// keep saves a connection for the next Open, if its work has ended well and so left it as Open made it.
// A pool with a limit may need the room.
func (l *Locker) keep(c Connection, result error) {
	if result != nil || l.Pool.Stats().MaxOpenConnections > 0 {
		engine.Discard(c.Conn)
		return
	}
	l.series.kept = append(l.series.kept, c)
}

// WithKeptMonitor is WithMonitor for an f that leaves no lock and no setting in the monitor.
func (l *Locker) WithKeptMonitor(ctx context.Context, f func() error) (err error) {
	l.monitor, err = l.Open(ctx)
	if err == nil {
		err = f()
		l.keep(l.monitor, err)
	}
	return err
}

// longIdle looks at all tables on MySQL, and reports whether these were
// unused in this look and in all before it, of which there were idleLooks at least.
func (l *Locker) longIdle(ctx context.Context, tables []schema.Name) bool {
	s := &l.series
	if time.Since(s.lookedAt) > looksLast {
		s.looks, s.inUse = 0, map[schema.Name]bool{}
	}
	var t schema.Name
	query := fmt.Sprintf(`SELECT object_schema, object_name FROM performance_schema.metadata_locks
		WHERE object_type = 'TABLE' AND owner_thread_id <> COALESCE(PS_THREAD_ID(%d), 0)`, l.main.id)
	note := func() { s.inUse[folded(t.Schema, t.Table)] = true }
	if engine.Query(ctx, l.Conn, query, []any{&t.Schema, &t.Table}, note) != nil {
		return false
	}
	s.looks, s.lookedAt = s.looks+1, time.Now()
	return s.looks > idleLooks && !slices.ContainsFunc(tables, func(t schema.Name) bool {
		return s.inUse[folded(cmp.Or(t.Schema, l.Database), t.Table)]
	})
}

// folded is a name in lower case, as some servers show it among their locks.
func folded(database, table string) schema.Name {
	return schema.Name{Schema: strings.ToLower(database), Table: strings.ToLower(table)}
}
