package mysql

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/migrate/internal/engine"
)

// drainTime is how long the replay may go on under the lock, before the swap gives way and tries again.
const drainTime = 100 * time.Millisecond

// rename returns the one statement that swaps all tables.
func (l *layout) rename(product dialect.Engine) string {
	var pairs []string
	if product == dialect.MariaDB { // see handOver
		pairs = []string{quote(l.log()) + " TO " + quote(l.sentry()), quote(l.sentry()) + " TO " + quote(l.log())}
	}
	for _, t := range l.Tables {
		pairs = append(pairs, quote(t.Name)+" TO "+quote(t.Old), quote(t.Shadow)+" TO "+quote(t.Name))
	}
	return "RENAME TABLE " + strings.Join(pairs, ", ")
}

// swap locks the tables, replays the last of the log, and renames.
func (w *widening) swap(ctx context.Context) error {
	fresh, err := w.layOutNow(ctx)
	if err != nil {
		return err
	}
	if intact, err := w.intact(ctx, fresh); err != nil {
		return err
	} else if !intact {
		return w.startOver(ctx, fmt.Errorf("the schema has changed during the copy: %w", errStartOver))
	}
	for _, prepare := range []func(context.Context) error{w.createStandIns, w.outlastSnapshots} {
		if err := prepare(ctx); err != nil {
			return err
		}
	}
	if replica, _ := w.isReplica(ctx); replica {
		return fmt.Errorf("nothing was swapped, because %w", errReplica)
	}
	own := append(mapped(w.Tables, func(t shadowed) string { return t.Shadow }), w.log())
	if w.onMariaDB() {
		return w.swapOnMariaDB(ctx, own)
	}
	renamed := false
	err = w.whileLocked(ctx, own, w.catchUp, func(ctx context.Context) error {
		err := w.finishShadows(ctx)
		if err == nil {
			err = w.exec(ctx, w.rename(w.s.Dialect))
		}
		if renamed = err == nil; !renamed {
			return errors.Join(err, w.unlink(ctx, w.holding))
		}
		if w.restore(ctx, w.holding) != nil {
			return errUnrestored
		}
		return nil
	})
	if errors.Is(err, errUnrestored) {
		return w.restoreUnlocked(ctx)
	}
	return w.startOver(ctx, err)
}

// errUnrestored ends the attempts at a swap that has happened.
var errUnrestored = errors.New("the names are not restored")

// finishShadows runs under the lock, and makes the shadows ready to take the tables' places.
func (w *widening) finishShadows(ctx context.Context) error {
	err := w.atomically(ctx, func() error {
		for start := time.Now(); time.Since(start) < drainTime; {
			if taken, _, err := w.replay(ctx); err != nil {
				return err
			} else if taken == 0 {
				return w.checkNoWriterLeft(ctx)
			}
		}
		return errGaveWay
	})
	if err != nil {
		return err
	}
	for i, t := range w.Tables {
		d, err := w.unchanged(ctx, i)
		if err != nil {
			return err
		}
		shadow, err := w.current(ctx, t.Shadow)
		if err != nil {
			return err
		}
		// In one statement with a foreign key, this would make MySQL rebuild the table.
		if next := d.counter(); next != "" && next != shadow.counter() {
			if err := w.exec(ctx, alterInPlace(t.Shadow, "AUTO_INCREMENT = "+next)...); err != nil {
				return err
			}
		}
		var clauses []string
		// Any earlier, a stale row of the shadow could hold on to a row of the parent.
		for _, k := range t.Links {
			if k.ShadowClause == "" {
				clauses = append(clauses, "ADD CONSTRAINT "+quote(k.Interim)+" "+k.Clause)
			}
		}
		if err := w.exec(ctx, alterInPlace(t.Shadow, clauses...)...); err != nil {
			return err
		}
	}
	return nil
}

// checkNoWriterLeft looks for the entries of a prepared XA transaction, which on MariaDB holds no table.
func (w *widening) checkNoWriterLeft(ctx context.Context) error {
	if !w.onMariaDB() {
		return nil
	}
	left, err := engine.Strings(ctx, w.conn, "SELECT 1 FROM "+quote(w.log())+" LIMIT 1 FOR UPDATE NOWAIT")
	if len(left) > 0 {
		return errGaveWay
	}
	return err
}

// unchanged returns a table's definition, unless DDL has come between the checksum and the lock.
func (w *widening) unchanged(ctx context.Context, table int) (*definition, error) {
	t := w.Tables[table]
	d, err := w.current(ctx, t.Name)
	if err != nil {
		return nil, err
	}
	triggers, err := w.triggerNames(ctx, t.Name)
	if err != nil {
		return nil, err
	}
	all := len(triggers)
	triggers = slices.DeleteFunc(triggers, func(name string) bool { return strings.HasPrefix(name, w.Prefix) })
	if d.digest() != t.Digest || all != len(triggers)+3 || !slices.Equal(triggers, mapped(t.Triggers, func(t userTrigger) string { return t.Name })) {
		return nil, fmt.Errorf("%s was altered during the copy: %w", t.Name, errStartOver)
	}
	for _, direction := range []string{"ASC", "DESC"} {
		var ends [2]key
		for i, from := range []string{t.Name, t.Shadow} {
			if ends[i], err = w.keyAt(ctx, table, from, "TRUE", direction, 0); err != nil {
				return nil, err
			}
		}
		if !slices.Equal(ends[0], ends[1]) {
			return nil, fmt.Errorf("%s was truncated during the copy: %w", t.Name, errStartOver)
		}
	}
	return d, nil
}

// unlinkShadows undoes what a swap that did not happen has left.
func (w *widening) unlinkShadows(ctx context.Context) error { return w.unlink(ctx, w.seize) }

// unlink drops the shadows' foreign keys to the tables that have no shadow.
func (w *widening) unlink(ctx context.Context, run executor) error {
	if len(w.Parents) == 0 {
		return nil
	}
	own, err := w.ownObjects(ctx)
	if err != nil {
		return err
	}
	for _, t := range w.Tables {
		if slices.Contains(own.tables, t.Shadow) {
			if err := w.dropForeignKeys(ctx, t.Shadow, true, run); err != nil {
				return err
			}
		}
	}
	return nil
}

// dropForeignKeys drops the foreign keys of one of the widening's own tables: all, or those to the user's.
func (w *widening) dropForeignKeys(ctx context.Context, table string, outwardOnly bool, run executor) error {
	d, err := w.current(ctx, table)
	if err != nil {
		return err
	}
	var drops []string
	tables := []string{table}
	names, clauses := d.constraints("FOREIGN")
	for i, clause := range clauses {
		if parent := unquote(clause[slices.Index(clause, "REFERENCES")+2]); !outwardOnly || !strings.HasPrefix(parent, w.Prefix) {
			drops, tables = append(drops, "DROP FOREIGN KEY "+quote(names[i])), append(tables, parent)
		}
	}
	for _, statement := range alterInPlace(table, drops...) {
		return run(ctx, statement, tables...)
	}
	return nil
}

func (w *widening) renameLock() string {
	return fmt.Sprintf("'gormflake:%.16x'", sha256.Sum256([]byte(w.database+"/"+w.Prefix)))
}
