package refs

import (
	"regexp"
	"strings"

	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// copyMark matches what the name of an archive or a history adds to its table's,
// as in orders_archive, orders_bak_2024, shop_historicalorder and orders_aud.
var copyMark = regexp.MustCompile(`historical|^(?:archives?|archived|arch|history|histories|hist|his|aud|audits?|` +
	`logs?|bak|backups?|old|deleted|trash|copy|snapshots?|versions?|revisions?|tmp|temp)$`)

// original returns the key that c copies, if c's table is named as a copy of
// another and c has the name of that one's key.
func (x *index) original(c *schema.Column) *schema.Column {
	if !x.keyNames[strings.ToLower(c.Name)] {
		return nil
	}
	marked := false
	for _, w := range split(c.Table.Name.Schema) {
		marked = marked || copyMark.MatchString(w)
	}
	var rest []string
	for _, w := range x.words[c.Table] {
		stripped := copyMark.ReplaceAllString(w, "")
		marked = marked || stripped != w
		if strings.Trim(stripped, "0123456789") != "" {
			rest = append(rest, stripped)
		}
	}
	if !marked {
		return nil
	}
	name := x.join(rest)
	for _, key := range x.bySuffix[name] {
		named := key != c && strings.EqualFold(key.Name, c.Name) && x.join(x.words[key.Table]) == name
		// order_logs.id numbers the log's own rows, unless the table was made LIKE orders.
		if named && (c != KeyOf(c.Table) && !autoNumbered(c) || alike(key.Table, c.Table)) {
			return key
		}
	}
	return nil
}

// alike reports whether a copy has most of a table's columns. It may have fallen behind.
func alike(table, copied *schema.Table) bool {
	shared := 0
	for _, c := range table.Columns {
		if copied.Column(c.Name) != nil {
			shared++
		}
	}
	return shared > 1 && shared*5 >= len(table.Columns)*4
}
