package engine

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/journal"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// Row returns the work as the journal stores it.
func (w *Work) Row() journal.Row {
	detail, _ := json.Marshal(w) // plain data, and State comes from json.Marshal
	return journal.Row{
		Kind: journal.KindWork, Schema: w.Name.Schema, Name: w.Name.Table, Stage: journal.Started,
		Detail: string(detail),
	}
}

// ParseWork is the reverse of Work.Row.
func ParseWork(row journal.Row) (*Work, error) {
	w := &Work{Name: schema.Name{Schema: row.Schema, Table: row.Name}}
	if err := json.Unmarshal([]byte(row.Detail), w); err != nil {
		return nil, fmt.Errorf("the record of %s in %s is damaged: %w", w.Name, journal.Table, err)
	}
	return w, nil
}

// SaveState stores an online change's state, as JSON, for a later run to find in
// Group.Resume.State. q may be a transaction, to commit it together with a chunk.
func (s *Session) SaveState(ctx context.Context, q dialect.Querier, g *Group, state any) error {
	encoded, err := json.Marshal(state)
	if err != nil {
		return err
	}
	work := Work{Name: g.Name(), Online: true, Tables: g.Names(), Retypes: g.Retypes, State: encoded}
	return Exec(ctx, q, work.Row().Put(s.Dialect))
}
