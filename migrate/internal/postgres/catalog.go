package postgres

import (
	"context"
	"database/sql"
	"encoding/json"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// relation is what PostgreSQL alone knows of a table.
type relation struct {
	oid   int64
	name  string // as the server spells it, with its schema
	owned bool   // by the user, or by a role of theirs
	// forced means that row-level security binds the owner too.
	forced bool
	// foreignSequence is a sequence of its key that the user does not own, if any.
	foreignSequence string
	hasStatistics   bool // extended ones
	// typedIndexes defines the indexes that may rest on a column's type, through an expression or an operator class.
	typedIndexes string
	// columns maps names to pg_attribute.attnum.
	columns map[string]int64
}

// userSchema is a condition on the pg_namespace n.
const userSchema = `n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'`

// Inspect implements engine.Engine.
func (e *Engine) Inspect(ctx context.Context) (*schema.Catalog, error) {
	tx, err := e.conn.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true})
	if err != nil {
		return nil, err
	}
	defer tx.Rollback() //nolint:errcheck // it has only read
	r := reader{
		tx: tx, Catalog: &schema.Catalog{Schema: e.schema},
		byOID: map[int64]*schema.Table{}, relations: map[schema.Name]relation{},
	}
	for _, read := range []func(context.Context) error{r.tables, r.qualify, r.columns, r.constraints, r.sequences, r.others, r.routines, r.graph} {
		if err := read(ctx); err != nil {
			return nil, err
		}
	}
	e.relations, e.dependants = r.relations, r.dependants
	return r.Catalog, nil
}

type reader struct {
	*schema.Catalog
	tx         *sql.Tx
	byOID      map[int64]*schema.Table
	relations  map[schema.Name]relation
	dependants *graph
}

// list scans a JSON array, which every driver can deliver.
type list[T any] []T

func (l *list[T]) Scan(value any) error {
	var text sql.NullString
	*l = nil
	if err := text.Scan(value); err != nil || !text.Valid {
		return err
	}
	return json.Unmarshal([]byte(text.String), l)
}

// tables keeps --all inside a search path that somebody chose, as for a tenant.
func (r *reader) tables(ctx context.Context) error {
	var t schema.Table
	var rel relation
	var namespace, name string
	var parents list[[2]string]
	return engine.Query(ctx, r.tx, `SELECT c.oid::int8, format('%I.%I', n.nspname, c.relname), n.nspname, c.relname, c.relkind = 'p', pg_table_is_visible(c.oid), pg_has_role(c.relowner, 'USAGE'),
			c.relforcerowsecurity, GREATEST(c.reltuples, pg_stat_get_live_tuples(c.oid), 0)::int8,
			8192 * (c.relpages + COALESCE((SELECT SUM(x.relpages) FROM pg_index i JOIN pg_class x ON x.oid = i.indexrelid WHERE i.indrelid = c.oid), 0))::int8,
			CASE WHEN EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e') THEN '`+schema.InExtension+`'
				WHEN NOT has_schema_privilege(n.oid, 'USAGE') THEN 'this user may not use its schema'
				WHEN NOT has_table_privilege(c.oid, 'SELECT') THEN 'this user may not read it'
				WHEN n.nspname <> ALL (current_schemas(false)) AND current_setting('search_path') <> '"$user", public' THEN 'it is outside the search path'
				ELSE '' END,
			(SELECT json_agg(ARRAY[pn.nspname, p.relname] ORDER BY i.inhseqno)::text FROM pg_inherits i JOIN pg_class p ON p.oid = i.inhparent
				JOIN pg_namespace pn ON pn.oid = p.relnamespace WHERE i.inhrelid = c.oid),
			(n.nspname, c.relname) IN (SELECT schemaname, tablename FROM pg_publication_tables), c.oid IN (SELECT stxrelid FROM pg_statistic_ext),
			COALESCE((SELECT string_agg(pg_get_indexdef(indexrelid), ' ') FROM pg_index WHERE indrelid = c.oid AND (indexprs IS NOT NULL OR indpred IS NOT NULL
				OR EXISTS (SELECT FROM pg_opclass o WHERE o.oid = ANY (indclass) AND NOT o.opcdefault))), '')
		FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.relkind IN ('r', 'p') AND `+userSchema+` ORDER BY 3, 4`,
		[]any{&rel.oid, &rel.name, &namespace, &name, &t.Partitioned, &t.Visible, &rel.owned, &rel.forced, &t.Rows, &t.Bytes, &t.Outside, &parents,
			&t.Published, &rel.hasStatistics, &rel.typedIndexes}, func() {
			if schema.Own(name) {
				return
			}
			table := t
			table.Name, table.Bytes = r.Name(namespace, name), max(t.Bytes, 64*t.Rows) // pages are counted only by a vacuum
			for _, p := range parents {
				table.Parents = append(table.Parents, r.Name(p[0], p[1]))
			}
			r.Add(&table)
			rel.columns = map[string]int64{}
			r.byOID[rel.oid], r.relations[table.Name] = &table, rel
		})
}

