package server_test

import (
	"encoding/json"
	"fmt"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/server"
)

var (
	bareDecimal = regexp.MustCompile(`^\d+$`)
	ownMetric   = regexp.MustCompile(`(?m)^# TYPE gormflake_\w+ \w+$`)
)

// shapeOf lists the parts of a body that a client relies on: its JSON keys with their types, or its metrics.
func shapeOf(body string) []string {
	if bareDecimal.MatchString(body) {
		return []string{"a decimal"}
	}
	var object map[string]any
	if json.Unmarshal([]byte(body), &object) != nil {
		return ownMetric.FindAllString(body, -1)
	}
	var keys []string
	for key, value := range object {
		if list, ok := value.([]any); ok && len(list) > 0 {
			key, value = key+"[]", list[0]
		}
		keys = append(keys, fmt.Sprintf("%s %T", key, value))
	}
	slices.Sort(keys)
	return keys
}

// Each line of the list is a request, and a part of the answer at 07fe940.
// A release adds lines to it, and never changes one.
func TestReleasedRoutesRemain(t *testing.T) {
	released, err := os.ReadFile("testdata/released-routes.txt")
	require.NoError(t, err)
	db := testdb.New(t, dialect.SQLite)
	db.Run(t, "CREATE TABLE leaf_alloc (biz_tag text PRIMARY KEY, max_id bigint, step int, update_time timestamp)",
		"INSERT INTO leaf_alloc (biz_tag, max_id, step) VALUES ('orders', 1, 100)")
	s := start(t, lease.NewMemory(), server.WithSegments(db.DB))

	for line := range strings.SplitSeq(strings.TrimSpace(string(released)), "\n") {
		request, want, _ := strings.Cut(line, " -> ")
		method, target, _ := strings.Cut(request, " ")
		response := s.send(httptest.NewRequest(method, target, nil))
		var now []string
		for _, part := range shapeOf(response.Body.String()) {
			now = append(now, fmt.Sprint(response.Code, " ", part))
		}
		assert.Contains(t, now, want, request)
	}
}
