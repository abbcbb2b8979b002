package tablestate

import (
	"context"
	"database/sql"
	"errors"
	"sync"
	"time"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/lease/sqllease"
	"github.com/gormflake/gormflake/snowflake"
)

// JoinTimeout bounds the joining of a database to an ID space.
const JoinTimeout = 25 * time.Second

// transactionWait is how long a transaction waits for a join, which may itself
// be waiting for the transaction's connection.
const transactionWait = time.Second

// Join makes a database a member of gen's ID space.
func Join(ctx context.Context, gen *snowflake.Generator, pool *sql.DB) error {
	store, err := sqllease.New(ctx, pool)
	if keyspace := dialect.KeyspaceOf(gen.Store()); keyspace != "" && errors.Is(err, dialect.ErrNoLeaseKeyspace) {
		store, err = sqllease.InKeyspace(ctx, pool, keyspace)
	}
	if err != nil {
		return err
	}
	return gen.Join(ctx, store)
}

// Members joins databases to an ID space as they are first written to. A join
// may create tables, so it runs in a goroutine and on a connection of its own.
type Members struct {
	mu     sync.Mutex
	joins  map[*sql.DB]*join
	closed bool
}

type join struct {
	started time.Time
	cancel  context.CancelFunc
	done    chan struct{}
	err     error // set before done is closed
}

// Await starts pool's join unless that was done, and waits for it. It returns
// the join's error or the context's. After a failure the next call tries again.
func (m *Members) Await(ctx context.Context, gen *snowflake.Generator, pool *sql.DB, inTransaction bool) error {
	j := m.start(gen, pool)
	if j == nil {
		return nil
	}
	select {
	case <-j.done: // a result that is ready wins over the timeout
	default:
		var timeout <-chan time.Time
		if inTransaction {
			timeout = time.After(transactionWait - time.Since(j.started))
		}
		select {
		case <-j.done:
		case <-timeout:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if j.err != nil && m.joins[pool] == j {
		delete(m.joins, pool)
	}
	return j.err
}

// start returns the pool's join, which is nil after Close.
func (m *Members) start(gen *snowflake.Generator, pool *sql.DB) *join {
	m.mu.Lock()
	defer m.mu.Unlock()
	if j := m.joins[pool]; j != nil || m.closed {
		return j
	}
	ctx, cancel := context.WithTimeout(context.Background(), JoinTimeout)
	j := &join{started: time.Now(), cancel: cancel, done: make(chan struct{})}
	if m.joins == nil {
		m.joins = map[*sql.DB]*join{}
	}
	m.joins[pool] = j
	go func() {
		defer close(j.done)
		defer cancel()
		j.err = Join(ctx, gen, pool)
	}()
	return j
}

// Close cancels the joins that are under way, and waits for them.
func (m *Members) Close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, j := range m.joins {
		j.cancel()
		<-j.done
	}
	m.joins, m.closed = nil, true
}