// qualify makes the server spell every name with its schema, so that the SQL
// means the same in any session.
func (r *reader) qualify(ctx context.Context) error {
	_, err := r.tx.ExecContext(ctx, "SET LOCAL search_path = pg_catalog; SET LOCAL jit = off; "+shortWait)
	return err
}

var integerBits = map[string]int{"smallint": 16, "integer": 32, "bigint": 64}

func (r *reader) columns(ctx context.Context) error {
	var c schema.Column
	var oid, number, modifier int64
	var base, expression string
	var generated, domain, typed, partitionKey, bounded bool
	return engine.Query(ctx, r.tx, `SELECT a.attrelid::int8, a.attnum, a.attname, format_type(a.atttypid, a.atttypmod), NOT a.attnotnull, a.attinhcount > 0,
			format_type(COALESCE(NULLIF(t.typbasetype, 0), t.oid), NULL), GREATEST(a.atttypmod, t.typtypmod), t.typtype = 'd', c.reloftype <> 0,
			a.attgenerated <> '', COALESCE(pg_get_expr(d.adbin, d.adrelid), ''),
			c.relkind = 'p' AND EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND objsubid = a.attnum AND deptype = 'i'),
			c.relkind = 'p' AND EXISTS (SELECT FROM pg_partitioned_table WHERE partrelid = c.oid AND partattrs[0] = a.attnum AND partstrat <> 'h' AND partdefid = 0)
				AND NOT EXISTS (SELECT FROM pg_inherits JOIN pg_class part ON part.oid = inhrelid
					WHERE inhparent = c.oid AND pg_get_expr(part.relpartbound, part.oid) LIKE '% TO (MAXVALUE%')
		FROM pg_attribute a JOIN pg_class c ON c.oid = a.attrelid JOIN pg_namespace n ON n.oid = c.relnamespace JOIN pg_type t ON t.oid = a.atttypid
		LEFT JOIN pg_attrdef d ON d.adrelid = a.attrelid AND d.adnum = a.attnum
		WHERE c.relkind IN ('r', 'p') AND a.attnum > 0 AND NOT a.attisdropped AND `+userSchema+` ORDER BY n.nspname, c.relname, a.attnum`,
		[]any{&oid, &number, &c.Name, &c.Type, &c.Nullable, &c.Inherited, &base, &modifier, &domain, &typed, &generated, &expression, &partitionKey, &bounded}, func() {
			column := c
			if column.Table = r.byOID[oid]; column.Table == nil || schema.Own(c.Name) {
				return
			}
			classify(&column, base, modifier)
			if generated {
				column.Generated = expression
			}
			switch {
			case column.Wide && bounded:
				column.Obstacle = "its table is partitioned by it, and no partition would take a snowflake: add a DEFAULT partition, or one up to MAXVALUE"
			case column.Wide:
			case partitionKey:
				column.Obstacle = "it is a partition key, whose type PostgreSQL cannot change: copy the rows into a new partitioned table with a bigint key"
			case domain:
				column.Obstacle = "its type is the domain " + c.Type + ", which widening would lose: change the column to a domain over bigint"
			case typed:
				column.Obstacle = "its table was created OF a type: widen that with ALTER TYPE ... CASCADE"
			}
			column.Table.Columns = append(column.Table.Columns, &column)
			r.relations[column.Table.Name].columns[c.Name] = number
			r.Others = append(r.Others, expression)
		})
}

