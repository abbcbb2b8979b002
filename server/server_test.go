package server_test

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/sourcetest"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/server"
	"github.com/gormflake/gormflake/snowflake"
)

const leafRoute = "/api/snowflake/get/key"

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// simulate runs test on a fake clock, set to after the default layout's epoch.
func simulate(t *testing.T, test func(*testing.T)) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)))
		test(t)
	})
}

// link is one server's way to the store, which a test can cut.
type link struct {
	lease.Store
	cut, loseReplies atomic.Bool
}

var errCut = errors.New("the link to db.internal is cut")

func (l *link) Worker(ctx context.Context, id int) (lease.Worker, error) {
	if l.cut.Load() {
		return lease.Worker{}, errCut
	}
	return l.Store.Worker(ctx, id)
}

func (l *link) SwapWorker(ctx context.Context, old int64, next lease.Worker) error {
	if l.cut.Load() {
		return errCut
	}
	if err := l.Store.SwapWorker(ctx, old, next); err != nil || !l.loseReplies.Load() {
		return err
	}
	return errCut
}

type instance struct {
	*server.Server
	*link
	t *testing.T
}

func start(t *testing.T, store lease.Store, options ...server.Option) instance {
	t.Helper()
	l := &link{Store: store}
	s, err := server.New(t.Context(), l, append(options, server.WithLogger(slog.New(slog.DiscardHandler)))...)
	require.NoError(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return instance{s, l, t}
}

func (s instance) send(r *http.Request) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	s.ServeHTTP(response, r)
	return response
}

// get returns the status and the body, as in "200 17".
func (s instance) get(target string, authorization ...string) string {
	request := httptest.NewRequest(http.MethodGet, target, nil)
	request.Header["Authorization"] = authorization
	response := s.send(request)
	return fmt.Sprint(response.Code, " ", strings.TrimSpace(response.Body.String()))
}

// id returns 0 if the server refuses.
func (s instance) id() int64 {
	text, ok := strings.CutPrefix(s.get(leafRoute), "200 ")
	if !ok {
		return 0
	}
	id, err := strconv.ParseInt(text, 10, 64)
	require.NoError(s.t, err)
	return id
}

func TestLeafRoutesAnswerABareDecimalToAnyMethod(t *testing.T) {
	s := start(t, lease.NewMemory())
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut} {
		response := s.send(httptest.NewRequest(method, leafRoute+"?ignored=1", strings.NewReader("ignored")))
		assert.Equal(t, http.StatusOK, response.Code)
		assert.Regexp(t, `^[1-9]\d{17,18}$`, response.Body.String())
		assert.Equal(t, http.Header{
			"Content-Type": {"text/plain;charset=UTF-8"}, "Cache-Control": {"no-store"}, "Date": nil,
		}, response.Header())
	}
	assert.Regexp(t, `^200 \d+$`, s.get("/"+leafRoute+"/"))
	assert.Contains(t, s.get("/api/snowflake/get/"), `404 {"error":"no such route`)
	assert.Contains(t, s.get("/api/segment/get/orders"), `404 {"error":"unknown tag: this server has no SQL database`)
	require.NoError(t, s.Close())
	assert.Contains(t, s.get(leafRoute), `503 {"error":`)
}

func TestServersShareAStore(t *testing.T) {
	store := lease.NewMemory()
	var ids []int64
	for range 3 {
		var answer struct{ IDs []string }
		body := strings.TrimPrefix(start(t, store, server.WithWorkers(4, 6)).get("/v1/ids?count=10000"), "200 ")
		require.NoError(t, json.Unmarshal([]byte(body), &answer))
		require.Len(t, answer.IDs, server.MaxCount)
		for _, text := range answer.IDs {
			id, err := strconv.ParseInt(text, 10, 64)
			require.NoError(t, err)
			ids = append(ids, id)
		}
		parts, err := snowflake.Default().Decode(ids[len(ids)-1])
		require.NoError(t, err)
		assert.InDelta(t, 5, parts.Worker, 1)
	}
	sourcetest.RequireUnique(t, ids)
}

