// Package summary holds what one package does with its values, as plain data. A summary does not
// depend on which values are IDs, because that is often said by a package that imports this one.
package summary

import "strings"

// Node is a place that holds values: a variable, a parameter, a result, an expression or a field.
// A pointer, slice, channel or map shares the node of its elements. The empty node holds nothing.
type Node string

// The nodes that all packages share.
const (
	Snowflake Node = "@SnowflakeID" // every SnowflakeID, and whatever a generator returns
	JSONOut   Node = "@json out"
	JSONIn    Node = "@json in"
	SQL       Node = "@sql" // the text that is sent to a database
	Listed    Node = "@WithModels"
	True      Node = "@true" // leads to each condition that holds, such as that a function copies structs
)

// FieldNode is one node for that field of all values of a struct type. A promoted field belongs
// to the outer struct, so that the models that embed gorm.Model keep their IDs apart.
func FieldNode(owner, field string) Node { return Node("@" + owner + "." + field) }

// Shared reports whether the node outlives a call, as a field or a package's variable does.
func (n Node) Shared() bool { return strings.HasPrefix(string(n), "@") }

// EdgeKind says how a value gets from one node to another.
type EdgeKind uint8

// The kinds of edge.
const (
	Assign  EdgeKind = iota
	Enter            // into a function, at one call
	Leave            // out of a function, at one call
	Wrap             // into an interface
	Promote          // from an embedded struct's field to the outer struct's; never followed backwards
	Match            // into a query's condition; followed only backwards
	Compare          // no value moves, but either side is an ID if the other is
	Result           // from a statement to what running it returns; no ID moves
)

// Edge is one step of a value.
type Edge struct {
	From, To Node
	Kind     EdgeKind
	Call     Node // pairs an Enter with its Leave
	If       Node // if set, the edge exists only where True leads to this node
}

// Pos is a place in a source file.
type Pos struct {
	File                 string
	Line, Column, Offset int
}

// Edit replaces Length bytes at an offset of a finding's file.
type Edit struct {
	Offset, Length int
	Text           string
}

// Struct is a struct type, with the fields of embedded structs among its own.
type Struct struct {
	Name          string // unique in the program
	Package       string // the import path
	PkgName       string
	Short         string
	DefaultTables []string // GORM's names for its table, plural and singular
	Fields        []Field
	Model         bool // its declaration shows that it is stored
}

// Field is a field of a struct.
type Field struct {
	Name, Column string
	Type         string
	Declared     Node // the same field in the struct that declares it
	Pos          Pos  // of the field, or of the embedded struct that brings it; unset in a dependency
	Embeds       string
	Gorm         map[string]string // the settings of the gorm tag, with keys in upper case
	Target       string            // the struct that the field holds, if any

	Number, Narrow, Many, Snowflake, Interface bool

	JSONNumber bool // JSON has it as a number
	JSONTag    bool // its tag shows that it is meant for JSON
	JSONHidden bool
	FormOnly   bool // it has a tag for forms, paths or queries, and none for JSON
}

// Box is a value at the moment when it is put into an interface.
type Box struct {
	Node, Value Node
	Pos         Pos
	Text        string
	Structs     []string // those that JSON would meet in it
	JSONNumber  bool
	Snowflake   bool
	Fix         []Edit // converts a SnowflakeID to int64
}

// Refusal is a node that cannot take a SnowflakeID.
type Refusal struct {
	Node   Node
	Reason string
}

// SiteKind says what a site would do to an ID.
type SiteKind uint8

// The kinds of site.
const (
	Conversion SiteKind = iota
	Parse
	Variable
	JSONFloat
	JSONText
	Arithmetic
	Index
	LastInsertID
)

// Site is code that is wrong if an ID reaches its node. For LastInsertID, an INSERT must reach it.
type Site struct {
	Kind       SiteKind
	Node       Node
	Pos        Pos
	Text, Type string
	Fix        []Edit
}

// Column ties a node to a column, which is found once all models are known.
type Column struct {
	Node         Node
	Model, Table string // either or both may be unknown
	Name         string // empty for the primary key
	If           Node   // as in an Edge
	Via          Node   // if both are unknown, the function whose Use tells them
	Read         bool   // the column fills the node; otherwise the node is compared with it or stored in it
}

// Use says which model a function builds queries for: it returns one, or is a scope of one.
type Use struct {
	Function     Node
	Model, Table string
}

// Scan is a query of one model or table whose rows fill another struct, by the columns' names.
type Scan struct {
	Model, Table, Into string
	Except             []string // the names that the query gives to other values
}

// Insert is the text of an INSERT.
type Insert struct {
	Node        Node
	Pos         Pos
	Table       string
	Model       string   // in place of Table, for a Create
	Columns     []string // those that get a value
	Positional  bool     // it lists no columns, and its first value may be a key
	ReadsLastID bool     // the same text asks for the last insert ID
}

// Package is the summary of one package.
type Package struct {
	Path     string
	Edges    []Edge
	Structs  []Struct
	Tables   map[string]string // what the structs' TableName methods return
	Stored   []string          // the structs that are handed to GORM
	Listed   []string          // the structs that are handed to WithModels
	Boxes    []Box
	Refusals []Refusal
	Sites    []Site
	Columns  []Column
	Uses     []Use
	Scans    []Scan
	Inserts  []Insert
	Ignored  []Pos // the lines that a comment silences
}
