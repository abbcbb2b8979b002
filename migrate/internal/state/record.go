// Package state is what the journal says about a database: each table's stage
// and original definitions, and the changes that are unfinished. It runs no SQL.
package state

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/internal/journal"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// Record is what the journal holds of a table. Every later release must read it.
type Record struct {
	Name  schema.Name   `json:"-"`
	Stage journal.Stage `json:"-"`
	Key   string        `json:"key"`

	// Originals are the types that the widened columns had, and Counter and Next what filled the key.
	Originals []engine.Retype `json:"originals,omitempty"`
	Counter   *schema.Counter `json:"counter,omitempty"`
	Next      int64           `json:"next,omitempty,string"`
	// Retired is where the counter stood when switch fenced it or finish removed it.
	Retired int64 `json:"retired,omitempty,string"`

	// Floor is the highest key that the table had before its first snowflake.
	Floor int64 `json:"floor,omitempty,string"`
	// Lo and Hi bound the counter, and belong to Slice.
	Slice int   `json:"slice,omitempty"`
	Lo    int64 `json:"lo,omitempty,string"`
	Hi    int64 `json:"hi,omitempty,string"`

	Refs     []schema.ColumnName `json:"refs,omitempty"`
	SkipRefs []schema.ColumnName `json:"skipRefs,omitempty"`
	// Sampled are the columns that were taken for references because of their values.
	Sampled []schema.ColumnName `json:"sampled,omitempty"`
}

func parseRecord(row journal.Row) (Record, error) {
	r := Record{Name: schema.Name{Schema: row.Schema, Table: row.Name}, Stage: row.Stage}
	err := json.Unmarshal([]byte(row.Detail), &r)
	early := []journal.Stage{journal.Started, journal.Widened, journal.Prepared}
	if err == nil && !slices.Contains(early, r.Stage) && !journal.TakesSnowflakes(r.Stage) {
		err = fmt.Errorf("there is no stage %q", r.Stage)
	}
	if err != nil {
		return r, fmt.Errorf("the record of %s in %s is damaged: %w", r.Name, journal.Table, err)
	}
	return r, nil
}

// Row returns the record as the journal stores it.
func (r Record) Row() journal.Row {
	detail, _ := json.Marshal(r) // plain data
	return journal.Row{
		Kind: journal.KindTable, Schema: r.Name.Schema, Name: r.Name.Table, Stage: r.Stage, Detail: string(detail),
	}
}

// Widened reports whether the record has a column's original type.
func (r Record) Widened(c *schema.Column) bool {
	name := c.FullName()
	return slices.ContainsFunc(r.Originals, func(o engine.Retype) bool { return o.ColumnName == name })
}