// classify reads a type's modifier, which is -1 or four more than its arguments.
func classify(c *schema.Column, base string, modifier int64) {
	switch base {
	case "smallint", "integer", "bigint":
		c.SetInteger(integerBits[base], false)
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

// sequences goes by a column's default, since no column need own its sequence.
func (r *reader) sequences(ctx context.Context) error {
	var counter schema.Counter
	var oid int64
	var name string
	var owned bool
	var restore list[string]
	return engine.Query(ctx, r.tx, `SELECT u.rel::int8, a.attname, s.seqrelid::regclass::text, format_type(s.seqtypid, NULL), u.expression, a.attidentity = 'a',
			pg_has_role(q.relowner, 'USAGE'),
			CASE WHEN s.seqmax IN (32767, 2147483647, 9223372036854775807) AND s.seqmax::numeric + 1 = 2::numeric ^ (8 * t.typlen - 1) THEN 0 ELSE s.seqmax END,
			CASE WHEN a.attidentity = '' THEN '' ELSE format('START WITH %s INCREMENT BY %s MINVALUE %s CACHE %s%s',
				s.seqstart, s.seqincrement, s.seqmin, s.seqcache, CASE WHEN s.seqcycle THEN ' CYCLE' END) END,
			(SELECT json_agg(statement)::text FROM (
				SELECT format('COMMENT ON SEQUENCE %s IS ', s.seqrelid::regclass) || quote_literal(obj_description(s.seqrelid, 'pg_class'))
				UNION ALL SELECT format('DO %L', format('BEGIN GRANT %s ON SEQUENCE %s TO %s%s; EXCEPTION WHEN undefined_object THEN NULL; END', privilege_type,
					s.seqrelid::regclass, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END, CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END))
				FROM aclexplode(q.relacl) WHERE grantee <> q.relowner) x (statement) WHERE statement IS NOT NULL AND a.attidentity <> ''),
			LEAST(9223372036854775807, COALESCE(CASE WHEN has_sequence_privilege(s.seqrelid, 'SELECT, USAGE') AND has_schema_privilege(q.relnamespace, 'USAGE')
				THEN COALESCE(pg_sequence_last_value(s.seqrelid)::numeric + s.seqincrement, CASE WHEN has_sequence_privilege(s.seqrelid, 'SELECT') THEN
					substring(query_to_xml('SELECT last_value FROM ' || s.seqrelid::regclass, false, true, '')::text FROM '<last_value>(-?\d+)')::numeric END)
				END, s.seqstart))::int8
		FROM (SELECT f.adrelid, f.adnum, d.refobjid, pg_get_expr(f.adbin, f.adrelid) FROM pg_attrdef f
				JOIN pg_depend d ON d.classid = 'pg_attrdef'::regclass AND d.objid = f.oid AND d.refclassid = 'pg_class'::regclass AND d.refobjid <> f.adrelid
			UNION ALL SELECT refobjid, refobjsubid, objid, '' FROM pg_depend
				WHERE classid = 'pg_class'::regclass AND refclassid = 'pg_class'::regclass AND deptype = 'i' AND refobjsubid > 0) u (rel, num, seq, expression)
		JOIN pg_sequence s ON s.seqrelid = u.seq JOIN pg_class q ON q.oid = u.seq JOIN pg_type t ON t.oid = s.seqtypid
		JOIN pg_attribute a ON a.attrelid = u.rel AND a.attnum = u.num WHERE q.relpersistence <> 't'`,
		[]any{&oid, &name, &counter.Name, &counter.Type, &counter.Default, &counter.Always, &owned, &counter.Limit, &counter.Options, &restore, &counter.Next}, func() {
			if t := r.byOID[oid]; t != nil && t.Column(name) != nil {
				found := counter
				found.Kind, found.Restore = schema.Sequence, restore
				t.Column(name).Counter = &found
				if rel := r.relations[t.Name]; !owned && slices.Contains(t.PrimaryKey, name) {
					rel.foreignSequence = counter.Name
					r.relations[t.Name] = rel
				}
			}
		})
}

var actions = map[string]string{"a": "NO ACTION", "r": "RESTRICT", "c": "CASCADE", "n": "SET NULL", "d": "SET DEFAULT"}

func (r *reader) constraints(ctx context.Context) error {
	var name, kind, onUpdate, onDelete string
	var oid, parentOID int64
	var columns, parentColumns list[string]
	const names = `(SELECT json_agg(attname ORDER BY array_position(k.%key, attnum))::text FROM pg_attribute WHERE attrelid = k.%relid AND attnum = ANY (k.%key))`
	return engine.Query(ctx, r.tx, `SELECT k.conname, k.contype::text, k.conrelid::int8, k.confrelid::int8, k.confupdtype::text, k.confdeltype::text, `+
		strings.ReplaceAll(names, "%", "con")+", "+strings.ReplaceAll(names, "%", "conf")+`
		FROM pg_constraint k WHERE k.contype = 'p' OR k.contype = 'f' AND k.conparentid = 0 ORDER BY k.conrelid::regclass::text, k.conname`,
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
	return engine.Query(ctx, r.tx, `SELECT conrelid::int8, conname, pg_get_constraintdef(oid) FROM pg_constraint WHERE contype = 'c' AND oid >= 16384
		UNION ALL SELECT indrelid::int8, relname, '' FROM pg_index JOIN pg_class ON oid = indexrelid WHERE oid >= 16384 ORDER BY 2, 3, 1`,
		[]any{&oid, &name, &condition}, func() {
			if t := r.byOID[oid]; t != nil && !schema.Own(name) {
				if r.Others = append(r.Others, name); condition != "" {
					t.Checks = append(t.Checks, condition)
				}
			}
		})
}

func (r *reader) routines(ctx context.Context) error {
	var routine schema.Routine
	var oid int64
	return engine.Query(ctx, r.tx, `SELECT CASE WHEN g.oid IS NOT NULL THEN 'trigger' WHEN p.prokind = 'p' THEN 'procedure' ELSE 'function' END,
			COALESCE(g.tgname, p.proname), COALESCE(g.tgrelid, 0)::int8, concat_ws(' ', pg_get_function_arguments(p.oid), pg_get_function_result(p.oid), p.prosrc)
		FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace LEFT JOIN pg_trigger g ON g.tgfoid = p.oid
		WHERE `+userSchema+` AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_proc'::regclass AND objid = p.oid AND deptype = 'e')
		ORDER BY 1, 2, g.tgrelid::regclass::text, p.oid::regprocedure::text`,
		[]any{&routine.Kind, &routine.Name, &oid, &routine.Source}, func() {
			if routine.Table = (schema.Name{}); r.byOID[oid] != nil {
				routine.Table = r.byOID[oid].Name
			}
			if !schema.Own(routine.Name) {
				r.Routines = append(r.Routines, routine)
			}
		})
}