func TestBadRequests(t *testing.T) {
	s := start(t, lease.NewMemory())
	for target, message := range map[string]string{
		"/v1/ids?count=0":                    "from 1 to 10000",
		"/v1/ids?count=10001":                "from 1 to 10000",
		"/v1/ids?count=":                     "from 1 to 10000",
		"/v1/ids?count=99999999999999999999": "from 1 to 10000",
		"/v1/ids?n=5":                        "the only parameter is count",
		"/v1/ids?count=1&count=2":            "the only parameter is count",
		"/v1/decode/8.4e17":                  "floating-point",
		"/v1/decode/-1":                      "IDs are positive",
		"/v1/decode/9000000000000000001":     "legacy band",
		"/v1/decode/%3Cb%3E":                 `\\u003cb\\u003e`,
	} {
		assert.Regexp(t, `^400 \{"error":".*`+message, s.get(target))
	}
	assert.Equal(t, http.StatusBadRequest,
		s.send(httptest.NewRequest(http.MethodPost, "/v1/ids", strings.NewReader(`{"count":5}`))).Code)
	for body, status := range map[string]int{"": http.StatusOK, `{"count":5}`: http.StatusBadRequest} {
		chunked := httptest.NewRequest(http.MethodPost, "/v1/ids", strings.NewReader(body))
		chunked.ContentLength = -1
		assert.Equal(t, status, s.send(chunked).Code)
	}
	assert.Equal(t, http.StatusMethodNotAllowed, s.send(httptest.NewRequest(http.MethodDelete, "/v1/ids", nil)).Code)
	assert.Contains(t, s.get("/metrics"), "\ngormflake_request_failures_total{code=\"400\"} 12\n")
}

func FuzzCount(f *testing.F) {
	s, err := server.New(f.Context(), lease.NewMemory())
	require.NoError(f, err)
	defer s.Close()
	for _, seed := range []string{"", "count=7", "count=%zz", "count=-1;"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, query string) {
		request := httptest.NewRequest(http.MethodGet, "/v1/ids", nil)
		request.URL.RawQuery = query
		response := instance{Server: s}.send(request)
		var answer struct{ IDs []string }
		require.NoError(t, json.Unmarshal(response.Body.Bytes(), &answer))
		require.Equal(t, response.Code == http.StatusOK, len(answer.IDs) > 0)
		require.LessOrEqual(t, len(answer.IDs), server.MaxCount)
	})
}

func TestSegments(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.DB) {
		s := start(t, lease.NewMemory(), server.WithSegments(db.DB))
		assert.Regexp(t, "^404 .*there is no table leaf_alloc", s.get("/api/segment/get/orders"))
		db.Run(t, "CREATE TABLE leaf_alloc (biz_tag varchar(128) PRIMARY KEY, "+
			"max_id bigint, step int, update_time timestamp NULL)",
			"INSERT INTO leaf_alloc (biz_tag, max_id, step) VALUES ('orders', 41, 100)")
		assert.Equal(t, "200 41", s.get("/api/segment/get/orders"))
		assert.Equal(t, `200 {"ids":["42","43"],"ordered":false}`, s.get("/v1/segments/orders/ids?count=2"))
		assert.Equal(t, "200 44", s.get("//api/segment/get/orders/"), "Leaf overlooks both extra slashes")
		for _, key := range []string{"other", "Orders", "%00", "%27%20OR%201=1", strings.Repeat("k", 200)} {
			assert.Contains(t, s.get("/api/segment/get/"+key), `404 {"error":"segment: unknown tag`)
		}
		assert.EqualValues(t, 1, db.Int(t, "SELECT COUNT(*) FROM leaf_alloc"))
		assert.Contains(t, s.get("/metrics"), "\ngormflake_ids_issued_total{scheme=\"segment\"} 4\n")
	})
}

