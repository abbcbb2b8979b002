package planner

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// targets are the types that columns should end up with.
type targets map[*schema.Column]string

// findGroups returns the groups that give columns their types, and that finish
// the works that interrupted runs have begun. Online works come first.
func findGroups(catalog *schema.Catalog, works []*engine.Work, want targets) (resumed []*engine.Group, err error) {
	want = maps.Clone(want)
	for _, work := range works {
		if work.Online {
			g := resume(catalog, work)
			if len(g.Tables) < len(work.Tables) {
				return nil, fmt.Errorf("a table has gone in the middle of the online widening of %s: "+
					"bring it back under its name, or run rollback", engine.List(work.Tables))
			}
			resumed = append(resumed, g)
		}
		for _, r := range work.Retypes {
			if c := catalog.Column(r.ColumnName); work.Online {
				delete(want, c)
			} else if c != nil && want[c] == "" {
				want[c] = r.Type
			}
		}
	}
	groups := group(catalog, works, want)
	for _, g := range groups {
		for _, t := range g.Tables {
			if slices.ContainsFunc(resumed, func(r *engine.Group) bool { return slices.Contains(r.Tables, t) }) {
				return nil, fmt.Errorf("an online widening of %s has not finished: "+
					"run the command that began it, or roll it back, and then this one", t.Name)
			}
		}
	}
	return append(resumed, groups...), nil
}

// resume rebuilds the group of an online change from its record, without the tables that have gone.
func resume(catalog *schema.Catalog, work *engine.Work) *engine.Group {
	g := &engine.Group{Catalog: catalog, Retypes: work.Retypes, Resume: work}
	for _, name := range work.Tables {
		if t := catalog.Table(name); t != nil {
			g.Tables = append(g.Tables, t)
		}
	}
	return g
}

// outdated reports whether an online change is for some of the wanted columns, and no longer fits the schema:
// a part of it has gone, or a foreign key ties one of its columns to another that it would leave behind.
func outdated(catalog *schema.Catalog, work *engine.Work, want targets) bool {
	changes := func(c *schema.Column) bool {
		return slices.ContainsFunc(work.Retypes, func(r engine.Retype) bool {
			return c != nil && r.ColumnName == c.FullName()
		})
	}
	pending := func(c *schema.Column) bool { return want[c] != "" && !sameType(c, want[c]) }
	inWork := func(c *schema.Column) bool { return pending(c) && slices.Contains(work.Tables, c.Table.Name) }
	if !work.Online || !slices.ContainsFunc(slices.Collect(maps.Keys(want)), inWork) {
		return false
	}
	for _, fk := range catalog.ForeignKeys {
		for i := range fk.Columns {
			child := catalog.Column(schema.ColumnName{Name: fk.Table, Column: fk.Columns[i]})
			parent := catalog.Column(schema.ColumnName{Name: fk.Parent, Column: fk.ParentColumns[i]})
			newChild := changes(parent) && pending(parent) && !changes(child) && pending(child)
			otherParent := changes(child) && !child.Wide && parent != nil && !parent.Wide && !changes(parent)
			if newChild || otherParent {
				return true
			}
		}
	}
	return work.Broken(catalog)
}

// group sorts the tables that have to change into the smallest sets that can change alone.
func group(catalog *schema.Catalog, works []*engine.Work, want targets) (groups []*engine.Group) {
	retypes := map[schema.Name][]engine.Retype{}
	for _, t := range catalog.Tables {
		for _, c := range t.Columns {
			if to := want[c]; to != "" && !sameType(c, to) {
				retypes[t.Name] = append(retypes[t.Name], engine.Retype{ColumnName: c.FullName(), Type: to})
			}
		}
	}
	links, parents := findLinks(catalog, works, retypes)
	grouped := map[schema.Name]bool{}
	for _, first := range catalog.Tables {
		if _, member := links[first.Name]; !member || grouped[first.Name] {
			continue
		}
		names := []schema.Name{first.Name}
		grouped[first.Name] = true
		for i := 0; i < len(names); i++ {
			for _, other := range links[names[i]] {
				if !grouped[other] {
					names, grouped[other] = append(names, other), true
				}
			}
		}
		g := &engine.Group{Catalog: catalog}
		for _, name := range schema.ParentsFirst(names, func(n schema.Name) []schema.Name { return parents[n] }) {
			g.Tables, g.Retypes = append(g.Tables, catalog.Table(name)), append(g.Retypes, retypes[name]...)
		}
		groups = append(groups, g)
	}
	return groups
}

// graph maps a table to others.
type graph map[schema.Name][]schema.Name

// findLinks returns, for each table that changes or that a blocking run left
// unfinished, the others that it is tied to, and those of them that are its parents.
func findLinks(c *schema.Catalog, works []*engine.Work, retypes map[schema.Name][]engine.Retype) (graph, graph) {
	links, parents := graph{}, graph{}
	for name := range retypes {
		links[name] = nil
	}
	for _, work := range works {
		irrelevant := func(name schema.Name) bool { return work.Online || c.Table(name) == nil }
		tables := slices.DeleteFunc(slices.Clone(work.Tables), irrelevant)
		for _, name := range tables {
			links[name], links[tables[0]] = append(links[name], tables[0]), append(links[tables[0]], name)
		}
	}
	link := func(child, parent schema.Name) {
		_, childChanges := links[child]
		_, parentChanges := links[parent]
		if childChanges && parentChanges {
			links[child], links[parent] = append(links[child], parent), append(links[parent], child)
			parents[child] = append(parents[child], parent)
		}
	}
	for _, fk := range c.ForeignKeys {
		link(fk.Table, fk.Parent)
	}
	for _, t := range c.Tables {
		for _, parent := range t.Parents {
			link(t.Name, parent)
		}
	}
	return links, parents
}

// sameType ignores the display width that a server adds to a wide type.
func sameType(c *schema.Column, to string) bool {
	return c.Type == to || c.Wide && strings.HasPrefix(to, "bigint")
}
