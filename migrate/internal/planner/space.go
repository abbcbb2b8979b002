package planner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/journal"
	"github.com/gormflake/gormflake/internal/ptr"
	"github.com/gormflake/gormflake/internal/space"
	"github.com/gormflake/gormflake/lease/sqllease"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/hazard"
	"github.com/gormflake/gormflake/migrate/internal/schema"
	"github.com/gormflake/gormflake/snowflake"
)

// sharedSpace is the ID space that the databases will share.
type sharedSpace struct {
	// survey is the records as they were when the plan was made.
	survey *space.Survey
	layout snowflake.Layout
	now    time.Time // by the home's clock
	sealed bool
	// handedOut is the highest slice that may have rows already.
	handedOut int
	// reach is the highest key that new IDs are above without a change of layout.
	reach  int64
	slices map[*engine.Session]int
	// floors is each table's highest legacy key, in any database.
	floors map[schema.Name]int64
}

// today returns the lowest snowflake of this moment.
func (s sharedSpace) today() int64 { return firstID(s.layout, s.now) }

func (s sharedSpace) floor() (floor int64) {
	for _, f := range s.floors {
		floor = max(floor, f)
	}
	return floor
}

// surveySpace reads the databases' records of their ID space.
func surveySpace(ctx context.Context, j job, p *Plan) (*space.Survey, error) {
	var nodes []space.Node
	err := p.each(func(s *Script) error {
		store, err := s.store, error(nil)
		if store == nil {
			store, err = sqllease.New(ctx, s.Pool)
		}
		nodes = append(nodes, space.Node{Name: s.Name, Store: store})
		return err
	})
	if err != nil {
		return nil, err
	}
	return space.Inspect(ctx, nodes, j.store)
}

// openSpace returns the recorded ID space or a new one, as it is before any key is measured.
func openSpace(ctx context.Context, survey *space.Survey, layout *snowflake.Layout) (sharedSpace, error) {
	s := sharedSpace{
		layout: *cmp.Or(layout, survey.Layout, ptr.To(snowflake.Default())), sealed: survey.Sealed, survey: survey,
		slices: map[*engine.Session]int{}, floors: map[schema.Name]int64{},
	}
	if survey.Sealed && s.layout.String() != survey.Layout.String() {
		_, err := survey.Plan(s.layout, 0)
		return s, err
	}
	home, err := survey.Home.Store.Space(ctx)
	if err == nil {
		s.now, err = survey.Home.Store.Now(ctx)
	}
	if err != nil {
		return s, fmt.Errorf("%s: %w", survey.Home.Name, err)
	}
	if s.now.UnixMilli() < s.layout.EpochMillis || !s.now.Before(s.layout.End()) {
		return s, fmt.Errorf("the layout %s covers %s to %s, and so not today: choose another epoch",
			s.layout, day(time.UnixMilli(s.layout.EpochMillis)), day(s.layout.End()))
	}
	s.handedOut, s.reach = max(1, home.Slices), reach(survey, s.layout, s.now)
	return s, nil
}

// writeSpace adds the step that gathers the databases into one ID space above all their keys.
func writeSpace(ctx context.Context, j job, p *Plan) (sharedSpace, error) {
	survey, err := surveySpace(ctx, j, p)
	if err != nil {
		return sharedSpace{}, err
	}
	if j.Action == Prepare && survey.Layout == nil && j.Layout == nil {
		return sharedSpace{}, ErrNoLayout
	}
	shared, err := openSpace(ctx, survey, j.Layout)
	if err != nil {
		return shared, err
	}
	newcomers := false
	for i, s := range p.Scripts {
		own := survey.Record(i)
		shared.handedOut = max(shared.handedOut, own.Slices, own.Slice)
		newcomers = newcomers || slices.ContainsFunc(s.Keys, j.isNewcomer)
	}
	reslice, err := findReslices(ctx, j, p, shared)
	if err != nil {
		return shared, err
	}
	shared, err = raiseAboveKeys(ctx, j, p, shared)
	if err != nil {
		return shared, err
	}
	if !survey.Sealed && survey.Floor > max(shared.floor(), shared.today()) {
		return shared, fmt.Errorf("the layout %s issues below the ID space's floor, %d, today: leave the layout out",
			shared.layout, survey.Floor)
	}
	planned, err := survey.Plan(shared.layout, shared.floor(), reslice...)
	if err != nil {
		return shared, err
	}
	for i, s := range p.Scripts {
		shared.slices[s.Session] = planned.Slices[i]
	}
	p.Layout = &shared.layout
	p.decide(shared.layout, planned.Slices)
	step := engine.Step{Summary: "Check that the ID space's floor is above every key", Locks: "nothing"}
	step.Run = func(ctx context.Context) error { return recordSpace(ctx, j, p, shared, planned.Slices, reslice) }
	if len(planned.Changes) > 0 {
		step.Summary = strings.ReplaceAll("Record the ID space: "+strings.Join(planned.Changes, ". "),
			"the layout "+snowflake.Default().String(), "the default layout")
	}
	if len(planned.Changes) > 0 || newcomers {
		p.Steps = append(p.Steps, step)
	}
	return shared, nil
}

