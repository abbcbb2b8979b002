package planner

import (
	"context"
	"database/sql"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/await"
	"github.com/gormflake/gormflake/internal/journal"
	"github.com/gormflake/gormflake/internal/space"
	"github.com/gormflake/gormflake/internal/writers"
	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/hazard"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

const (
	// WatchTime is how long new rows are watched for.
	WatchTime = 2 * time.Second
	// maxWatched is how many of a table's new rows are looked at.
	maxWatched = 5000
)

// Writers has the fields of migrate.Writers.
type Writers struct {
	Processes          []string
	NewRows, OtherRows int
	Unsure             string
}

// watched is a table whose writers are looked for.
type watched struct {
	*engine.Session
	Key
}

// hasWriters reports whether a table's counter may be serving writers that a switch would stop.
func hasWriters(k Key) bool {
	return k.Counter != nil && !k.Table.Fenced && (k.From == journal.Prepared || k.From == journal.Enabled)
}

// watchWriters watches the tables for a moment, and asks the processes which of the new rows are
// theirs. home holds the leases, and is nil if it is out of reach. The result is in the order of the tables.
func watchWriters(ctx context.Context, all []*engine.Session, home lease.Store, tables []watched) ([]Writers, error) {
	if len(tables) == 0 {
		return nil, nil
	}
	before, _, err := readHolders(ctx, home)
	if err != nil {
		return nil, err
	}
	keys, err := newKeys(ctx, tables)
	if err != nil {
		return nil, err
	}
	after, now, err := readHolders(ctx, home)
	if err != nil {
		return nil, err
	}
	// A process may have inserted if it holds a lease, or has taken or returned one meanwhile.
	after = slices.DeleteFunc(after, func(w lease.Worker) bool { return !held(w, now) && slices.Contains(before, w) })
	answers, unsure := askWriters(ctx, all, tables, keys, after)
	if home == nil {
		unsure = "the store that holds the leases was not given"
	}
	found := make([]Writers, len(tables))
	for i, t := range tables {
		found[i] = Writers{Processes: []string{}, NewRows: len(keys[i]), OtherRows: len(keys[i])}
		if home == nil {
			found[i].Processes = nil
		}
		for _, w := range after {
			if held(w, now) {
				found[i].Processes = append(found[i].Processes, w.Holder)
			}
		}
		if t.From == journal.Prepared { // in a later stage, no row of ours takes its key from the counter
			found[i].OtherRows = answers.Unclaimed(t.name().Table, keys[i])
			if found[i].OtherRows > 0 {
				found[i].Unsure = unsure
			}
		}
	}
	return found, ctx.Err()
}

func held(w lease.Worker, now time.Time) bool { return w.Holder != "" && w.Ceiling > now.UnixMilli() }

// readHolders returns the generators' records, and the store's time.
func readHolders(ctx context.Context, home lease.Store) (workers []lease.Worker, now time.Time, err error) {
	if home == nil {
		return nil, now, nil
	}
	now, err = home.Now(ctx)
	if err == nil {
		workers, err = home.Workers(ctx)
	}
	other := func(w lease.Worker) bool { return w.Reserved() || w.ID == space.TurnRecord }
	return slices.DeleteFunc(workers, other), now, err
}

// newKeys returns, for each table, keys that its counter gives within WatchTime.
func newKeys(ctx context.Context, tables []watched) ([][]int64, error) {
	from := make([]int64, len(tables))
	last := func(t watched) int64 { return min(t.Counter.Next, math.MaxInt64-leap) + leap }
	for i, t := range tables {
		next := t.Counter.Next
		if t.Counter.Kind == schema.External { // it gives keys from a block that it has reserved below
			next = max(1, next-leap)
		}
		highest, err := rowReader{t.Session}.highest(ctx, t.Column, next, last(t))
		if err != nil {
			return nil, t.Wrap(err)
		}
		from[i] = max(next, highest+1)
	}
	if err := await.Sleep(ctx, WatchTime); err != nil {
		return nil, err
	}
	keys := make([][]int64, len(tables))
	for i, t := range tables {
		var err error
		keys[i], err = rowReader{t.Session}.latest(ctx, t.Column, from[i], last(t), maxWatched)
		if err != nil {
			return nil, t.Wrap(err)
		}
	}
	return keys, nil
}

// askWriters returns the processes' answers, and why those may not cover all of their rows, if so.
func askWriters(ctx context.Context, all []*engine.Session, tables []watched, keys [][]int64, holders []lease.Worker) (
	answers writers.Answers, unsure string,
) {
	claimed := func(a writers.Answers) bool {
		for i, t := range tables {
			if t.From == journal.Prepared && a.Unclaimed(t.name().Table, keys[i]) > 0 {
				return false
			}
		}
		return true
	}
	if claimed(answers) || len(holders) == 0 {
		return answers, ""
	}
	var pools []*sql.DB
	for _, s := range all {
		pools = append(pools, s.Pool)
	}
	answers, err := writers.Ask(ctx, pools, claimed)
	if err != nil {
		return answers, "the processes could not be asked (" + err.Error() + ")"
	}
	var silent []string
	for _, w := range holders {
		if !answers.Workers[w.ID] {
			silent = append(silent, strings.TrimSpace(fmt.Sprintf("worker %d %s", w.ID, w.Holder)))
		}
	}
	if len(silent) > 0 {
		unsure = engine.List(silent) + " did not answer"
	}
	return answers, unsure
}

// checkWriters refuses a switch that would make a running writer fail.
func checkWriters(ctx context.Context, j job, p *Plan, shared sharedSpace) error {
	var sessions []*engine.Session
	var tables []watched
	for _, s := range p.Scripts {
		sessions = append(sessions, s.Session)
		for _, k := range s.Keys {
			if hasWriters(k) && !j.Force && !j.watched {
				tables = append(tables, watched{s.Session, k})
			}
		}
	}
	found, err := watchWriters(ctx, sessions, shared.survey.Home.Store, tables)
	p.Writers = map[*schema.Column]Writers{}
	for i, w := range found {
		t := tables[i]
		p.Writers[t.Column] = w
		seen := fmt.Sprintf("in %s, %s got %s that no process with gormflake claims",
			WatchTime, t.name(), engine.Count(w.OtherRows, "row"))
		switch {
		case w.OtherRows == 0 || t.Counter.Kind == schema.Sequence: // there, other writers get snowflakes too
		case w.Unsure != "":
			p.warn(hazard.UnseenWriters.On(t.name().String(),
				"I"+seen[1:]+". That proves no other writer, because "+w.Unsure+"."))
		default:
			return t.Wrap(fmt.Errorf("%s, and their writer would fail after the switch. %s. Nothing was changed: "+
				"move that writer to gormflake or stop it, run `gormflake migrate apply` instead if it can never "+
				"be changed, or add --force", seen, DescribeProcesses(w.Processes)))
		}
	}
	return err
}

// DescribeProcesses says who runs gormflake, in a sentence without its full stop.
func DescribeProcesses(processes []string) string {
	if processes == nil {
		return "Only the store that holds the leases shows who runs gormflake, so add it with --store"
	}
	if len(processes) == 0 {
		return "No process runs gormflake"
	}
	return "gormflake runs in " + engine.List(processes)
}
