package ddl

import (
	"slices"

	"github.com/gormflake/gormflake/internal/sqlscan"
)

// Generation returns a generated column's expression in its parentheses, or "", and whether the rows store it.
func (d *Definition) Generation(column string) (expression string, stored bool) {
	item := d.Find(Quote(column) + " ")
	always := item.Index("ALWAYS", " ", "AS", " ", "(")
	if always < 0 {
		return "", false
	}
	rest := item[always+4:]
	end := closing(rest, itemDepth)
	return rest[:end+1].String(), rest[end:].Index(")", " ", "STORED") == 0
}

func closing(tokens sqlscan.Tokens, depth int) int {
	return slices.IndexFunc(tokens, func(t sqlscan.Token) bool { return t.Is(")") && t.Depth == depth })
}

// Index is a secondary B-tree index. Each part is a column's name or an expression in parentheses.
type Index struct {
	Name   string
	Unique bool
	// Hidden means that no query can be made to use it.
	Hidden bool
	Parts  []sqlscan.Tokens
}

// Indexes returns the secondary indexes.
func (d *Definition) Indexes() (all []Index) {
	for _, item := range d.items {
		key := item.Index("KEY")
		hidden := item.Index("INVISIBLE") >= 0 || item.Index("IGNORED") >= 0
		if key != 0 && (key < 0 || !item[0].Is("UNIQUE")) {
			continue
		}
		end := closing(item, itemDepth)
		index := Index{Name: item[key+2].Value, Unique: key > 0, Hidden: hidden}
		for _, part := range Split(item[item.Index("(")+1 : end]) {
			last := 0 // which leaves out a prefix length and DESC
			if part[0].Is("(") {
				last = closing(part, keyPartDepth)
			}
			index.Parts = append(index.Parts, part[:last+1])
		}
		all = append(all, index)
	}
	return all
}
