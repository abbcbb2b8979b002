package verify

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/journal"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// smallKeys is as high as an old key is taken to go where no record says.
const smallKeys = 1 << 40

// lastOld returns the highest key of a table that counts as old: one that a database has
// given without regard to the others, so that nobody promised it to be unique.
func (r *run) lastOld(table schema.Name) (last int64) {
	for _, d := range r.databases {
		record, recorded := d.Records[table]
		switch {
		case d.Catalog.Table(table) == nil:
		case journal.TakesSnowflakes(record.Stage):
			last = max(last, record.Floor)
		case recorded:
			last = max(last, record.Floor, smallKeys)
		default:
			last = max(last, r.floor, smallKeys)
		}
	}
	return last
}

func (k key) isOld(lastOld int64) bool { return k.huge || k.n <= lastOld }

func (r *run) checkDuplicates(ctx context.Context) error {
	if len(r.databases) == 1 {
		return nil
	}
	for _, name := range r.tableNames() {
		var streams []*keyStream
		var absent, keyless []string
		for _, d := range r.databases {
			switch t := d.Catalog.Table(name); {
			case t == nil:
				absent = append(absent, d.Name)
			case integerKey(t) == nil:
				keyless = append(keyless, d.Name)
			default:
				streams = append(streams, &keyStream{database: d, column: integerKey(t)})
			}
		}
		if len(absent) > 0 {
			r.note("%s is missing in %s, or hidden from this user.", name, engine.List(absent))
		}
		if len(keyless) > 0 {
			r.note("The keys of %s were not compared in %s, where its primary key is not one integer.",
				name, engine.List(keyless))
		}
		if len(streams) < 2 {
			continue
		}
		if err := r.newMerge(name, streams).walk(ctx); err != nil {
			return err
		}
	}
	return r.settle(ctx)
}

// merge compares one table's keys in all databases.
type merge struct {
	*run
	streams            []*keyStream
	lastOld            int64
	overlap, duplicate *finding
}

func (r *run) newMerge(table schema.Name, streams []*keyStream) *merge {
	columns := []*schema.Column{streams[0].column}
	m := &merge{run: r, streams: streams, lastOld: r.lastOld(table)}
	m.overlap = r.open(Overlap, nil, columns,
		"The same old key, from before the snowflakes, is in more than one database. "+
			"Such rows cannot be merged or moved to one shard, and their key alone does not say which is meant.",
		"If they are copies that a split has left, delete each where it does not belong. If they are different rows, "+
			"give those of one database new keys before they meet. If they never will, add --allow "+string(Overlap)+".")
	m.duplicate = r.open(Duplicate, nil, columns,
		"The same snowflake or band key is in more than one database.",
		"If they are copies that a split or a move has left, delete each where it does not belong. "+
			"If they are different rows, the ID was issued twice: run `gormflake migrate apply` with every --dsn "+
			"and no table, and give one of the rows a new ID.")
	r.overlaps[table] = m.overlap
	return m
}

func (m *merge) findingOf(k key) *finding {
	if k.isOld(m.lastOld) {
		return m.overlap
	}
	return m.duplicate
}

// walk goes through all streams in step.
func (m *merge) walk(ctx context.Context) error {
	for _, s := range m.streams {
		if err := s.checkVisible(ctx, s.column.Table); err != nil {
			return err
		}
		s.readAhead(ctx, nil, "IS NOT NULL")
		defer s.reader.Wait()
	}
	for _, s := range m.streams {
		if err := s.fill(ctx); err != nil {
			return err
		}
	}
	var shared []key
	var holders []*keyStream
	for {
		holders = m.lowest(holders[:0])
		if len(holders) == 0 {
			return m.suspectKeys(ctx, shared)
		}
		if k := holders[0].ahead[0]; len(holders) > 1 && m.findingOf(k).Count >= beyondDoubt {
			m.findingOf(k).Count++
		} else if len(holders) > 1 {
			shared = append(shared, k)
		}
		if len(shared) == beyondDoubt {
			if err := m.suspectKeys(ctx, shared); err != nil {
				return err
			}
			shared = nil
		}
		for _, s := range holders {
			if err := s.advance(ctx); err != nil {
				return err
			}
		}
	}
}

// lowest appends the streams whose next key is the lowest.
func (m *merge) lowest(holders []*keyStream) []*keyStream {
	for _, s := range m.streams {
		switch {
		case len(s.ahead) == 0:
		case len(holders) == 0 || s.ahead[0] == holders[0].ahead[0]:
			holders = append(holders, s)
		case s.ahead[0].less(holders[0].ahead[0]):
			holders = append(holders[:0], s)
		}
	}
	return holders
}

// suspectKeys looks the keys up at once, since the streams have read them at different times, and again later.
func (m *merge) suspectKeys(ctx context.Context, keys []key) error {
	if len(keys) == 0 {
		return nil
	}
	again := func(ctx context.Context) ([]suspect, error) { return m.lookUp(ctx, keys) }
	suspects, err := again(ctx)
	if err != nil {
		return err
	}
	return m.suspect(ctx, suspects, again)
}

// lookUp returns those of the keys that are in several databases now.
func (m *merge) lookUp(ctx context.Context, keys []key) (suspects []suspect, err error) {
	list := make([]string, len(keys))
	for i, k := range keys {
		list[i] = k.String()
	}
	holders := map[key][]string{}
	for _, s := range m.streams {
		found, err := s.read(ctx, nil, "IN ("+strings.Join(list, ", ")+")")
		if err != nil {
			return nil, err
		}
		for _, k := range slices.Compact(found) {
			holders[k] = append(holders[k], s.Name)
		}
	}
	for _, k := range keys {
		if len(holders[k]) > 1 {
			row := fmt.Sprintf("%s = %s", m.streams[0].column.Name, k)
			suspects = append(suspects, suspect{m.findingOf(k), Example{holders[k], row}})
		}
	}
	return suspects, nil
}
