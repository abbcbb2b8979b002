package space_test

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/space"
	"github.com/gormflake/gormflake/internal/testlease"
	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/snowflake"
)

func fresh(name string) space.Node { return space.Node{Name: name, Store: lease.NewMemory()} }

func clone(t *testing.T, from space.Node, name string) space.Node {
	return space.Node{Name: name, Store: testlease.Clone(t, from.Store)}
}

func record(t *testing.T, n space.Node) lease.Space {
	s, err := n.Store.Space(t.Context())
	require.NoError(t, err)
	return s
}

func unite(ctx context.Context, floor int64, home *space.Node, databases ...space.Node) (*space.Plan, error) {
	survey, err := space.Inspect(ctx, databases, home)
	if err != nil {
		return nil, err
	}
	layout := snowflake.Default()
	if survey.Layout != nil {
		layout = *survey.Layout
	}
	plan, err := survey.Plan(layout, floor)
	if err != nil {
		return nil, err
	}
	return plan, plan.Apply(ctx)
}

// mustUnite returns the slices, and checks that a second run has nothing to do.
func mustUnite(t *testing.T, floor int64, home *space.Node, databases ...space.Node) []int {
	t.Helper()
	plan, err := unite(t.Context(), floor, home, databases...)
	require.NoError(t, err)
	again, err := unite(t.Context(), floor, home, databases...)
	require.NoError(t, err)
	require.Empty(t, again.Changes)
	require.Equal(t, plan.Slices, again.Slices)
	return plan.Slices
}

func generator(t *testing.T, n space.Node, options ...snowflake.Option) *snowflake.Generator {
	t.Helper()
	g, err := snowflake.New(t.Context(), n.Store, append(options, snowflake.WithLogger(slog.New(slog.DiscardHandler)))...)
	require.NoError(t, err)
	t.Cleanup(func() { _ = g.Close() })
	return g
}

func TestBandSlicesAreDisjoint(t *testing.T) {
	for _, l := range snowflake.Presets() {
		first, last := l.Band()
		previous := first - 1
		for slice := 1; slice <= space.MaxSlices; slice++ {
			lo, hi := space.Band(l, slice)
			require.Equal(t, previous+1, lo)
			require.Greater(t, hi-lo, int64(1e11))
			previous = hi
		}
		require.LessOrEqual(t, previous, last)
	}
}

func TestNewShardsShareOneSpace(t *testing.T) {
	a, b, c := fresh("a"), fresh("b"), fresh("c")
	assert.Equal(t, []int{1, 2}, mustUnite(t, 500, nil, a, b))
	assert.Equal(t, []int{3, 2, 1}, mustUnite(t, 100, nil, c, b, a))
	assert.Equal(t, int64(500), record(t, a).Floor)
	g := generator(t, a)
	for _, member := range []space.Node{b, c} {
		require.NoError(t, g.Join(t.Context(), member.Store))
		_, err := snowflake.New(t.Context(), member.Store)
		require.ErrorContains(t, err, "the leases are in a")
	}
	_, err := unite(t.Context(), 0, nil, b, c)
	require.ErrorContains(t, err, "leases are in a: add that with --store")
	_, err = unite(t.Context(), 0, &c, b)
	require.ErrorContains(t, err, "leases are in a")
}

func TestClonesGetSlicesOfTheirOwn(t *testing.T) {
	a, b, store := fresh("a"), fresh("b"), fresh("store")
	mustUnite(t, 0, nil, a, b)
	oldCopy := clone(t, a, "old copy")
	assert.Equal(t, []int{1, 3, 2, 4}, mustUnite(t, 0, nil, a, clone(t, a, "a2"), b, clone(t, b, "b2")))
	assert.Equal(t, []int{1}, mustUnite(t, 0, &store, a))
	assert.Equal(t, []int{5}, mustUnite(t, 0, &store, oldCopy))

	survey, err := space.Inspect(t.Context(), []space.Node{a, b}, &store)
	require.NoError(t, err)
	plan, err := survey.Plan(*survey.Layout, 0, 1)
	require.NoError(t, err)
	assert.Equal(t, []int{1, 6}, plan.Slices)
}

