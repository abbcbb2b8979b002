package online

import (
	"context"
	"database/sql"
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/migrate/internal/engine"
)

const (
	// windowPages are copied together, and stay in the server's cache meanwhile.
	windowPages = 512
	// sweeps is how often the copy passes over a window, each time for a share of every
	// page's rows. They take the room that the sweep before has freed, and a row that stays
	// on its page needs no new index entries. That halves the table's growth.
	sweeps = 4
)

// ctid is a row's place on disk. No row has the number 0.
type ctid struct{ page, row int64 }

func (p ctid) String() string { return fmt.Sprintf("(%d,%d)", p.page, p.row) }

// pages is a range of a table, without its end.
type pages struct{ start, end int64 }

// sweeper copies the rows of a window. It never waits for a row, so it cannot be
// part of a deadlock: it leaves the rows that others have locked.
type sweeper struct {
	session         *engine.Session
	table           *shadowed
	setsReplicaRole bool
	// swept counts the window's finished sweeps, and after is where the next has come to.
	swept int
	after ctid
	// checkedTriggers is the versions of the triggers' catalog rows. It spares most chunks a slower query.
	checkedTriggers string
}

// copySettings leave the planner one way to read a window, which is in order. A commit that
// waited for the disk would keep rows locked, and a chunk that is lost takes the mark with it.
const copySettings = transactionSettings + "; SET LOCAL enable_seqscan = off; " +
	"SET LOCAL enable_indexscan = off; SET LOCAL enable_bitmapscan = off; " +
	"SET LOCAL max_parallel_workers_per_gather = 0; SET LOCAL jit = off; " +
	"SET LOCAL synchronous_commit = off; SET LOCAL lock_timeout = '5ms'; " + copying

// chooseWindow gets the table's present file and size, and returns the pages to copy.
type chooseWindow func(context.Context, *sql.Tx, copyMark) (pages, error)

// sweep copies up to size rows.
func (s *sweeper) sweep(ctx context.Context, size int, choose chooseWindow) (rows int64, err error) {
	var end string
	err = s.session.Transact(ctx, func(tx *sql.Tx) error {
		now, err := s.begin(ctx, tx)
		if err != nil {
			return err
		}
		window, err := choose(ctx, tx, now)
		if err != nil {
			return err
		}
		if window.end-window.start < sweeps { // too little to gain
			s.swept = sweeps - 1
		}
		query := fmt.Sprintf(`WITH taken AS MATERIALIZED (SELECT ctid AS place FROM ONLY %[1]s
				WHERE %[2]s AND hashtid(ctid) & 1023 < %[3]d LIMIT %[4]d FOR NO KEY UPDATE SKIP LOCKED),
			copied AS (UPDATE ONLY %[1]s SET %[5]s WHERE ctid = ANY (ARRAY(SELECT place FROM taken)))
			SELECT count(*), COALESCE(max(place)::text, '') FROM taken`,
			s.table.sql, s.uncopied(window), 1024*(s.swept+1)/sweeps, size, s.table.each("%s = %s", ", "))
		return tx.QueryRowContext(ctx, query).Scan(&rows, &end)
	})
	switch {
	case err != nil:
		return 0, timedOut(err)
	case rows < int64(size):
		s.swept, s.after = s.swept+1, ctid{}
	default:
		_, err = fmt.Sscanf(end, "(%d,%d)", &s.after.page, &s.after.row)
	}
	return rows, err
}

// uncopied is the condition of the rows that a sweep has yet to look at.
func (s *sweeper) uncopied(window pages) string {
	after := s.after
	if after.page < window.start {
		after = ctid{page: window.start}
	}
	return fmt.Sprintf("ctid > '%s' AND ctid < '%s' AND %s", after, ctid{page: window.end}, s.table.differs(""))
}

// begin makes sure, under a lock that keeps it so, that no trigger of the user's will fire.
func (s *sweeper) begin(ctx context.Context, tx *sql.Tx) (now copyMark, err error) {
	t, settings := s.table, copySettings
	if s.setsReplicaRole {
		settings += "; " + asReplica
	}
	if _, err := tx.ExecContext(ctx, settings+"; LOCK TABLE "+t.sql+" IN ROW EXCLUSIVE MODE"); err != nil {
		return now, err
	}
	var versions string
	err = tx.QueryRowContext(ctx, `SELECT pg_relation_filenode($1::int8::oid)::int8,
		pg_relation_size($1::int8::oid) / current_setting('block_size')::int,
		ARRAY(SELECT (xmin, ctid) FROM pg_catalog.pg_trigger WHERE tgrelid = $1::int8::oid)::text`,
		t.oid).Scan(&now.File, &now.End, &versions)
	if err != nil || versions == s.checkedTriggers {
		return now, err
	}
	all, err := triggersOf(ctx, tx, t)
	if err != nil {
		return now, err
	}
	if !all.keepShadows() || slices.ContainsFunc(all, trigger.noticesCopy) {
		return now, fmt.Errorf("%w: the triggers of %s are not as they were", errSchemaChanged, t.Name)
	}
	s.checkedTriggers = versions
	return now, nil
}
