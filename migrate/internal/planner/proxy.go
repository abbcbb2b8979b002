package planner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/journal"
	"github.com/gormflake/gormflake/internal/writers"
	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/hazard"
	"github.com/gormflake/gormflake/migrate/internal/refs"
	"github.com/gormflake/gormflake/migrate/internal/schema"
	"github.com/gormflake/gormflake/migrate/internal/state"
)

// Behind an engine.Proxy every action comes to the same three things: the columns must be wide, the ID space
// must be above the keys, and the counters open or close. No snowflake moves such a counter, so there is no band.

// proxyStages has the stage to which each action takes a table.
var proxyStages = map[Action]journal.Stage{
	Prepare: journal.Prepared, Switch: journal.Switched, Enable: journal.Enabled, Finish: journal.Finished,
	Rollback: journal.Legacy,
}

func isProxy(s *Script) bool {
	_, found := s.Engine.(engine.Proxy)
	return found
}

func inspectProxy(ctx context.Context, s *engine.Session, proxy engine.Proxy) (*inventory, error) {
	catalog, err := s.Engine.Inspect(ctx)
	if err != nil {
		return nil, err
	}
	j, err := state.Parse(true, proxy.Journal())
	finder := refs.NewFinder(catalog, rowReader{s}.sampleApart)
	return &inventory{Session: s, catalog: catalog, journal: j, finder: finder}, err
}

// sampleApart is sample without a join, which could not cross shards.
func (r rowReader) sampleApart(ctx context.Context, c, key *schema.Column) (s refs.Sample, err error) {
	if c.Table.Outside != "" { // its rows are out of the proxy's reach
		return s, nil
	}
	top, err := r.highest(ctx, key, 0, c.Max)
	if err != nil {
		return s, err
	}
	var value int64
	var values []string
	query := fmt.Sprintf("SELECT %s FROM %s WHERE %[1]s BETWEEN 1 AND %[3]d LIMIT %d",
		r.Dialect.Quote(c.Name), r.Engine.Quote(c.Table.Name), c.Max, sampleRows)
	err = engine.Query(ctx, r.Conn, query, []any{&value}, func() {
		if text := fmt.Sprint(value); !slices.Contains(values, text) {
			values = append(values, text)
			if value > top {
				s.Above++
			}
		}
	})
	if s.Values = len(values); s.Values == 0 || err != nil {
		return s, err
	}
	err = r.scan(ctx, key, "SELECT COUNT(DISTINCT %[1]s) FROM %[2]s WHERE %[1]s IN (%[3]s)",
		[]any{strings.Join(values, ", ")}, &s.Found)
	return s, err
}

func planThroughProxy(ctx context.Context, j job, p *Plan) error {
	j.Action = cmp.Or(j.Action, Enable)
	switch {
	case len(p.Scripts) > 1:
		return errors.New("vtgate stands for all shards of its keyspace, so give it as the only --dsn")
	case j.Action == Rekey:
		return errors.New("rekey does not work through vtgate, where a new ID could belong on another shard, " +
			"and a sequence leaves no rows in the legacy band. If a table has brought some along, " +
			"rekey it on its own MySQL before the MoveTables")
	}
	s := p.Scripts[0]
	err := selectBehindProxy(ctx, j, s)
	if err == nil && j.Action != Rollback {
		err = checkWide(ctx, j, s)
	}
	if err != nil || j.WidenOnly {
		return err
	}
	var shared sharedSpace
	if j.Action != Rollback {
		shared, err = writeProxySpace(ctx, j, s)
	}
	if err == nil && (j.Action == Switch || j.Action == Finish) {
		err = checkWriters(ctx, j, p, shared)
	}
	if err != nil {
		return err
	}
	return writeProxyStages(j, s)
}

