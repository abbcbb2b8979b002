// Package schema describes a database's tables in terms that no engine owns.
package schema

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
)

// Own reports whether a name belongs to gormflake. Catalogs leave such objects out.
// The suffix is for a trigger that has to fire last, where triggers fire by name.
func Own(name string) bool {
	return strings.HasPrefix(name, "gormflake_") || strings.HasSuffix(name, "~gormflake")
}

// Name is a table's name. Schema is empty for the schema that holds the journal,
// so that records stay true in a clone under another name.
type Name struct {
	Schema string `json:"schema,omitempty"`
	Table  string `json:"table"`
}

// String is for people. It is not SQL.
func (n Name) String() string {
	if n.Schema == "" {
		return n.Table
	}
	return n.Schema + "." + n.Table
}

// Compare orders names.
func (n Name) Compare(o Name) int {
	return cmp.Or(cmp.Compare(n.Schema, o.Schema), cmp.Compare(n.Table, o.Table))
}

// ColumnName is a column's name with its table's.
type ColumnName struct {
	Name
	Column string `json:"column"`
}

// String is for people. It is not SQL.
func (n ColumnName) String() string { return n.Name.String() + "." + n.Column }

// InExtension is the Table.Outside of a table that is not the user's to change.
const InExtension = "it belongs to an extension"

// Table is a table or, on PostgreSQL, a partition.
type Table struct {
	Name       Name
	Columns    []*Column
	PrimaryKey []string
	// Key is the part of PrimaryKey that the journal names as the key, if any.
	Key string
	// Parents are the tables that it inherits from or is a partition of.
	Parents     []Name
	Partitioned bool
	// Published means that logical replication sends its rows elsewhere.
	Published bool
	// Checks is SQL that holds the conditions of its CHECK constraints.
	Checks []string
	// Visible means that the name works without its schema.
	Visible bool
	// Outside says why --all leaves the table, if it does.
	Outside string
	// Guarded means that finish has left a constraint or trigger against inserts without a key.
	Guarded bool
	// Rows and Bytes, which includes the indexes, are the engine's estimates.
	Rows, Bytes int64 `json:"-"`
}

// Column returns the named column, or nil.
func (t *Table) Column(name string) *Column {
	if i := slices.IndexFunc(t.Columns, func(c *Column) bool { return c.Name == name }); i >= 0 {
		return t.Columns[i]
	}
	return nil
}

// Kind is a family of column types.
type Kind string

// The kinds. A Decimal is exact.
const (
	Integer Kind = "integer"
	Decimal Kind = "decimal"
	Float   Kind = "floating-point"
	Text    Kind = "text"
	Other   Kind = "other"
)

// Column is a column of a table.
type Column struct {
	Table *Table `json:"-"`
	Name  string
	// Type is spelled as the engine's DDL takes it.
	Type string
	Kind Kind
	// Wide means that every ID fits exactly.
	Wide bool
	// Min and Max bound an integer type, as far as an int64 can.
	Min, Max int64
	Nullable bool
	// Generated is the expression of a generated column.
	Generated string
	// Inherited means that the type can only change with that of a parent's column.
	Inherited bool
	// Obstacle says why the column cannot be made to take snowflakes, and what to do.
	Obstacle string
	// Counter is nil unless the database can fill the column.
	Counter *Counter
}

// FullName returns the column's name with its table's.
func (c *Column) FullName() ColumnName { return ColumnName{c.Table.Name, c.Name} }

func (c *Column) String() string { return c.FullName().String() }

// SetInteger describes an integer type.
func (c *Column) SetInteger(bits int, unsigned bool) {
	c.Kind, c.Wide = Integer, bits == 64
	c.Min, c.Max = math.MinInt64>>(64-bits), math.MaxInt64>>(64-bits)
	if unsigned {
		c.Min = 0
		if !c.Wide {
			c.Max = 2*c.Max + 1
		}
	}
}

// CounterKind says how a counter reacts to a key that the application supplies.
type CounterKind string

// The kinds of counter.
const (
	// Dragged jumps past any higher key, and can be set: it needs the legacy band.
	Dragged CounterKind = "dragged"
	// Highest is always the highest key plus one, and cannot be set.
	Highest CounterKind = "highest"
	// Sequence takes no notice.
	Sequence CounterKind = "sequence"
)

// Counter is what fills a key when an insert gives none. The journal stores it.
type Counter struct {
	Kind CounterKind `json:"kind"`
	// Next is the next value, as of the inspection. It is no part of a fingerprint.
	Next int64 `json:"-"`

	// The rest describes a sequence. Name is quoted, and Type is the sequence's own.
	Name string `json:"name,omitempty"`
	Type string `json:"type,omitempty"`
	// Limit is its MAXVALUE, if that is not the type's.
	Limit int64 `json:"limit,omitempty,string"`
	// Default is the column's default; an identity column has Options instead.
	Default string `json:"default,omitempty"`
	Options string `json:"options,omitempty"`
	// Restore is SQL that gives an identity's sequence its comment and grants again, once it was dropped.
	Restore []string `json:"restore,omitempty"`
	// Always means that the column refuses the application's keys.
	Always bool `json:"always,omitempty"`
}

// ForeignKey is a declared reference. The journal stores it.
type ForeignKey struct {
	Name          string   `json:"name"`
	Table         Name     `json:"table"`
	Columns       []string `json:"columns"`
	Parent        Name     `json:"parent"`
	ParentColumns []string `json:"parentColumns"`
	// OnUpdate and OnDelete are spelled as in SQL, such as "SET NULL".
	OnUpdate string `json:"onUpdate"`
	OnDelete string `json:"onDelete"`
	// Definition is the clause that adds the key again. It is set in the journal.
	Definition string `json:"definition,omitempty"`
	// Dropped means that an interrupted migration owes the key, and only the journal knows it.
	Dropped bool `json:"-"`
}

// Routine is a stored function, procedure or trigger.
type Routine struct {
	// Kind is "function", "procedure", "trigger" or "event".
	Kind, Name string
	// Table is a trigger's table.
	Table Name
	// Source holds the parameters, result type and body.
	Source string
}

// Catalog is a database at one moment.
type Catalog struct {
	// Schema is the real name of the schema that a Name leaves empty.
	Schema      string
	Tables      []*Table
	ForeignKeys []*ForeignKey
	Routines    []Routine
	// Others holds further definitions that a plan rests on, for the fingerprint.
	Others []string

	byName map[Name]*Table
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
		child, parent := c.Column(ColumnName{fk.Table, fk.Columns[i]}), c.Column(ColumnName{fk.Parent, fk.ParentColumns[i]})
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
			return t.Visible && same(t.Name.Table, text) || same(cmp.Or(t.Name.Schema, c.Schema)+"."+t.Name.Table, text)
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
	return nil, fmt.Errorf("there is no table %q: check its name, the DSN's database, and that this user has privileges on it", text)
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
		if j := slices.IndexFunc(t.Columns, func(c *Column) bool { return strings.EqualFold(c.Name, name) }); j >= 0 {
			return t.Columns[j], nil
		}
		err = fmt.Errorf("%s has no column %q", t.Name, name)
	}
	return nil, err
}

// Fingerprint changes with the schema, and not with the data.
func (c *Catalog) Fingerprint() string {
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode(c) // plain data, and a writer that cannot fail
	return fmt.Sprintf("%x", hash.Sum(nil))
}
