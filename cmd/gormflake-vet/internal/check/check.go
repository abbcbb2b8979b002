// Package check joins the summaries of a program's packages, works out which nodes hold IDs, and
// reports the code that would damage them.
package check

import (
	"cmp"
	"maps"
	"slices"

	"github.com/gormflake/gormflake/cmd/gormflake-vet/internal/summary"
)

// Kind is a kind of finding.
type Kind string

// The kinds of finding.
const (
	Narrow     Kind = "narrow"
	JSON       Kind = "json"
	Reference  Kind = "reference"
	Arithmetic Kind = "arithmetic"
	Insert     Kind = "insert"
	Library    Kind = "library"
)

// Key tells one finding from another.
type Key struct {
	Pos  summary.Pos
	Kind Kind
}

// Finding is a fault, with its remedy in the message.
type Finding struct {
	Key
	Message string
	Fix     []summary.Edit // set only where the edit changes nothing for small IDs, clients or the schema
}

type program struct {
	graph
	packages    []*summary.Package
	records     []*record
	byName      map[string]*record
	byReference map[string]*record // the migrated models, by the names of references to them
	migrated    []*record
	json        map[node]crossing
	ids         marks
	refers      map[node]*record // the references, each with the model that it points to
	findings    map[Key]Finding
}

// Run returns the findings in the order of the source. It also reports whether the program has any ID.
func Run(packages []*summary.Package, options Options) (findings []Finding, hasIDs bool) {
	p := &program{
		graph: newGraph(packages), packages: packages,
		byName: map[string]*record{}, byReference: map[string]*record{},
		refers: map[node]*record{}, findings: map[Key]Finding{},
	}
	p.readStructs()
	p.selectModels(options.Models)
	p.findJSON()
	p.findReferences()
	p.linkColumns()
	p.findIDs()

	p.reportFields()
	p.reportSites()
	p.reportInserts()
	p.reportRefusals()
	p.reportJSON()

	ignored := map[summary.Pos]bool{}
	for _, pkg := range packages {
		for _, line := range pkg.Ignored {
			ignored[line] = true
		}
	}
	maps.DeleteFunc(p.findings, func(k Key, _ Finding) bool {
		return options.JSSafe && k.Kind == JSON || ignored[summary.Pos{File: k.Pos.File, Line: k.Pos.Line}]
	})
	return slices.SortedFunc(maps.Values(p.findings), func(a, b Finding) int {
		return cmp.Or(cmp.Compare(a.Pos.File, b.Pos.File), a.Pos.Offset-b.Pos.Offset, cmp.Compare(a.Kind, b.Kind))
	}), len(p.ids) > 1
}

// boxesThatReach returns the boxes whose interfaces arrive at one of the nodes, each with that node's mark.
func (p *program) boxesThatReach(nodes marks) func(func(mark, summary.Box) bool) {
	reached := p.reach(nodes, toArguments)
	return func(yield func(mark, summary.Box) bool) {
		for _, pkg := range p.packages {
			for _, box := range pkg.Boxes {
				if reached.has(box.Node) && !yield(reached[box.Node], box) {
					return
				}
			}
		}
	}
}
