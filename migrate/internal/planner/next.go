package planner

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/internal/space"
	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/hazard"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// writeNextFunctions keeps each database's gormflake_next() on a worker of its own, which a
// clone lacks when it joins. With install, a database that has no such function gets one.
func writeNextFunctions(ctx context.Context, j job, p *Plan, shared sharedSpace, install bool) error {
	home := shared.survey.Home.Store
	record, err := home.Space(ctx)
	if err != nil {
		return err
	}
	if record.Role != lease.Home { // the reservations have yet to move there
		home = nil
	}
	return p.each(func(s *Script) error {
		installer, ok := s.Engine.(engine.NextInstaller)
		if !ok {
			return nil
		}
		own := shared.survey.Record(slices.Index(p.Scripts, s))
		own.Slice = shared.slices[s.Session]
		have, valid, err := readNextFunction(ctx, installer, home, own)
		if err != nil || have == nil && (!install || len(s.Keys) == 0) || valid && !install {
			return err
		}
		want := engine.NextFunction{Layout: shared.layout, Worker: 1, Floor: shared.floor()}
		if valid {
			want.Worker, want.Holder = have.Worker, have.Holder
		}
		step, err := installer.PlanNext(ctx, want)
		if shared.layout.DatacenterBits+shared.layout.MachineBits == 0 {
			err = space.ErrNoSpareWorker
		}
		if err != nil {
			return withoutNextFunction(s, err, have == nil || valid)
		}
		summary := "Reserve a worker for gormflake_next()" + s.where() + ", and install that function"
		if valid {
			summary = "Bring gormflake_next()" + s.where() + " up to date"
		}
		if len(step.SQL) > 0 || !valid {
			p.warn(step.Warning)
			p.Steps = append(p.Steps, engine.Step{
				Summary: summary,
				Locks:   "nothing",
				Run:     func(ctx context.Context) error { return s.Wrap(installNext(ctx, j, p, s, installer)) },
			})
		}
		return nil
	})
}

// withoutNextFunction turns a refusal of the function into a warning, if nothing depends on it.
func withoutNextFunction(s *Script, err error, harmless bool) error {
	if !harmless || !canGoOnWithout(s, err) {
		return fmt.Errorf("cannot install gormflake_next(): %w", err)
	}
	s.plan.warn(hazard.NoNextFunction.On("",
		"The SQL function gormflake_next() is not installed"+s.where()+": "+err.Error()+
			". The switch does not need it."))
	return nil
}

// canGoOnWithout reports whether err is a refusal of the function, and no fence will call it.
func canGoOnWithout(s *Script, err error) bool {
	needed := func(k Key) bool { return k.Counter != nil && k.Counter.Kind == schema.Sequence }
	refused := errors.As(err, new(engine.Unsupported)) || errors.Is(err, space.ErrNoSpareWorker)
	return refused && !slices.ContainsFunc(s.Keys, needed)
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
	if err != nil {
		return err
	}
	if valid {
		want.Worker = have.Worker
	} else {
		want, err = withNewWorker(ctx, home, want)
	}
	var step engine.Step
	if err == nil {
		step, err = installer.PlanNext(ctx, want)
	}
	if err == nil {
		err = s.Run(ctx, step)
	}
	if (have == nil || valid) && canGoOnWithout(s, err) {
		s.Note("gormflake_next() is not installed: " + err.Error())
		return nil
	}
	return err
}

// withNewWorker reserves a worker. It raises the floor too, because the
// database's clock may be behind that of the worker's last generator.
func withNewWorker(ctx context.Context, home lease.Store, f engine.NextFunction) (_ engine.NextFunction, err error) {
	f.Worker, err = space.Reserve(ctx, home, f.Layout, f.Holder)
	if err != nil {
		return f, err
	}
	now, err := home.Now(ctx)
	f.Floor = max(f.Floor, firstID(f.Layout, now.Add(-f.Layout.Tick)))
	return f, err
}