// isNewcomer reports whether the floor has to be raised above a table. A prepared
// table goes on counting, and is measured again only when it leaves that stage.
func (j job) isNewcomer(k Key) bool {
	return !k.takesSnowflakes() && (k.From != journal.Prepared || j.Action != Prepare)
}

// raiseAboveKeys returns the space with its floors, and with an earlier epoch if
// the highest key needs that. It also puts each table's floor into its key.
func raiseAboveKeys(ctx context.Context, j job, p *Plan, shared sharedSpace) (sharedSpace, error) {
	var top Key
	var highest int64
	err := p.each(func(s *Script) (err error) {
		rows := readTops(ctx, s.rows(), s.Keys)
		s.selection, err = s.refine(func(k Key) (Key, error) {
			n, err := highestKey(ctx, rows, k, shared)
			// The space's own IDs need no floor, or every run would raise it.
			if j.isNewcomer(k) || k.takesSnowflakes() && n > shared.reach && !shared.sealed {
				k.record.Floor = n
			}
			shared.floors[k.name()] = max(shared.floors[k.name()], k.record.Floor)
			if n > highest && (j.isNewcomer(k) || k.takesSnowflakes()) {
				top, highest = k, n
			}
			return k, err
		})
		return err
	})
	if err != nil {
		return shared, err
	}
	if highest > shared.reach && shared.sealed { // generators went on issuing while the tables were read
		later, err := surveySpace(ctx, j, p)
		if err != nil {
			return shared, err
		}
		now := shared.now
		if top.takesSnowflakes() { // gormflake_next() has no ceiling, and follows its own server's clock
			now, err = later.Home.Store.Now(ctx)
			if err != nil {
				return shared, err
			}
			now = now.Add(shared.layout.Tick + time.Minute)
		}
		shared.reach = reach(later, shared.layout, now)
	}
	if highest > shared.reach {
		var warning string
		shared.layout, warning, err = layoutAbove(top, highest, shared, j.Layout != nil)
		p.warn(hazard.EarlierEpoch.On("", warning))
	}
	return shared, err
}

// highestKey returns the highest key that a table has had, outside the legacy band.
func highestKey(ctx context.Context, rows tops, k Key, shared sharedSpace) (int64, error) {
	lo, hi := shared.layout.Band()
	if k.takesSnowflakes() {
		return rows.highestOutside(ctx, k.Column, lo, hi)
	}
	// In a table that is new to the space, a key beyond the slices in use is not of our making.
	_, hi = space.Band(shared.layout, shared.handedOut)
	highest, err := rows.highestOutside(ctx, k.Column, lo, hi)
	// A counter remembers deleted rows, whose IDs may live on elsewhere.
	if c := k.Counter; c != nil && (c.Next < lo || c.Next > hi) {
		highest = max(highest, c.Next-1)
	}
	return highest, err
}

// recordSpace runs the step. It measures the tables that are new to the space
// again, because the widening may have taken hours.
func recordSpace(ctx context.Context, j job, p *Plan, shared sharedSpace, planned, reslice []int) error {
	shared.floors = maps.Clone(shared.floors)
	err := p.each(func(s *Script) error {
		newcomers := slices.DeleteFunc(slices.Clone(s.Keys), func(k Key) bool { return !j.isNewcomer(k) })
		rows := readTops(ctx, s.rows(), newcomers)
		for _, k := range newcomers {
			highest, err := highestKey(ctx, rows, k, shared)
			if err != nil {
				return err
			}
			shared.floors[k.name()] = max(shared.floors[k.name()], highest)
		}
		return nil
	})
	if err != nil {
		return err
	}
	survey, err := surveySpace(ctx, j, p)
	if err != nil {
		return err
	}
	now, err := survey.Home.Store.Now(ctx)
	if err != nil {
		return err
	}
	records, err := survey.Plan(shared.layout, shared.floor(), reslice...)
	if err != nil {
		return err
	}
	if !slices.Equal(records.Slices, planned) || shared.floor() > reach(survey, shared.layout, now) {
		return errors.New("the ID space or the highest key has changed since the plan was made")
	}
	return records.Apply(ctx)
}

// reach returns the highest key that new IDs are above without a change of layout.
func reach(survey *space.Survey, l snowflake.Layout, now time.Time) int64 {
	if !survey.Sealed {
		return firstID(l, now)
	}
	return max(survey.Floor, firstID(l, time.UnixMilli(max(survey.Ceiling, now.UnixMilli()))))
}

// firstID returns the lowest ID of a time.
func firstID(l snowflake.Layout, t time.Time) int64 {
	id, _ := l.Range(t, t)
	return id
}

func day(t time.Time) string { return t.UTC().Format(time.DateOnly) }