func selectBehindProxy(ctx context.Context, j job, s *Script) error {
	hints, err := readHints(s.inventory, j.Request)
	if err == nil {
		s.selection, err = selectKeys(s.inventory, j.Request, s.catalog.Tables)
	}
	if err != nil {
		return err
	}
	s.selection, err = s.refine(func(k Key) (Key, error) {
		among, err := amongSnowflakes(ctx, s.Session, k)
		switch closes := j.Action == Switch || j.Action == Finish; {
		case err != nil:
			return k, err
		case k.Obstacle != "":
			return k, ineligible(k.Obstacle)
		case j.tooHigh[k.name()] != "":
			return k, ineligible(j.tooHigh[k.name()])
		case among && !closes && (j.Action != Prepare || !k.Table.Fenced):
			return k, ineligiblef("its sequence %s stands at %d, among the snowflakes, and would repeat them: "+
				"keep it closed, or close it with `gormflake migrate switch`", k.Counter.Name, k.Counter.Next)
		case closes && k.From == journal.Legacy && !among:
			return k, ineligible("it is at the stage legacy: run `gormflake migrate prepare`, " +
				"deploy the code with the plugin, and then switch")
		case j.Action == Rollback && k.Counter == nil:
			return k, ineligible("it has no sequence to go back to: give it one in the VSchema, " +
				"which starts above its small keys and far below its snowflakes")
		case j.Action == Rollback || closes && k.takesSnowflakes():
			return k, nil
		}
		return withReferences(ctx, s.inventory, k, hints)
	})
	return err
}

// amongSnowflakes reports whether a counter stands where a MoveTables sets it up for a table that has snowflakes.
func amongSnowflakes(ctx context.Context, s *engine.Session, k Key) (bool, error) {
	if k.Counter == nil || k.Counter.Kind != schema.External {
		return false, nil
	}
	own, err := readOwnSpace(ctx, s)
	return own.Sealed && k.Counter.Next >= firstID(own.layout, time.Now())/2, err
}

// checkWide refuses narrow columns, with the SQL that widens them. --skip-ref is
// not remembered without a journal, so a switch takes --force in its place.
func checkWide(ctx context.Context, j job, s *Script) error {
	g := &engine.Group{Catalog: s.catalog}
	var narrow []*schema.Column
	for _, k := range s.Keys {
		for _, c := range k.holders() {
			if c.Wide || c.Kind != schema.Integer || slices.Contains(narrow, c) || j.Force && c != k.Column {
				continue
			}
			if c.Table.Outside != "" {
				return fmt.Errorf("%s may hold the IDs of %s, and %s, or rule it out with --skip-ref",
					c, k.name(), c.Table.Outside)
			}
			narrow = append(narrow, c)
			g.Retypes = append(g.Retypes, engine.Retype{ColumnName: c.FullName(), Type: s.Engine.WideType(c)})
			if !slices.Contains(g.Tables, c.Table) {
				g.Tables = append(g.Tables, c.Table)
			}
		}
	}
	if narrow == nil {
		return nil
	}
	proposal, err := s.Engine.PlanBlocking(ctx, g)
	if err != nil {
		return err
	}
	escape := "--skip-ref rules out a column that holds no ID"
	if j.Action == Switch || j.Action == Finish {
		escape = "`switch --force` passes over columns that hold no ID"
	}
	step := proposal.Steps[0]
	return fmt.Errorf("a snowflake does not fit %s, so nothing was changed. %s:\n\n%s;\n\n%s. Through vtgate, "+
		"references are found by their names and foreign keys: `gormflake migrate plan --widen-only` on a "+
		"shard's own MySQL also finds them by their values", engine.List(narrow), step.ByHand,
		strings.Join(step.SQL, ";\n"), escape)
}

// writeProxySpace is writeSpace, and creates the table through which a switch asks the processes.
func writeProxySpace(ctx context.Context, j job, s *Script) (shared sharedSpace, err error) {
	var home lease.Store
	if j.store != nil {
		home = j.store.Store
	}
	own, steps, err := s.Engine.(engine.Proxy).PlanStore(ctx, home)
	if err != nil {
		return shared, err
	}
	s.store = own
	if own == home {
		j.store = nil
	}
	s.add(steps...)
	shared, err = writeSpace(ctx, j, s.plan)
	if err != nil || j.Action != Prepare {
		return shared, err
	}
	exists := false
	if len(steps) == 0 {
		exists, err = writers.Exists(ctx, s.Pool)
	}
	if !exists {
		s.add(engine.Step{Summary: "Create " + writers.Table, Locks: "nothing",
			Run: func(ctx context.Context) error { return writers.Create(ctx, s.Pool) }})
	}
	return shared, err
}

