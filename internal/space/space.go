// Package space gathers databases into one ID space: it chooses the home, merges
// or moves leases there, raises the floor, and hands out slices of the legacy band.
//
// Inspect reads, Survey.Plan decides, and Plan.Apply writes. An Apply that is cut
// off leaves a state that grants nothing twice, and doing all three again finishes it.
package space

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/snowflake"
)

// MaxSlices is the number of slices in the legacy band.
const MaxSlices = 1024

// TurnRecord is the worker record through which ordered servers take turns.
// No layout has such a worker, and its ceiling stays 0.
const TurnRecord = math.MaxInt32

// Band returns the first and last ID of a slice, counted from 1, of the legacy band.
func Band(l snowflake.Layout, slice int) (lo, hi int64) {
	first, last := l.Band()
	size := (last - first + 1) / MaxSlices
	lo = first + int64(slice-1)*size
	return lo, lo + size - 1
}

// Node is a store, with a name for people that holds no password.
type Node struct {
	Name  string
	Store lease.Store
}

// node is a Node and its record as last read or written.
type node struct {
	Node
	record lease.Space
}

// leases reports whether the node may hold worker records that count.
func (n *node) leases() bool { return n.record.Version != 0 && n.record.Role != lease.Member }

// Survey is what the stores say now.
type Survey struct {
	// Home is the store that will hold the leases.
	Home Node
	// Layout is the recorded layout, or nil for a new space.
	Layout *snowflake.Layout
	// Sealed means that IDs may have been issued, so that Layout cannot change.
	Sealed bool
	// Floor is the highest recorded floor.
	Floor int64
	// Ceiling is the highest ceiling of any generator, in Unix milliseconds.
	Ceiling int64

	databases int     // nodes[:databases] receive IDs
	nodes     []*node // then the home, if it is not one of them
	home      *node
}

// Record returns the record of the i-th database; its version is 0 if it has none.
func (s *Survey) Record(i int) lease.Space { return s.nodes[i].record }

// Inspect reads the databases' records and changes nothing. home is the store
// that should hold the leases, and is one of the databases if it has its name.
// If home is nil, it is the existing home, or else the first database.
func Inspect(ctx context.Context, databases []Node, home *Node) (*Survey, error) {
	s := &Survey{databases: len(databases)}
	all := slices.Clone(databases)
	if home != nil && !slices.ContainsFunc(all, func(n Node) bool { return n.Name == home.Name }) {
		all = append(all, *home)
	}
	for _, given := range all {
		n := &node{Node: given}
		if err := s.read(ctx, n); err != nil {
			return nil, fmt.Errorf("%s: %w", n.Name, err)
		}
		s.nodes = append(s.nodes, n)
	}
	s.home = s.find(
		func(n *node) bool { return home != nil && n.Name == home.Name },
		func(n *node) bool { return n.record.Role == lease.Arriving },
		func(n *node) bool { return n.record.Role == lease.Home },
		func(*node) bool { return true },
	)
	if s.home == nil {
		return nil, fmt.Errorf("no database was given")
	}
	s.Home = s.home.Node
	if err := s.checkComplete(); err != nil {
		return nil, err
	}
	if err := s.readLayout(); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *Survey) read(ctx context.Context, n *node) (err error) {
	if n.record, err = n.Store.Space(ctx); err != nil {
		return err
	}
	if err := n.record.CheckFormat(); err != nil {
		return err
	}
	s.Floor = max(s.Floor, n.record.Floor)
	if !n.leases() {
		return nil
	}
	workers, err := n.Store.Workers(ctx)
	for _, w := range workers {
		if !w.Reserved() {
			s.Ceiling = max(s.Ceiling, w.Ceiling)
		}
	}
	return err
}

// find returns the first node that passes the first test that any passes.
func (s *Survey) find(tests ...func(*node) bool) *node {
	for _, test := range tests {
		if i := slices.IndexFunc(s.nodes, test); i >= 0 {
			return s.nodes[i]
		}
	}
	return nil
}

// checkComplete refuses to go on without the store that holds a node's leases:
// it would stay a second home.
func (s *Survey) checkComplete() error {
	for _, n := range s.nodes {
		if n.record.Version == 0 || n.record.Role == lease.Home {
			continue
		}
		found := s.find(func(o *node) bool {
			related := o.record.ID == n.record.ID || slices.Contains(strings.Fields(o.record.Merged), n.record.ID)
			return related && (o.record.Role == lease.Home || partners(n.record, o.record))
		})
		switch {
		case found != nil:
		case n.record.Role == lease.Arriving:
			return fmt.Errorf("a move of leases to %s has not finished: "+
				"run the same command again, with the store that they come from", n.Name)
		default:
			return fmt.Errorf("%s belongs to an ID space whose leases are in %s: "+
				"add that with --store, or as another --dsn. "+
				`If it has lost them, see "A lost home" in docs/operating.md`,
				n.Name, cmp.Or(n.record.Home, "another store"))
		}
	}
	return nil
}

// partners reports whether the other record stands in for a home during a move.
// The two ends of one move name the same destination; an abandoned one differs.
func partners(record, other lease.Space) bool {
	switch record.Role {
	case lease.Arriving:
		return other.Role == lease.Leaving && other.Home == record.Home
	case lease.Leaving:
		return other.Role == lease.Arriving && other.Home == record.Home
	default:
		return other.Role == lease.Arriving
	}
}

// readLayout takes the layout that IDs were issued in, or else the home's.
func (s *Survey) readLayout() error {
	from := s.find(
		func(n *node) bool { return n.leases() && n.record.Sealed },
		func(n *node) bool { return n.leases() && n == s.home },
		(*node).leases,
	)
	if from == nil {
		return nil
	}
	layout, err := snowflake.ParseLayout(from.record.Layout)
	if err != nil {
		return fmt.Errorf("%s: the record of the ID space is damaged: %w", from.Name, err)
	}
	s.Layout, s.Sealed = &layout, from.record.Sealed
	other := s.find(func(n *node) bool {
		return n.leases() && n.record.Sealed && n.record.Layout != from.record.Layout
	})
	if other != nil {
		return fmt.Errorf("%s has issued IDs in the layout %s and %s in the layout %s, "+
			"so they cannot share an ID space: migrate them separately",
			from.Name, from.record.Layout, other.Name, other.record.Layout)
	}
	return nil
}
