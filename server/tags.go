package server

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/gormflake/gormflake/internal/await"
	"github.com/gormflake/gormflake/source/segment"
)

const openTimeout = 5 * time.Second

// tags opens a segment source at a tag's first request. It remembers only tags
// that exist, and looks up one at a time, so made-up keys cannot use up memory
// or the database's connections.
type tags struct {
	db      *sql.DB // nil if segments are not served
	logger  *slog.Logger
	sources sync.Map // of *segment.Source, by tag
	gate    await.Gate
	closed  bool // guarded by gate
}

func (t *tags) source(ctx context.Context, tag string) (source, error) {
	if open, ok := t.sources.Load(tag); ok {
		return open.(source), nil
	}
	if t.db == nil {
		return nil, fmt.Errorf("%w: this server has no SQL database for segments: start it with --segments DSN",
			segment.ErrUnknownTag)
	}
	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	if err := t.gate.Enter(ctx); err != nil {
		return nil, fmt.Errorf("the database is slow to look up tags: %w", err)
	}
	defer t.gate.Leave()
	if open, ok := t.sources.Load(tag); ok {
		return open.(source), nil
	}
	if t.closed {
		return nil, errClosed
	}
	open, err := segment.New(ctx, t.db, tag, segment.WithLogger(t.logger))
	if err != nil {
		return nil, err
	}
	t.sources.Store(tag, open)
	return open, nil
}

func (t *tags) close() (err error) {
	_ = t.gate.Enter(context.Background()) // cannot fail
	defer t.gate.Leave()
	t.closed = true
	for _, open := range t.sources.Range {
		err = errors.Join(err, open.(*segment.Source).Close())
	}
	return err
}
