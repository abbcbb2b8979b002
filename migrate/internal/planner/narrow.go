package planner

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/hazard"
	"github.com/gormflake/gormflake/migrate/internal/schema"
	"github.com/gormflake/gormflake/migrate/internal/state"
)

// originalTypes decides which columns a rollback narrows, and warns of the others.
func originalTypes(ctx context.Context, inv *inventory, keys []Key, works []*engine.Work) (
	targets, []hazard.Hazard, error,
) {
	kept, err := keptWide(ctx, inv, keys)
	want, remaining := targets{}, state.Journal{Works: works}
	var warnings []hazard.Hazard
	for _, k := range keys {
		stay := map[string][]*schema.Column{}
		for _, c := range widenedColumns(inv, k) {
			if why := kept[c]; why == "" {
				want[c] = inv.journal.Originals[c.FullName()].Type
			} else if c.Wide || remaining.Unfinished(c.Table.Name) {
				want[c], stay[why] = inv.Engine.WideType(c), append(stay[why], c)
			}
		}
		for _, why := range slices.Sorted(maps.Keys(stay)) {
			warnings = append(warnings, hazard.New(hazard.Irreversible, stay[why],
				"Cannot undo the widening of "+engine.List(stay[why])+", because "+why+"."))
		}
	}
	return want, warnings, err
}

func widenedColumns(inv *inventory, k Key) (columns []*schema.Column) {
	for _, original := range k.record.Originals {
		if c := inv.catalog.Column(original.ColumnName); c != nil && c.Kind == schema.Integer {
			columns = append(columns, c)
		}
	}
	return columns
}

// keptWide returns the columns that stay wide, and why. Those that foreign keys tie
// go back together or not at all, and none goes back while its key stays wide.
func keptWide(ctx context.Context, inv *inventory, keys []Key) (map[*schema.Column]string, error) {
	kept := map[*schema.Column]string{}
	var undone selection
	for _, k := range keys {
		undone.addKey(k)
	}
	for _, t := range inv.recorded() {
		if k, err := keyOf(inv, t); err == nil && !undone.has(t) {
			for _, o := range k.record.Originals {
				kept[inv.catalog.Column(o.ColumnName)] = "the migration of " + t.Name.String() + " needs " + o.String()
			}
		}
	}
	for _, k := range keys {
		for _, c := range widenedColumns(inv, k) {
			if err := checkNarrowing(ctx, inv, c, kept); err != nil {
				return nil, err
			}
		}
	}
	for before := -1; before != len(kept); {
		before = len(kept)
		for _, k := range keys {
			for _, c := range widenedColumns(inv, k) {
				for _, other := range append(inv.finder.Tied(c), k.Column) {
					if kept[c] == "" && kept[other] != "" {
						kept[c] = kept[other]
					}
				}
			}
		}
	}
	return kept, nil
}

// checkNarrowing adds to kept whatever keeps c from its original type.
func checkNarrowing(ctx context.Context, inv *inventory, c *schema.Column, kept map[*schema.Column]string) error {
	for _, other := range inv.finder.Tied(c) {
		_, wasNarrow := inv.journal.Originals[other.FullName()]
		if !wasNarrow && other.Generated == "" && other.Wide && inv.Engine.TiesWidths() {
			kept[other] = "a foreign key ties it to " + other.String() + ", which was never narrow"
		}
	}
	if kept[c] != "" || !c.Wide {
		return nil
	}
	original := inv.journal.Originals[c.FullName()].Type
	lo, hi := inv.Engine.Bounds(original)
	fits, err := inv.rows().fits(ctx, c, lo, hi)
	if err == nil && !fits {
		kept[c] = fmt.Sprintf("%s holds IDs that do not fit %s", c, original)
	}
	return err
}
