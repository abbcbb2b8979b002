package lock

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/mysql/ddl"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// Blockers implements engine.Engine. Where the server does not say who holds a
// table, it falls back on the oldest transactions, and then the oldest sessions.
// It shows no statement, which could hold a password. Each source needs other
// privileges, so one that fails counts as empty.
func (l *Locker) Blockers(ctx context.Context, tables []schema.Name) []string {
	others, _ := ProcessList(ctx, l.Conn)
	others = slices.DeleteFunc(others, func(p Process) bool { return p.ID == l.main.id })
	slices.SortStableFunc(others, func(a, b Process) int { return cmp.Compare(b.Seconds, a.Seconds) })
	holders := l.holders(ctx, tables)
	var certain, possible []string
	for _, p := range others {
		doing := fmt.Sprintf("%s for %d s", p.Command, p.Seconds)
		if slices.Contains(holders, p.ID) {
			certain = append(certain, p.describe(doing))
		}
		if p.Database == l.Database {
			possible = append(possible, p.describe("possibly: "+doing))
		}
	}
	if len(certain) > 0 {
		return certain[:min(len(certain), 5)]
	}
	if probable := l.oldestTransactions(ctx, others); len(probable) > 0 {
		return probable[:min(len(probable), 3)]
	}
	return possible[:min(len(possible), 5)]
}

func (p Process) describe(remark string) string {
	return fmt.Sprintf("connection %d of %s@%s (%s)", p.ID, p.User, p.Host, remark)
}

// holders returns the connections that have a metadata lock on any of the tables.
func (l *Locker) holders(ctx context.Context, tables []schema.Name) (ids []int64) {
	if !l.showsLocks {
		return nil
	}
	names := []string{"('', '')"}
	for _, t := range tables {
		names = append(names, "("+ddl.Literal(cmp.Or(t.Schema, l.Database))+", "+ddl.Literal(t.Table)+")")
	}
	query := `SELECT t.processlist_id FROM performance_schema.metadata_locks l
		JOIN performance_schema.threads t ON t.thread_id = l.owner_thread_id WHERE l.lock_status = 'GRANTED'
		AND t.processlist_id IS NOT NULL AND (l.object_schema, l.object_name) IN (` + strings.Join(names, ", ") + ")"
	var id int64
	_ = engine.Query(ctx, l.Conn, query, []any{&id}, func() { ids = append(ids, id) })
	return ids
}

// oldestTransactions describes the processes that are in a transaction, those of this database first.
func (l *Locker) oldestTransactions(ctx context.Context, processes []Process) []string {
	const query = `SELECT trx_mysql_thread_id, CAST(trx_started AS CHAR) FROM information_schema.innodb_trx
		ORDER BY trx_started`
	var id int64
	var started string
	var here, elsewhere []string
	_ = engine.Query(ctx, l.Conn, query, []any{&id, &started}, func() {
		i := slices.IndexFunc(processes, func(p Process) bool { return p.ID == id })
		if i < 0 {
			return
		}
		text := processes[i].describe("probably: in a transaction since " + started)
		if processes[i].Database == l.Database {
			here = append(here, text)
		} else {
			elsewhere = append(elsewhere, text)
		}
	})
	return append(here, elsewhere...)
}
