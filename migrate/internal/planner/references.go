package planner

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/refs"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// hints are the user's corrections to the search for references.
type hints struct {
	added   map[*schema.Table][]*schema.Column // by parent
	skipped []*schema.Column
	// verdicts are those of the plan that is being applied, by parent, or nil.
	verdicts map[*schema.Table][]refs.Ref
}

func readHints(inv *inventory, request Request) (h hints, err error) {
	h.added = map[*schema.Table][]*schema.Column{}
	for _, text := range request.SkipRefs {
		c, err := inv.catalog.FindColumn(text)
		if err != nil {
			return h, fmt.Errorf("--skip-ref %s: %w", text, err)
		}
		if source := inv.finder.Source(c); source != nil {
			return h, fmt.Errorf("--skip-ref %s: the schema ties it to %s, so it cannot stay narrow: "+
				"drop that constraint first", text, source)
		}
		h.skipped = append(h.skipped, c)
	}
	for _, text := range request.Refs {
		m := RefForm.FindStringSubmatch(text)
		c, err := inv.catalog.FindColumn(m[1])
		if err != nil {
			return h, fmt.Errorf("--ref %s: %w", text, err)
		}
		parent, err := inv.catalog.Find(m[2])
		if key, _ := inv.catalog.FindColumn(m[2]); err != nil && key != nil && key == refs.KeyOf(key.Table) {
			parent, err = key.Table, nil // the parent was given as TABLE.KEY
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

// withReferences returns the key with its references. It goes by the recorded
// hints and then by the new ones, which it adds to the record.
func withReferences(ctx context.Context, inv *inventory, k Key, h hints) (_ Key, err error) {
	added := append(findColumns(inv.catalog, k.record.Refs, h.skipped), h.added[k.Table]...)
	skipped := append(findColumns(inv.catalog, k.record.SkipRefs, h.added[k.Table]), h.skipped...)
	given := refs.Given{
		Added: added, Skipped: skipped, Verdicts: h.verdicts[k.Table],
		Sampled: findColumns(inv.catalog, k.record.Sampled, slices.Concat(added, skipped)),
	}
	for _, c := range widenedColumns(inv, k) {
		if !slices.Contains(given.Sampled, c) {
			given.Widened = append(given.Widened, c)
		}
	}
	k.Refs, err = inv.finder.Find(ctx, k.Column, given)
	for _, c := range skipped { // an answer is kept, although no name leads to its column
		listed := slices.ContainsFunc(k.Refs, func(r refs.Ref) bool { return r.Column == c })
		wasTaken := slices.Contains(k.record.Sampled, c.FullName())
		if !listed && (wasTaken || slices.Contains(k.record.SkipRefs, c.FullName())) {
			k.Refs = append(k.Refs, refs.RuledOut(c))
		}
	}
	k.record.Refs, k.record.SkipRefs, k.record.Sampled = nil, nil, nil
	for _, r := range k.Refs {
		if r.Sampled || slices.Contains(given.Sampled, r.Column) {
			k.record.Sampled = append(k.record.Sampled, r.Column.FullName())
		}
		switch {
		case r.Declared && slices.Contains(h.skipped, r.Column):
			return k, fmt.Errorf("--skip-ref %s: it cannot stay narrow (%s)", r.Column, r.Evidence)
		case slices.Contains(added, r.Column):
			k.record.Refs = append(k.record.Refs, r.Column.FullName())
		case slices.Contains(skipped, r.Column) && !r.Holds:
			k.record.SkipRefs = append(k.record.SkipRefs, r.Column.FullName())
		}
	}
	slices.SortFunc(k.record.Sampled, func(a, b schema.ColumnName) int {
		return cmp.Or(a.Compare(b.Name), cmp.Compare(a.Column, b.Column))
	})
	return k, err
}

// findColumns looks names up, and leaves out those that are gone or among the exceptions.
func findColumns(c *schema.Catalog, names []schema.ColumnName, exceptions []*schema.Column) (found []*schema.Column) {
	for _, name := range names {
		if column := c.Column(name); column != nil && !slices.Contains(exceptions, column) {
			found = append(found, column)
		}
	}
	return found
}

// withOriginals returns the key with its holders' types in the record, for rollback.
// A column that another table's migration has widened gets the type that it had before.
func withOriginals(inv *inventory, k Key) Key {
	k.record.Originals = slices.Clone(k.record.Originals)
	for _, c := range k.holders() {
		original, known := inv.journal.Originals[c.FullName()]
		if !c.Wide {
			original, known = engine.Retype{ColumnName: c.FullName(), Type: c.Type}, true
		}
		if known && !k.record.Widened(c) {
			k.record.Originals = append(k.record.Originals, original)
		}
	}
	return k
}
