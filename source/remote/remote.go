// Package remote draws IDs from `gormflake serve`.
//
// It fetches them in batches, and stays with one address until that fails. A
// server that was started with --ordered says so, and is then asked on every
// call, because an ID fetched earlier would be out of order.
package remote

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/gormflake/gormflake/internal/await"
	"github.com/gormflake/gormflake/internal/failover"
)

const (
	// maxBatch is the most that the service gives at once.
	maxBatch = 10_000
	// maxKeys keeps a request's line within the 8 KB that proxies commonly allow.
	maxKeys = 256
	// shelfLife keeps the time inside a snowflake close to the time of its use.
	shelfLife = time.Second
)

var errClosed = errors.New("the source is closed")

// Option configures a Source.
type Option func(*Source)

// WithSegment draws from the server's segment tag, in place of its snowflakes.
func WithSegment(tag string) Option { return func(s *Source) { s.tag = &tag } }

// WithToken sets the bearer token that the servers expect.
func WithToken(token string) Option { return func(s *Source) { s.token = strings.TrimSpace(token) } }

// WithBatch sets the least that a request fetches, from 1 to 10,000. The default
// is 256. Snowflakes that are not used within a second are dropped.
func WithBatch(n int) Option { return func(s *Source) { s.batch = n } }

// WithHTTPClient replaces the Source's own client, for example to trust a private CA.
func WithHTTPClient(client *http.Client) Option { return func(s *Source) { s.client = client } }

// Source is a client of the service. It is safe for concurrent use.
type Source struct {
	tag       *string
	token     string
	batch     int
	client    *http.Client
	transport *http.Transport // nil if the client is the caller's
	urls      []string
	servers   *failover.Set

	ordered, closed atomic.Bool

	gate    await.Gate // guards the stock
	stock   []int64
	stocked time.Time
}

// New returns a client of servers that share one store. An address is host:port
// or an http:// or https:// URL. New does not connect.
func New(addresses []string, options ...Option) (*Source, error) {
	s := &Source{batch: 256, gate: await.NewGate()}
	for _, option := range options {
		option(s)
	}
	path := "/v1/ids"
	switch {
	case len(addresses) == 0:
		return nil, errors.New("remote: no address is given")
	case s.batch < 1 || s.batch > maxBatch:
		return nil, fmt.Errorf("remote: the batch is %d, and must be from 1 to %d", s.batch, maxBatch)
	case s.tag != nil && *s.tag == "":
		return nil, errors.New("remote: the tag is empty: name one, or leave WithSegment out")
	case s.tag != nil:
		path = "/v1/segments/" + url.PathEscape(*s.tag) + "/ids"
	}
	names := make([]string, len(addresses))
	for i, address := range addresses {
		var ok bool
		if names[i], ok = baseURL(address); !ok { // not quoted: it may hold a password
			return nil, fmt.Errorf("remote: address %d is not host:port or http[s]://host[:port][/path], "+
				"without a user or a query", i+1)
		}
		s.urls = append(s.urls, names[i]+path)
	}
	s.servers = failover.New(names, false)
	if s.client == nil {
		s.transport = &http.Transport{
			Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: 64, IdleConnTimeout: time.Minute,
		}
		s.client = &http.Client{Transport: s.transport}
	}
	return s, nil
}

func baseURL(address string) (base string, ok bool) {
	address = strings.TrimSpace(address)
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" ||
		u.Hostname() == "" || strings.ContainsAny(address, "@?#") {
		return "", false
	}
	return strings.TrimRight(u.String(), "/"), true
}

// Next returns one ID. It moves on to the next address after an error or three
// seconds of silence, and stops going round after five seconds.
func (s *Source) Next(ctx context.Context) (int64, error) {
	var id [1]int64
	if err := s.Fill(ctx, id[:]); err != nil {
		return 0, err
	}
	return id[0], nil
}

// Fill sets ids to IDs, as calls of [Source.Next] would.
// After an error, use none of them.
func (s *Source) Fill(ctx context.Context, ids []int64) error {
	for batch := range slices.Chunk(ids, maxBatch) {
		if err := s.fill(ctx, batch); err != nil {
			return fmt.Errorf("remote: %w", err)
		}
	}
	return nil
}

// NextFor returns a snowflake that carries the shard of key. The servers' layout
// must have shard bits. It asks a server on every call.
func (s *Source) NextFor(ctx context.Context, key int64) (int64, error) {
	var id [1]int64
	if err := s.FillFor(ctx, id[:], []int64{key}); err != nil {
		return 0, err
	}
	return id[0], nil
}

// FillFor sets ids to snowflakes, each for the key at the same index, as calls of
// [Source.NextFor] would, with a request for every 256. After an error, use none of them.
func (s *Source) FillFor(ctx context.Context, ids, keys []int64) error {
	if len(ids) != len(keys) {
		return fmt.Errorf("remote: FillFor needs one key for each ID, and got %d for %d", len(keys), len(ids))
	}
	for batch := range slices.Chunk(keys, maxKeys) {
		if s.closed.Load() {
			return fmt.Errorf("remote: %w", errClosed)
		}
		fetched, err := s.fetch(ctx, len(batch), batch...)
		if err != nil {
			return fmt.Errorf("remote: %w", err)
		}
		ids = ids[copy(ids, fetched):]
	}
	return nil
}

func (s *Source) fill(ctx context.Context, ids []int64) error {
	if s.closed.Load() {
		return errClosed
	}
	if s.batch == 1 || s.ordered.Load() {
		fetched, err := s.fetch(ctx, len(ids))
		copy(ids, fetched)
		return err
	}
	// The bound keeps the calls that queue during an outage from adding up their waits.
	waiting, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	if err := s.gate.Enter(waiting); err != nil {
		return fmt.Errorf("no server has answered an earlier call yet: %w", err)
	}
	defer s.gate.Leave()
	if s.ordered.Load() || s.tag == nil && time.Since(s.stocked) > shelfLife {
		s.stock = nil
	}
	if short := len(ids) - len(s.stock); short > 0 {
		fetched, err := s.fetch(ctx, max(short, s.batch))
		if err != nil {
			return err
		}
		s.stock, s.stocked = append(s.stock, fetched...), time.Now()
	}
	s.stock = s.stock[copy(ids, s.stock):]
	return nil
}

// Close makes further calls fail, and closes the Source's own connections.
func (s *Source) Close() error {
	s.closed.Store(true)
	if s.transport != nil {
		s.transport.CloseIdleConnections()
	}
	return nil
}
