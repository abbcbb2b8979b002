package planner

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/hazard"
	"github.com/gormflake/gormflake/migrate/internal/refs"
	"github.com/gormflake/gormflake/migrate/internal/rekey"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// withBandHolders adds the columns that a sample has ruled out, if they hold band IDs and there is another
// sign: the name, an earlier widening, or another shard's verdict. A sample sees only this shard's rows of today.
func withBandHolders(ctx context.Context, s *Script, k Key, inShards []*Key) (Key, error) {
	var names, sampled []schema.ColumnName
	for _, other := range inShards {
		sampled = append(sampled, other.record.Sampled...)
		for _, r := range other.Refs {
			names = append(names, r.Column.FullName())
		}
		for _, original := range other.record.Originals {
			names = append(names, original.ColumnName)
		}
	}
	lo, hi := s.plan.Layout.Band()
	skipped := func(c *schema.Column) bool { return slices.Contains(k.record.SkipRefs, c.FullName()) }
	for _, c := range findColumns(s.catalog, names, k.holders()) {
		tied := s.finder.Tied(c)
		if c.Kind != schema.Integer || !c.Wide || slices.ContainsFunc(tied, skipped) {
			continue
		}
		highest, err := s.rows().highest(ctx, c, lo, hi)
		if err != nil {
			return k, err
		}
		if highest != 0 && slices.Contains(sampled, c.FullName()) {
			return k, fmt.Errorf("%[1]s holds band IDs, and only its values suggest that they are those of %[2]s: "+
				"settle that with `gormflake migrate prepare %[2]s --ref %[1]s=%[2]s` or `--skip-ref %[1]s`, "+
				"and then rekey", c, k.name())
		}
		for _, held := range tied {
			if highest != 0 && !slices.Contains(k.holders(), held) {
				k.Refs = slices.DeleteFunc(slices.Clone(k.Refs), func(r refs.Ref) bool { return r.Column == held })
				k.Refs = append(k.Refs, refs.Ref{
					Column: held, Holds: true, Doubtful: true,
					Evidence: "may be a reference, and " + c.String() + " holds band IDs",
				})
			}
		}
	}
	return k, nil
}

// checkRekey refuses what could break a link or change another value, and warns of the rest.
func checkRekey(ctx context.Context, j job, s *Script, k Key, targets []rekey.Target) error {
	var moved, unindexed, left []*schema.Column
	var versioned []schema.Name
	for _, t := range targets {
		name, triggers := t.Table.Name, t.Traits[engine.Fires]
		switch {
		case len(t.Traits[engine.NoTransaction]) > 0:
			return fmt.Errorf("%s is a %s table, which cannot undo half a change: convert it to InnoDB",
				name, t.Traits[engine.NoTransaction][0])
		case len(triggers) > 0 && !j.Force:
			return fmt.Errorf("each update of %s would fire %s, which could change other values: "+
				"drop or disable that meanwhile, or let it fire with --force", name, engine.List(triggers))
		case len(triggers) > 0:
			s.plan.warn(hazard.RekeySideEffect.On(name.String(),
				fmt.Sprintf("Each update of %s fires %s.", name, engine.List(triggers))))
		}
		if len(t.Traits[engine.Versioned]) > 0 {
			versioned = append(versioned, name)
		}
		for _, c := range t.Columns {
			moved = append(moved, c)
			if !slices.Contains(t.Traits[engine.Indexed], c.Name) {
				unindexed = append(unindexed, c)
			}
		}
	}
	for _, r := range k.Refs {
		c := r.Column
		if !r.Declared && !slices.Contains(moved, c) && !slices.Contains(k.record.SkipRefs, c.FullName()) {
			left = append(left, c)
		}
	}
	s.plan.warn(about(hazard.RekeySideEffect, versioned,
		"The history of %s keeps the old IDs, and gains a version of each row that changes."))
	if len(unindexed) > 0 {
		s.plan.warn(hazard.New(hazard.RekeySideEffect, unindexed,
			fmt.Sprintf("No index starts with %s, so each batch may read the whole table, "+
				"and hold up its writers meanwhile. If the table is large, add an index first.",
				engine.List(unindexed))))
	}
	for _, c := range left {
		s.plan.warn(hazard.OldIDsRemain.On(c.String(),
			fmt.Sprintf("%s (%s) looks like a reference to %s, and is not rewritten. "+
				"If it is one, update it from %s afterwards.", c, c.Type, k.name(), rekey.Table)))
	}
	if err := checkGenerated(s, k, moved); err != nil {
		return err
	}
	return checkOwners(ctx, s, k)
}

