package online

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/migrate/internal/mysql/ddl"
)

// checkSpace refuses a copy that the disk cannot hold. Only MariaDB tells, with its DISKS plugin.
func (s Server) checkSpace(ctx context.Context, needed int64) error {
	if !s.OnMariaDB() {
		return nil
	}
	var free int64
	err := s.Conn.QueryRowContext(ctx, `SELECT available * 1024 FROM information_schema.disks
		WHERE INSTR(@@datadir, CONCAT(TRIM(TRAILING '/' FROM path), '/')) = 1
		ORDER BY LENGTH(path) DESC LIMIT 1`).Scan(&free)
	if told := err == nil; told && free < needed {
		return fmt.Errorf("the copy needs about %d MB, and the server's disk has %d MB free: make room first",
			needed>>20+1, free>>20)
	}
	return nil
}

// freeSpaceIfFull passes an error on. If the disk is full before the swap, it first removes all that the widening
// has made, so that the application can write again. The shadows go first, since the rest needs a little space.
func (w *widening) freeSpaceIfFull(ctx context.Context, cause error) error {
	if !dialect.Is(cause, dialect.DiskFull) {
		return cause
	}
	own, err := w.ownObjects(ctx)
	shadows := ddl.Map(w.Tables, func(t shadowed) string { return t.Shadow })
	shadows = slices.DeleteFunc(shadows, func(name string) bool { return !slices.Contains(own.tables, name) })
	if len(shadows) == 0 {
		return errors.Join(cause, err)
	}
	slices.Reverse(shadows)
	drop := func(ctx context.Context) error { return w.dropTables(ctx, shadows) }
	if err := inOrder(ctx, drop, w.removeAll, w.reset); err != nil {
		return fmt.Errorf("the server's disk is full (%w), and the copy could not be removed (%w): "+
			"make room, and run rollback", cause, err)
	}
	return fmt.Errorf("the server's disk is full, so the copy was removed to let the application write: "+
		"make room, and run this again: %w", cause)
}