func TestOneDatabaseUnderTwoNamesIsNotDemoted(t *testing.T) {
	a := fresh("a")
	mustUnite(t, 0, nil, a)
	_, err := unite(t.Context(), 0, nil, a, space.Node{Name: "alias", Store: a.Store})
	require.ErrorContains(t, err, "given twice")
	generator(t, a)
}

func TestLayouts(t *testing.T) {
	a, b := fresh("a"), fresh("b")
	mustUnite(t, 0, nil, a)
	survey, err := space.Inspect(t.Context(), []space.Node{a}, nil)
	require.NoError(t, err)
	plan, err := survey.Plan(snowflake.Twitter(), 0)
	require.NoError(t, err, "no ID has been issued yet")
	generator(t, a)
	require.ErrorIs(t, plan.Apply(t.Context()), lease.ErrConflict, "now one may have been")

	survey, err = space.Inspect(t.Context(), []space.Node{a}, nil)
	require.NoError(t, err)
	_, err = survey.Plan(snowflake.Twitter(), 0)
	require.ErrorContains(t, err, "cannot change")
	generator(t, b, snowflake.WithLayout(snowflake.JSSafe()))
	_, err = unite(t.Context(), 0, nil, a, b)
	require.ErrorContains(t, err, "cannot share an ID space")
}

func TestMemberOfAMergedSpaceJoinsLater(t *testing.T) {
	a, b, absent := fresh("a"), fresh("b"), fresh("absent")
	mustUnite(t, 10, nil, a)
	mustUnite(t, 20, nil, b, absent)
	_, err := unite(t.Context(), 0, &a, absent)
	require.ErrorContains(t, err, "leases are in b")
	mustUnite(t, 0, nil, a, b)
	assert.Equal(t, int64(20), record(t, a).Floor)
	assert.Equal(t, []int{4}, mustUnite(t, 0, &a, absent))
	require.NoError(t, generator(t, a).Join(t.Context(), absent.Store))
}

// dying fails every write once its budget is spent.
type dying struct {
	lease.Store
	budget *int
}

var errKilled = errors.New("killed")

func (d dying) spend(write func() error) error {
	if *d.budget--; *d.budget < 0 {
		return errKilled
	}
	return write()
}

func (d dying) SwapSpace(ctx context.Context, old int64, next lease.Space) error {
	return d.spend(func() error { return d.Store.SwapSpace(ctx, old, next) })
}

func (d dying) SwapWorker(ctx context.Context, old int64, next lease.Worker) error {
	return d.spend(func() error { return d.Store.SwapWorker(ctx, old, next) })
}

func TestMoveKilledAtEveryWrite(t *testing.T) {
	for writes, finished := 0, false; !finished; writes++ {
		synctest.Test(t, func(t *testing.T) {
			time.Sleep(time.Until(time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)))
			a, other, target := fresh("a"), fresh("other"), fresh("target")
			mustUnite(t, 7, nil, a)
			old := []*snowflake.Generator{generator(t, a, snowflake.WithFixedWorker(1))}
			copied := clone(t, a, "copy")
			old = append(old, generator(t, copied, snowflake.WithFixedWorker(1)), generator(t, other, snowflake.WithFixedWorker(1)))

			budget := writes
			mortal := func(n space.Node) space.Node { return space.Node{Name: n.Name, Store: dying{n.Store, &budget}} }
			home := mortal(target)
			_, err := unite(t.Context(), 0, &home, mortal(a), mortal(copied), mortal(other))
			if finished = err == nil; !finished {
				require.ErrorIs(t, err, errKilled)
			}
			if record(t, target).Role == lease.Home {
				for _, n := range []space.Node{a, copied, other} {
					require.NotEqual(t, lease.Home, record(t, n).Role, "two homes after %d writes", writes)
				}
			}
			time.Sleep(time.Minute)
			slices := mustUnite(t, 0, &target, a, copied, other)
			assert.True(t, slices[0] != slices[1] && slices[1] != slices[2] && slices[0] != slices[2], slices)

			first, err := generator(t, target, snowflake.WithFixedWorker(1)).Next(t.Context())
			require.NoError(t, err)
			time.Sleep(time.Minute)
			for _, g := range old {
				require.ErrorIs(t, g.Stats().Err, snowflake.ErrNotHome)
				id, err := g.Next(t.Context())
				require.NoError(t, err, "the reserve outlives the move")
				parts, _ := g.Layout().Decode(id)
				end, _ := g.Layout().Range(parts.Time.Add(10*time.Second), time.Time{})
				require.GreaterOrEqual(t, first, end, "after %d writes", writes)
			}
		})
	}
}

