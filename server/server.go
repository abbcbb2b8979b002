// Package server hands out IDs over HTTP, to programs in other languages that
// write to the same tables. It is the service behind `gormflake serve`, and
// docs/service.md lists its routes.
//
// Any number of servers run side by side on one lease store, each with a worker
// of its own. With [WithOrdered] they take turns instead.
package server

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/gormflake/gormflake/internal/await"
	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/snowflake"
)

// MaxCount is the most IDs that one request can ask for.
const MaxCount = 10_000

const (
	headerTimeout  = 5 * time.Second
	requestTimeout = 20 * time.Second // outlasts the longest wait for an ID
	idleTimeout    = 2 * time.Minute
	drainTimeout   = 10 * time.Second
	maxHeaderBytes = 16 << 10
)

// Option configures a Server.
type Option func(*config)

type config struct {
	layout   *snowflake.Layout
	workers  *[2]int
	ordered  bool
	segments *sql.DB
	token    string
	logger   *slog.Logger
}

// WithLayout is [snowflake.WithLayout] for the server's generator.
func WithLayout(l snowflake.Layout) Option { return func(c *config) { c.layout = &l } }

// WithWorkers is [snowflake.WithWorkers] for the server's generator. An ordered
// server uses the worker lo, by default 0.
func WithWorkers(lo, hi int) Option { return func(c *config) { c.workers = &[2]int{lo, hi} } }

// WithOrdered makes the server a timestamp oracle. Of the ordered servers on a
// store, one issues snowflakes and the others stand by, and an ID requested
// after another was returned is larger, across clients and across failover.
func WithOrdered() Option { return func(c *config) { c.ordered = true } }

// WithSegments serves the tags of db's leaf_alloc table. The server never creates one.
func WithSegments(db *sql.DB) Option { return func(c *config) { c.segments = db } }

// WithToken requires a bearer token on every route but health and readiness.
// Space around it is ignored. The empty token requires none.
func WithToken(token string) Option { return func(c *config) { c.token = token } }

// WithLogger sets where events go. The default is [slog.Default].
func WithLogger(logger *slog.Logger) Option {
	return func(c *config) { c.logger = cmp.Or(logger, c.logger) }
}

// generatorOptions are the options of a generator that takes its worker from pool.
func (c *config) generatorOptions(pool ...snowflake.Option) []snowflake.Option {
	if c.layout != nil {
		pool = append(pool, snowflake.WithLayout(*c.layout))
	}
	return append(pool, snowflake.WithLogger(c.logger))
}

// source gives the IDs of one route.
type source interface {
	Next(ctx context.Context) (int64, error)
	Fill(ctx context.Context, ids []int64) error
}

// snowflakes is a generator, or an oracle.
type snowflakes interface {
	source
	FillFor(ctx context.Context, ids, keys []int64) error
	Layout() snowflake.Layout
	Stats() snowflake.Stats
	Close() error
}

// Server is the service, as an [http.Handler].
type Server struct {
	config
	snowflakes snowflakes
	tags       *tags
	metrics    *metrics
	routes     *http.ServeMux
	draining   atomic.Bool
}

// New leases a worker from store, or joins the ordered servers there.
// ctx covers the start only.
func New(ctx context.Context, store lease.Store, options ...Option) (*Server, error) {
	s := &Server{config: config{logger: slog.Default()}}
	for _, option := range options {
		option(&s.config)
	}
	var err error
	given := s.token
	s.token = strings.TrimSpace(given)
	switch {
	case s.token == "" && given != "":
		err = errors.New("server: the token is blank: give it a value, or leave WithToken out")
	case store == nil:
		err = errors.New("server: the store is nil: use sqllease.New")
	case s.ordered:
		s.snowflakes, err = newOracle(ctx, store, &s.config)
	case s.workers != nil:
		pool := snowflake.WithWorkers(s.workers[0], s.workers[1])
		s.snowflakes, err = snowflake.New(ctx, store, s.generatorOptions(pool)...)
	default:
		s.snowflakes, err = snowflake.New(ctx, store, s.generatorOptions()...)
	}
	if err != nil {
		return nil, err
	}
	s.tags = &tags{db: s.segments, logger: s.logger, gate: await.NewGate()}
	s.metrics = newMetrics(s)
	s.routes = s.newRoutes()
	return s, nil
}

// Serve answers HTTP/1.1 on listener, with timeouts and size limits, until ctx ends.
// It then gives the requests under way ten seconds to finish. An ordered server
// hands over its turn first, so that a slow client cannot delay its successor.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	web := &http.Server{
		Handler: s, MaxHeaderBytes: maxHeaderBytes, ErrorLog: slog.NewLogLogger(s.logger.Handler(), slog.LevelWarn),
		ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout,
		ReadTimeout: requestTimeout, WriteTimeout: requestTimeout, Protocols: new(http.Protocols),
	}
	web.Protocols.SetHTTP1(true)
	failed := make(chan error, 1)
	go func() { failed <- web.Serve(listener) }()
	var err error
	select {
	case err = <-failed:
		return errors.Join(fmt.Errorf("server: %w", err), web.Close())
	case <-ctx.Done():
	}
	s.draining.Store(true)
	if s.ordered {
		err = s.snowflakes.Close()
	}
	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
	defer cancel()
	if late := web.Shutdown(drain); late != nil {
		s.logger.Warn("gormflake: some requests did not finish in time, and were cut off", "waited", drainTimeout)
		err = errors.Join(err, web.Close())
	}
	<-failed
	return err
}

// Close hands back the lease or the turn. It leaves the store and the database
// open, and is safe to repeat.
func (s *Server) Close() error {
	return errors.Join(s.snowflakes.Close(), s.tags.close())
}
