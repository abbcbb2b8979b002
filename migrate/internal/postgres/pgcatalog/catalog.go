package pgcatalog

import (
	"context"
	"database/sql"
	_ "embed"
	"encoding/json"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

var (
	//go:embed tables.sql
	tablesQuery string
	//go:embed columns.sql
	columnsQuery string
	//go:embed sequences.sql
	sequencesQuery string
)

// Inspect implements engine.Engine.
func (db *Database) Inspect(ctx context.Context) (*schema.Catalog, error) {
	tx, err := db.Conn.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true})
	if err != nil {
		return nil, err
	}
	defer tx.Rollback() //nolint:errcheck // it has only read
	r := reader{
		tx: tx, Catalog: &schema.Catalog{Schema: db.Schema},
		byOID: map[int64]*schema.Table{}, Relations: map[schema.Name]Relation{}, Sequences: map[string]*Sequence{},
	}
	for _, read := range []func(context.Context) error{
		r.tables, r.qualify, r.columns, r.constraints, r.sequences, r.fences, r.others, r.routines, r.findObstacles,
	} {
		if err := read(ctx); err != nil {
			return nil, err
		}
	}
	db.Inspected, db.Sequences, db.Relations, db.Graph = r.Catalog, r.Sequences, r.Relations, r.Graph
	db.StaleFences = r.staleFences
	return r.Catalog, nil
}

type reader struct {
	*schema.Catalog
	tx        *sql.Tx
	byOID     map[int64]*schema.Table
	Relations map[schema.Name]Relation
	Sequences map[string]*Sequence
	Graph     *Graph

	staleFences bool
}

// List scans a JSON array, which every driver can deliver.
type List[T any] []T

// Scan implements sql.Scanner.
func (l *List[T]) Scan(value any) error {
	var text sql.NullString
	*l = nil
	if err := text.Scan(value); err != nil || !text.Valid {
		return err
	}
	return json.Unmarshal([]byte(text.String), l)
}

// tables marks those outside a search path that the user has set, so that --all stays within one tenant.
func (r *reader) tables(ctx context.Context) error {
	var t schema.Table
	var rel Relation
	var namespace, name string
	var parents List[[2]string]
	targets := []any{
		&rel.OID, &rel.Name, &namespace, &name, &t.Partitioned, &t.Visible, &rel.Owned, &rel.Forced,
		&t.Rows, &t.Bytes, &t.Outside, &parents, &t.Published, &rel.HasStatistics, &rel.TypedIndexes,
	}
	return engine.Query(ctx, r.tx, tablesQuery, targets, func() {
		if schema.Own(name) {
			return
		}
		table := t
		table.Name = r.Name(namespace, name)
		table.Bytes = max(t.Bytes, 64*t.Rows) // pages are counted only by a vacuum
		for _, p := range parents {
			table.Parents = append(table.Parents, r.Name(p[0], p[1]))
		}
		r.Add(&table)
		rel.columns = map[string]int64{}
		r.byOID[rel.OID], r.Relations[table.Name] = &table, rel
	}, schema.InExtension)
}

// qualify makes the server spell every name with its schema, so that the SQL
// means the same in any session.
func (r *reader) qualify(ctx context.Context) error {
	_, err := r.tx.ExecContext(ctx, "SET LOCAL search_path = pg_catalog; SET LOCAL jit = off; "+ShortWait)
	return err
}

// IntegerBits is the width of each integer type.
var IntegerBits = map[string]int{"smallint": 16, "integer": 32, "bigint": 64}

func (r *reader) columns(ctx context.Context) error {
	var c schema.Column
	var oid, number, modifier int64
	var base, expression string
	var generated, domain, typed, partitionKey, bounded bool
	targets := []any{
		&oid, &number, &c.Name, &c.Type, &c.Nullable, &c.Inherited, &base, &modifier,
		&domain, &typed, &generated, &expression, &partitionKey, &bounded,
	}
	return engine.Query(ctx, r.tx, columnsQuery, targets, func() {
		column := c
		column.Table = r.byOID[oid]
		if column.Table == nil || schema.Own(c.Name) {
			return
		}
		classify(&column, base, modifier)
		if generated {
			column.Generated = expression
		}
		switch {
		case column.Wide && bounded:
			column.Obstacle = "its table is partitioned by it, and no partition would take a snowflake: " +
				"add a DEFAULT partition, or one up to MAXVALUE"
		case column.Wide:
		case partitionKey:
			column.Obstacle = "it is a partition key, whose type PostgreSQL cannot change: " +
				"copy the rows into a new partitioned table with a bigint key"
		case domain:
			column.Obstacle = "its type is the domain " + c.Type +
				", which widening would lose: change the column to a domain over bigint"
		case typed:
			column.Obstacle = "its table was created OF a type: widen that with ALTER TYPE ... CASCADE"
		}
		column.Table.Columns = append(column.Table.Columns, &column)
		r.Relations[column.Table.Name].columns[c.Name] = number
		r.Others = append(r.Others, expression)
	})
}

