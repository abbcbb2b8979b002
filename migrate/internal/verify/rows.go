package verify

import (
	"context"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// checkAllRows reads the databases side by side. Each gets a run of its own to write to.
func (r *run) checkAllRows(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	parts := make([]*run, len(r.databases))
	for i, d := range r.databases {
		parts[i] = &run{databases: r.databases, floor: r.floor, overlaps: r.overlaps}
		group.Go(func() error { return parts[i].checkRows(ctx, d) })
	}
	err := group.Wait()
	for _, part := range parts {
		r.findings, r.notes = append(r.findings, part.findings...), append(r.notes, part.notes...)
	}
	return err
}

// checkRows gathers each table's tests, and makes them in one pass over it.
func (r *run) checkRows(ctx context.Context, d *database) error {
	references := findReferences(d)
	tables := d.tablesToRead(references)
	r.noteUnread(d, tables)
	for _, t := range tables {
		tests, err := r.sliceTests(ctx, d, t)
		if err != nil {
			return err
		}
		tests = append(tests, r.placementTests(d, t)...)
		for _, ref := range references[t] {
			tests = append(tests, r.orphanTest(d, ref))
		}
		needed := len(tests) > 0 || d.requested(t)
		err = r.scan(ctx, d, t, append(tests, r.limitTests(d, t, references[t])...))
		if !needed && isUnreadable(err) {
			r.note("%s was not searched for values at a 32-bit limit, because this user cannot read all of it.",
				d.label(t.Name))
		} else if err != nil {
			return err
		}
	}
	return r.settle(ctx)
}

// tablesToRead returns more than the requested tables, since a column that was missed can be in any.
func (d *database) tablesToRead(references map[*schema.Table][]reference) []*schema.Table {
	read := map[*schema.Table]bool{}
	for _, t := range slices.Concat(d.OwnTables(), d.Tables) {
		read[t] = true
	}
	for _, c := range d.shardKeys {
		read[c.Table] = true
	}
	return slices.DeleteFunc(slices.Clone(d.Catalog.Tables), func(t *schema.Table) bool {
		return !read[t] && references[t] == nil
	})
}

// noteUnread says what a clean report does not cover.
func (r *run) noteUnread(d *database, read []*schema.Table) {
	if len(read) == 0 {
		r.note("%s has no table that this user can read.", d.Name)
	}
	unread := map[string][]schema.Name{}
	for _, t := range d.Catalog.Tables {
		if t.Outside != "" && t.Outside != schema.InExtension && !slices.Contains(read, t) {
			unread[t.Outside] = append(unread[t.Outside], t.Name)
		}
	}
	for _, why := range slices.Sorted(maps.Keys(unread)) {
		r.note("A table of %s is left out if %s: %s.", d.Name, why, engine.List(unread[why]))
	}
	for _, fk := range d.Catalog.ForeignKeys {
		if len(d.Catalog.Pairs(fk)) < len(fk.Columns) && d.requested(d.Catalog.Table(fk.Table)) {
			r.note("A foreign key of %s was not checked, because its parent in %s is missing or hidden from this user.",
				d.label(fk.Table), fk.Parent)
		}
	}
}
