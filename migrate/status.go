package migrate

import (
	"context"

	"github.com/gormflake/gormflake/migrate/internal/planner"
)

// TableStatus is the state of one table.
type TableStatus struct {
	Database string `json:"database"`
	Table    string `json:"table"`
	Key      string `json:"key"`
	Type     string `json:"type"`
	Stage    Stage  `json:"stage"`
	// Highest is the highest key outside the legacy band.
	Highest int64 `json:"highest,string"`
	// Used is the share of the key's range that lies behind it, from 0 to 1.
	Used float64 `json:"used"`
	// BandRows counts the rows that legacy writers have put into the legacy band.
	BandRows int64 `json:"bandRows"`
	// Drift lists the ways in which the table is not as its stage says, each with its remedy.
	Drift []string `json:"drift"`
}

// Status reports on the named tables or, with none, on every table that has an
// integer key or a record. It changes nothing.
func (m *Migrator) Status(ctx context.Context, tables ...string) ([]TableStatus, error) {
	r, err := m.connect(ctx)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	found, err := planner.Status(ctx, r.Sessions, tables)
	all := []TableStatus{}
	for _, s := range found {
		all = append(all, TableStatus(s))
	}
	return all, err
}
