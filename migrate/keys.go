package migrate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/migrate/internal/refs"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// key is the key of a table that a plan concerns.
type key struct {
	*schema.Column
	from Stage
	// record is the table's record as the plan will leave it.
	record record
	refs   []refs.Ref
	// highest is the highest key outside the legacy band, once measured.
	highest int64
}

func (k *key) name() schema.Name { return k.Table.Name }

// holders returns the key and every column that has to fit its IDs.
func (k *key) holders() []*schema.Column {
	columns := []*schema.Column{k.Column}
	for _, r := range k.refs {
		if r.Holds {
			columns = append(columns, r.Column)
		}
	}
	return columns
}

// ineligible says why a table is left. It refuses a table that was named, and is a note under --all.
type ineligible string

func (i ineligible) Error() string { return string(i) }

func ineligiblef(format string, args ...any) error { return ineligible(fmt.Sprintf(format, args...)) }

// keyOf returns a table's key with its record, which is new for a legacy table.
func (d *database) keyOf(t *schema.Table) (*key, error) {
	c := refs.KeyOf(t)
	switch {
	case len(t.PrimaryKey) == 0 && len(t.Parents) > 0:
		return nil, ineligiblef("it has no primary key of its own, and follows %s", t.Parents[0])
	case len(t.PrimaryKey) == 0:
		return nil, ineligible("it has no primary key, and gormflake needs one that is a single integer column")
	case c == nil:
		return nil, ineligiblef("its primary key (%s) is not a single integer column", strings.Join(t.PrimaryKey, ", "))
	case c.Kind != schema.Integer:
		return nil, ineligiblef("its primary key (%s %s) is not a single integer column", c.Name, c.Type)
	case c.Generated != "":
		return nil, ineligiblef("its key %s is a generated column", c.Name)
	}
	if source := d.finder.Source(c); source != nil && d.finder.Source(source) != c {
		return nil, ineligiblef("it takes its key from %s, and is widened when that is migrated", source.Table.Name)
	}
	r, found := d.records[t.Name]
	if !found {
		r = record{Name: t.Name, Stage: StageLegacy, Counter: c.Counter}
	}
	if !found && c.Counter != nil {
		r.Next = c.Counter.Next
	}
	r.Key, r.Originals, r.Refs, r.SkipRefs = c.Name, slices.Clone(r.Originals), slices.Clone(r.Refs), slices.Clone(r.SkipRefs)
	return &key{Column: c, from: r.Stage, record: r}, nil
}

// recorded returns the tables that are in the journal, and still exist.
func (d *database) recorded() (tables []*schema.Table) {
	for _, name := range slices.SortedFunc(maps.Keys(d.records), schema.Name.Compare) {
		if t := d.catalog.Table(name); t != nil {
			tables = append(tables, t)
		}
	}
	return tables
}

// named returns the tables with the given names, each once.
func (d *database) named(names []string) (tables []*schema.Table, err error) {
	for _, name := range names {
		t, err := d.catalog.Find(name)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(tables, t) {
			tables = append(tables, t)
		}
	}
	return tables, nil
}

// choose sets d.keys to the requested tables, which under --all come from all,
// that have a key and pass check.
func (d *database) choose(all []*schema.Table, check func(*key) error) error {
	tables, err := d.named(d.wanted)
	if err != nil {
		return err
	}
	if d.job.request.All {
		tables = all
	}
	for _, t := range tables {
		k, err := d.keyOf(t)
		if _, known := d.records[t.Name]; d.job.request.All && t.Outside != "" && !known {
			err = ineligible(t.Outside)
		}
		if err == nil {
			err = check(k)
		}
		switch why := ineligible(""); {
		case err == nil:
			d.keys = append(d.keys, k)
		case !errors.As(err, &why):
			return err
		case d.job.request.All || d.follows(t, tables):
			d.result.Skipped = append(d.result.Skipped, Skipped{t.Name.String(), string(why)})
		default:
			return fmt.Errorf("cannot take %s: %w", t.Name, err)
		}
	}
	return nil
}

