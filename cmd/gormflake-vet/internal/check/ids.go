package check

import (
	"maps"
	"slices"

	"github.com/gormflake/gormflake/cmd/gormflake-vet/internal/summary"
)

var onwards = []summary.EdgeKind{summary.Assign, summary.Wrap, summary.Promote}

// findIDs starts from the keys and their references, and marks every node that holds an ID.
func (p *program) findIDs() {
	seeds := marks{summary.Snowflake: {origin: "a snowflake"}}
	for n, model := range p.refers {
		seeds[n] = mark{origin: model.label(model.key)}
	}
	otherKeys, columns := marks{}, marks{}
	for _, r := range p.records {
		for f := range r.fields {
			n := r.node(f)
			if f.Snowflake || f.Number && isTagged(f) || r.migrated && f == r.key {
				seeds[n] = mark{origin: r.label(f)}
			}
			if r.Model {
				columns[n] = mark{}
			}
			if r.Model && f == r.key && !seeds.has(n) {
				otherKeys[n] = mark{}
			}
		}
	}
	// A column that turns out to hold IDs is a reference whatever its name, unless it holds other keys too.
	mixed := p.reach(otherKeys, walk{kinds: onwards})
	for count := 0; count != len(seeds); {
		count = len(seeds)
		p.ids = p.spread(seeds, otherKeys, columns)
		for n, m := range p.ids {
			if columns.has(n) && !mixed.has(n) {
				seeds[n] = m
			}
		}
	}
}

// spread marks what the seeds flow into, then what flows into them or is compared with an ID,
// and then where those values go too. The last two are inferences, so they stop at other models.
func (p *program) spread(seeds, otherKeys, columns marks) marks {
	ids := p.reach(seeds, walk{kinds: onwards})
	uses := maps.Clone(seeds)
	for _, n := range slices.Sorted(maps.Keys(ids)) {
		for _, edge := range slices.Concat(p.out[n], p.in[n]) {
			for _, side := range []node{edge.From, edge.To} {
				if edge.Kind == summary.Compare && !ids[n].inside && !ids.has(side) && !columns.has(side) {
					uses[side] = ids[n]
				}
			}
		}
	}
	sources := p.reach(uses, walk{
		backwards: true, kinds: []summary.EdgeKind{summary.Assign, summary.Wrap, summary.Match}, barrier: otherKeys,
	})
	certain := maps.Clone(sources)
	maps.DeleteFunc(certain, func(_ node, m mark) bool { return m.inside })
	all := p.reach(certain, walk{kinds: onwards, barrier: columns})
	maps.Copy(all, sources)
	maps.Copy(all, ids)
	return all
}
