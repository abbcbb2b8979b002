package planner

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/hazard"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// obstacle returns why the key or a column that holds it cannot take snowflakes, if so.
func obstacle(k Key) error {
	if k.Obstacle != "" {
		return ineligiblef("%s cannot take snowflakes, because %s", k, k.Obstacle)
	}
	for _, r := range k.Refs {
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

// findHazards warns of what a large ID could break around the tables that take none yet.
func findHazards(ctx context.Context, sel selection, h hints) (warnings []hazard.Hazard, err error) {
	var keys []Key
	var holders, asked []*schema.Column
	skipped := slices.Clone(h.skipped)
	for _, k := range sel.Keys {
		if k.takesSnowflakes() {
			continue
		}
		keys, holders = append(keys, k), append(holders, k.holders()...)
		skipped = append(skipped, findColumns(sel.catalog, k.record.SkipRefs, nil)...)
		for _, r := range k.Refs {
			if r.Question {
				asked = append(asked, r.Column)
			}
			if c := r.Column; c.Kind != schema.Integer && !c.Wide && !slices.Contains(k.record.SkipRefs, c.FullName()) {
				warnings = append(warnings, hazard.NarrowReference.On(c.String(),
					fmt.Sprintf("%s looks like a reference to %s, and is a %s, "+
						"which could cut or round an ID of 19 digits. gormflake does not convert it: "+
						"if it is one, change its type before the first large ID arrives.", c, k.name(), c.Type)))
			}
		}
	}
	if len(holders) == 0 {
		return nil, nil
	}
	orphans, err := orphanHazards(ctx, sel.inventory, holders)
	var own []hazard.Hazard
	if w, ok := sel.Engine.(engine.Warner); ok && err == nil {
		own, err = w.Hazards(ctx, narrowOf(holders))
	}
	texts := textHazards(ctx, sel.inventory, keys, skipped)
	// That an ID fits a text column is no comfort where it is compared wrongly.
	others := slices.DeleteFunc(sel.finder.Hazards(holders, skipped, asked), func(note hazard.Hazard) bool {
		same := func(text hazard.Hazard) bool { return slices.Equal(text.Subjects, note.Subjects) }
		return note.Kind == hazard.WideReference && slices.ContainsFunc(texts, same)
	})
	for _, k := range keys {
		for i, r := range k.Refs {
			warned := func(text hazard.Hazard) bool { return slices.Contains(text.Subjects, r.Column.String()) }
			if !r.Holds && r.Column.Wide && slices.ContainsFunc(texts, warned) {
				k.Refs[i].Evidence = "named like a reference, but kept as " + r.Column.Type + ", which is not safe"
			}
		}
	}
	return slices.Concat(warnings, texts, own, others, orphans), err
}

func narrowOf(columns []*schema.Column) []*schema.Column {
	return slices.DeleteFunc(slices.Clone(columns), func(c *schema.Column) bool {
		return c.Kind != schema.Integer || c.Wide
	})
}

// checkStoredValues rules a key out if widening its holders would change a value that the server has computed.
func checkStoredValues(ctx context.Context, inv *inventory, k Key) error {
	err := engine.CheckRecomputed(ctx, inv.Engine, narrowOf(k.holders()), false)
	var why engine.Recomputed
	if errors.As(err, &why) {
		return ineligible(why)
	}
	return err
}

// about returns a warning that lists tables at its %s, or none if there are no tables.
func about(kind hazard.Kind, tables []schema.Name, format string) hazard.Hazard {
	return hazard.New(kind, tables, fmt.Sprintf(format, engine.List(tables)))
}
