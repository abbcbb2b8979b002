package engine

import (
	"context"

	"github.com/gormflake/gormflake/migrate/internal/hazard"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// Recomputer is an Engine that computes stored values anew when it changes a column's type.
type Recomputer interface {
	// Recomputes returns which value would come out otherwise under this session's settings
	// and what to do, or "". It reads every row of a table that stores such values.
	Recomputes(ctx context.Context, columns []*schema.Column, online bool) (string, error)
}

// CheckRecomputed fails if changing the columns would change a stored value.
func CheckRecomputed(ctx context.Context, e Engine, columns []*schema.Column, online bool) error {
	r, ok := e.(Recomputer)
	if !ok {
		return nil
	}
	why, err := r.Recomputes(ctx, columns, online)
	if why != "" {
		return Recomputed(why)
	}
	return err
}

// Recomputed says which stored value a change would alter, and what to do.
type Recomputed string

func (r Recomputed) Error() string { return string(r) }

// Warner is an Engine that knows of hazards of its own in widening columns.
type Warner interface {
	// Hazards returns what may break, and is not certain enough for a refusal.
	Hazards(ctx context.Context, columns []*schema.Column) ([]hazard.Hazard, error)
}

// Columns returns the columns that the group changes.
func (g *Group) Columns() (columns []*schema.Column) {
	for _, r := range g.Retypes {
		if c := g.Catalog.Column(r.ColumnName); c != nil {
			columns = append(columns, c)
		}
	}
	return columns
}
