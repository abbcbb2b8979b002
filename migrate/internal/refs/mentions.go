package refs

import (
	"math"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/migrate/internal/schema"
)

var (
	// codeWords end the names of codes, which may be the keys of a small table.
	codeWords = strings.Fields("status state type kind level priority mode")
	// measureWords end those names and the names of quantities and flags, and measurePrefixes begin them.
	measureWords = append(strings.Fields(`flag active enabled disabled deleted visible hidden total subtotal count cnt
		qty quantity amount sum price cost fee cent balance stock discount weight height width length depth size byte
		duration age year month day hour minute second millisecond ms time timestamp date at score rating points rank
		position sort version percent percentage rate views hits clicks likes attempts retries limit`), codeWords...)
	measurePrefixes = strings.Fields("is has can num total max min")
)

// namesMeasure reports whether a column is named like a quantity, a flag or a code.
func (x *index) namesMeasure(c *schema.Column) bool {
	words, marked := stem(c.Name)
	if marked == strong || len(words) == 0 {
		return false
	}
	last := words[len(words)-1:]
	return slices.Contains(measureWords, last[0]) || slices.Contains(measureWords, x.join(last)) ||
		len(words) > 1 && slices.Contains(measurePrefixes, words[0]) ||
		marked == vague && slices.Contains([]string{"sort", "display"}, words[0])
}

func namesCode(c *schema.Column) bool {
	words := split(c.Name)
	return len(words) > 0 && slices.Contains(codeWords, words[len(words)-1])
}

// extends reports whether a table's name begins with another's, as user_profiles does with users.
func (x *index) extends(t, other *schema.Table) bool {
	words, n := x.words[t], len(x.words[other])
	return len(words) > n && x.join(words[:n]) == x.join(x.words[other])
}

// namesPart reports whether c has only the end of the name of a table that belongs to another,
// as total has of order_total. A first word that names no table is a mere prefix.
func (x *index) namesPart(c, key *schema.Column) bool {
	words, table := split(c.Name), x.words[key.Table]
	front := len(table) - len(words)
	if front <= 0 || x.join(table[front:]) != x.join(words) {
		return false
	}
	return front > 1 || len(x.bySuffix[x.join(table[:1])]) > 0
}

// isTwin reports whether c has the very name of a key that is called more than id.
func isTwin(c, key *schema.Column) bool {
	if c == key || !strings.EqualFold(c.Name, key.Name) {
		return false
	}
	words, _ := stem(c.Name)
	return len(words) > 0
}

// mentions returns every key that some part of a column's name points to. Of words
// that overlap the longest count, so work_order_id does not mention orders if there are work orders.
func (x *index) mentions(c *schema.Column) map[*schema.Column]bool {
	found := map[*schema.Column]bool{}
	add := func(keys []*schema.Column) {
		for _, key := range keys {
			found[key] = true
		}
	}
	add(x.byKeyName[strings.Join(split(c.Name), "")])
	if c == KeyOf(c.Table) { // its name describes its own table
		return found
	}
	words, _ := stem(c.Name)
	measure := x.namesMeasure(c)
	for from := 0; from < len(words); from++ {
		for to := len(words); to > from; to-- {
			name := x.join(words[from:to])
			// An order_count counts orders, but an order_status may be a row of order_statuses.
			if keys := x.bySuffix[name]; len(keys) > 0 && (!measure || to == len(words)) {
				add(x.nearest(c.Table, keys, name))
				from = to - 1
				break
			}
		}
	}
	person := func(w string) bool {
		return w == "by" || slices.Contains(peopleWords, w) || slices.Contains(roleWords, w)
	}
	if len(found) == 0 && !measure && slices.ContainsFunc(words, person) {
		for _, name := range peopleWords {
			add(x.bySuffix[name])
		}
	}
	return found
}

// hasRoom reports whether c is of a type that one would choose for a reference to the key.
func hasRoom(c, key *schema.Column) bool { return c.Max >= min(key.Max/2, math.MaxInt32) }

// NamesMeasure reports whether a column is named like a quantity, a flag or a code, and so hardly holds IDs.
func (f *Finder) NamesMeasure(c *schema.Column) bool { return f.index.namesMeasure(c) }
