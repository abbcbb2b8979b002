package planner

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/dialect/catalog"
	"github.com/gormflake/gormflake/internal/journal"
	"github.com/gormflake/gormflake/internal/writers"
	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/lease/sqllease"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/hazard"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// ErrNoLayout is migrate.ErrNoLayout.
var ErrNoLayout = errors.New(`the ID space is new, and its layout is for ever, so choose one:
  --layout jssafe   if IDs reach browsers as numbers: int64 keys need no API change; 64 processes
  --layout default  otherwise: IDs travel as strings, and 1,024 processes can write`)

// planPrepare does everything that takes time, and leaves the IDs small.
func planPrepare(ctx context.Context, j job, p *Plan) error {
	err := p.each(func(s *Script) error { return writeWidening(ctx, j, s, s.catalog.Tables, nil) })
	if err == nil {
		err = warnOfOverlap(ctx, p)
	}
	if err != nil {
		return err
	}
	shared, err := writeSpace(ctx, j, p)
	if err == nil {
		err = p.each(func(s *Script) error { return writeOwnTables(ctx, s) })
	}
	if err == nil {
		err = writeNextFunctions(ctx, j, p, shared, false)
	}
	if err != nil {
		return err
	}
	return writePrepared(ctx, p, shared, true)
}

// writeOwnTables creates the tables that the plugin uses, so that the application needs no right to create any.
func writeOwnTables(ctx context.Context, s *Script) error {
	pool, err := dialect.NewPool(ctx, s.Pool)
	if err != nil {
		return err
	}
	for _, table := range []string{journal.Table, dialect.SpaceTable, dialect.WorkersTable, writers.Table} {
		privileges, shared := "SELECT, INSERT, UPDATE", true
		if table == journal.Table {
			privileges, shared = "SELECT", false
		}
		in, err := pool.Locate(ctx, table, shared)
		if err != nil {
			return err
		}
		if !s.Dialect.Storage().Embedded {
			s.Grants = append(s.Grants, "GRANT "+privileges+" ON "+s.Dialect.Quote(in, table)+" TO app_user")
		}
	}
	exists, err := writers.Exists(ctx, s.Pool) // it is created last
	if exists || err != nil {
		return err
	}
	s.plan.Steps = append(s.plan.Steps, engine.Step{
		Summary: "Create " + dialect.WorkersTable + " and " + writers.Table + s.where(), Locks: "nothing",
		Run: func(ctx context.Context) error { return s.Wrap(createOwnTables(ctx, s.Session)) },
	})
	return nil
}

func createOwnTables(ctx context.Context, s *engine.Session) error {
	store, err := sqllease.New(ctx, s.Pool)
	if err != nil {
		return err
	}
	// A store creates its table at the first write, and this one can match no record.
	err = store.SwapWorker(ctx, math.MaxInt64-1, lease.Worker{Version: math.MaxInt64})
	if !errors.Is(err, lease.ErrConflict) {
		return err
	}
	if err := catalog.MarkPrepared(ctx, s.Pool, s.Dialect); err != nil {
		return err
	}
	return writers.Create(ctx, s.Pool)
}

// writePrepared keeps the counters of prepared tables small, and apart from those of other
// databases. With selected it also takes the selected tables to that stage.
func writePrepared(ctx context.Context, p *Plan, shared sharedSpace, selected bool) error {
	keys := map[*Script][]Key{}
	for _, s := range p.Scripts {
		for _, k := range s.Keys {
			if selected && !k.takesSnowflakes() {
				keys[s] = append(keys[s], k)
			}
		}
		for _, t := range s.recorded() {
			if k, err := keyOf(s.inventory, t); err == nil && k.From == journal.Prepared && !s.has(t) {
				keys[s] = append(keys[s], k)
			}
		}
	}
	ranges, err := findRanges(ctx, p, keys, shared)
	if err != nil {
		return err
	}
	return p.each(func(s *Script) error {
		var changes []keyChange
		for _, k := range keys[s] {
			change := changeTo(journal.Prepared, k, "Let the sequence of "+k.String()+" count in 64 bits")
			var err error
			if r, found := ranges[k.name()]; found {
				err = placeInRange(ctx, s, &change, k, r, shared.slices[s.Session])
			}
			if err == nil && s.has(k.Table) {
				err = keepSmall(ctx, s.inventory, &change, k)
			}
			if err != nil {
				return err
			}
			p.warn(hazard.LargeKeys.On(k.name().String(), largeKeysWarning(k, shared)))
			if s.has(k.Table) || change.record.Row() != k.record.Row() {
				changes = append(changes, change)
			}
		}
		return writeKeyChanges(ctx, s, changes)
	})
}

// largeKeysWarning is for a table that comes to prepare with keys that no counter reaches by itself.
func largeKeysWarning(k Key, shared sharedSpace) string {
	switch band, _ := shared.layout.Band(); {
	case k.From == journal.Prepared:
	case k.Counter != nil && k.Counter.Next > band:
		return "The IDs of " + k.name().String() + " are not small: its counter is in the legacy band, and " +
			"goes on there until the switch. Those rows will sort above every snowflake, which misleads " +
			"ORDER BY id and pollers of id > last, until you run `gormflake migrate rekey` after the switch."
	case k.record.Floor > journal.SmallKeyLimit(shared.today()):
		return fmt.Sprintf("%s has keys up to %d. If another generator still gives such keys, use "+
			"`gormflake migrate apply` instead: until the switch, the plugin refuses them and gives none "+
			"of its own, and status reports them as drift.", k.name(), k.record.Floor)
	}
	return ""
}

// onward names the command that takes a table with small keys on to snowflakes.
var onward = map[journal.Stage]string{journal.Prepared: "switch", journal.Widened: "apply"}

// lastSmall returns about the highest key that a table's counter can have given before any snowflake.
func lastSmall(k Key) int64 {
	return journal.LastSmall(k.record.Next, k.record.Floor, k.record.Hi)
}

// strayKey returns the highest key that has reached a widened or prepared table too early, or 0.
func strayKey(ctx context.Context, rows rowReader, k Key) (int64, error) {
	if k.From != journal.Widened && k.From != journal.Prepared || !k.Wide {
		return 0, nil
	}
	return rows.highest(ctx, k.Column, lastSmall(k)+1, math.MaxInt64)
}

// keepSmall refuses a snowflake that has come too early and, once its row is gone, sets the counter back.
func keepSmall(ctx context.Context, inv *inventory, change *keyChange, k Key) error {
	if k.From != change.record.Stage {
		return nil
	}
	stray, err := strayKey(ctx, inv.rows(), k)
	if stray != 0 {
		return fmt.Errorf("%s holds %d, a snowflake that came too early: give the rows above %d small keys or "+
			"delete them, or go on to snowflakes with `gormflake migrate %s`", k, stray, lastSmall(k), onward[k.From])
	}
	if err != nil || k.Counter == nil || k.Counter.Kind == schema.Highest || k.Counter.Next <= lastSmall(k) {
		return err
	}
	highest, err := inv.rows().highest(ctx, k.Column, 0, lastSmall(k))
	change.Next = max(highest+1, k.record.Next, k.record.Floor+1, change.record.Lo)
	change.summary = fmt.Sprintf("Set the counter of %s back, to %d", k.name(), change.Next)
	return err
}
