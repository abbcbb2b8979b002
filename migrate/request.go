package migrate

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/migrate/internal/planner"
	"github.com/gormflake/gormflake/snowflake"
)

// Action is what a [Request] asks for.
type Action planner.Action

// The actions.
const (
	// Prepare widens tables and records the ID space, and leaves their IDs small.
	// On a prepared table the plugin lies dormant, so it can be deployed at leisure.
	Prepare = Action(planner.Prepare)
	// Switch makes prepared tables take snowflake IDs, for all processes at one instant.
	Switch = Action(planner.Switch)
	// Enable makes tables take snowflake IDs beside writers that cannot be changed, which get
	// IDs in the legacy band. With no tables it only gathers the databases into one ID space.
	// It is the default.
	Enable = Action(planner.Enable)
	// Finish removes auto-increment, so that a stray legacy writer fails.
	Finish = Action(planner.Finish)
	// Rollback returns tables to auto-increment, and to their original types where the data fit.
	Rollback = Action(planner.Rollback)
	// Rekey gives the band rows of switched or finished tables fresh snowflakes, in their old order
	// and with their references. The table gormflake_rekeyed keeps the old and new IDs.
	Rekey = Action(planner.Rekey)
)

// Mode is how columns are widened.
type Mode planner.Mode

// The modes.
const (
	// Auto is Online for large tables that allow it, and otherwise Blocking. It is the default.
	Auto = Mode(planner.Auto)
	// Online copies in the background while the application goes on writing.
	Online = Mode(planner.Online)
	// Blocking locks the tables for the length of the copy.
	Blocking = Mode(planner.Blocking)
)

// Request says what to do, and to which tables. Names are plain text, as TABLE
// or SCHEMA.TABLE, with no SQL quotes.
type Request struct {
	Action Action   `json:"action,omitempty"`
	Tables []string `json:"tables,omitempty"`
	// All takes every eligible table in place of Tables. The plan says why it left the others.
	All bool `json:"all,omitempty"`

	// The next are for Prepare and Enable, and WidenOnly and NoBand for Enable alone.

	// Refs adds references that gormflake cannot find, each as TABLE.COLUMN=PARENT.
	// The database remembers them, and SkipRefs too.
	Refs []string `json:"refs,omitempty"`
	// SkipRefs rules out columns that only look like references, each as TABLE.COLUMN.
	SkipRefs []string `json:"skipRefs,omitempty"`
	// WidenOnly widens the columns and leaves the counters, so that IDs stay small.
	WidenOnly bool `json:"widenOnly,omitempty"`
	// NoBand leaves legacy writers unprotected, for teams that switch all writers at once.
	NoBand bool `json:"noBand,omitempty"`
	Mode   Mode `json:"mode,omitempty"`
	// Layout is the layout of a new ID space. By default it is the recorded one. If there is none, Prepare
	// returns [ErrNoLayout], and Enable takes snowflake.Default, with an earlier epoch if the highest key needs that.
	Layout *snowflake.Layout `json:"layout,omitempty"`

	// Force makes Switch go ahead without looking for writers that would fail,
	// and Rekey although its updates fire triggers, or rows of one shard are in several databases.
	// It makes Prepare and Enable move a counter out of a slice that none of the databases has.
	Force bool `json:"force,omitempty"`

	// ShardKeys names the columns by which tables are sharded, each as TABLE.COLUMN. Under a layout with shard
	// bits, Rekey needs one for each table. A table's own key makes its rows keep the shard bits of their old IDs.
	ShardKeys []string `json:"shardKeys,omitempty"`
}

// Validate reports what is wrong with the request in itself, whatever the databases hold.
func (r Request) Validate() error {
	action, selects := cmp.Or(r.Action, Enable), r.All || len(r.Tables) > 0
	columnOptions := len(r.Refs)+len(r.SkipRefs) > 0 || r.WidenOnly || r.NoBand
	switch {
	case !slices.Contains([]Action{Prepare, Switch, Enable, Finish, Rollback, Rekey}, action):
		return fmt.Errorf("the action %q is none of prepare, switch, enable, finish, rollback and rekey", r.Action)
	case !slices.Contains([]Mode{"", Auto, Online, Blocking}, r.Mode):
		return fmt.Errorf("the mode %q is none of auto, online and blocking", r.Mode)
	case action == Rekey && (r.All || !selects):
		return errors.New("rekey changes IDs for good, so it takes only tables that are named: name one")
	case r.All && len(r.Tables) > 0:
		return errors.New("give either tables or --all, not both")
	case !selects && (action != Enable || columnOptions):
		return errors.New("no table is given: name one, or use --all")
	case r.Force && (action == Finish || action == Rollback):
		return fmt.Errorf("--force does not go with %s", action)
	case len(r.ShardKeys) > 0 && action != Rekey:
		return fmt.Errorf("--shard-key goes with rekey, and not with %s", action)
	case action == Prepare && (r.WidenOnly || r.NoBand):
		return errors.New("--widen-only and --no-band do not go with prepare, which leaves the IDs small anyway")
	case action != Enable && action != Prepare && (columnOptions || r.Layout != nil || r.Mode == Online):
		return fmt.Errorf("--ref, --skip-ref, --widen-only, --no-band, --layout and --mode online do not go with %s",
			action)
	case r.WidenOnly && (r.NoBand || r.Layout != nil):
		return errors.New("--widen-only leaves the counters and the ID space alone: " +
			"give --no-band and --layout to the apply that follows it")
	}
	for _, ref := range r.Refs {
		if !planner.RefForm.MatchString(ref) {
			return fmt.Errorf("--ref %q is not TABLE.COLUMN=PARENT", ref)
		}
	}
	if r.Layout != nil {
		return r.Layout.Validate()
	}
	return nil
}

func (r Request) forPlanner() planner.Request {
	return planner.Request{
		Action: planner.Action(r.Action), Tables: r.Tables, All: r.All, Refs: r.Refs, SkipRefs: r.SkipRefs,
		WidenOnly: r.WidenOnly, NoBand: r.NoBand, Mode: planner.Mode(r.Mode), Layout: r.Layout, Force: r.Force,
		ShardKeys: r.ShardKeys,
	}
}
