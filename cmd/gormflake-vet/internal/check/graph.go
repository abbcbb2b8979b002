package check

import (
	"maps"
	"slices"

	"github.com/gormflake/gormflake/cmd/gormflake-vet/internal/summary"
)

type node = summary.Node

// graph joins the edges of all packages.
type graph struct {
	out, in    map[node][]*summary.Edge
	conditions marks // those that hold
}

func (g graph) has(edge summary.Edge) bool {
	return slices.ContainsFunc(g.in[edge.To], func(other *summary.Edge) bool { return *other == edge })
}

func (g graph) add(edge *summary.Edge) {
	g.out[edge.From] = append(g.out[edge.From], edge)
	g.in[edge.To] = append(g.in[edge.To], edge)
}

func newGraph(packages []*summary.Package) graph {
	size := 0
	for _, p := range packages {
		size += len(p.Edges)
	}
	g := graph{out: make(map[node][]*summary.Edge, size), in: make(map[node][]*summary.Edge, size)}
	var conditional []*summary.Edge
	var entries []node // the parameters, each once
	entered := map[node]bool{}
	for _, p := range packages {
		for i := range p.Edges {
			edge := &p.Edges[i]
			if edge.Kind == summary.Enter && !entered[edge.To] {
				entries, entered[edge.To] = append(entries, edge.To), true
			}
			if edge.If == "" {
				g.add(edge)
			} else {
				conditional = append(conditional, edge)
			}
		}
	}
	g.conditions = g.reach(marks{summary.True: {}}, walk{kinds: []summary.EdgeKind{summary.Assign}})
	for _, edge := range conditional {
		if g.conditions.has(edge.If) {
			g.add(edge)
		}
	}
	for g.addShortcuts(entries) {
	}
	return g
}

// addShortcuts leads each argument that a function hands back to the result of that same call.
// A walk can then refuse to leave a function that it has entered, so that a helper which is
// once called with an ID does not return IDs to all its callers. It reports whether it added any.
func (g graph) addShortcuts(entries []node) (added bool) {
	for _, entry := range entries {
		exits := g.exits(entry)
		for _, enter := range g.in[entry] {
			if enter.Kind != summary.Enter {
				continue
			}
			for _, leave := range exits[enter.Call] {
				shortcut := summary.Edge{From: enter.From, To: leave.To, Kind: leave.Kind}
				if shortcut.From != shortcut.To && !g.has(shortcut) {
					g.add(&shortcut)
					added = true
				}
			}
		}
	}
	return added
}

// exits returns, by call, where a parameter's value leaves its function. Each edge has the kind
// that stands for the whole way: Assign, or Result if the value is a statement that is run.
func (g graph) exits(entry node) map[node][]summary.Edge {
	type step struct {
		node node
		kind summary.EdgeKind
	}
	exits := map[node][]summary.Edge{}
	queue := []step{{entry, summary.Assign}}
	seen := map[step]bool{}
	for ; len(queue) > 0; queue = queue[1:] {
		at := queue[0]
		for _, edge := range g.out[at.node] {
			next := step{edge.To, at.kind}
			switch edge.Kind {
			case summary.Leave:
				exits[edge.Call] = append(exits[edge.Call], summary.Edge{To: edge.To, Kind: at.kind})
				continue
			case summary.Result:
				next.kind = summary.Result
			case summary.Assign, summary.Wrap:
			default:
				continue
			}
			if !seen[next] && !edge.To.Shared() {
				seen[next] = true
				queue = append(queue, next)
			}
		}
	}
	return exits
}

// mark says how a walk came to a node.
type mark struct {
	origin string
	inside bool // only through a call, so the node holds other values at other calls
}

type marks map[node]mark

func (m marks) has(n node) bool {
	_, ok := m[n]
	return ok
}

// walk says which edges to follow, besides those of calls.
type walk struct {
	backwards bool
	kinds     []summary.EdgeKind
	barrier   marks
}

// toArguments leads from what a library is given back to where that was made.
var toArguments = walk{backwards: true, kinds: []summary.EdgeKind{summary.Assign, summary.Match}}

// reach returns the start and all that it leads to.
func (g graph) reach(start marks, w walk) marks {
	edges, descend, ascend := g.out, summary.Enter, summary.Leave
	if w.backwards {
		edges, descend, ascend = g.in, ascend, descend
	}
	reached := maps.Clone(start)
	for queue := slices.Sorted(maps.Keys(start)); len(queue) > 0; queue = queue[1:] {
		here := reached[queue[0]]
		for _, edge := range edges[queue[0]] {
			to := edge.To
			if w.backwards {
				to = edge.From
			}
			allowed := edge.Kind == descend || edge.Kind == ascend && !here.inside ||
				slices.Contains(w.kinds, edge.Kind)
			next := mark{here.origin, (here.inside || edge.Kind == descend) && !to.Shared()}
			before, seen := reached[to]
			if allowed && !w.barrier.has(to) && (!seen || before.inside && !next.inside) {
				reached[to] = next
				queue = append(queue, to)
			}
		}
	}
	return reached
}
