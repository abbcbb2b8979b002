package engine

import (
	"context"

	"github.com/gormflake/gormflake/internal/journal"
	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// Proxy is an Engine in front of shards, whose counters are all [schema.External]. It keeps no journal, and
// changes no column itself: the SQL of its PlanBlocking is for the user to run.
type Proxy interface {
	// Journal returns the rows that a journal would have, as of the latest Inspect.
	Journal() []journal.Row
	// PlanStage plans taking a key's counter to a stage. The step has no SQL if it is there.
	PlanStage(key *schema.Column, to journal.Stage) Step
	// PlanStore returns the store that has the database's record of its ID space, and the steps that make it so.
	// home is the store that the user has named, or nil.
	PlanStore(ctx context.Context, home lease.Store) (lease.Store, []Step, error)
}
