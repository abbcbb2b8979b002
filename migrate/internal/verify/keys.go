package verify

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"sync"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// key is a value of a signed or an unsigned column, so that shards which differ in that compare rightly.
type key struct {
	// n has wrapped around to the negative numbers if huge is set, which keeps the order among those.
	n    int64
	huge bool
}

func unsignedKey(u uint64) key { return key{int64(u), u > math.MaxInt64} }

func (k key) less(o key) bool {
	if k.huge != o.huge {
		return o.huge
	}
	return k.n < o.n
}

func (k key) String() string {
	if k.huge {
		return strconv.FormatUint(uint64(k.n), 10)
	}
	return strconv.FormatInt(k.n, 10)
}

// Scan implements sql.Scanner.
func (k *key) Scan(value any) (err error) {
	switch v := value.(type) {
	case int64:
		*k = key{n: v}
	case uint64:
		*k = unsignedKey(v)
	case []byte:
		*k, err = parseKey(string(v))
	default:
		*k, err = parseKey(fmt.Sprint(v))
	}
	return err
}

func parseKey(text string) (key, error) {
	n, err := strconv.ParseInt(text, 10, 64)
	if err == nil {
		return key{n: n}, nil
	}
	u, err := strconv.ParseUint(text, 10, 64)
	if err != nil { // SQLite stores anything in any column
		return key{}, fmt.Errorf("%q is no integer: correct that row", text)
	}
	return unsignedKey(u), nil
}

// keyStream reads one database's keys of a table in rising order, each once.
type keyStream struct {
	*database
	column *schema.Column
	// ahead is what is left of chunk. It is empty only at the end.
	ahead, chunk []key
	lastChunk    bool
	done         int

	// reader reads the next chunk meanwhile, into next and err.
	reader sync.WaitGroup
	next   []key
	err    error
}

// read appends the keys that a condition selects, in order.
func (s *keyStream) read(ctx context.Context, keys []key, condition string) ([]key, error) {
	query := fmt.Sprintf("SELECT %[1]s FROM %[2]s WHERE %[1]s %[3]s ORDER BY %[1]s LIMIT %[4]d",
		s.Dialect.Quote(s.column.Name), s.Engine.Quote(s.column.Table.Name), condition, chunkRows)
	start := len(keys)
	err := s.reading(ctx, s.column.Table, func() error {
		var k key
		keys = keys[:start]
		return engine.Query(ctx, s.Conn, query, []any{&k}, func() { keys = append(keys, k) })
	})
	return keys, err
}

func (s *keyStream) readAhead(ctx context.Context, buffer []key, condition string) {
	s.reader.Go(func() { s.next, s.err = s.read(ctx, buffer[:0], condition) })
}

// fill goes on to the next chunk, and reads the one after that into the buffer of the last.
func (s *keyStream) fill(ctx context.Context) error {
	s.Note(fmt.Sprintf("comparing the keys of %s: %d read", s.label(s.column.Table.Name), s.done))
	s.reader.Wait()
	if s.err != nil {
		return s.err
	}
	spent := s.chunk
	s.chunk, s.done, s.lastChunk = s.next, s.done+len(s.next), len(s.next) < chunkRows
	s.ahead = slices.Compact(s.chunk) // the key of a partitioned table is not unique by itself
	if !s.lastChunk {
		end := s.ahead[len(s.ahead)-1]
		s.chunkEnds[s.column] = append(s.chunkEnds[s.column], end)
		s.readAhead(ctx, spent, "> "+end.String())
	}
	return nil
}

// advance drops the first key that is ahead.
func (s *keyStream) advance(ctx context.Context) error {
	if len(s.ahead) > 1 || s.lastChunk {
		s.ahead = s.ahead[1:]
		return nil
	}
	return s.fill(ctx)
}
