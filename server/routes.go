package server

import (
	"crypto/subtle"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/gormflake/gormflake/internal/idtext"
	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/source/segment"
)

// Responses share these values, which saves allocating them for each.
var (
	noStore   = []string{"no-store"} // an ID from a cache would be a duplicate
	plainText = []string{"text/plain;charset=UTF-8"}
	jsonType  = []string{"application/json"}
)

var (
	errNoRoute = errors.New("no such route: there are /api/snowflake/get/KEY, /api/segment/get/KEY, " +
		"/v1/ids, /v1/segments/KEY/ids, /v1/decode/ID, /healthz, /readyz and /metrics")
	errNoToken = errors.New("the token is missing or wrong: send the header Authorization: Bearer TOKEN")
)

// scheme is a kind of ID that the server gives.
type scheme int

const (
	snowflakeScheme scheme = iota
	segmentScheme
)

func (s *Server) newRoutes() *http.ServeMux {
	mux := http.NewServeMux()
	leafSegment := func(w http.ResponseWriter, r *http.Request) { s.one(w, r, segmentScheme) }
	mux.HandleFunc("/api/segment/get/{key}", leafSegment)
	mux.HandleFunc("/api/segment/get/{key}/{$}", leafSegment)
	mux.Handle("/v1/ids", s.batch(snowflakeScheme))
	mux.Handle("/v1/segments/{key}/ids", s.batch(segmentScheme))
	mux.HandleFunc("/v1/decode/{id}", s.decode)
	mux.Handle("/metrics", s.metrics.handler)
	mux.Handle("/healthz", s.health(func(r report) bool { return r.Status != unavailable }))
	mux.Handle("/readyz", s.health(report.ready))
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { s.fail(w, http.StatusNotFound, errNoRoute) })
	return mux
}

// ServeHTTP implements [http.Handler].
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// Leaf overlooks the extra slash of a base URL that ends in one. The mux
	// would redirect, and PHP's curl would return that page in place of an ID.
	if strings.HasPrefix(r.URL.Path, "//api/") {
		http.StripPrefix("/", s).ServeHTTP(w, r)
		return
	}
	w.Header()["Cache-Control"] = noStore
	if !s.authorized(r) && r.URL.Path != "/healthz" && r.URL.Path != "/readyz" {
		w.Header().Set("WWW-Authenticate", "Bearer")
		s.fail(w, http.StatusUnauthorized, errNoToken)
		return
	}
	// The busiest route skips the mux.
	if key, ok := strings.CutPrefix(r.URL.Path, "/api/snowflake/get/"); ok && key != "" {
		s.one(w, r, snowflakeScheme)
		return
	}
	s.routes.ServeHTTP(w, r)
}

func (s *Server) authorized(r *http.Request) bool {
	if s.token == "" {
		return true
	}
	kind, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	token = strings.TrimSpace(token)
	return strings.EqualFold(kind, "Bearer") && subtle.ConstantTimeCompare([]byte(token), []byte(s.token)) == 1
}

func (s *Server) source(r *http.Request, of scheme) (source, error) {
	if of == segmentScheme {
		return s.tags.source(r.Context(), r.PathValue("key"))
	}
	return s.snowflakes, nil
}

// draw returns count IDs. keys is empty, or has a shard key for each.
func (s *Server) draw(r *http.Request, of scheme, count int, keys []int64) ([]int64, error) {
	ids := make([]int64, count)
	if len(keys) > 0 {
		return ids, s.snowflakes.FillFor(r.Context(), ids, keys)
	}
	from, err := s.source(r, of)
	if err != nil {
		return nil, err
	}
	return ids, from.Fill(r.Context(), ids)
}

// drawOne is draw for one ID. It allocates nothing unless there is a key.
func (s *Server) drawOne(r *http.Request, of scheme, keys []int64) (int64, error) {
	if len(keys) > 0 {
		ids, err := s.draw(r, of, 1, keys)
		return ids[0], err
	}
	from, err := s.source(r, of)
	if err != nil {
		return 0, err
	}
	return from.Next(r.Context())
}

// one answers as Leaf does: any method, and a bare decimal.
func (s *Server) one(w http.ResponseWriter, r *http.Request, of scheme) {
	keys, err := readLeafQuery(r.URL.RawQuery, of)
	if err != nil {
		s.fail(w, http.StatusBadRequest, err)
		return
	}
	id, err := s.drawOne(r, of, keys)
	if err != nil {
		s.failToIssue(w, err)
		return
	}
	s.metrics.issued[of].Inc()
	// A nil Date leaves that header out. Headers are most of this answer's cost, and only caches need a date.
	w.Header()["Content-Type"], w.Header()["Date"] = plainText, nil
	_, _ = w.Write(strconv.AppendInt(make([]byte, 0, 20), id, 10))
}

func (s *Server) batch(of scheme) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet && r.Method != http.MethodPost {
			w.Header().Set("Allow", "GET, POST")
			s.fail(w, http.StatusMethodNotAllowed, errors.New("use GET or POST"))
			return
		}
		count, keys, err := readBatchQuery(r.URL.RawQuery, of)
		if hasBody(r) { // or a count sent in the body would be ignored without a word
			err = errors.New("this route takes no body: give the count as ?count=N")
		}
		if err != nil {
			s.fail(w, http.StatusBadRequest, err)
			return
		}
		ids, err := s.draw(r, of, count, keys)
		if err != nil {
			s.failToIssue(w, err)
			return
		}
		s.metrics.issued[of].Add(float64(count))
		texts := make([]string, count)
		for i, id := range ids {
			texts[i] = strconv.FormatInt(id, 10)
		}
		reply(w, http.StatusOK, struct {
			IDs     []string `json:"ids"`
			Ordered bool     `json:"ordered"`
		}{texts, s.ordered && of == snowflakeScheme})
	}
}

// hasBody has to read a body that is sent in chunks, which may be empty.
func hasBody(r *http.Request) bool {
	if r.ContentLength >= 0 {
		return r.ContentLength > 0
	}
	n, _ := io.CopyN(io.Discard, r.Body, 1)
	return n > 0
}

func (s *Server) decode(w http.ResponseWriter, r *http.Request) {
	decoded, err := idtext.Decode(r.PathValue("id"), s.snowflakes.Layout())
	if err != nil {
		s.fail(w, http.StatusBadRequest, err)
		return
	}
	reply(w, http.StatusOK, decoded)
}

func (s *Server) failToIssue(w http.ResponseWriter, err error) {
	switch {
	case errors.Is(err, segment.ErrUnknownTag):
		s.fail(w, http.StatusNotFound, err)
	case errors.Is(err, snowflake.ErrNoShardBits):
		s.fail(w, http.StatusBadRequest, err)
	default:
		w.Header().Set("Retry-After", "1")
		s.fail(w, http.StatusServiceUnavailable, err)
	}
}

func (s *Server) fail(w http.ResponseWriter, status int, err error) {
	s.metrics.failures.WithLabelValues(strconv.Itoa(status)).Inc()
	reply(w, status, map[string]string{"error": err.Error()})
}

func reply[T any](w http.ResponseWriter, status int, body T) {
	w.Header()["Content-Type"] = jsonType
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // it fails only if the client has gone
}
