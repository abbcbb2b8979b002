package schema

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// Catalog is a database at one moment.
type Catalog struct {
	// Schema is the real name of the schema that a Name leaves empty.
	Schema      string        `json:"Schema"`
	Tables      []*Table      `json:"Tables"`
	ForeignKeys []*ForeignKey `json:"ForeignKeys"`
	Routines    []Routine     `json:"Routines"`
	// Others holds further definitions that a plan rests on, for the fingerprint.
	Others []string `json:"Others"`

	byName map[Name]*Table
	index  *index
}

// Name returns the Name of a table in a schema that is given by its real name.
func (c *Catalog) Name(schema, table string) Name {
	if schema == c.Schema {
		schema = ""
	}
	return Name{schema, table}
}

// Add adds a table.
func (c *Catalog) Add(t *Table) {
	if c.byName == nil {
		c.byName = map[Name]*Table{}
	}
	c.byName[t.Name] = t
	c.Tables = append(c.Tables, t)
}

// Table returns the named table, or nil.
func (c *Catalog) Table(name Name) *Table { return c.byName[name] }

// Column returns the named column, or nil.
func (c *Catalog) Column(name ColumnName) *Column {
	if t := c.Table(name.Name); t != nil {
		return t.Column(name.Column)
	}
	return nil
}

// Pairs returns a foreign key's columns, each with the one it refers to. It
// leaves out those that do not exist, which SQLite and MySQL allow.
func (c *Catalog) Pairs(fk *ForeignKey) (pairs [][2]*Column) {
	for i := range min(len(fk.Columns), len(fk.ParentColumns)) {
		child := c.Column(ColumnName{fk.Table, fk.Columns[i]})
		parent := c.Column(ColumnName{fk.Parent, fk.ParentColumns[i]})
		if child != nil && parent != nil {
			pairs = append(pairs, [2]*Column{child, parent})
		}
	}
	return pairs
}

// Find returns the table that a user means by TABLE or SCHEMA.TABLE. Case counts
// only where it tells two tables apart.
func (c *Catalog) Find(text string) (*Table, error) {
	exact := func(a, b string) bool { return a == b }
	for _, matches := range []func(*Table, func(a, b string) bool) bool{
		func(t *Table, same func(a, b string) bool) bool {
			return t.Visible && same(t.Name.Table, text) ||
				same(cmp.Or(t.Name.Schema, c.Schema)+"."+t.Name.Table, text)
		},
		func(t *Table, same func(a, b string) bool) bool { return t.Outside == "" && same(t.Name.Table, text) },
	} {
		for _, same := range []func(a, b string) bool{exact, strings.EqualFold} {
			found := slices.DeleteFunc(slices.Clone(c.Tables), func(t *Table) bool { return !matches(t, same) })
			if len(found) == 1 {
				return found[0], nil
			}
			if len(found) > 1 {
				return nil, fmt.Errorf("%q could be %s or %s: give the exact name", text, found[0].Name, found[1].Name)
			}
		}
	}
	return nil, fmt.Errorf("there is no table %q: "+
		"check its name, the DSN's database, and that this user has privileges on it", text)
}

// FindColumn returns the column that a user means by TABLE.COLUMN.
func (c *Catalog) FindColumn(text string) (*Column, error) {
	err := fmt.Errorf("%q is not TABLE.COLUMN", text)
	for i := range len(text) { // either name may hold a dot
		if text[i] != '.' {
			continue
		}
		var t *Table
		if t, err = c.Find(text[:i]); err != nil {
			continue
		}
		name := text[i+1:]
		if column := t.Column(name); column != nil {
			return column, nil
		}
		j := slices.IndexFunc(t.Columns, func(c *Column) bool { return strings.EqualFold(c.Name, name) })
		if j >= 0 {
			return t.Columns[j], nil
		}
		err = fmt.Errorf("%s has no column %q", t.Name, name)
	}
	return nil, err
}

// Fingerprint changes with the schema, and not with the data. Saved plans hold it,
// so the JSON names are fixed, and a new field must be left out while it is empty.
func (c *Catalog) Fingerprint() string {
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode(c) // plain data, and a writer that cannot fail
	return fmt.Sprintf("%x", hash.Sum(nil))
}
