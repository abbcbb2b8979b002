package migrate

import (
	"context"
	"fmt"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/planner"
)

// TableStatus is the state of one table.
type TableStatus struct {
	Database string `json:"database"`
	Table    string `json:"table"`
	Key      string `json:"key"`
	Type     string `json:"type"`
	Stage    Stage  `json:"stage"`
	// Highest is the highest key. In a table that takes snowflakes, the legacy band does not count.
	Highest int64 `json:"highest,string"`
	// Used is the share of the key's range that lies behind it, from 0 to 1.
	Used float64 `json:"used"`
	// BandRows counts the rows that legacy writers have put into the legacy band.
	BandRows int64 `json:"bandRows"`
	// Drift lists the ways in which the table is not as its stage says, each with its remedy.
	Drift []string `json:"drift"`
	// Writers is set for a prepared table.
	Writers *Writers `json:"writers,omitempty"`
}

// Writers is what two seconds of watching have shown about who inserts into a table.
// A writer that is seldom at work, such as a nightly job, does not show.
type Writers struct {
	// Processes are those that hold a lease in the ID space, as host and process ID.
	// It is nil if the store that holds the leases was not given.
	Processes []string `json:"processes"`
	// NewRows counts rows that took their keys from the counter meanwhile, up to 5,000.
	NewRows int `json:"newRows"`
	// OtherRows counts those of them that no process with gormflake claims.
	OtherRows int `json:"otherRows"`
	// Unsure, if set, says why OtherRows could have come through gormflake after all.
	Unsure string `json:"unsure,omitempty"`
}

// String says what was seen, in sentences.
func (w Writers) String() string {
	text := fmt.Sprintf("%s. In %s the counter gave keys to %s",
		planner.DescribeProcesses(w.Processes), planner.WatchTime, engine.Count(w.NewRows, "row"))
	switch {
	case w.NewRows == 0:
		return text + "."
	case w.OtherRows == 0:
		return text + ", all through gormflake."
	case w.Unsure != "":
		return fmt.Sprintf("%s. No process claims %d of them, but %s.", text, w.OtherRows, w.Unsure)
	}
	return fmt.Sprintf("%s, %d of them from a writer WITHOUT gormflake.", text, w.OtherRows)
}

// Status reports on the named tables or, with none, on every table that has an
// integer key or a record. It changes none of them. If one is prepared,
// it takes a few seconds to look for its [Writers].
func (m *Migrator) Status(ctx context.Context, tables ...string) ([]TableStatus, error) {
	r, err := m.connect(ctx)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	found, err := planner.Status(ctx, r.Sessions, m.Store, tables)
	all := []TableStatus{}
	for _, s := range found {
		all = append(all, TableStatus{
			Database: s.Database, Table: s.Table, Key: s.Key, Type: s.Type, Stage: Stage(s.Stage), Highest: s.Highest,
			Used: s.Used, BandRows: s.BandRows, Drift: s.Drift, Writers: (*Writers)(s.Writers),
		})
	}
	return all, err
}
