package online

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"

	"github.com/gormflake/gormflake/migrate/internal/engine"
)

// A statement uses one of the server's cores, so the monitor's connection takes the second half of each chunk.
// It commits only after the first half has, so a shadow's highest key still says how far the copy has come. If it
// fails, the next chunk begins with its rows, and so all that is out of the ordinary falls to the main connection.

// secondHalf is the work on some rows, in a transaction of the second connection.
type secondHalf struct {
	isolation sql.IsolationLevel
	work      func(tx *sql.Tx, where string) (rows int64, err error)
}

// smallestHalf is the fewest rows that are worth the further round trips.
const smallestHalf = 250

// chunks calls f with the conditions of chunks that cover a range of a table or its shadow, and moves
// on unless f fails. The rows that f reports count against the user's limit of rows per second.
// A user who sets such a limit is in no hurry, and gets no second half.
func (w *widening) chunks(ctx context.Context, table int, from string, after, end key, second *secondHalf,
	f func(where string) (int64, error)) engine.Chunk {
	s := w.Scopes[table]
	ready := sync.OnceValue(func() bool { return second != nil && w.RowsPerSecond <= 0 && w.prepareMonitor(ctx) })
	return func(size int) (int64, bool, error) {
		halved := size >= 2*smallestHalf && ready()
		if halved {
			size /= 2
		}
		upTo, last, err := w.chunkEnd(ctx, w.Conn, table, from, after, end, size)
		if err != nil {
			return 0, false, err
		}
		other := make(chan openHalf, 1)
		if halved && !last {
			go func() { other <- w.beginHalf(ctx, table, from, upTo, end, size, second) }()
		} else {
			close(other)
		}
		rows, err := f(s.between(after, upTo))
		h := <-other
		switch {
		case h.tx == nil:
		case err != nil:
			err = errors.Join(err, h.tx.Rollback())
		default:
			if err := h.tx.Commit(); err != nil { // it may have taken effect, so this must not count as a lock wait
				return 0, false, fmt.Errorf("cannot commit on the second connection: %s", err.Error())
			}
			rows, upTo, last = rows+h.rows, h.upTo, h.last
		}
		if err == nil {
			after = upTo
		}
		return rows, last, err
	}
}

// chunkEnd returns the key at which a chunk of a range ends, and whether that is the range's own end.
func (w *widening) chunkEnd(ctx context.Context, conn engine.Conn, table int, from string, after, end key,
	size int) (upTo key, last bool, err error) {
	s := w.Scopes[table]
	upTo, err = s.keyAt(ctx, conn, from, s.between(after, end), "ASC", size-1)
	if upTo == nil {
		return end, true, err
	}
	return upTo, false, err
}

// prepareMonitor reports whether the second connection has taken the settings of the first.
func (w *widening) prepareMonitor(ctx context.Context) bool {
	for _, statement := range copySettings {
		if _, err := w.Monitor().ExecContext(ctx, statement); err != nil {
			return false
		}
	}
	return true
}

// openHalf is a second half that lacks only its commit. Without a transaction, it has come to nothing.
type openHalf struct {
	tx   *sql.Tx
	rows int64
	upTo key
	last bool
}

func (w *widening) beginHalf(ctx context.Context, table int, from string, after, end key, size int,
	second *secondHalf) (h openHalf) {
	var err error
	h.upTo, h.last, err = w.chunkEnd(ctx, w.Monitor(), table, from, after, end, size)
	if err == nil {
		h.tx, err = w.Monitor().BeginTx(ctx, &sql.TxOptions{Isolation: second.isolation})
	}
	if err != nil {
		return openHalf{}
	}
	h.rows, err = second.work(h.tx, w.Scopes[table].between(after, h.upTo))
	if err != nil {
		_ = h.tx.Rollback() // if this fails, the connection is lost, and the transaction with it
		return openHalf{}
	}
	return h
}