func writeProxyStages(j job, s *Script) error {
	var closed []schema.Name
	written := map[string]bool{}
	for _, k := range s.Keys {
		to := proxyStages[j.Action]
		if k.Counter == nil || j.Action == Prepare && k.takesSnowflakes() || j.Action == Switch && k.Table.Fenced {
			continue
		}
		for _, t := range s.catalog.Tables {
			other := refs.KeyOf(t)
			if other != nil && other.Counter != nil && other.Counter.Name == k.Counter.Name && !s.has(t) {
				return fmt.Errorf("%s shares the sequence %s with %s: name both tables, or give one a sequence "+
					"of its own", k.name(), k.Counter.Name, t.Name)
			}
		}
		if !k.Table.Fenced && (to == journal.Switched || to == journal.Finished) {
			closed = append(closed, k.name())
		}
		k.record.Stage = to
		s.records[k.name()] = k.record
		if step := s.Engine.(engine.Proxy).PlanStage(k.Column, to); len(step.SQL) > 0 && !written[k.Counter.Name] {
			s.add(step)
			written[k.Counter.Name] = true
		}
	}
	s.plan.warn(about(hazard.OldWritersFail, closed, "From the switch on, an insert into %s that gives no ID fails, "+
		"unless it goes through gormflake. So does one into any table of another keyspace that shares its sequence. "+
		"If you have forgotten a writer, `gormflake migrate apply` lets it in again in a moment."))
	return nil
}

// checkReadable refuses the status of a table whose rows are out of a proxy's reach.
func checkReadable(inv *inventory, k Key) error {
	if _, proxy := inv.Engine.(engine.Proxy); proxy && k.Table.Outside != "" {
		return fmt.Errorf("%s has no stage: %s", k.name(), k.Table.Outside)
	}
	return nil
}

// proxyDrift is findDrift behind a proxy.
func proxyDrift(ctx context.Context, inv *inventory, k Key) ([]string, error) {
	among, err := amongSnowflakes(ctx, inv.Session, k)
	switch {
	case k.Obstacle != "":
		return []string{k.Obstacle}, err
	case among && !k.Table.Fenced:
		return []string{"its sequence counts among the snowflakes, and can repeat them: run switch"}, err
	case k.From != journal.Legacy && !k.Wide:
		return []string{"its key is narrow again: run prepare"}, err
	}
	return nil, err
}

// checkNotAShard refuses, on a shard's own MySQL, a key that its proxy may fill. No fence there would stop that.
// A key with auto-increment may have a sequence as well, of which the MySQL knows nothing, so that is a warning.
func checkNotAShard(ctx context.Context, j job, s *Script) error {
	if len(s.Keys) == 0 || j.WidenOnly || j.Action == Rollback {
		return nil
	}
	behind, err := s.Dialect.BehindVitess(ctx, s.Conn)
	if !behind {
		return err
	}
	var counted []schema.Name
	for _, k := range s.Keys {
		switch {
		case k.Counter == nil && !k.takesSnowflakes():
			return fmt.Errorf("this MySQL serves Vitess, and %s has no auto-increment, so its keys may come from a "+
				"sequence that only vtgate shows: give the DSN of the keyspace on vtgate, or leave that table out. "+
				"See docs/vitess.md", k.name())
		case k.Counter != nil:
			counted = append(counted, k.name())
		}
	}
	s.plan.warn(about(hazard.UnseenSequence, counted, "This MySQL serves Vitess, and cannot see the VSchema. If that "+
		"gives %s a sequence, the sequence stays open for old writers: run `prepare` and `switch` through vtgate "+
		"instead. If this MySQL is one of several shards, do so in any case."))
	return nil
}