// classify reads a type's modifier, which is -1 or four more than its arguments.
func classify(c *schema.Column, base string, modifier int64) {
	switch base {
	case "smallint", "integer", "bigint":
		c.SetInteger(IntegerBits[base], false)
	case "numeric":
		c.Kind, c.Wide = schema.Decimal, modifier < 0 || (modifier-4)>>16-(modifier-4)&0xffff >= 19
	case "real", "double precision":
		c.Kind = schema.Float
	case "text", "character varying", "character":
		c.Kind, c.Wide = schema.Text, modifier < 0 || modifier-4 >= 19
	default:
		c.Kind = schema.Other
	}
}

// sequences finds them through the columns' defaults, since a column need not own its sequence.
func (r *reader) sequences(ctx context.Context) error {
	var counter schema.Counter
	var oid int64
	var name string
	var owned bool
	var restore List[string]
	targets := []any{
		&oid, &name, &counter.Name, &counter.Type, &counter.Default, &counter.Always,
		&owned, &counter.Limit, &counter.Options, &restore, &counter.Next,
	}
	return engine.Query(ctx, r.tx, sequencesQuery, targets, func() {
		if t := r.byOID[oid]; t != nil && t.Column(name) != nil {
			found := counter
			found.Kind, found.Restore = schema.Sequence, restore
			if found.Default != "" {
				found.Options = ""
			}
			t.Column(name).Counter = &found
			r.use(t.Column(name), counter.Options)
			if rel := r.Relations[t.Name]; !owned && slices.Contains(t.PrimaryKey, name) {
				rel.ForeignSequence = counter.Name
				r.Relations[t.Name] = rel
			}
		}
	})
}

var actions = map[string]string{"a": "NO ACTION", "r": "RESTRICT", "c": "CASCADE", "n": "SET NULL", "d": "SET DEFAULT"}

func (r *reader) constraints(ctx context.Context) error {
	var name, kind, onUpdate, onDelete string
	var oid, parentOID int64
	var columns, parentColumns List[string]
	const names = `(SELECT json_agg(attname ORDER BY array_position(k.%key, attnum))::text
		FROM pg_attribute WHERE attrelid = k.%relid AND attnum = ANY (k.%key))`
	return engine.Query(ctx, r.tx, `SELECT k.conname, k.contype::text, k.conrelid::int8,
		k.confrelid::int8, k.confupdtype::text, k.confdeltype::text, `+
		strings.ReplaceAll(names, "%", "con")+", "+strings.ReplaceAll(names, "%", "conf")+`
		FROM pg_constraint k WHERE k.contype = 'p' OR k.contype = 'f' AND k.conparentid = 0
			ORDER BY k.conrelid::regclass::text, k.conname`,
		[]any{&name, &kind, &oid, &parentOID, &onUpdate, &onDelete, &columns, &parentColumns}, func() {
			switch t, parent := r.byOID[oid], r.byOID[parentOID]; {
			case t == nil || slices.ContainsFunc(columns, schema.Own):
			case kind == "p":
				t.PrimaryKey = columns
			case parent != nil && !schema.Own(name):
				r.ForeignKeys = append(r.ForeignKeys, &schema.ForeignKey{
					Name: name, Table: t.Name, Columns: columns, Parent: parent.Name, ParentColumns: parentColumns,
					OnUpdate: actions[onUpdate], OnDelete: actions[onDelete],
				})
			}
		})
}

// others reads the CHECK constraints, and the names of indexes and unique keys.
func (r *reader) others(ctx context.Context) error {
	var oid int64
	var name, condition string
	return engine.Query(ctx, r.tx, `SELECT conrelid::int8, conname, pg_get_constraintdef(oid)
		FROM pg_constraint WHERE contype = 'c' AND oid >= 16384
		UNION ALL SELECT indrelid::int8, relname, '' FROM pg_index
			JOIN pg_class ON oid = indexrelid WHERE oid >= 16384 ORDER BY 2, 3, 1`,
		[]any{&oid, &name, &condition}, func() {
			if t := r.byOID[oid]; t != nil && !schema.Own(name) {
				r.Others = append(r.Others, name)
				if condition != "" {
					t.Checks = append(t.Checks, condition)
				}
			}
		})
}

func (r *reader) routines(ctx context.Context) error {
	var routine schema.Routine
	var oid int64
	return engine.Query(ctx, r.tx, `SELECT CASE WHEN g.oid IS NOT NULL THEN 'trigger'
		WHEN p.prokind = 'p' THEN 'procedure' ELSE 'function' END,
			COALESCE(g.tgname, p.proname), COALESCE(g.tgrelid, 0)::int8,
			concat_ws(' ', pg_get_function_arguments(p.oid), pg_get_function_result(p.oid), p.prosrc)
		FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace LEFT JOIN pg_trigger g ON g.tgfoid = p.oid
		WHERE n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'
			AND NOT EXISTS (SELECT FROM pg_depend
				WHERE classid = 'pg_proc'::regclass AND objid = p.oid AND deptype = 'e')
		ORDER BY 1, 2, g.tgrelid::regclass::text, p.oid::regprocedure::text`,
		[]any{&routine.Kind, &routine.Name, &oid, &routine.Source}, func() {
			routine.Table = schema.Name{}
			if t := r.byOID[oid]; t != nil {
				routine.Table = t.Name
			}
			if !schema.Own(routine.Name) {
				r.Routines = append(r.Routines, routine)
			}
		})
}
