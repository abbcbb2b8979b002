// Package pgcatalog reads PostgreSQL's system catalogs, and has the names and SQL
// that the blocking and the online widening share. It changes nothing in the database.
package pgcatalog

import (
	"cmp"
	"strings"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/hazard"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// Database is a connection and what is known of its database.
type Database struct {
	Conn Conn
	// Schema is that of the journal.
	Schema string
	// ChecksClient means that the server can notice a dead client during a statement.
	ChecksClient bool
	// The rest is as of the latest Inspect. Sequences has Counter.Name as its key.
	Inspected *schema.Catalog
	Sequences map[string]*Sequence
	Relations map[schema.Name]Relation
	Graph     *Graph
	// StaleFences means that FencesTable has rows that meet StaleFence.
	StaleFences bool
}

// Relation is what PostgreSQL alone knows of a table.
type Relation struct {
	OID   int64
	Name  string // as the server spells it, with its schema
	Owned bool   // by the user, or by a role of theirs
	// Forced means that row-level security binds the owner too.
	Forced bool
	// ForeignSequence is a sequence of its key that the user does not own, if any.
	ForeignSequence string
	HasStatistics   bool // extended ones
	// TypedIndexes defines the indexes that may rest on a column's type, through an expression or an operator class.
	TypedIndexes string
	// columns maps names to pg_attribute.attnum.
	columns map[string]int64
}

// Quote implements engine.Engine.
func (db *Database) Quote(table schema.Name) string {
	return dialect.Postgres.Quote(cmp.Or(table.Schema, db.Schema), table.Table)
}

// QuoteAll returns a list of tables for a statement.
func (db *Database) QuoteAll(tables []schema.Name) string {
	quoted := make([]string, len(tables))
	for i, t := range tables {
		quoted[i] = db.Quote(t)
	}
	return strings.Join(quoted, ", ")
}

// ThisDatabase is a condition on pg_locks, which lists the locks of all databases.
const ThisDatabase = "database = (SELECT oid FROM pg_catalog.pg_database WHERE datname = current_database())"

// ShortWait starts a transaction whose lock waits queue the application only
// briefly. It is below deadlock_timeout, so that in a deadlock the migration gives way.
const ShortWait = "SET LOCAL lock_timeout = '250ms'"

// StaleStatements is the warning that goes with any change of a column's type.
var StaleStatements = hazard.StaleStatements.On("", "On connections that are open during the change, "+
	`a prepared statement that returns a changed column fails once, with "cached plan must not change result type".`)

// ConstraintName is a constraint's name with its table's. The journal stores it.
type ConstraintName struct {
	schema.Name
	Constraint string `json:"constraint"`
}

func (c ConstraintName) String() string { return c.Constraint + " of " + c.Name.String() }

// AddNotValid returns the statement that adds a constraint to a quoted table without reading its rows.
func AddNotValid(table, name, definition string) string {
	return "ALTER TABLE " + table + " ADD CONSTRAINT " + dialect.Postgres.Quote(name) +
		" " + strings.TrimSuffix(definition, " NOT VALID") + " NOT VALID"
}

// NotValidNote tells the user of constraints that existing rows break, as after a load with triggers disabled.
func NotValidNote(constraints string) string {
	return "rows that were there already break " + constraints +
		": still enforced for new rows, and now marked NOT VALID"
}

// BriefLock is the Locks text of a step that only changes the catalog.
func BriefLock(tables ...schema.Name) string {
	return "reads and writes of " + engine.List(tables) + ", for a moment"
}
