// Package planner turns a request into steps. It reads the databases and changes
// nothing, and it knows no engine's DDL. Its phases each make one value from another:
//
//	inspect.go     a session          -> an inventory: the catalog and the journal
//	select.go      an inventory       -> a selection: the keys that the request concerns
//	references.go  a key              -> the key with the columns that hold its IDs
//	questions.go   a selection        -> the references that only the rows show, and those left open
//	group.go       the wanted types   -> the groups of tables that change together
//	hazards.go     a selection        -> warnings
//	space.go       all selections     -> the ID space that they will share
//	neighbours.go  all inventories    -> the databases that need a new slice
//	overlap.go     all selections     -> warnings of old keys that databases share
//
// Each action has a file (prepare.go, switch.go, enable.go, finish.go, rollback.go, rekey.go) that calls
// the phases and writes steps to a script. The script is the only value that changes.
// proxy.go has all actions for Vitess.
package planner

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"slices"

	"github.com/gormflake/gormflake/internal/space"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
	"github.com/gormflake/gormflake/snowflake"
)

// Action is what a Request asks for.
type Action string

// Mode is how columns are widened.
type Mode string

// Package migrate documents the actions and the modes.
const (
	Prepare  Action = "prepare"
	Switch   Action = "switch"
	Enable   Action = "enable"
	Finish   Action = "finish"
	Rollback Action = "rollback"
	Rekey    Action = "rekey"

	Auto     Mode = "auto"
	Online   Mode = "online"
	Blocking Mode = "blocking"
)

// Request has the fields of migrate.Request, which validates them.
type Request struct {
	Action            Action
	Tables            []string
	All               bool
	Refs, SkipRefs    []string
	WidenOnly, NoBand bool
	Mode              Mode
	Layout            *snowflake.Layout
	Force             bool
	ShardKeys         []string
	// Verdicts, one for each database, are those of a plan that is being made again. No sample is taken then.
	Verdicts []Verdicts
}

// RefForm splits one of Request.Refs into its column and its parent.
var RefForm = regexp.MustCompile(`(?s)^(.+\..+)=(.+)$`)

// Make plans a request. store is where the leases should be, or nil to leave them where they are.
// watched means that a plan made just now has looked for other writers.
func Make(ctx context.Context, sessions []*engine.Session, store *space.Node, request Request, watched bool) (
	*Plan, error,
) {
	j := job{Request: request, store: store, watched: watched, tooHigh: map[schema.Name]string{}}
	for {
		p, err := j.plan(ctx, sessions)
		var high outOfReach
		if !request.All || !errors.As(err, &high) {
			return p, err
		}
		// This shows only once the ID space is planned, so --all starts again without the table.
		j.tooHigh[high.table] = high.Error()
	}
}

// job is a request with what else the phases need to know.
type job struct {
	Request
	store   *space.Node
	watched bool
	// tooHigh holds the tables whose keys are too high for --all to take, with the reasons.
	tooHigh map[schema.Name]string
}

func (j job) plan(ctx context.Context, sessions []*engine.Session) (*Plan, error) {
	p := &Plan{}
	for _, s := range sessions {
		inv, err := inspect(ctx, s)
		if err != nil {
			return nil, s.Wrap(err)
		}
		p.addDatabase(inv)
	}
	if slices.ContainsFunc(p.Scripts, isProxy) {
		if err := planThroughProxy(ctx, j, p); err != nil {
			return nil, err
		}
		return p, p.complete(ctx, j.Action)
	}
	actions := map[Action]func(context.Context, job, *Plan) error{
		Prepare: planPrepare, Switch: planSwitch, Enable: planEnable, Finish: planFinish, Rollback: planRollback,
		Rekey: planRekey,
	}
	if err := actions[cmp.Or(j.Action, Enable)](ctx, j, p); err != nil {
		return nil, err
	}
	if err := p.each(func(s *Script) error { return checkNotAShard(ctx, j, s) }); err != nil {
		return nil, err
	}
	return p, p.complete(ctx, j.Action)
}
