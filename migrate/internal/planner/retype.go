package planner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/hazard"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// From either size on, a blocking copy holds its locks for about a second or more.
const (
	largeRows  = 100_000
	largeBytes = 64 << 20
)

const errNoOnlinePath = engine.Unsupported("this engine has no online path")

// Group is how some tables change together. Package migrate documents the fields.
type Group struct {
	Tables           []string
	Mode             Mode
	Reason           string
	Rows, ExtraBytes int64
	LogBytes         int64
	Duration         time.Duration
}

// writeRetypes adds the steps that give columns their types, and that finish the works.
func writeRetypes(ctx context.Context, s *Script, request Request, works []*engine.Work, want targets) error {
	var current []*engine.Work
	for _, work := range works {
		if !outdated(s.catalog, work, want) {
			current = append(current, work)
			continue
		}
		s.plan.warn(hazard.New(hazard.StartsOver, work.Tables,
			"The schema has changed since the copy of "+engine.List(work.Tables)+
				" began, so the copy starts over."))
		if err := writeAbort(ctx, s, work); err != nil {
			return err
		}
	}
	groups, err := findGroups(s.catalog, current, want)
	for i := 0; i < len(groups) && err == nil; i++ {
		err = writeGroup(ctx, s, request, groups[i])
	}
	return err
}

// writeGroup adds a group's steps, between the writing and the deleting of its work record.
func writeGroup(ctx context.Context, s *Script, request Request, g *engine.Group) error {
	names := g.Names()
	inGroup := func(n schema.Name) bool { return slices.Contains(names, n) }
	var replaced []string
	for _, old := range s.journal.Works {
		if !old.Online && slices.ContainsFunc(old.Tables, inGroup) {
			replaced = append(replaced, old.Row().Delete(s.Dialect))
		}
	}
	p, chosen, err := propose(ctx, s.Engine, request, g, len(replaced) > 0)
	if err != nil {
		return err
	}
	work := &engine.Work{
		Name: g.Name(), Online: chosen.Mode == Online, Tables: names, Retypes: g.Retypes,
		Drops: p.Drops, State: p.State,
	}
	if work.Online || len(work.Drops)+len(replaced) > 0 {
		if g.Resume == nil {
			replaced = append(replaced, work.Row().Put(s.Dialect))
			s.addJournalStep("Record what is about to change in "+engine.List(names), replaced...)
		}
		if len(p.Steps) == 0 {
			p.Steps = []engine.Step{{Summary: "Record that " + engine.List(names) + " are done", Locks: "nothing"}}
		}
		last := &p.Steps[len(p.Steps)-1]
		last.Journal = append(last.Journal, work.Row().Delete(s.Dialect))
	}
	for _, name := range names {
		chosen.Tables = append(chosen.Tables, name.String())
	}
	chosen.ExtraBytes, chosen.LogBytes, chosen.Duration = p.ExtraBytes, p.LogBytes, p.Duration
	s.add(p.Steps...)
	s.altered, s.Missing = append(s.altered, names...), append(s.Missing, p.Missing...)
	s.Groups = append(s.Groups, chosen)
	s.plan.warn(p.Warnings...)
	s.plan.decide(chosen.Mode, retypesDecision(g.Retypes))
	return nil
}

// chooseMode says how a group should change, and why. begun means that a blocking run was cut off.
func chooseMode(request Request, g *engine.Group, begun bool) (Mode, string) {
	switch rows, bytes := g.Size(); {
	case g.Resume != nil:
		return Online, "an interrupted run began so"
	case begun:
		return Blocking, "an interrupted run began so"
	case request.Action == Rollback:
		return Blocking, "a rollback always is"
	case request.Mode == Blocking || request.Mode == Online:
		return request.Mode, "as asked"
	case rows >= largeRows || bytes >= largeBytes:
		return Online, "a locked copy of this size would stall the application"
	}
	return Blocking, "at this size the locks are brief"
}

// propose asks the engine for a group's steps, and falls back to locks where the user has left it the choice.
func propose(ctx context.Context, e engine.Engine, request Request, g *engine.Group, begun bool) (
	p *engine.Proposal, chosen Group, err error,
) {
	tables := engine.List(g.Names())
	chosen.Rows, _ = g.Size()
	chosen.Mode, chosen.Reason = chooseMode(request, g, begun)
	if g.Resume != nil && request.Mode == Blocking {
		return nil, chosen, fmt.Errorf("an online widening of %s has not finished: "+
			"leave --mode out to go on with it, or roll it back first", tables)
	}
	if request.Action == Rollback { // a widening has checked this for each key
		if err := engine.CheckRecomputed(ctx, e, g.Columns(), false); err != nil {
			return nil, chosen, err
		}
	}
	if chosen.Mode == Blocking {
		p, err = e.PlanBlocking(ctx, g)
		return p, chosen, err
	}
	err = errNoOnlinePath
	if online, ok := e.(engine.Online); ok {
		p, err = online.PlanOnline(ctx, g)
	}
	if err == nil && g.Resume == nil {
		err = engine.CheckRecomputed(ctx, e, g.Columns(), true)
	}
	var changed engine.Recomputed
	if errors.As(err, &changed) {
		err = engine.Unsupported(changed)
	}
	var why engine.Unsupported
	unprivileged := errors.As(err, new(engine.Unprivileged))
	switch {
	case !errors.As(err, &why):
		return p, chosen, err
	case g.Resume != nil:
		return nil, chosen, fmt.Errorf("the online widening of %s cannot go on: %w; roll it back", tables, err)
	case unprivileged && (request.Mode == Online || request.Action == Prepare):
		return nil, chosen, fmt.Errorf("cannot widen %s online: %w; grant that, or use --mode blocking at a quiet time",
			tables, err)
	case request.Mode == Online:
		return nil, chosen, fmt.Errorf("cannot widen %s online: %w; use --mode blocking at a quiet time", tables, err)
	}
	chosen.Mode, chosen.Reason = Blocking, "online is not possible: "+string(why)
	p, err = e.PlanBlocking(ctx, g)
	if err == nil {
		warning := fmt.Sprintf("%s cannot be widened online: %s. The application "+
			"cannot use them until about %d rows are copied, so choose a quiet time.", tables, why, chosen.Rows)
		kind := hazard.LongLock
		if unprivileged {
			kind, warning = hazard.LockedForPrivilege, hazard.LockedForPrivilege.Headline+". "+warning
		}
		p.Warnings = slices.Insert(p.Warnings, 0, hazard.New(kind, g.Names(), warning))
	}
	return p, chosen, err
}
