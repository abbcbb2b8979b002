package refs

import (
	"regexp"
	"slices"
	"strings"

	"github.com/jinzhu/inflection"

	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// strength is how much a column's name alone says.
type strength int

const (
	vague  strength = iota // a reference only if many values agree
	weak                   // a reference if the values agree, or there are none
	likely                 // a reference unless no value could be one
	strong                 // a reference whatever the data say
)

// guess is a column whose name suggests that it refers to a key.
type guess struct {
	column   *schema.Column
	strength strength
	// rivals is the number of other keys that the name fits as well.
	rivals int
}

var (
	wordPattern = regexp.MustCompile(`\p{Lu}+s\b|\p{Lu}?\p{Ll}+|\p{Lu}+|\pN+|\p{Lo}+`)
	acronymEnd  = regexp.MustCompile(`(\p{Lu})(\p{Lu}\p{Ll}{2})`)
)

// split turns order_id, orderId and OrderID into the same words.
func split(name string) []string {
	words := wordPattern.FindAllString(acronymEnd.ReplaceAllString(name, "${1}_$2"), -1)
	for i, w := range words {
		words[i] = strings.ToLower(w)
	}
	return words
}

var (
	idWords     = []string{"id", "ids", "fk", "fkid", "编号"}
	numberWords = []string{"no", "nr", "num", "number", "ref", "key", "pk"}
	selfWords   = []string{
		"parent", "p", "root", "ancestor", "prev", "previous", "next", "original", "replyto", "reportsto", "manager",
	}
	typeWords   = []string{"type", "kind", "table", "class", "model"}
	sortWords   = []string{"sort", "order", "group"}
	peopleWords = []string{"user", "account", "member", "admin", "employee", "staff", "person"}
	roleWords   = []string{
		"author", "owner", "creator", "updater", "modifier", "editor", "sender",
		"recipient", "receiver", "assignee", "operator", "buyer", "seller",
		"approver", "reviewer", "reporter", "actor", "follower", "friend", "assigned",
	}
	// sideWords tell two references to one table apart, as in issue_from_id and order_id_old.
	sideWords = []string{"from", "to", "old", "new", "ref", "fk", "source", "target", "src", "dst", "parent", "child"}
	// plainWords only happen to end in id.
	plainWords = []string{
		"paid", "unpaid", "prepaid", "valid", "invalid", "void", "grid", "hybrid", "android", "uuid", "guid",
	}
)

// stem returns the words of a column's name that could name a table, and how
// clearly the rest marks it as a reference.
func stem(name string) ([]string, strength) {
	words := split(name)
	if n := len(words); n > 2 && strings.Trim(words[n-1], "0123456789") == "" { // order_id_2
		words = words[:n-1]
	}
	if n := len(words); n > 2 && words[n-2] == "id" && slices.Contains(sideWords, words[n-1]) {
		words = words[:n-1]
	}
	if len(words) == 0 {
		return nil, vague
	}
	last := len(words) - 1
	switch {
	case slices.Contains(idWords, words[last]):
		return words[:last], strong
	case slices.Contains(idWords, words[0]):
		return words[1:], strong
	case slices.Contains(numberWords, words[last]):
		return words[:last], vague
	case slices.Contains(plainWords, words[last]):
		return words, weak
	}
	for _, suffix := range []string{"id", "编号"} { // orderid
		if rest, found := strings.CutSuffix(words[last], suffix); found {
			return append(words[:last], rest), strong
		}
	}
	if slices.Contains(sortWords, words[last]) {
		return words, vague
	}
	return words, weak
}

// index finds keys by name, in time that does not grow with the number of tables.
type index struct {
	bySuffix  map[string][]*schema.Column // every tail of a table's name, joined and singular
	byKeyName map[string][]*schema.Column
	keyNames  map[string]bool // in lower case
	words     map[*schema.Table][]string
	singulars map[string]string
}

func newIndex(tables []*schema.Table) *index {
	x := &index{
		bySuffix: map[string][]*schema.Column{}, byKeyName: map[string][]*schema.Column{},
		keyNames: map[string]bool{}, words: map[*schema.Table][]string{}, singulars: map[string]string{},
	}
	for _, t := range tables {
		words := split(t.Name.Table)
		x.words[t] = words
		key := KeyOf(t)
		if key == nil || key.Inherited && key.Counter == nil {
			continue
		}
		// A trailing word may be a decoration too, as in order_info and order_2024.
		n := len(words)
		if n > 1 && (slices.Contains(tableWords, words[n-1]) || strings.Trim(words[n-1], "0123456789") == "") {
			x.add(words[:n-1], key)
		}
		x.add(words, key)
		x.keyNames[strings.ToLower(key.Name)] = true
		if rest, _ := stem(key.Name); len(rest) > 0 {
			name := strings.Join(split(key.Name), "")
			x.byKeyName[name] = append(x.byKeyName[name], key)
		}
	}
	return x
}

var tableWords = []string{"info", "tbl", "table", "tab", "t", "master", "main", "header", "head", "entity", "base", "表"}

func (x *index) add(words []string, key *schema.Column) {
	for i := range words {
		name := x.join(words[i:])
		x.bySuffix[name] = append(x.bySuffix[name], key)
	}
}

// join makes order_items, OrderItem and orderitem one name.
func (x *index) join(words []string) string {
	var name strings.Builder
	for _, w := range words {
		singular, known := x.singulars[w]
		if !known {
			singular = inflection.Singular(w)
			x.singulars[w] = singular
		}
		name.WriteString(singular)
	}
	return name.String()
}

// candidates returns the keys that a column's name suggests.
func (x *index) candidates(c *schema.Column) ([]*schema.Column, strength) {
	words, marked := stem(c.Name)
	own := KeyOf(c.Table)
	for i := range words {
		keys := x.bySuffix[x.join(words[i:])]
		if len(keys) > 0 && (i == 0 || marked == strong || i == 1 && prefixed(c.Table)) {
			if i > 0 {
				marked = min(marked, likely)
			}
			if c == own && slices.Contains(keys, own) { // film.film_id names itself
				return nil, weak
			}
			return x.nearest(c.Table, keys, x.join(words[i:])), max(marked, x.keyNamed(c, keys))
		}
	}
	all := split(c.Name)
	for i := range all {
		keys := slices.DeleteFunc(slices.Clone(x.byKeyName[strings.Join(all[i:], "")]), func(key *schema.Column) bool {
			// Of two tables with one key, the other extends the one with the counter, or the shorter name.
			return key == c || c == own && !autoNumbered(key) && len(key.Table.Name.Table) >= len(c.Table.Name.Table)
		})
		if len(keys) > 0 {
			return x.nearest(c.Table, keys, ""), likely
		}
	}
	if c == own || len(words) == 0 || typeColumn(c) != nil {
		return nil, weak
	}
	subject := words
	if n := len(words); n > 1 && marked == strong && slices.Contains(sideWords, words[n-1]) {
		subject = words[:n-1]
		if keys := x.bySuffix[x.join(subject)]; len(keys) > 0 {
			return x.nearest(c.Table, keys, x.join(subject)), likely
		}
	}
	switch last := subject[len(subject)-1]; {
	case own != nil && namesSelf(c) && (marked == strong || c.Kind == schema.Integer):
		return []*schema.Column{own}, min(marked, likely)
	case last == "by" && !slices.Contains(sortWords, words[0]) || last == "u" && marked == strong:
		return x.people(c), likely
	case slices.Contains(roleWords, last):
		return x.people(c), min(marked, likely)
	}
	return nil, weak
}

// people returns the keys that a column named after a person's role may refer to.
func (x *index) people(c *schema.Column) []*schema.Column {
	for _, name := range peopleWords {
		if keys := x.bySuffix[name]; len(keys) > 0 && c.Kind == schema.Integer {
			return x.nearest(c.Table, keys, name)
		}
	}
	return nil
}

// prefixed reports whether all of a table's columns start with one word, as in rev_id and rev_page.
func prefixed(t *schema.Table) bool {
	prefix, _, found := strings.Cut(t.Columns[0].Name, "_")
	lacksPrefix := func(c *schema.Column) bool { return !strings.HasPrefix(c.Name, prefix+"_") }
	return found && len(t.Columns) > 1 && !slices.ContainsFunc(t.Columns, lacksPrefix)
}

// namesSelf reports whether a column is named like a reference to another row of its own table.
func namesSelf(c *schema.Column) bool {
	words, _ := stem(c.Name)
	return slices.Contains(selfWords, strings.Join(words, "")) || len(words) > 0 && words[len(words)-1] == "parent"
}

// keyNamed is strong for a column that is named just like one of the keys, such as customerNumber.
func (*index) keyNamed(c *schema.Column, keys []*schema.Column) strength {
	if slices.ContainsFunc(keys, func(key *schema.Column) bool { return strings.EqualFold(key.Name, c.Name) }) {
		return strong
	}
	return vague
}

// nearest keeps, of the keys in the table's own schema if there are any, those
// whose table has just the name, and those whose table's name starts most like its own.
func (x *index) nearest(from *schema.Table, keys []*schema.Column, name string) (kept []*schema.Column) {
	local := func(key *schema.Column) bool { return key.Table.Name.Schema == from.Name.Schema }
	exact := func(key *schema.Column) bool { return x.join(x.words[key.Table]) == name }
	shared := func(key *schema.Column) (n int) {
		a, b := x.words[from], x.words[key.Table]
		for n < min(len(a), len(b)) && a[n] == b[n] {
			n++
		}
		return n
	}
	if slices.ContainsFunc(keys, local) {
		keys = slices.DeleteFunc(slices.Clone(keys), func(key *schema.Column) bool { return !local(key) })
	}
	best := 0
	for _, key := range keys {
		if key.Table != from { // a table is no nearer to itself than to its neighbours
			best = max(best, shared(key))
		}
	}
	if best == 0 && slices.ContainsFunc(keys, exact) {
		best = 1
	}
	for _, key := range keys {
		if exact(key) || shared(key) >= best {
			kept = append(kept, key)
		}
	}
	return kept
}

// autoNumbered reports whether the column's owner asked the database to number it.
func autoNumbered(c *schema.Column) bool { return c.Counter != nil && c.Counter.Kind != schema.Highest }
