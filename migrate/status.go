package migrate

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/gormflake/gormflake/internal/space"
	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/lease/sqllease"
	"github.com/gormflake/gormflake/migrate/internal/refs"
	"github.com/gormflake/gormflake/migrate/internal/schema"
	"github.com/gormflake/gormflake/snowflake"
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
	j, err := m.connect(ctx)
	if err != nil {
		return nil, err
	}
	defer j.close()
	all := []TableStatus{}
	twins := map[[2]string]string{}
	err = j.each(func(d *database) error {
		store, err := sqllease.New(ctx, d.Pool)
		if err != nil {
			return err
		}
		own, err := store.Space(ctx)
		if err == nil {
			err = own.CheckFormat()
		}
		if err != nil {
			return err
		}
		found, err := d.status(ctx, tables, own)
		identity := [2]string{own.ID, fmt.Sprint(own.Slice)}
		for i, s := range found {
			if twin := twins[identity]; twin != "" && own.Slice != 0 && s.Stage.takesSnowflakes() {
				found[i].Drift = append(found[i].Drift, "its database is a clone of "+twin+", and issues the same IDs: run apply with both")
			}
		}
		twins[identity], all = d.name, append(all, found...)
		return err
	})
	return all, err
}

func (d *database) status(ctx context.Context, names []string, own lease.Space) (all []TableStatus, err error) {
	layout := snowflake.Default()
	if own.Version != 0 {
		if layout, err = snowflake.ParseLayout(own.Layout); err != nil {
			return nil, fmt.Errorf("the record of the ID space is damaged: %w", err)
		}
	}
	if err := d.inspect(ctx); err != nil {
		return nil, err
	}
	tables, err := d.named(names)
	if err != nil {
		return nil, err
	}
	if len(names) == 0 {
		tables = d.catalog.Tables
	}
	for _, t := range tables {
		r, recorded := d.records[t.Name]
		switch k, err := d.keyOf(t); {
		case err == nil && (recorded || t.Outside == "" || len(names) > 0):
			s, err := d.statusOf(ctx, k, layout, own)
			if err != nil {
				return nil, err
			}
			all = append(all, s)
		case recorded:
			all = append(all, d.lost(r, err.Error()+": restore the key"))
		case len(names) > 0:
			return nil, fmt.Errorf("%s has no stage: %w", t.Name, err)
		}
	}
	for _, name := range slices.SortedFunc(maps.Keys(d.records), schema.Name.Compare) {
		if len(names) == 0 && d.catalog.Table(name) == nil {
			all = append(all, d.lost(d.records[name], "the table is gone: if that is meant, rollback removes its record"))
		}
	}
	return all, nil
}

func (d *database) lost(r record, why string) TableStatus {
	return TableStatus{Database: d.name, Table: r.Name.String(), Key: r.Key, Stage: r.Stage, Drift: []string{why}}
}

func (d *database) statusOf(ctx context.Context, k *key, layout snowflake.Layout, own lease.Space) (s TableStatus, err error) {
	s = TableStatus{Database: d.name, Table: k.name().String(), Key: k.Name, Type: k.Type, Stage: k.from}
	lo, hi := layout.Band()
	limit := min(k.Max, lo)
	if !k.from.takesSnowflakes() { // as in measure
		limit = k.Max
		_, hi = space.Band(layout, max(1, own.Slice, own.Slices))
	}
	if s.Highest, err = d.highestOutside(ctx, k.Column, lo, hi); err != nil {
		return s, err
	}
	if k.Wide {
		if s.BandRows, err = d.count(ctx, k.Column, lo, hi); err != nil {
			return s, err
		}
	}
	reached := s.Highest
	if c := k.Counter; c != nil && c.Next < lo {
		reached = max(reached, c.Next-1)
	}
	s.Used = float64(reached) / float64(limit)
	if c := k.Counter; c != nil && c.Kind == schema.Sequence { // it can run out before its column
		_, own := d.Engine.Bounds(c.Type)
		s.Used = max(s.Used, float64(c.Next-1)/float64(cmp.Or(c.Limit, own)))
	}
	s.Used = min(s.Used, 1)
	s.Drift, err = d.drift(ctx, k, own)
	return s, err
}

// drift compares a table with its record.
func (d *database) drift(ctx context.Context, k *key, own lease.Space) ([]string, error) {
	drift := []string{}
	command := "apply" + map[Stage]string{StageWidened: " --widen-only", StageNoBand: " --no-band"}[k.from]
	add := func(format string, args ...any) { drift = append(drift, fmt.Sprintf(format, args...)+": run "+command) }
	if k.from == StageLegacy {
		return drift, nil
	}
	if err := d.findRefs(ctx, k, hints{}); err != nil {
		return nil, err
	}
	unfinished := slices.ContainsFunc(k.holders(), func(c *schema.Column) bool { return d.workOn(c.Table) != nil })
	if k.from == StageStarted || unfinished {
		return append(drift, "a run is under way, or was cut off: if none is running, run its command again"), nil
	}
	for _, r := range append([]refs.Ref{{Column: k.Column, Holds: true}}, k.refs...) {
		switch {
		case r.Column.Wide || !r.Holds:
		case k.record.widened(r.Column):
			add("%s is %s again, too narrow for an ID (an old binary's AutoMigrate does that)", r.Column, r.Column.Type)
		case !r.Doubtful:
			add("%s is %s, too narrow for an ID", r.Column, r.Column.Type)
		}
	}
	if k.from == StageWidened {
		return drift, nil
	}
	r, c := k.record, k.Counter
	switch {
	case own.Version == 0:
		add("the database has no record of its ID space")
	case k.from == StageFinished:
		step, err := d.planKey(ctx, retire(k))
		if err != nil {
			return nil, err
		}
		if len(step.SQL) > 0 {
			add("inserts without an ID are accepted again")
		}
	case c != nil && c.Always:
		add("%s is GENERATED ALWAYS, and refuses snowflakes", k)
	case k.from == StageNoBand:
	case c == nil || c.Kind == schema.Highest:
		add("%s has lost its auto-increment, and the legacy band with it", k)
	case r.Slice != own.Slice:
		add("the counter is in slice %d, and the database has slice %d", r.Slice, own.Slice)
	case c.Next < r.Lo && r.Lo > 0:
		add("the counter is at %d, below its range from %d (TRUNCATE or a table copy does that), so old writers can collide", c.Next, r.Lo)
	case c.Next > r.Hi:
		add("the counter is at %d, above its range up to %d, so old writers can collide", c.Next, r.Hi)
	}
	return drift, nil
}
