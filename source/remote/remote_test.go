package remote_test

import (
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/sourcetest"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/server"
	"github.com/gormflake/gormflake/source/remote"
	"github.com/gormflake/gormflake/source/segment"
)

const tag = "a/b ?订单"

// service is a real server whose requests are counted, and can be held up.
type service struct {
	*httptest.Server
	ids      *server.Server
	requests atomic.Int64
	hold     sync.RWMutex
}

func start(t *testing.T, store lease.Store, options ...server.Option) *service {
	ids, err := server.New(t.Context(), store, append(options, server.WithLogger(slog.New(slog.DiscardHandler)))...)
	require.NoError(t, err)
	s := &service{ids: ids}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.requests.Add(1)
		s.hold.RLock()
		defer s.hold.RUnlock()
		ids.ServeHTTP(w, r)
	}))
	t.Cleanup(func() { s.Close(); _ = ids.Close() })
	return s
}

func open(t *testing.T, addresses []string, options ...remote.Option) *remote.Source {
	t.Helper()
	source, err := remote.New(addresses, options...)
	require.NoError(t, err)
	t.Cleanup(func() { _ = source.Close() })
	return source
}

func segments(t *testing.T) server.Option {
	db := testdb.New(t, dialect.SQLite)
	creator, err := segment.New(t.Context(), db.DB, tag, segment.WithCreate(100_000))
	require.NoError(t, err)
	require.NoError(t, creator.Close())
	return server.WithSegments(db.DB)
}

func TestConformance(t *testing.T) {
	for name, c := range map[string]struct {
		server []server.Option
		client []remote.Option
	}{
		"snowflake": {[]server.Option{server.WithToken("secret")}, []remote.Option{remote.WithToken("secret")}},
		"ordered":   {[]server.Option{server.WithOrdered()}, nil},
		"segment":   {nil, []remote.Option{remote.WithSegment(tag)}},
	} {
		t.Run(name, func(t *testing.T) {
			sourcetest.Run(t, sourcetest.Subject{
				Create: func(t *testing.T) (string, func() func()) {
					s := start(t, lease.NewMemory(), append(c.server, segments(t))...)
					return s.URL, func() func() { s.hold.Lock(); return s.hold.Unlock }
				},
				Open: func(t *testing.T, address string) sourcetest.Source { return open(t, []string{address}, c.client...) },
			})
		})
	}
}

func TestFetchesInBatches(t *testing.T) {
	s := start(t, lease.NewMemory(), segments(t))
	source := open(t, []string{s.Listener.Addr().String()}, remote.WithSegment(tag), remote.WithBatch(100))
	var ids []int64
	for range 100 {
		ids = append(ids, sourcetest.Take(t, source, 3)...)
	}
	assert.EqualValues(t, 3, s.requests.Load())
	ids = append(ids, sourcetest.Take(t, source, 2*server.MaxCount+1)...)
	assert.EqualValues(t, 6, s.requests.Load())
	assert.EqualValues(t, len(ids)-1, ids[len(ids)-1]-ids[0], "no ID was dropped")
}

func TestStaleSnowflakesAreDropped(t *testing.T) {
	s := start(t, lease.NewMemory())
	source := open(t, []string{s.URL})
	sourcetest.Take(t, source, 1)
	time.Sleep(1010 * time.Millisecond)
	sourcetest.Take(t, source, 1)
	assert.EqualValues(t, 2, s.requests.Load())
}

func TestFailsOverAndStays(t *testing.T) {
	store := lease.NewMemory()
	silent, failing, good := start(t, store), start(t, store), start(t, store)
	silent.hold.Lock()
	defer silent.hold.Unlock()
	require.NoError(t, failing.ids.Close())
	source := open(t, []string{silent.URL, failing.URL, good.URL}, remote.WithBatch(1), remote.WithHTTPClient(good.Client()))
	for range 5 {
		sourcetest.Take(t, source, 1)
	}
	assert.Equal(t, []int64{1, 1, 5}, []int64{silent.requests.Load(), failing.requests.Load(), good.requests.Load()})
}

func TestKeepsTheOrderAcrossClientsAndFailover(t *testing.T) {
	store := lease.NewMemory()
	active, standby := start(t, store, server.WithOrdered()), start(t, store, server.WithOrdered())
	clients := []*remote.Source{open(t, []string{standby.URL, active.URL}), open(t, []string{active.URL, standby.URL})}
	var ids []int64
	for i := range 12 {
		if i == 6 {
			require.NoError(t, active.ids.Close())
		}
		ids = append(ids, sourcetest.Take(t, clients[i%2], 1)...)
	}
	assert.IsIncreasing(t, ids)
}

func TestRefusalsAreNotRetried(t *testing.T) {
	s := start(t, lease.NewMemory(), server.WithToken("secret"), segments(t))
	_, err := open(t, []string{s.URL}, remote.WithToken("hunter2")).Next(t.Context())
	assert.ErrorContains(t, err, s.URL+": status 401: the token is missing or wrong")
	_, err = open(t, []string{s.URL}, remote.WithToken("secret"), remote.WithSegment("other")).Next(t.Context())
	assert.ErrorContains(t, err, `unknown tag "other"`)
	assert.EqualValues(t, 2, s.requests.Load())
}

func TestWrongAnswersAreErrors(t *testing.T) {
	for _, body := range []string{"", "<html>", `{"ids":["1"]}`, `{"ids":[1,2]}`, `{"ids":["0","1"]}`, `{"ids":["2","2"]}`, `{"ids":["1","2e3"]}`} {
		other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) }))
		assert.ErrorContains(t, open(t, []string{other.URL}, remote.WithBatch(1)).Fill(t.Context(), make([]int64, 2)), "its answer", body)
		other.Close()
	}
}

func TestBadOptions(t *testing.T) {
	for _, address := range []string{"", ":80", "ftp://ids", "http://app:hunter2@ids", "ids/?token=hunter2", "a b"} {
		_, err := remote.New([]string{address})
		require.ErrorContains(t, err, "address 1 is not", address)
		assert.NotContains(t, err.Error(), "hunter2")
	}
	for message, option := range map[string]remote.Option{"the batch is 0": remote.WithBatch(0), "the tag is empty": remote.WithSegment("")} {
		_, err := remote.New([]string{"ids:80"}, option)
		assert.ErrorContains(t, err, message)
	}
	_, err := remote.New(nil)
	assert.ErrorContains(t, err, "no address")
}