// checkGenerated refuses a foreign key on a generated column, unless that is a plain copy of
// one that moves. Otherwise nothing says that both ends of the key would change alike.
func checkGenerated(s *Script, k Key, moved []*schema.Column) error {
	holders := k.holders()
	for _, fk := range s.catalog.ForeignKeys {
		for _, pair := range s.catalog.Pairs(fk) {
			for _, c := range pair {
				moves := func(name string) bool { return slices.Contains(moved, c.Table.Column(name)) }
				follows := moves(c.Name) || moves(strings.Trim(c.Generated, "()`\"")) ||
					c.Generated == "" && isPartition(s.catalog, c.Table)
				if slices.Contains(holders, c) && !follows {
					return fmt.Errorf("the foreign key from %s to %s rests on the generated column %s, "+
						"which rekey cannot set: drop that key meanwhile", pair[0], pair[1], c)
				}
			}
		}
	}
	return nil
}

// checkOwners refuses a column whose band values may be another table's. Every table's band
// starts at the same number, so a band value only shows which table is meant while no other has had any.
func checkOwners(ctx context.Context, s *Script, k Key) error {
	rivals, err := findRivals(ctx, s, k)
	if err != nil {
		return err
	}
	lo, hi := s.plan.Layout.Band()
	for _, r := range k.Refs {
		c := r.Column
		guessed := r.Doubtful && !slices.Contains(k.record.Refs, c.FullName())
		i := slices.IndexFunc(rivals, func(rival Key) bool {
			if r.Declared {
				return rival.Column == c
			}
			return guessed || refs.Polymorphic(c) || slices.Contains(rival.holders(), c)
		})
		if !r.Holds || i < 0 {
			continue
		}
		switch values, err := rekey.Values(ctx, s.Session, c, lo, hi); {
		case err != nil:
			return err
		case len(values) == 0:
		case r.Declared:
			return fmt.Errorf("%s has band IDs of its own, and is tied to these (%s): drop that foreign key meanwhile",
				c, r.Evidence)
		default:
			return fmt.Errorf("%[1]s holds band IDs that could be those of %[2]s or of %[3]s. If all are of %[2]s, "+
				"record that with `gormflake migrate prepare %[2]s --ref %[1]s=%[2]s` "+
				"and `prepare %[3]s --skip-ref %[1]s`. Otherwise run `prepare %[2]s --skip-ref %[1]s`, "+
				"and update the column from %[4]s after the rekey",
				c, k.name(), rivals[i].name(), rekey.Table)
		}
	}
	return nil
}

// findRivals returns the other keys that have or had band rows, in any database.
func findRivals(ctx context.Context, s *Script, k Key) (rivals []Key, err error) {
	lo, hi := s.plan.Layout.Band()
	for _, t := range s.recorded() {
		rival, err := keyOf(s.inventory, t)
		if err != nil || t == k.Table || !rival.Wide {
			continue
		}
		banded := false
		err = s.plan.each(func(shard *Script) error {
			c := shard.catalog.Column(rival.FullName())
			if c == nil || !c.Wide {
				return nil
			}
			present, err := shard.rows().highest(ctx, c, lo, hi)
			if err != nil {
				return err
			}
			past, _, err := rekey.Highest(ctx, shard.Session, t.Name, lo, hi)
			banded = banded || present != 0 || past != 0
			return err
		})
		if err == nil && banded {
			rival, err = withReferences(ctx, s.inventory, rival, hints{})
			rivals = append(rivals, rival)
		}
		if err != nil {
			return nil, err
		}
	}
	return rivals, nil
}
