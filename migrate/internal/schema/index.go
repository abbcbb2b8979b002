package schema

import "slices"

// index answers questions about one table without a look at all the others.
type index struct {
	tables, foreignKeys int            // how many it was built from
	keys                map[Name][]int // positions in ForeignKeys, under either end
	children            map[Name][]*Table
	filled              map[string][]*Column // by sequence
}

// indexed returns the index, which it builds again if the catalog has grown.
func (c *Catalog) indexed() *index {
	if x := c.index; x != nil && x.tables == len(c.Tables) && x.foreignKeys == len(c.ForeignKeys) {
		return x
	}
	x := &index{len(c.Tables), len(c.ForeignKeys), map[Name][]int{}, map[Name][]*Table{}, map[string][]*Column{}}
	for i, fk := range c.ForeignKeys {
		x.keys[fk.Table] = append(x.keys[fk.Table], i)
		x.keys[fk.Parent] = append(x.keys[fk.Parent], i)
	}
	for _, t := range c.Tables {
		for _, parent := range t.Parents {
			x.children[parent] = append(x.children[parent], t)
		}
		for _, column := range t.Columns {
			if column.Counter != nil {
				x.filled[column.Counter.Name] = append(x.filled[column.Counter.Name], column)
			}
		}
	}
	c.index = x
	return x
}

// ForeignKeysAt returns the keys that have one of the tables at either end, in the catalog's order.
func (c *Catalog) ForeignKeysAt(tables ...Name) (keys []*ForeignKey) {
	var positions []int
	for _, name := range tables {
		positions = append(positions, c.indexed().keys[name]...)
	}
	slices.Sort(positions)
	for _, i := range slices.Compact(positions) {
		keys = append(keys, c.ForeignKeys[i])
	}
	return keys
}

// Descendants returns the tables that inherit from one, however indirectly.
func (c *Catalog) Descendants(table Name) (all []*Table) {
	for _, child := range c.indexed().children[table] {
		all = append(append(all, child), c.Descendants(child.Name)...)
	}
	return all
}

// FilledBy returns the columns whose counter is the named sequence.
func (c *Catalog) FilledBy(sequence string) []*Column { return c.indexed().filled[sequence] }
