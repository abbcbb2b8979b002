package planner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/journal"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/refs"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// repairs names the command that repairs each stage's drift.
var repairs = map[journal.Stage]string{
	journal.Widened: "apply --widen-only", journal.Prepared: "prepare", journal.Switched: "switch",
	journal.NoBand: "apply --no-band", journal.Enabled: "apply", journal.Finished: "apply",
}

// findDrift compares a table with its record.
func findDrift(ctx context.Context, inv *inventory, k Key, own ownSpace) ([]string, error) {
	drift := []string{}
	if k.From == journal.Legacy {
		return drift, nil
	}
	k, err := withReferences(ctx, inv, k, hints{})
	if err != nil {
		return nil, err
	}
	unfinished := func(c *schema.Column) bool { return inv.journal.Unfinished(c.Table.Name) }
	if k.From == journal.Started || k.From != k.record.Stage || slices.ContainsFunc(k.holders(), unfinished) {
		return append(drift, "a run is under way, or was cut off: if none is running, run its command again"), nil
	}
	for _, r := range append([]refs.Ref{{Column: k.Column, Holds: true}}, k.Refs...) {
		switch c := r.Column; {
		case c.Wide || !r.Holds:
		case k.record.Widened(c):
			drift = append(drift, fmt.Sprintf("%s is %s again, too narrow for an ID "+
				"(an old binary's AutoMigrate does that)", c, c.Type))
		case !r.Doubtful:
			drift = append(drift, fmt.Sprintf("%s is %s, too narrow for an ID", c, c.Type))
		}
	}
	problem, err := counterDrift(ctx, inv, k, own)
	if err != nil {
		return nil, err
	}
	if problem != "" {
		drift = append(drift, problem)
	}
	for i := range drift {
		drift[i] += ": run " + repairs[k.From]
	}
	if problem != "" && own.neighbourOf(k) != 0 {
		drift[len(drift)-1] += " with every shard, and then verify"
	}
	if k.From == journal.Switched {
		next, err := own.nextFault()
		if err != nil {
			return nil, err
		}
		if next == nextLacksWorker || next == nextIsIncomplete && problem == "" { // a fence that calls it has said so
			drift = append(drift, next+": run switch")
		}
	}
	stray, err := strayKey(ctx, inv.rows(), k)
	if stray != 0 {
		drift = append(drift, fmt.Sprintf("it holds %d, a snowflake that came too early: stop its writer, "+
			"give the rows above %d small keys or delete them, and run %s; or go on to snowflakes with "+
			"`gormflake migrate %s`", stray, lastSmall(k), repairs[k.From], onward[k.From]))
	}
	return drift, err
}

const (
	nextLacksWorker  = "gormflake_next() has no worker of its own, so its IDs can repeat"
	nextIsIncomplete = "gormflake_next(), gormflake_next_for() or their counter is gone " +
		"(a dump without --routines does that)"
)

// findNextFault says what is wrong with gormflake_next(), if it was installed and this user can tell.
func findNextFault(ctx context.Context, e engine.Engine, own ownSpace) (string, error) {
	installer, ok := e.(engine.NextInstaller)
	if !ok {
		return "", nil
	}
	have, valid, err := readNextFunction(ctx, installer, own.home, own.Space)
	switch {
	case err != nil && !dialect.Is(err, dialect.MissingPrivilege):
		return "", err
	case have == nil:
		return "", nil
	case !valid:
		return nextLacksWorker, nil
	}
	step, err := installer.PlanNext(ctx, *have)
	// A user who could not install the functions may not see them either.
	if errors.As(err, new(engine.Unsupported)) || dialect.Is(err, dialect.MissingPrivilege) {
		return "", nil
	}
	if err != nil || len(step.SQL) == 0 {
		return "", err
	}
	return nextIsIncomplete, nil
}

// counterDrift says how what fills the key differs from what the stage promises, if it does.
func counterDrift(ctx context.Context, inv *inventory, k Key, own ownSpace) (string, error) {
	r, c := k.record, k.Counter
	small := k.From == journal.Widened || k.From == journal.Prepared
	switch {
	case small && c != nil && c.Next > lastSmall(k):
		return fmt.Sprintf("the counter has been dragged to %d, so old writers get large IDs", c.Next), nil
	case k.From == journal.Widened:
	case own.Version == 0:
		return "the database has no record of its ID space", nil
	case k.From == journal.Finished:
		return ifPending(ctx, inv, finished(k), "inserts without an ID are accepted again")
	case k.From == journal.Switched:
		return ifPending(ctx, inv, switched(k), "the fence is lost (TRUNCATE or a table copy does that), "+
			"so a writer without gormflake can collide with snowflakes")
	case k.Table.Fenced:
		return "the counter is fenced, so old writers fail", nil
	case k.From == journal.Prepared && r.Lo == 0:
	case c != nil && c.Always && k.From != journal.Prepared:
		return k.String() + " is GENERATED ALWAYS, and refuses snowflakes", nil
	case k.From == journal.NoBand:
	case c == nil || c.Kind == schema.Highest:
		return k.String() + " has lost its auto-increment, and the legacy band with it", nil
	case r.Slice != own.Slice:
		return fmt.Sprintf("the counter is in slice %d, and the database has slice %d", r.Slice, own.Slice), nil
	case own.neighbourOf(k) != 0:
		side := "above"
		if c.Next < r.Lo {
			side = "below"
		}
		return fmt.Sprintf("the counter is at %d, %s its range and in slice %d, which is another database's "+
			"(moving rows between shards does that), so both give the same IDs", c.Next, side, own.neighbourOf(k)), nil
	case c.Next < r.Lo && r.Lo > 0:
		return fmt.Sprintf("the counter is at %d, below its range from %d (TRUNCATE or a table copy does that), "+
			"so old writers can collide", c.Next, r.Lo), nil
	case c.Next > r.Hi:
		const above = "the counter is at %d, above its range up to %d, so old writers can collide"
		return fmt.Sprintf(above, c.Next, r.Hi), nil
	}
	return "", nil
}

// ifPending returns the problem if the change that should have been made still needs SQL.
func ifPending(ctx context.Context, inv *inventory, change keyChange, problem string) (string, error) {
	step, err := change.step(ctx, inv.Engine)
	if err != nil || len(step.SQL) == 0 {
		return "", err
	}
	return cmp.Or(step.Fault, problem), nil
}
