package sqllease

import (
	"context"
	"database/sql"
	"runtime"
	"sync"
	"time"
	"weak"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/lease"
)

// inMemoryStores maps each pool on an in-memory database to its records, so
// that a migration and every generator on that pool share them.
var inMemoryStores sync.Map

func inMemoryStore(db *sql.DB) lease.Store {
	key := weak.Make(db)
	records, loaded := inMemoryStores.LoadOrStore(key, lease.NewMemory())
	if !loaded {
		runtime.AddCleanup(db, func(key weak.Pointer[sql.DB]) { inMemoryStores.Delete(key) }, key)
	}
	return inMemory{Store: records.(lease.Store), db: db}
}

// inMemory ends with its database: every renewal begins by reading the clock.
type inMemory struct {
	lease.Store
	db *sql.DB
}

func (m inMemory) Now(ctx context.Context) (time.Time, error) {
	if dialect.Closed(m.db) {
		return time.Time{}, lease.ErrClosed
	}
	return m.Store.Now(ctx)
}