// A generator that read the role before the move, and writes a new record after
// the move has listed them, must not use that grant.
func TestClaimDuringAMoveGrantsNothing(t *testing.T) {
	a, target := fresh("a"), fresh("target")
	mustUnite(t, 0, nil, a)
	_, err := snowflake.New(t.Context(), &aroundSwap{a.Store, func() { mustUnite(t, 0, &target, a) }, func() {}})
	require.ErrorIs(t, err, snowflake.ErrNotHome)
}

func TestClaimAcrossAMoveAndBackIsFenced(t *testing.T) {
	a, b := fresh("a"), fresh("b")
	var granted lease.Worker
	g := generator(t, space.Node{Store: &aroundSwap{a.Store, func() {
		mustUnite(t, 0, &b, a)
		generator(t, b, snowflake.WithFixedWorker(1))
		granted, _ = b.Store.Worker(t.Context(), 1)
	}, func() { mustUnite(t, 0, &a, a, b) }}}, snowflake.WithFixedWorker(1))
	id, err := g.Next(t.Context())
	require.NoError(t, err)
	parts, _ := g.Layout().Decode(id)
	assert.GreaterOrEqual(t, parts.Time.UnixMilli(), granted.Ceiling)
}

// aroundSwap runs two functions around the first write of a worker.
type aroundSwap struct {
	lease.Store
	before, after func()
}

func (s *aroundSwap) SwapWorker(ctx context.Context, old int64, next lease.Worker) error {
	if s.before != nil {
		s.before()
		defer s.after()
		s.before = nil
	}
	return s.Store.SwapWorker(ctx, old, next)
}

func TestAbandonedMoveCannotMakeASecondHome(t *testing.T) {
	a, b, c := fresh("a"), fresh("b"), fresh("c")
	mustUnite(t, 0, nil, a)
	for writes, target := range []*space.Node{&c, &b} {
		_, err := unite(t.Context(), 0, target, space.Node{Name: a.Name, Store: dying{a.Store, &writes}})
		require.ErrorIs(t, err, errKilled)
	}
	require.Equal(t, lease.Home, record(t, b).Role)
	_, err := unite(t.Context(), 0, &c, a)
	require.ErrorContains(t, err, "leases are in b")
	mustUnite(t, 0, &c, a, b)
	assert.Equal(t, lease.Member, record(t, b).Role)
}

// The home's holder has a grant that overlaps the other store's, and a Close
// that would lower the ceiling into it.
func TestMergeDisplacesTheHomesHolder(t *testing.T) {
	a, b := fresh("a"), fresh("b")
	generator(t, b, snowflake.WithFixedWorker(1))
	granted, _ := b.Store.Worker(t.Context(), 1)
	holder := generator(t, a, snowflake.WithFixedWorker(1))
	mustUnite(t, 0, &a, a, b)
	require.NoError(t, holder.Close())
	after, _ := a.Store.Worker(t.Context(), 1)
	assert.GreaterOrEqual(t, after.Ceiling, granted.Ceiling)
}

func TestFloorAboveTheLayoutIsRefused(t *testing.T) {
	band, _ := snowflake.Default().Band()
	_, err := unite(t.Context(), band-1, nil, fresh("a"))
	require.ErrorContains(t, err, "no ID of the layout")
}
