package space

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/spaceformat"
	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/snowflake"
)

// Plan is the records that the stores should end up with.
type Plan struct {
	// Slices is each database's slice of the legacy band.
	Slices []int
	// Changes says what Apply will do, in sentences. If it is empty, nothing.
	Changes []string

	survey *Survey
	want   map[*node]lease.Space
}

// Plan decides the records. The floor never goes down. Databases listed in
// reslice, by index, get a slice above all others even if they have one.
func (s *Survey) Plan(layout snowflake.Layout, floor int64, reslice ...int) (*Plan, error) {
	if err := layout.Validate(); err != nil {
		return nil, err
	}
	if s.Sealed && layout.String() != s.Layout.String() {
		return nil, fmt.Errorf("the ID space has issued IDs in the layout %s, "+
			"which cannot change to %s: leave the layout out", s.Layout, layout)
	}
	if last, _ := layout.Range(layout.End().Add(-layout.Tick), layout.End()); max(floor, s.Floor) >= last {
		return nil, fmt.Errorf("no ID of the layout %s is above %d: choose another layout", layout, max(floor, s.Floor))
	}
	format := spaceformat.For(layout.String())
	home := lease.Space{
		Format: format, Layout: layout.String(), Floor: max(floor, s.Floor), Sealed: s.Sealed, Role: lease.Home,
	}
	home.ID, home.Merged = s.identity()
	p := &Plan{survey: s, want: map[*node]lease.Space{}}
	assigned, highest := s.slices(home.ID, reslice)
	home.Slices = highest
	if highest > MaxSlices {
		return nil, fmt.Errorf("all %d slices of the legacy band are handed out, "+
			"so no more databases can join this ID space", MaxSlices)
	}
	for i, n := range s.nodes {
		want := home
		if n != s.home {
			want = lease.Space{
				Format: format, ID: home.ID, Layout: home.Layout, Role: lease.Member, Home: s.home.Name,
			}
			joined := n.record.Role == lease.Member && n.record.Home != "" && n.record.ID == home.ID
			if joined && s.home.record.Role == lease.Home {
				want.Home = n.record.Home // another spelling of the same address is no change
			}
		}
		want.Slice, want.Version = assigned[n], n.record.Version
		p.want[n] = want
		if i < s.databases {
			p.Slices = append(p.Slices, want.Slice)
		}
		if want != n.record {
			p.Changes = append(p.Changes, describe(n, want))
		}
	}
	return p, nil
}

// identity keeps the home's ID, or that of the space which moves there. It
// remembers the others, so that members absent today can still join later.
func (s *Survey) identity() (id, merged string) {
	keep := s.find(
		func(n *node) bool { return n == s.home && n.leases() },
		func(n *node) bool { return n.leases() && n.record.ID == s.home.record.ID },
		(*node).leases,
	)
	if keep == nil {
		return rand.Text(), ""
	}
	var others []string
	for _, n := range s.nodes {
		if n.leases() {
			others = append(append(others, n.record.ID), strings.Fields(n.record.Merged)...)
		}
	}
	slices.Sort(others)
	others = slices.DeleteFunc(slices.Compact(others), func(other string) bool { return other == keep.record.ID })
	return keep.record.ID, strings.Join(others, " ")
}

// slices lets each database keep its slice unless another may have the same.
// A new slice is above all others, because a counter cannot go below its rows.
func (s *Survey) slices(id string, reslice []int) (assigned map[*node]int, highest int) {
	for _, n := range s.nodes {
		highest = max(highest, n.record.Slices, n.record.Slice)
	}
	assigned = map[*node]int{}
	taken := map[int]bool{0: true}
	for _, n := range append([]*node{s.home}, s.nodes...) {
		if _, done := assigned[n]; done {
			continue
		}
		i := slices.Index(s.nodes, n)
		clone := n != s.home && n.record.Role == lease.Home && s.home.record.Role == lease.Home
		switch slice := n.record.Slice; {
		case n.record.ID == id && !taken[slice] && !clone && !slices.Contains(reslice, i):
			assigned[n] = slice
		case i < s.databases || slice != 0:
			highest++
			assigned[n] = highest
		default:
			assigned[n] = 0
		}
		taken[assigned[n]] = true
	}
	return assigned, highest
}

func describe(n *node, want lease.Space) string {
	var parts []string
	switch was := n.record; {
	case want.Role == lease.Home && was.Role != lease.Home:
		parts = append(parts, "becomes the home of the ID space, which holds the leases")
	case want.Role == lease.Member && n.leases():
		parts = append(parts, "stops granting leases and becomes a member; its leases move to "+want.Home)
	case want.Role == lease.Member && (was.Version == 0 || was.ID != want.ID):
		parts = append(parts, "becomes a member of the ID space in "+want.Home)
	}
	if want.Role == lease.Home && want.Layout != n.record.Layout {
		parts = append(parts, "records the layout "+want.Layout)
	}
	if want.Floor > n.record.Floor {
		parts = append(parts, fmt.Sprintf("raises the floor to %d, so that every new ID is above it", want.Floor))
	}
	if want.Slice != n.record.Slice {
		parts = append(parts, fmt.Sprintf("takes slice %d of the legacy band", want.Slice))
	}
	if len(parts) == 0 {
		parts = append(parts, "updates its record of the ID space")
	}
	return n.Name + " " + strings.Join(parts, "; ")
}
