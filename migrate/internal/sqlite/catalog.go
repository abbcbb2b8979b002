package sqlite

import (
	"context"
	"database/sql"
	"math"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/sqlscan"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// tables selects the ordinary tables. A virtual table's module may be missing
// here, and the tables that it keeps for itself are none of our business.
const tables = `(SELECT name, sql FROM sqlite_master t WHERE type = 'table' AND rootpage > 0
	AND name NOT LIKE 'sqlite\_%' ESCAPE '\' AND name NOT LIKE 'gormflake\_%' ESCAPE '\'
	AND name NOT IN (SELECT v.name || s.column1
		FROM sqlite_master v, (VALUES ('_data'), ('_idx'), ('_content'), ('_docsize'), ('_config'),
		('_segments'), ('_segdir'), ('_stat'), ('_node'), ('_parent'), ('_rowid')) s
			WHERE v.type = 'table' AND v.rootpage = 0))`

// Inspect implements engine.Engine.
func (e *Engine) Inspect(ctx context.Context) (*schema.Catalog, error) {
	c := &schema.Catalog{Schema: "main"}
	for _, read := range []func(context.Context, *schema.Catalog) error{
		e.readTables, e.readColumns, e.readCounters, e.readForeignKeys, e.readOthers,
	} {
		if err := read(ctx, c); err != nil {
			return nil, err
		}
	}
	return c, nil
}

func (e *Engine) readTables(ctx context.Context, c *schema.Catalog) error {
	var name string
	return engine.Query(ctx, e.s.Conn, "SELECT name FROM "+tables+" ORDER BY name", []any{&name}, func() {
		c.Add(&schema.Table{Name: schema.Name{Table: name}, Visible: true})
	})
}

func (e *Engine) readColumns(ctx context.Context, c *schema.Catalog) error {
	var table, name, declared, ddl string
	var position int
	var notNull, indexed bool
	// A primary key without an index of its own is the rowid, which SQLite fills.
	return engine.Query(ctx, e.s.Conn,
		`SELECT t.name, c.name, c.type, c."notnull", c.pk, CASE WHEN c.pk = 1 THEN t.sql ELSE '' END,
		EXISTS (SELECT 1 FROM pragma_index_list(t.name) WHERE origin = 'pk')
		FROM `+tables+` t, pragma_table_xinfo(t.name) c ORDER BY t.name, c.pk, c.cid`,
		[]any{&table, &name, &declared, &notNull, &position, &ddl, &indexed}, func() {
			t := c.Table(schema.Name{Table: table})
			if t == nil {
				return
			}
			column := &schema.Column{Table: t, Name: name, Type: declared, Nullable: !notNull}
			classify(column)
			t.Columns = append(t.Columns, column)
			if position > 0 {
				t.PrimaryKey = append(t.PrimaryKey, name)
			}
			if position == 1 && !indexed {
				column.Counter = &schema.Counter{Kind: schema.Highest, Next: 1}
				if sqlscan.SQLite.Scan(ddl).Index("AUTOINCREMENT") >= 0 {
					column.Counter.Kind = schema.Dragged
				}
			}
		})
}

// classify follows SQLite's rules of affinity. Only REAL rounds an ID.
func classify(c *schema.Column) {
	declared := strings.ToUpper(c.Type)
	has := func(parts ...string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(declared, part) })
	}
	switch {
	case has("INT"):
		c.SetInteger(64, false)
	case has("CHAR", "CLOB", "TEXT"):
		c.Kind, c.Wide = schema.Text, true
	case has("REAL", "FLOAT", "DOUBLE"):
		c.Kind = schema.Float
	default:
		c.Kind, c.Wide = schema.Decimal, true
	}
}

func (e *Engine) readCounters(ctx context.Context, c *schema.Catalog) error {
	if found, err := e.s.Dialect.HasTable(ctx, e.s.Conn, "sqlite_sequence"); !found {
		return err
	}
	var table string
	var last int64
	const query = "SELECT name, CAST(seq AS INTEGER) FROM sqlite_sequence WHERE name IS NOT NULL AND seq IS NOT NULL"
	return engine.Query(ctx, e.s.Conn, query, []any{&table, &last}, func() {
		if t := c.Table(schema.Name{Table: table}); t != nil && len(t.PrimaryKey) == 1 {
			if counter := t.Column(t.PrimaryKey[0]).Counter; counter != nil {
				counter.Next = min(last, math.MaxInt64-1) + 1
			}
		}
	})
}

func (e *Engine) readForeignKeys(ctx context.Context, c *schema.Catalog) error {
	folded := map[string]*schema.Table{} // a key may spell its parent in any case
	for _, t := range c.Tables {
		folded[strings.ToLower(t.Name.Table)] = t
	}
	var table, parentName, from, onUpdate, onDelete string
	var to sql.NullString
	var position int
	var fk *schema.ForeignKey
	return engine.Query(ctx, e.s.Conn, `SELECT t.name, k.seq, k."table", k."from", k."to", k.on_update, k.on_delete
		FROM `+tables+` t, pragma_foreign_key_list(t.name) k ORDER BY t.name, k.id, k.seq`,
		[]any{&table, &position, &parentName, &from, &to, &onUpdate, &onDelete}, func() {
			parent := folded[strings.ToLower(parentName)]
			if parent == nil {
				return
			}
			if position == 0 {
				fk = &schema.ForeignKey{Table: schema.Name{Table: table},
					Parent: parent.Name, OnUpdate: onUpdate, OnDelete: onDelete}
				c.ForeignKeys = append(c.ForeignKeys, fk)
			}
			if !to.Valid && position < len(parent.PrimaryKey) {
				to.String = parent.PrimaryKey[position]
			}
			isTarget := func(c *schema.Column) bool { return strings.EqualFold(c.Name, to.String) }
			if i := slices.IndexFunc(parent.Columns, isTarget); i >= 0 {
				to.String = parent.Columns[i].Name
			}
			fk.Columns, fk.ParentColumns = append(fk.Columns, from), append(fk.ParentColumns, to.String)
		})
}

func (e *Engine) readOthers(ctx context.Context, c *schema.Catalog) error {
	var name, table, ddl string
	const query = "SELECT name, tbl_name, sql FROM sqlite_master WHERE sql IS NOT NULL ORDER BY name"
	return engine.Query(ctx, e.s.Conn, query, []any{&name, &table, &ddl}, func() {
		if t := c.Table(schema.Name{Table: table}); t != nil && name == guardName(table) {
			t.Guarded = true
		}
		if t := c.Table(schema.Name{Table: name}); t != nil && sqlscan.WordsOf(ddl).Has("check") {
			t.Checks = []string{ddl}
		}
		if !schema.Own(name) {
			c.Others = append(c.Others, ddl)
		}
	})
}
