package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/space"
	"github.com/gormflake/gormflake/lease/sqllease"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
	"github.com/gormflake/gormflake/snowflake"
)

// spacePlan is the ID space that the databases will share.
type spacePlan struct {
	layout snowflake.Layout
	now    time.Time // by the home's clock
	// handedOut is the highest slice that may have rows already.
	handedOut int
	reach     int64
	sealed    bool
	slices    []int // by database
	// floors is each table's highest legacy key, in any database.
	floors map[schema.Name]int64
}

// survey reads the databases' records of their ID space.
func (j *job) survey(ctx context.Context) (*space.Survey, error) {
	var nodes []space.Node
	for _, d := range j.databases {
		store, err := sqllease.New(ctx, d.Pool)
		if err != nil {
			return nil, d.wrap(err)
		}
		nodes = append(nodes, space.Node{Name: d.name, Store: store})
	}
	if j.Store == nil {
		return space.Inspect(ctx, nodes, nil)
	}
	return space.Inspect(ctx, nodes, &space.Node{Name: cmp.Or(j.StoreName, "the given store"), Store: j.Store})
}

// planSpace adds the step that gathers the databases into one ID space above all their keys.
func (j *job) planSpace(ctx context.Context) (*spacePlan, error) {
	survey, err := j.survey(ctx)
	if err != nil {
		return nil, err
	}
	s := &spacePlan{layout: *cmp.Or(j.request.Layout, survey.Layout, new(snowflake.Default())), handedOut: 1, sealed: survey.Sealed}
	if survey.Sealed && s.layout.String() != survey.Layout.String() {
		_, err := survey.Plan(s.layout, 0)
		return nil, err
	}
	home, err := survey.Home.Store.Space(ctx)
	if err == nil {
		s.now, err = survey.Home.Store.Now(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", survey.Home.Name, err)
	}
	if s.now.UnixMilli() < s.layout.EpochMillis || !s.now.Before(s.layout.End()) {
		return nil, fmt.Errorf("the layout %s covers %s to %s, and so not today: choose another epoch",
			s.layout, day(time.UnixMilli(s.layout.EpochMillis)), day(s.layout.End()))
	}
	var reslice []int
	for i, d := range j.databases {
		own := survey.Record(i)
		s.handedOut = max(s.handedOut, home.Slices, own.Slices, own.Slice)
		if own.Slice != 0 && d.outgrows(s.layout, own.Slice) {
			reslice = append(reslice, i)
		}
	}
	s.reach = reach(survey, s.layout, s.now)
	top, err := j.measure(ctx, s)
	if err != nil {
		return nil, err
	}
	if top != nil && top.highest > s.reach && survey.Sealed { // generators went on issuing while the tables were read
		later, err := j.survey(ctx)
		if err != nil {
			return nil, err
		}
		s.reach = reach(later, s.layout, s.now)
	}
	if top != nil && top.highest > s.reach {
		if err := j.clear(s, top); err != nil {
			return nil, err
		}
	}
	if !survey.Sealed && survey.Floor > max(s.floor(), firstID(s.layout, s.now)) {
		return nil, fmt.Errorf("the layout %s issues below the ID space's floor, %d, today: leave the layout out", s.layout, survey.Floor)
	}
	plan, err := survey.Plan(s.layout, s.floor(), reslice...)
	if err != nil {
		return nil, err
	}
	s.slices = plan.Slices
	j.decide(s.layout, s.slices)
	if len(plan.Changes) > 0 || slices.ContainsFunc(j.databases, (*database).hasNewcomers) {
		summary := "Check that the ID space's floor is above every key"
		if len(plan.Changes) > 0 {
			summary = "Record the ID space: " + strings.Join(plan.Changes, ". ")
			summary = strings.ReplaceAll(summary, "the layout "+snowflake.Default().String(), "the default layout")
		}
		j.steps = append(j.steps, boundStep{Step: engine.Step{
			Summary: summary, Locks: "nothing", Run: func(ctx context.Context) error { return j.writeSpace(ctx, s, reslice) },
		}})
	}
	return s, nil
}

// writeSpace looks again first, because the widening may have taken hours.
func (j *job) writeSpace(ctx context.Context, s *spacePlan, reslice []int) error {
	if _, err := j.measure(ctx, s); err != nil {
		return err
	}
	survey, err := j.survey(ctx)
	if err != nil {
		return err
	}
	now, err := survey.Home.Store.Now(ctx)
	if err != nil {
		return err
	}
	plan, err := survey.Plan(s.layout, s.floor(), reslice...)
	if err != nil {
		return err
	}
	if !slices.Equal(plan.Slices, s.slices) || s.floor() > reach(survey, s.layout, now) {
		return errors.New("the ID space or the highest key has changed since the plan was made")
	}
	return plan.Apply(ctx)
}

func (d *database) hasNewcomers() bool {
	return slices.ContainsFunc(d.keys, func(k *key) bool { return !k.from.takesSnowflakes() })
}

// outgrows reports whether a row from another shard has dragged a counter past the database's slice.
func (d *database) outgrows(layout snowflake.Layout, slice int) bool {
	_, hi := space.Band(layout, slice)
	return slices.ContainsFunc(d.keys, func(k *key) bool { return k.Counter != nil && k.Counter.Kind == schema.Dragged && k.Counter.Next > hi })
}

// measure sets each key's highest value and s.floors, and returns the key with the highest of all.
// A second call looks only at the tables that are new to the space.
func (j *job) measure(ctx context.Context, s *spacePlan) (top *key, err error) {
	again := s.floors != nil
	if !again {
		s.floors = map[schema.Name]int64{}
	}
	lo, end := s.layout.Band()
	_, handedOut := space.Band(s.layout, s.handedOut)
	err = j.each(func(d *database) (err error) {
		for _, k := range d.keys {
			if k.from.takesSnowflakes() && again {
				continue
			}
			hi := handedOut // in a table that is new to the space, a key beyond that is not of our making
			if k.from.takesSnowflakes() {
				hi = end
			}
			if k.highest, err = d.highestOutside(ctx, k.Column, lo, hi); err != nil {
				return err
			}
			// A counter remembers deleted rows, whose IDs may live on elsewhere.
			if c := k.Counter; c != nil && !k.from.takesSnowflakes() && (c.Next < lo || c.Next > hi) {
				k.highest = max(k.highest, c.Next-1)
			}
			// The space's own IDs need no floor, or every run would raise it.
			if !k.from.takesSnowflakes() || k.highest > s.reach && !s.sealed {
				k.record.Floor = k.highest
			}
			s.floors[k.name()] = max(s.floors[k.name()], k.record.Floor)
			if top == nil || k.highest > top.highest {
				top = k
			}
		}
		return nil
	})
	return top, err
}

func (s *spacePlan) floor() (floor int64) {
	for _, f := range s.floors {
		floor = max(floor, f)
	}
	return floor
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
