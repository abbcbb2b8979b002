package planner

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/internal/journal"
	"github.com/gormflake/gormflake/internal/space"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/hazard"
	"github.com/gormflake/gormflake/migrate/internal/rekey"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// planRekey gives band rows snowflakes. Each table is one job across all databases,
// because a reference in one can point to a row in another.
func planRekey(ctx context.Context, j job, p *Plan) error {
	if err := p.each(func(s *Script) error { return selectFenced(ctx, j, s) }); err != nil {
		return err
	}
	survey, err := surveyOneSpace(ctx, j, p)
	if err != nil {
		return err
	}
	p.Layout = survey.Layout
	names, err := rekeyOrder(j, p)
	if err != nil {
		return err
	}
	for i, name := range names {
		work := rekey.Job{
			Name: name, Layout: *p.Layout, Floor: survey.Floor, Home: survey.Home.Store, Anywhere: j.Force,
		}
		if err := writeRekey(ctx, j, p, work, names[:i]); err != nil {
			return err
		}
	}
	return nil
}

// selectFenced selects the keys with their references, and refuses those that an old writer can still reach.
func selectFenced(ctx context.Context, j job, s *Script) error {
	sel, err := selectKeys(s.inventory, j.Request, nil)
	if err != nil {
		return err
	}
	own, err := readOwnSpace(ctx, s.Session)
	if err != nil {
		return err
	}
	s.selection, err = sel.refine(func(k Key) (Key, error) {
		if k.From != journal.Switched && k.From != journal.Finished {
			return k, ineligiblef("it is at the stage %s, where old writers can still add rows: "+
				"once all writers use gormflake, run `gormflake migrate switch` or `finish`, and then rekey", k.From)
		}
		drift, err := findDrift(ctx, s.inventory, k, own)
		if err != nil {
			return k, err
		}
		if len(drift) > 0 {
			return k, ineligiblef("it has drifted: %s, and then rekey", drift[0])
		}
		k, err = withReferences(ctx, s.inventory, k, hints{})
		for i, r := range k.Refs {
			k.Refs[i].Holds = r.Holds && !r.Sampled
		}
		return k, err
	})
	return err
}

// surveyOneSpace refuses databases whose IDs do not all come from one home.
func surveyOneSpace(ctx context.Context, j job, p *Plan) (*space.Survey, error) {
	survey, err := surveySpace(ctx, j, p)
	if err != nil {
		return nil, err
	}
	if survey.Layout != nil {
		planned, err := survey.Plan(*survey.Layout, 0)
		if err != nil || len(planned.Changes) == 0 {
			return survey, err
		}
	}
	return nil, errors.New("the databases and the store are not one ID space, so new IDs could repeat: " +
		"run `gormflake migrate apply` with the same --dsn and --store and no table, and then rekey")
}

// writeRekey adds one table's steps, if it has band rows or references to rows that were rekeyed.
// earlier are the tables whose steps come first.
func writeRekey(ctx context.Context, j job, p *Plan, work rekey.Job, earlier []schema.Name) error {
	lo, hi := work.Layout.Band()
	var keys []*Key
	var rows, rekeyed int64
	err := p.each(func(s *Script) error {
		i := slices.IndexFunc(s.Keys, func(k Key) bool { return k.name() == work.Name })
		if i < 0 {
			return fmt.Errorf("it does not call the table %s: give the shards' tables the same names", work.Name)
		}
		n, err := s.rows().count(ctx, s.Keys[i].Column, lo, hi)
		if err != nil {
			return err
		}
		old, _, err := rekey.Highest(ctx, s.Session, work.Name, lo, hi)
		keys, rows, rekeyed = append(keys, &s.Keys[i]), rows+n, max(rekeyed, old)
		return err
	})
	if err != nil || rows == 0 && rekeyed == 0 {
		return err
	}
	for i, s := range p.Scripts {
		*keys[i], err = withBandHolders(ctx, s, *keys[i], keys)
		if err != nil {
			return s.Wrap(err)
		}
		targets, err := findTargets(ctx, s, *keys[i])
		if err != nil {
			return s.Wrap(err)
		}
		work.Shards = append(work.Shards, rekey.Shard{Session: s.Session, Key: keys[i].Column, Targets: targets})
	}
	if rows == 0 {
		if stale, err := work.Stale(ctx); err != nil || len(stale) == 0 {
			return err
		}
	}
	sharded := rows > 0 && work.Layout.ShardBits > 0
	for i, s := range p.Scripts {
		err := checkRekey(ctx, j, s, *keys[i], work.Shards[i].Targets)
		if err == nil && sharded {
			work.Shards[i], err = withShardKeys(ctx, j, s, *keys[i], work.Shards[i], earlier)
		}
		if err != nil {
			return s.Wrap(fmt.Errorf("cannot rekey %s: %w", work.Name, err))
		}
	}
	if sharded {
		// Earlier tables may yet change the shard keys. Move checks the rows' places once they have.
		early := work
		early.Anywhere = work.Anywhere || len(earlier) > 0
		if err := early.Check(ctx); err != nil {
			return fmt.Errorf("cannot rekey %s: %w", work.Name, err)
		}
	}
	if err := p.each(func(s *Script) error { return writeMappingTable(ctx, s) }); err != nil {
		return err
	}
	return writeMoves(ctx, p, work, rows)
}