func TestToken(t *testing.T) {
	s := start(t, lease.NewMemory(), server.WithToken("secret\n")) // as read from a file
	for _, target := range []string{leafRoute, "/" + leafRoute, "/v1/ids", "/v1/decode/1", "/metrics"} {
		for _, wrong := range []string{"", "secret", "Bearer ", "Bearer secre", "Basic secret"} {
			assert.Regexp(t, "^401 ", s.get(target, wrong))
		}
		assert.Regexp(t, "^200 ", s.get(target, "bearer secret"))
	}
	assert.Equal(t, `200 {"status":"ok"}`, s.get("/readyz"))
	_, err := server.New(t.Context(), lease.NewMemory(), server.WithToken("\n"))
	assert.ErrorContains(t, err, "the token is blank")
}

func TestHealthFollowsTheLease(t *testing.T) {
	simulate(t, func(t *testing.T) {
		const token = "Bearer secret"
		tiny := snowflake.Default()
		tiny.Tick, tiny.SequenceBits = time.Second, 2
		s := start(t, lease.NewMemory(), server.WithLayout(tiny), server.WithToken("secret"))
		assert.Equal(t, `200 {"status":"ok"}`, s.get("/healthz"))
		assert.Contains(t, s.get("/metrics", token), "\ngormflake_reserve_left 40\n")

		s.cut.Store(true)
		time.Sleep(time.Minute)
		assert.Equal(t, `200 {"status":"degraded"}`, s.get("/readyz"))
		assert.Regexp(t, `^200 \{"status":"degraded","error":".*db.internal`, s.get("/healthz", token))
		assert.Regexp(t, "^200 ", s.get("/v1/ids?count=40", token))

		assert.Regexp(t, "^503 .*its reserve is spent", s.get(leafRoute, token))
		assert.Equal(t, `503 {"status":"unavailable"}`, s.get("/readyz"))
		assert.Equal(t, `503 {"status":"unavailable"}`, s.get("/healthz"))
		assert.Regexp(t, `(?s)\ngormflake_ready 0\n.*\ngormflake_renewal_failures_total [1-9].*`+
			`\ngormflake_reserve_left 0\n`,
			s.get("/metrics", token))

		s.cut.Store(false)
		time.Sleep(3 * time.Second)
		assert.Equal(t, `200 {"status":"ok"}`, s.get("/readyz"))
	})
}

func TestServeLimitsHeadersAndDrains(t *testing.T) {
	db := testdb.New(t, dialect.SQLite)
	db.Run(t, "CREATE TABLE leaf_alloc (biz_tag, max_id, step, update_time)",
		"INSERT INTO leaf_alloc VALUES ('orders', 7, 100, 0)")
	db.SetMaxOpenConns(1)
	s := start(t, lease.NewMemory(), server.WithSegments(db.DB))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	served := make(chan error)
	go func() { served <- s.Serve(ctx, listener) }()
	request := func(target string) (status func() string) {
		conn, err := net.Dial("tcp", listener.Addr().String())
		require.NoError(t, err)
		fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: ids\r\n\r\n", target)
		return func() string {
			defer conn.Close()
			line, _ := bufio.NewReader(conn).ReadString('\n')
			return line
		}
	}
	assert.Contains(t, request("/"+strings.Repeat("k", 24<<10))(), " 431 ")

	only, err := db.Conn(ctx)
	require.NoError(t, err)
	pending := request("/api/segment/get/orders")
	require.Eventually(t, func() bool { return db.Stats().WaitCount > 0 }, time.Minute, time.Millisecond)
	stop()
	require.Eventually(t, func() bool { return s.get("/readyz") == `503 {"status":"draining"}` },
		time.Minute, time.Millisecond)
	require.NoError(t, only.Close())
	assert.Contains(t, pending(), " 200 ")
	assert.NoError(t, <-served)
}
