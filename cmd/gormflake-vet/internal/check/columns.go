package check

import (
	"slices"

	"github.com/gormflake/gormflake/cmd/gormflake-vet/internal/summary"
)

// tablesOf returns the structs that a query may be about.
func (p *program) tablesOf(model, table string) (found []*record) {
	for _, r := range p.records {
		if r.Model && slices.Contains(r.tables, table) {
			found = append(found, r)
		}
	}
	// A table of one letter or two is an alias that was defined out of sight.
	if found == nil && len(table) <= 2 {
		return p.known([]string{model})
	}
	return found
}

// linkColumns joins the queries' values to the fields of their columns.
func (p *program) linkColumns() {
	link := func(c summary.Column, field node) {
		if c.Read {
			p.add(&summary.Edge{From: field, To: c.Node, Kind: summary.Promote})
		} else {
			p.add(&summary.Edge{From: c.Node, To: field, Kind: summary.Match})
		}
	}
	uses := map[node][]summary.Use{}
	for _, pkg := range p.packages {
		for _, use := range pkg.Uses {
			if !slices.Contains(uses[use.Function], use) {
				uses[use.Function] = append(uses[use.Function], use)
			}
		}
	}
	for _, pkg := range p.packages {
		for _, c := range pkg.Columns {
			if c.If != "" && !p.conditions.has(c.If) {
				continue
			}
			if use := uses[c.Via]; len(use) == 1 && c.Table == "" {
				c.Model, c.Table = use[0].Model, use[0].Table
			}
			found := false
			for _, r := range p.tablesOf(c.Model, c.Table) {
				f := r.find(func(f *summary.Field) bool { return f.Column == c.Name || c.Name == "" && f == r.key })
				if f != nil {
					found = true
					link(c, r.node(f))
				}
			}
			if model := p.namedAfter(c.Name); !found && model != nil {
				link(c, model.node(model.key))
			}
		}
		for _, scan := range pkg.Scans {
			for _, into := range p.known([]string{scan.Into}) {
				for _, from := range p.tablesOf(scan.Model, scan.Table) {
					p.linkScan(from, into, scan.Except)
				}
			}
		}
	}
}

func (p *program) linkScan(from, into *record, except []string) {
	for target := range into.fields {
		source := from.find(func(f *summary.Field) bool { return f.Column == target.Column })
		if source != nil && from != into && !slices.Contains(except, target.Column) {
			p.add(&summary.Edge{From: from.node(source), To: into.node(target), Kind: summary.Promote})
		}
	}
}