func writeMappingTable(ctx context.Context, s *Script) error {
	const summary = "Create " + rekey.Table + ", for the old and new IDs"
	planned := func(step engine.Step) bool { return step.Session == s.Session && step.Summary == summary }
	exists, err := s.Dialect.HasTable(ctx, s.Conn, rekey.Table)
	if err == nil && !exists && !slices.ContainsFunc(s.plan.Steps, planned) {
		s.add(engine.Step{Summary: summary, Locks: "nothing", SQL: []string{rekey.Create(s.Dialect)}})
	}
	return err
}

func writeMoves(ctx context.Context, p *Plan, work rekey.Job, rows int64) error {
	locks := fmt.Sprintf("up to %d rows of %s at a time, with the rows that refer to them", rekey.BatchSize, work.Name)
	if rows > 0 {
		summary := fmt.Sprintf("Give snowflakes to %s of %s", engine.Count(rows, "band row"), work.Name)
		if key := work.Shards[0].ShardKey; key != nil {
			summary += ", with the shard bits of " + key.String()
		}
		p.Steps = append(p.Steps, engine.Step{Summary: summary, Locks: locks, Run: work.Move})
	}
	p.Steps = append(p.Steps, engine.Step{
		Summary: "Replace the old IDs of " + work.Name.String() + " that references still hold",
		Locks:   locks, Run: work.Sweep,
	})
	p.warn(hazard.Irreversible.On("",
		"The old IDs stop working, and no command brings them back. For links that have left the database, look "+
			"them up in "+rekey.Table+". Empty the caches that hold them: code that saves a row under its old ID "+
			"makes a second row. If an old ID reaches a column without a foreign key later, run rekey again."))
	home, err := work.Home.Space(ctx)
	if home.Slices > len(p.Scripts) {
		p.warn(hazard.OldIDsRemain.On("",
			fmt.Sprintf("The ID space has had up to %d databases, and this plan has %d. References in the others "+
				"keep the old IDs until you run rekey with all of them.", home.Slices, len(p.Scripts))))
	}
	return err
}

// findTargets returns the tables whose columns are set to the new IDs, parents first.
// Generated columns follow by themselves, and partitions are reached through their table.
func findTargets(ctx context.Context, s *Script, k Key) (targets []rekey.Target, err error) {
	columns, parents := map[schema.Name][]*schema.Column{}, graph{}
	var names []schema.Name
	for _, c := range k.holders() {
		names, columns[c.Table.Name] = append(names, c.Table.Name), append(columns[c.Table.Name], c)
	}
	for _, fk := range s.catalog.ForeignKeys {
		if slices.ContainsFunc(s.catalog.Pairs(fk), func(p [2]*schema.Column) bool {
			return slices.Contains(columns[fk.Table], p[0])
		}) {
			parents[fk.Table] = append(parents[fk.Table], fk.Parent)
		}
	}
	for _, name := range schema.ParentsFirst(names, func(n schema.Name) []schema.Name { return parents[n] }) {
		t := rekey.Target{Table: s.catalog.Table(name)}
		if t.Traits, err = readTraits(ctx, s, t.Table); err != nil {
			return nil, err
		}
		t.Columns = slices.DeleteFunc(columns[name], func(c *schema.Column) bool {
			return c.Generated != "" || slices.Contains(t.Traits[engine.Generated], c.Name)
		})
		if len(t.Columns) > 0 && !isPartition(s.catalog, t.Table) {
			targets = append(targets, t)
			s.plan.decide(t.Columns)
		}
	}
	return targets, nil
}

func isPartition(c *schema.Catalog, t *schema.Table) bool {
	return len(t.Parents) > 0 && c.Table(t.Parents[0]) != nil && c.Table(t.Parents[0]).Partitioned
}

// readTraits counts the triggers and indexes of a table's partitions as its own, and leaves gormflake's triggers out.
func readTraits(ctx context.Context, s *Script, t *schema.Table) (traits engine.Traits, err error) {
	err = s.Retry(ctx, []schema.Name{t.Name}, func() (err error) {
		traits, err = s.Engine.Traits(ctx, t)
		return err
	})
	if err != nil {
		return nil, err
	}
	for _, part := range s.catalog.Tables {
		if !t.Partitioned || !slices.Contains(part.Parents, t.Name) {
			continue
		}
		more, err := readTraits(ctx, s, part)
		if err != nil {
			return nil, err
		}
		for trait, names := range more {
			traits[trait] = append(traits[trait], names...)
		}
	}
	triggers := slices.DeleteFunc(traits[engine.Fires], schema.Own)
	traits[engine.Fires] = slices.Compact(slices.Sorted(slices.Values(triggers)))
	return traits, nil
}
