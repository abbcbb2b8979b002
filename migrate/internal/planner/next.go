package planner

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/internal/space"
	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// writeNextFunctions keeps each database's gormflake_next() on a worker of its own, which a
// clone lacks when it joins. With install, a database that has no such function gets one.
func writeNextFunctions(ctx context.Context, j job, p *Plan, shared sharedSpace, install bool) error {
	survey, err := surveySpace(ctx, j, p)
	if err != nil {
		return err
	}
	return p.each(func(s *Script) error {
		installer, ok := s.Engine.(engine.NextInstaller)
		if !ok {
			return nil
		}
		own := survey.Record(slices.Index(p.Scripts, s))
		own.Slice = shared.slices[s.Session]
		have, valid, err := readNextFunction(ctx, installer, survey.Home.Store, own)
		if err != nil || have == nil && (!install || len(s.Keys) == 0) || valid && !install {
			return err
		}
		want := engine.NextFunction{Layout: shared.layout, Worker: 1, Floor: shared.floor()}
		if valid {
			want.Worker, want.Holder = have.Worker, have.Holder
		}
		step, err := installer.PlanNext(ctx, want)
		if shared.layout.DatacenterBits+shared.layout.MachineBits == 0 {
			err = engine.Unsupported(space.ErrNoSpareWorker.Error())
		}
		if err != nil {
			return withoutNextFunction(s, err, have == nil || valid)
		}
		if len(step.SQL) > 0 || !valid {
			p.Steps = append(p.Steps, engine.Step{
				Summary: "Reserve a worker for gormflake_next()" + s.where() + ", and install that function",
				Locks:   "nothing",
				Run:     func(ctx context.Context) error { return s.Wrap(installNext(ctx, j, p, s, installer)) },
			})
		}
		return nil
	})
}

// withoutNextFunction turns a refusal of the function into a warning, if nothing depends on it.
func withoutNextFunction(s *Script, err error, harmless bool) error {
	var why engine.Unsupported
	needed := func(k Key) bool { return k.Counter != nil && k.Counter.Kind == schema.Sequence }
	if !errors.As(err, &why) || !harmless || slices.ContainsFunc(s.Keys, needed) {
		return fmt.Errorf("cannot install gormflake_next(): %w", err)
	}
	s.plan.warn("The SQL function gormflake_next() is not installed" + s.where() + ": " + string(why) +
		". The switch does not need it.")
	return nil
}

// readNextFunction returns the function's settings, if it has any, and whether their worker is this database's.
func readNextFunction(ctx context.Context, installer engine.NextInstaller, home lease.Store, own lease.Space) (
	have *engine.NextFunction, valid bool, err error,
) {
	have, err = installer.ReadNext(ctx)
	if have == nil || err != nil || have.Holder != space.FunctionHolder(own) {
		return have, false, err
	}
	if home == nil {
		return have, true, nil
	}
	valid, err = space.StillReserved(ctx, home, have.Worker, have.Holder)
	return have, valid, err
}

// installNext runs the step. The worker is chosen only now, because generators come and go.
func installNext(ctx context.Context, j job, p *Plan, s *Script, installer engine.NextInstaller) error {
	survey, err := surveySpace(ctx, j, p)
	if err != nil {
		return err
	}
	home, own := survey.Home.Store, survey.Record(slices.Index(p.Scripts, s))
	want := engine.NextFunction{Layout: *survey.Layout, Holder: space.FunctionHolder(own), Floor: survey.Floor}
	have, valid, err := readNextFunction(ctx, installer, home, own)
	switch {
	case err != nil:
	case valid:
		want.Worker = have.Worker
	default:
		want.Worker, err = space.Reserve(ctx, home, want.Layout, want.Holder)
	}
	if err != nil {
		return err
	}
	if !valid { // this database's clock may be behind the worker's last generator
		now, err := home.Now(ctx)
		if err != nil {
			return err
		}
		want.Floor = max(want.Floor, firstID(want.Layout, now.Add(-want.Layout.Tick)))
	}
	step, err := installer.PlanNext(ctx, want)
	if err == nil {
		err = s.Run(ctx, step)
	}
	var why engine.Unsupported
	if errors.As(err, &why) && have == nil && withoutNextFunction(s, err, true) == nil {
		s.Note("gormflake_next() is not installed: " + string(why))
		return nil
	}
	return err
}
