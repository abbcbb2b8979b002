// Package ticket draws IDs from Flickr-style ticket servers: MySQL or MariaDB
// servers that each count in a table like this one, with an
// auto_increment_offset of their own.
//
//	CREATE TABLE Tickets64 (
//	    id   bigint unsigned NOT NULL AUTO_INCREMENT PRIMARY KEY,
//	    stub char(1) NOT NULL DEFAULT '' UNIQUE
//	);
//
// Other clients can go on using the table. The servers are asked in turn and
// their counters drift apart, so with more than one, IDs are not in order.
package ticket

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gormflake/gormflake/internal/failover"
)

// maxBatch is how many tickets one statement draws. On InnoDB its time grows
// with the square of that, as each row scans the ones it has just replaced.
const maxBatch = 50

// Option configures a Source.
type Option func(*Source)

// WithTable names the table. The default is Tickets64.
func WithTable(name string) Option { return func(s *Source) { s.table = name } }

// WithLogger sets where a server's failure goes, which callers do not see while
// another answers. The default is [slog.Default].
func WithLogger(logger *slog.Logger) Option {
	return func(s *Source) { s.logger = cmp.Or(logger, s.logger) }
}

// Source draws tickets. It is safe for concurrent use.
type Source struct {
	table    string
	logger   *slog.Logger
	servers  []*server
	rotation *failover.Set
	closed   atomic.Bool

	admitting sync.Mutex
}

// New checks the servers, and refuses them if their offsets and increments
// could give the same ID. One must answer; any other is checked when it first
// does. Errors call the servers by their place in the list, from 1.
//
// The Source borrows a connection for each request, so a ticket is never drawn
// inside a caller's transaction.
func New(ctx context.Context, servers []*sql.DB, options ...Option) (*Source, error) {
	s := &Source{table: "Tickets64", logger: slog.Default()}
	for _, option := range options {
		option(s)
	}
	if len(servers) == 0 || slices.Contains(servers, nil) {
		return nil, errors.New("ticket: give one *sql.DB for each server, and none that is nil")
	}
	names := make([]string, len(servers))
	for i, db := range servers {
		names[i] = fmt.Sprintf("server %d", i+1)
		s.servers = append(s.servers, &server{db: db, name: names[i]})
	}
	s.rotation = failover.New(names, true)

	failures := make([]error, len(servers))
	var checks sync.WaitGroup
	for i, server := range s.servers {
		checks.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, failover.AttemptTimeout)
			defer cancel()
			if err := s.draw(ctx, server, nil); err != nil {
				failures[i] = fmt.Errorf("ticket: %s: %w", server.name, err)
			}
		})
	}
	checks.Wait()
	if err := errors.Join(failures...); !slices.Contains(failures, nil) || errors.As(err, new(failover.Refusal)) {
		return nil, err
	}
	for i, server := range s.servers {
		s.report(server, failures[i])
	}
	return s, nil
}

// Next returns one ticket. It moves on to the next server after an error or
// three seconds of silence, and stops going round after five seconds.
func (s *Source) Next(ctx context.Context) (int64, error) {
	var id [1]int64
	if err := s.Fill(ctx, id[:]); err != nil {
		return 0, err
	}
	return id[0], nil
}

// Fill sets ids to tickets, with one statement for each 50.
// After an error, use none of them.
func (s *Source) Fill(ctx context.Context, ids []int64) error {
	for batch := range slices.Chunk(ids, maxBatch) {
		if s.closed.Load() {
			return errors.New("ticket: the source is closed")
		}
		err := s.rotation.Try(ctx, func(attempt context.Context, i int) error {
			err := s.draw(attempt, s.servers[i], batch)
			if ctx.Err() == nil {
				s.report(s.servers[i], err)
			}
			return err
		})
		if err != nil {
			return fmt.Errorf("ticket: %w", err)
		}
	}
	return nil
}

// Close makes further calls fail. It leaves the databases open.
func (s *Source) Close() error {
	s.closed.Store(true)
	return nil
}

// report logs when a server starts or stops failing.
func (s *Source) report(server *server, err error) {
	was := server.failing.Swap(err != nil)
	switch {
	case err != nil && !was:
		s.logger.Warn("gormflake: a ticket server is failing", "server", server.name, "error", err)
	case err == nil && was:
		s.logger.Info("gormflake: a ticket server answers again", "server", server.name)
	}
}
