package sqllease

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/lease"
)

func newSQLite(ctx context.Context, db *sql.DB) (lease.Store, error) {
	var path string
	if err := db.QueryRowContext(ctx, dialect.SQLiteFileQuery).Scan(&path); err != nil {
		return nil, fmt.Errorf("sqllease: cannot find the SQLite file: %w", err)
	}
	if path == "" {
		return inMemoryStore(db), nil
	}
	path, err := filepath.EvalSymlinks(path)
	if errors.Is(err, fs.ErrNotExist) { // the memdb VFS gives names to databases in memory
		return inMemoryStore(db), nil
	}
	if err != nil {
		return nil, fmt.Errorf("sqllease: cannot find the SQLite file: %w", err)
	}
	return &fileStore{main: db, mainPath: path, space: newSpaceTable(sqliteDatabase(db))}, nil
}

func sqliteDatabase(db *sql.DB) *database {
	return &database{Pool: &dialect.Pool{DB: db, Engine: dialect.SQLite}}
}

// fileStore keeps the space in the main file and the workers in the side file.
//
// Even a background read can fail the application's commit, where no busy
// timeout is set. So the space is cached, and read again only when the side
// file's stamp, which every write of the space changes, says so.
type fileStore struct {
	main     *sql.DB
	mainPath string
	space    *spaceTable

	mu     sync.Mutex
	cached lease.Space
	stamp  int32
}

func (s *fileStore) Now(ctx context.Context) (time.Time, error) {
	if dialect.Closed(s.main) {
		return time.Time{}, lease.ErrClosed
	}
	return time.Now().Round(0), ctx.Err()
}

func (s *fileStore) Workers(ctx context.Context) (workers []lease.Worker, err error) {
	err = s.side(ctx, false, func(d *database) error {
		workers, err = newWorkerTable(d).Workers(ctx)
		return err
	})
	return workers, err
}

func (s *fileStore) Worker(ctx context.Context, id int) (w lease.Worker, err error) {
	w.ID = id
	err = s.side(ctx, false, func(d *database) error {
		w, err = newWorkerTable(d).Worker(ctx, id)
		return err
	})
	return w, err
}

func (s *fileStore) SwapWorker(ctx context.Context, old int64, next lease.Worker) error {
	return s.side(ctx, true, func(d *database) error { return newWorkerTable(d).SwapWorker(ctx, old, next) })
}

func (s *fileStore) Space(ctx context.Context) (lease.Space, error) {
	var stamp int32
	err := s.side(ctx, false, func(d *database) error {
		return d.DB.QueryRowContext(ctx, "PRAGMA user_version").Scan(&stamp)
	})
	if err != nil {
		return lease.Space{}, err
	}
	s.mu.Lock()
	space, fresh := s.cached, s.cached.Version != 0 && s.stamp == stamp && stamp != beingWritten
	s.mu.Unlock()
	if fresh {
		return space, nil
	}
	space, err = s.space.Space(ctx)
	if err == nil {
		s.remember(space, stamp)
	}
	return space, err
}

func (s *fileStore) remember(space lease.Space, stamp int32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cached, s.stamp = space, stamp
}

// beingWritten is the stamp while the space is being written, and stays if the writer dies.
const beingWritten = 2

func (s *fileStore) SwapSpace(ctx context.Context, old int64, next lease.Space) error {
	defer s.remember(lease.Space{}, 0)
	if old == 0 { // nobody caches an absent record
		return s.space.SwapSpace(ctx, old, next)
	}
	if err := s.setStamp(ctx, beingWritten); err != nil {
		return err
	}
	err := s.space.SwapSpace(ctx, old, next)
	if err != nil && !errors.Is(err, lease.ErrConflict) {
		return err
	}
	return cmp.Or(s.setStamp(ctx, rand.Int32()|1), err)
}

func (s *fileStore) setStamp(ctx context.Context, stamp int32) error {
	return s.side(ctx, true, func(d *database) error {
		_, err := d.DB.ExecContext(ctx, fmt.Sprintf("PRAGMA user_version = %d", stamp))
		return err
	})
}

// side opens the side file for the length of f, so that the store holds nothing
// to close and notices a deleted file. Without create, a missing file skips f.
func (s *fileStore) side(ctx context.Context, create bool, f func(*database) error) error {
	if dialect.Closed(s.main) {
		return lease.ErrClosed
	}
	path := dialect.SQLiteSideFile(s.mainPath)
	_, err := os.Stat(path)
	missing := errors.Is(err, fs.ErrNotExist)
	if missing && !create {
		return ctx.Err()
	}
	db := dialect.OpenBeside(s.main, dialect.SQLiteURI(path))
	defer db.Close()
	// The driver's default durability may be lower than an acknowledged write needs.
	for _, pragma := range []string{"PRAGMA busy_timeout = 5000", "PRAGMA synchronous = EXTRA"} {
		if _, err := db.ExecContext(ctx, pragma); err != nil {
			return fmt.Errorf("sqllease: cannot open %s, which must be writable, as must its folder: %w", path, err)
		}
	}
	if missing {
		shareAccess(s.mainPath, path)
	}
	err = f(sqliteDatabase(db))
	if err != nil && !errors.Is(err, lease.ErrConflict) {
		return fmt.Errorf("%w (in %s)", err, path)
	}
	return err
}
