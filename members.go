package gormflake

import (
	"context"
	"database/sql"
	"fmt"
	"sync"
	"time"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/lease/sqllease"
	"github.com/gormflake/gormflake/snowflake"
)

// joinPatience is how long a transaction waits for a join, which may be waiting
// for the transaction's connection.
const joinPatience = time.Second

// members joins dbresolver's further sources to the ID space. Only a write tells
// a source from a replica, so the first one starts the join. That may create
// tables, and so runs in a goroutine and on a connection of its own.
type members struct {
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

// admit returns an error if the statement's database cannot receive the IDs.
func (p *Plugin) admit(stmt *gorm.Statement) error {
	pool, gen := p.routedPool(stmt), p.Generator()
	if pool == nil || stmt.DryRun || p.standalone {
		return nil
	}
	if inTransaction(stmt) && engineOf(stmt.DB) == dialect.SQLite { // a second writer could fail the transaction
		return nil
	}
	j := p.members.start(pool, gen)
	if j == nil {
		return nil
	}
	select {
	case <-j.done:
	default:
		var impatient <-chan time.Time
		if inTransaction(stmt) {
			impatient = time.After(joinPatience - time.Since(j.started))
		}
		select {
		case <-j.done:
		case <-impatient:
			return nil
		case <-stmt.Context.Done():
			return stmt.Context.Err()
		}
	}
	if j.err == nil {
		return nil
	}
	p.members.forget(pool, j)
	return fmt.Errorf("the dbresolver source that holds %s cannot join the ID space: %w", stmt.Table, j.err)
}

// routedPool returns the statement's database, if that is not the plugin's own.
func (p *Plugin) routedPool(stmt *gorm.Statement) *sql.DB {
	if p.routed.Load() {
		if pool, _ := stmt.DB.DB(); pool != p.pool {
			return pool
		}
	}
	return nil
}

// start returns the pool's join, which is nil once the plugin is closed.
func (m *members) start(pool *sql.DB, gen *snowflake.Generator) *join {
	m.mu.Lock()
	defer m.mu.Unlock()
	if j := m.joins[pool]; j != nil || m.closed {
		return j
	}
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	j := &join{started: time.Now(), cancel: cancel, done: make(chan struct{})}
	if m.joins == nil {
		m.joins = map[*sql.DB]*join{}
	}
	m.joins[pool] = j
	go func() {
		defer close(j.done)
		defer cancel()
		j.err = joinPool(ctx, gen, pool)
	}()
	return j
}

func joinPool(ctx context.Context, gen *snowflake.Generator, pool *sql.DB) error {
	store, err := sqllease.New(ctx, pool)
	if err != nil {
		return err
	}
	return gen.Join(ctx, store)
}

// forget lets the next insert try again.
func (m *members) forget(pool *sql.DB, failed *join) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.joins[pool] == failed {
		delete(m.joins, pool)
	}
}

func (m *members) close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, j := range m.joins {
		j.cancel()
		<-j.done
	}
	m.joins, m.closed = nil, true
}
