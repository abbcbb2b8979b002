// Package journal is the table gormflake_migrations, in which a database
// records how far each of its tables has been migrated.
package journal

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/gormflake/gormflake/internal/dialect"
)

// Table is the journal's name.
const Table = "gormflake_migrations"

// Format is the latest version of the rows. Version 2 adds the stages Prepared and Switched.
// A row at any other stage is still written as version 1, which earlier releases can read.
const Format = 2

// RecheckEvery is how long a process may go on leaving a table's keys to the database
// before it reads the table's stage again.
const RecheckEvery = time.Second

// Stage is how far a table has come.
type Stage string

// The stages. A table passes either Prepared and Switched, or one of NoBand and Enabled.
const (
	Legacy   Stage = "legacy"   // not in the journal
	Started  Stage = "started"  // a migration or a rollback is under way, or was cut off
	Widened  Stage = "widened"  // 64 bits wide, and not yet ready for snowflakes
	Prepared Stage = "prepared" // ready for snowflakes; the counter still gives every key
	Switched Stage = "switched" // takes snowflakes; the counter is fenced
	NoBand   Stage = "no-band"  // takes snowflakes; legacy writers are not kept apart
	Enabled  Stage = "enabled"  // takes snowflakes beside legacy writers
	Finished Stage = "finished" // takes snowflakes only
)

// TakesSnowflakes reports whether new rows of a table at the stage get snowflakes.
func TakesSnowflakes(s Stage) bool {
	return s == Switched || s == NoBand || s == Enabled || s == Finished
}

// Kind is what a row describes.
type Kind string

// The kinds of row.
const (
	KindTable Kind = "table" // a migrated table
	KindWork  Kind = "work"  // an unfinished change to a group of tables, under the name of its first
)

// Row is one entry. Schema is empty for the schema that holds the journal.
type Row struct {
	Kind         Kind
	Schema, Name string
	Stage        Stage
	Detail       string // JSON, which package migrate writes
}

// Read returns every row, or none if there is no journal.
func Read(ctx context.Context, db dialect.Querier, engine dialect.Engine) ([]Row, error) {
	return read(ctx, db, engine, "", "ORDER BY kind, schema_name, table_name")
}

// RowOf returns the row of a table in the journal of the schema in, or for "" in the one that an
// unqualified name leads to. schemas are the names that a row may have for the table's schema.
// Without a row the stage is Legacy. It runs no statement that fails where there is no journal.
func RowOf(
	ctx context.Context, db dialect.BasicQuerier, engine dialect.Engine, in, table string, schemas ...string,
) (Row, error) {
	const where = "WHERE kind = ? AND LOWER(table_name) = LOWER(?)"
	rows, err := read(ctx, db, engine, in, where, string(KindTable), table)
	found := Row{Stage: Legacy}
	for _, row := range rows {
		switch {
		case !slices.Contains(schemas, row.Schema):
		case row.Name == table:
			return row, nil
		default:
			found = row
		}
	}
	return found, err
}

func read(ctx context.Context, db dialect.BasicQuerier, engine dialect.Engine, in, clause string, args ...any) (
	[]Row, error,
) {
	if found, err := engine.HasTableIn(ctx, db, in, Table); !found || err != nil {
		return nil, err
	}
	query := "SELECT format_version, kind, schema_name, table_name, stage, detail FROM " + engine.Quote(in, Table)
	rows, err := db.QueryContext(ctx, query+" "+engine.Bind(clause), args...)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", Table, err)
	}
	defer rows.Close()
	var all []Row
	for rows.Next() {
		var r Row
		var format int
		if err := rows.Scan(&format, &r.Kind, &r.Schema, &r.Name, &r.Stage, &r.Detail); err != nil {
			return nil, fmt.Errorf("cannot read %s: %w", Table, err)
		}
		if format > Format {
			return nil, fmt.Errorf("%s has format %d, and this release of gormflake knows %d: upgrade gormflake",
				Table, format, Format)
		}
		all = append(all, r)
	}
	return all, rows.Err()
}

// Create returns the statement that creates the journal.
func Create(engine dialect.Engine) string {
	text, options := engine.ExactText()
	return "CREATE TABLE IF NOT EXISTS " + Table + " (kind VARCHAR(16) NOT NULL, schema_name VARCHAR(64) NOT NULL, " +
		"table_name VARCHAR(128) NOT NULL, format_version INTEGER NOT NULL, stage VARCHAR(16) NOT NULL, " +
		"detail " + text + " NOT NULL, PRIMARY KEY (kind, schema_name, table_name))" + options
}

// Put returns the statement that stores the row. It has no placeholders, so
// that it can stand in a script.
func (r Row) Put(engine dialect.Engine) string {
	format := 1
	if r.Stage == Prepared || r.Stage == Switched {
		format = Format
	}
	values := fmt.Sprintf("'%s', %s, %s, %d, '%s', %s",
		r.Kind, engine.Literal(r.Schema), engine.Literal(r.Name), format, r.Stage, engine.Literal(r.Detail))
	key, others := []string{"kind", "schema_name", "table_name"}, []string{"format_version", "stage", "detail"}
	return engine.Replace(Table, key, others, values)
}

// Delete returns the statement that removes the row.
func (r Row) Delete(engine dialect.Engine) string {
	return fmt.Sprintf("DELETE FROM %s WHERE kind = '%s' AND schema_name = %s AND table_name = %s",
		Table, r.Kind, engine.Literal(r.Schema), engine.Literal(r.Name))
}

// Leap is a gap between keys that deleted rows do not explain.
const Leap = 1 << 32

// LastSmall returns about the highest key that a counter can have given before any snowflake, from the
// table's recorded counter, floor and end of range.
func LastSmall(next, floor, hi int64) int64 {
	return min(max(next, floor, hi), math.MaxInt64-2*Leap) + Leap
}

// LastSmall is [LastSmall] for the row's table. A damaged row sets no limit.
func (r Row) LastSmall() int64 {
	var detail struct {
		Next  int64 `json:"next,string"`
		Floor int64 `json:"floor,string"`
		Hi    int64 `json:"hi,string"`
	}
	if err := json.Unmarshal([]byte(r.Detail), &detail); err != nil {
		return math.MaxInt64
	}
	return LastSmall(detail.Next, detail.Floor, detail.Hi)
}

// SmallKeyLimit returns the highest key that a counter reaches by itself, given a snowflake of today.
func SmallKeyLimit(today int64) int64 { return max(today/1024, math.MaxUint32) }