// follows reports whether t takes its key from one of the tables.
func (d *database) follows(t *schema.Table, tables []*schema.Table) bool {
	c := refs.KeyOf(t)
	return c != nil && d.finder.Source(c) != nil && slices.Contains(tables, d.finder.Source(c).Table)
}

// hints are the user's corrections to the search for references.
type hints struct {
	added   map[*schema.Table][]*schema.Column // by parent
	skipped []*schema.Column
}

func (d *database) readHints() (h hints, err error) {
	h.added = map[*schema.Table][]*schema.Column{}
	for _, text := range d.job.request.SkipRefs {
		c, err := d.catalog.FindColumn(text)
		if err != nil {
			return h, fmt.Errorf("--skip-ref %s: %w", text, err)
		}
		if source := d.finder.Source(c); source != nil {
			return h, fmt.Errorf("--skip-ref %s: the schema ties it to %s, so it cannot stay narrow: drop that constraint first", text, source)
		}
		h.skipped = append(h.skipped, c)
	}
	for _, text := range d.job.request.Refs {
		m := refForm.FindStringSubmatch(text)
		c, err := d.catalog.FindColumn(m[1])
		if err != nil {
			return h, fmt.Errorf("--ref %s: %w", text, err)
		}
		parent, err := d.catalog.Find(m[2])
		if column, columnErr := d.catalog.FindColumn(m[2]); err != nil && columnErr == nil && column == refs.KeyOf(column.Table) {
			parent, err = column.Table, nil
		}
		if err != nil {
			return h, fmt.Errorf("--ref %s: %w", text, err)
		}
		if slices.Contains(h.skipped, c) {
			return h, fmt.Errorf("%s is given to both --ref and --skip-ref", c)
		}
		h.added[parent] = append(h.added[parent], c)
	}
	return h, nil
}

// findRefs sets k.refs, going by the recorded hints and then the new ones, which it records.
func (d *database) findRefs(ctx context.Context, k *key, h hints) (err error) {
	added := append(d.columns(k.record.Refs, h.skipped), h.added[k.Table]...)
	skipped := append(d.columns(k.record.SkipRefs, h.added[k.Table]), h.skipped...)
	if k.refs, err = d.finder.Find(ctx, k.Column, added, skipped); err != nil {
		return err
	}
	k.record.Refs, k.record.SkipRefs = nil, nil
	for _, r := range k.refs {
		switch {
		case r.Declared && slices.Contains(h.skipped, r.Column):
			return fmt.Errorf("--skip-ref %s: it cannot stay narrow (%s)", r.Column, r.Evidence)
		case slices.Contains(added, r.Column):
			k.record.Refs = append(k.record.Refs, r.Column.FullName())
		case slices.Contains(skipped, r.Column) && !r.Holds:
			k.record.SkipRefs = append(k.record.SkipRefs, r.Column.FullName())
		}
	}
	return nil
}

// columns looks names up, and leaves out those that are gone or among the exceptions.
func (d *database) columns(names []schema.ColumnName, exceptions []*schema.Column) (columns []*schema.Column) {
	for _, name := range names {
		if c := d.catalog.Column(name); c != nil && !slices.Contains(exceptions, c) {
			columns = append(columns, c)
		}
	}
	return columns
}

// obstacle returns why the key or a column that holds it cannot take snowflakes, if so.
func (k *key) obstacle() error {
	if k.Obstacle != "" {
		return ineligiblef("%s cannot take snowflakes, because %s", k, k.Obstacle)
	}
	for _, r := range k.refs {
		why := r.Column.Obstacle
		if why == "" && r.Column.Kind != schema.Integer && !r.Column.Wide {
			why = "it is a " + r.Column.Type + ", which gormflake does not convert: change it to a 64-bit integer"
		}
		if !r.Holds || why == "" {
			continue
		}
		if !r.Declared {
			why += "; or, if it holds no such IDs, rule it out with --skip-ref " + r.Column.String()
		}
		return ineligiblef("%s holds its IDs and cannot take snowflakes, because %s", r.Column, why)
	}
	return nil
}
