package mysql

import (
	"context"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/sqlscan"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/mysql/ddl"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// Inspect implements engine.Engine. It reads the connection's database, and
// those that foreign keys tie to it.
func (e *Engine) Inspect(ctx context.Context) (*schema.Catalog, error) {
	e.definitions.Forget()
	e.rehearsed, e.recomputed = map[*schema.Column]bool{}, map[*schema.Table]bool{}
	c, err := e.readCatalog(ctx)
	// MariaDB lists tables by their files, and so misses one at the moment when an ALTER, such as a killed
	// run's last, puts its copy in place. So it is read until two readings agree, or the tries run out.
	for try := 0; err == nil && e.OnMariaDB() && try < 5; try++ {
		before := c.Fingerprint()
		c, err = e.readCatalog(ctx)
		if err == nil && c.Fingerprint() == before {
			break
		}
	}
	return c, err
}

// InspectTables reads the tables, columns and keys of the connection's database, which is what a proxy lets through.
func (e *Engine) InspectTables(ctx context.Context) (*schema.Catalog, error) {
	r := reader{
		conn: e.Conn, Catalog: &schema.Catalog{Schema: e.Database}, fences: map[schema.Name]fence{},
		database: e.Database, in: ddl.Literal(e.Database),
	}
	for _, read := range []func(context.Context) error{r.tables, r.columns, r.keys} {
		if err := read(ctx); err != nil {
			return nil, fmt.Errorf("cannot read the schema: %w", err)
		}
	}
	return r.Catalog, nil
}

func (e *Engine) readCatalog(ctx context.Context) (*schema.Catalog, error) {
	databases, err := e.tiedDatabases(ctx)
	if err != nil {
		return nil, err
	}
	e.catalog, e.fences = &schema.Catalog{Schema: e.Database}, map[schema.Name]fence{}
	r := reader{conn: e.Conn, definitions: e.definitions, Catalog: e.catalog, fences: e.fences}
	for _, database := range databases {
		r.database, r.in = database, ddl.Literal(database)
		for _, read := range []func(context.Context) error{
			r.tables, r.columns, r.keys, r.guards, r.checks, r.others, r.partitions, r.routines,
			r.markSequenceUsers, r.markProxies, r.markFences,
		} {
			if err := read(ctx); err != nil {
				return nil, err
			}
		}
	}
	e.markDangling(r.Catalog)
	return r.Catalog, nil
}

func (e *Engine) tiedDatabases(ctx context.Context) ([]string, error) {
	ties := map[string][]string{}
	var a, b string
	err := engine.Query(ctx, e.Conn, `SELECT DISTINCT table_schema, referenced_table_schema
		FROM information_schema.key_column_usage WHERE table_schema <> referenced_table_schema ORDER BY 1, 2`,
		[]any{&a, &b}, func() { ties[a], ties[b] = append(ties[a], b), append(ties[b], a) })
	databases := []string{e.Database}
	for i := 0; i < len(databases); i++ {
		databases = ddl.AppendNew(databases, ties[databases[i]]...)
	}
	return databases, err
}

// reader reads one database at a time into a catalog.
type reader struct {
	*schema.Catalog
	conn        engine.Conn
	definitions *ddl.Reader
	database    string
	in          string // the database as a literal
	fences      map[schema.Name]fence
	owners      map[string][]*schema.Table // by constraint
}

func (r *reader) table(name string) *schema.Table { return r.Table(r.Name(r.database, name)) }

// eachRow runs a query whose first column is a table's name, and skips the tables that the catalog lacks.
func (r *reader) eachRow(ctx context.Context, query string, otherColumns []any, each func(*schema.Table)) error {
	var name string
	return engine.Query(ctx, r.conn, query, append([]any{&name}, otherColumns...), func() {
		if t := r.table(name); t != nil {
			each(t)
		}
	})
}

// vitessTable matches the shadows and the dropped tables that Vitess keeps for a while.
var vitessTable = regexp.MustCompile(`^_vt_\w+_[0-9a-f]{32}_\d{14}_?$`)

func (r *reader) tables(ctx context.Context) error {
	var name, storage string
	var rows, bytes int64
	var next uint64
	query := `SELECT table_name, COALESCE(table_rows, 0), COALESCE(data_length + index_length, 0),
		COALESCE(auto_increment, 1), COALESCE(engine, '') FROM information_schema.tables
		WHERE table_schema = ` + r.in + `
		AND table_type IN ('BASE TABLE', 'SYSTEM VERSIONED') ORDER BY table_name`
	return engine.Query(ctx, r.conn, query, []any{&name, &rows, &bytes, &next, &storage}, func() {
		if schema.Own(name) || vitessTable.MatchString(name) {
			return
		}
		t := &schema.Table{Name: r.Name(r.database, name), Visible: r.database == r.Schema, Rows: rows, Bytes: bytes}
		if !t.Visible {
			t.Outside = "it is in another database"
		}
		r.Add(t)
		r.fences[t.Name] = fence{next: max(next, 1), innoDB: storage == "InnoDB"}
	})
}

func (r *reader) columns(ctx context.Context) error {
	var name, base, full, extra, generated, rest string
	var nullable bool
	var digits int64
	query := `SELECT table_name, column_name, data_type, column_type, is_nullable = 'YES', extra,
		COALESCE(generation_expression, ''), COALESCE(character_maximum_length, numeric_precision - numeric_scale, 0),
		CONCAT_WS(' ', HEX(column_default), HEX(column_comment))
		FROM information_schema.columns WHERE table_schema = ` + r.in + ` ORDER BY table_name, ordinal_position`
	targets := []any{&name, &base, &full, &nullable, &extra, &generated, &digits, &rest}
	return r.eachRow(ctx, query, targets, func(t *schema.Table) {
		c := &schema.Column{Table: t, Name: name, Type: full, Kind: schema.Other}
		c.Nullable, c.Generated = nullable, generated
		switch {
		case integerBits[base] != 0:
			c.SetInteger(integerBits[base], strings.Contains(full, "unsigned"))
		case base == "decimal":
			c.Kind, c.Wide = schema.Decimal, digits >= 19
		case base == "float" || base == "double":
			c.Kind = schema.Float
		case strings.HasSuffix(base, "char") || strings.HasSuffix(base, "text"):
			c.Kind, c.Wide = schema.Text, digits >= 19
		}
		if strings.Contains(extra, "auto_increment") {
			c.Counter = &schema.Counter{Kind: schema.Dragged, Next: int64(min(r.fences[t.Name].next, math.MaxInt64))}
		}
		t.Columns = append(t.Columns, c)
		r.Others = append(r.Others, rest)
	})
}

// keys reads primary and foreign keys. A join of the two views would be quadratic on MariaDB.
func (r *reader) keys(ctx context.Context) error {
	var name, column, parentDatabase, parent, parentColumn, onUpdate, onDelete string
	keys := map[[2]string]*schema.ForeignKey{}
	query := `SELECT table_name, constraint_name, column_name, COALESCE(referenced_table_schema, ''),
		COALESCE(referenced_table_name, ''), COALESCE(referenced_column_name, '')
		FROM information_schema.key_column_usage WHERE table_schema = ` + r.in + `
		ORDER BY table_name, constraint_name, ordinal_position`
	err := r.eachRow(ctx, query, []any{&name, &column, &parentDatabase, &parent, &parentColumn}, func(t *schema.Table) {
		switch {
		case name == "PRIMARY" && t.Column(column) != nil: // MariaDB adds a hidden column for system versioning
			t.PrimaryKey = append(t.PrimaryKey, column)
		case parent != "":
			fk := keys[[2]string{t.Name.Table, name}]
			if fk == nil {
				fk = &schema.ForeignKey{Name: name, Table: t.Name, Parent: r.Name(parentDatabase, parent)}
				keys[[2]string{t.Name.Table, name}] = fk
				r.ForeignKeys = append(r.ForeignKeys, fk)
			}
			if p := r.Table(fk.Parent); p != nil { // a key may spell the column in any case
				same := func(c *schema.Column) bool { return strings.EqualFold(c.Name, parentColumn) }
				if i := slices.IndexFunc(p.Columns, same); i >= 0 {
					parentColumn = p.Columns[i].Name
				}
			}
			fk.Columns, fk.ParentColumns = append(fk.Columns, column), append(fk.ParentColumns, parentColumn)
		}
	})
	if err != nil {
		return err
	}
	query = `SELECT table_name, constraint_name, update_rule, delete_rule
		FROM information_schema.referential_constraints WHERE constraint_schema = ` + r.in
	return r.eachRow(ctx, query, []any{&name, &onUpdate, &onDelete}, func(t *schema.Table) {
		if fk := keys[[2]string{t.Name.Table, name}]; fk != nil {
			fk.OnUpdate, fk.OnDelete = onUpdate, onDelete
		}
	})
}

func (r *reader) guards(ctx context.Context) error {
	var name string
	r.owners = map[string][]*schema.Table{}
	return r.eachRow(ctx, `SELECT table_name, constraint_name FROM information_schema.table_constraints
		WHERE table_schema = `+r.in+` ORDER BY 1, 2`, []any{&name}, func(t *schema.Table) {
		t.Guarded = t.Guarded || ddl.IsGuard(t.Name.Table, name)
		r.owners[name] = append(r.owners[name], t)
	})
}

// checks goes by the constraint's name, since MySQL does not give its table. On
// MariaDB two tables can share a name, and then get each other's checks too.
func (r *reader) checks(ctx context.Context) error {
	var name, condition string
	return engine.Query(ctx, r.conn, `SELECT constraint_name, check_clause FROM information_schema.check_constraints
		WHERE constraint_schema = `+r.in+` ORDER BY 1, 2`, []any{&name, &condition}, func() {
		for _, t := range r.owners[name] {
			t.Checks = ddl.AppendNew(t.Checks, condition)
		}
	})
}

func (r *reader) others(ctx context.Context) error {
	for _, query := range []string{
		`SELECT CONCAT_WS(' ', table_name, index_name, column_name)
			FROM information_schema.statistics WHERE table_schema = %s ORDER BY 1`,
		"SELECT table_name FROM information_schema.tables WHERE table_schema = %s AND table_type = 'VIEW' ORDER BY 1",
	} {
		found, err := engine.Strings(ctx, r.conn, fmt.Sprintf(query, r.in))
		if err != nil {
			return err
		}
		r.Others = append(r.Others, slices.DeleteFunc(found, schema.Own)...)
	}
	return nil
}

func (r *reader) partitions(ctx context.Context) error {
	var method, expression string
	var open bool
	query := `SELECT table_name, partition_method, COALESCE(partition_expression, ''),
		COALESCE(MAX(partition_description LIKE 'MAXVALUE%' OR partition_description = 'DEFAULT'), 0)
		FROM information_schema.partitions WHERE table_schema = ` + r.in + ` AND partition_name IS NOT NULL
		GROUP BY 1, 2, 3 ORDER BY 1`
	return r.eachRow(ctx, query, []any{&method, &expression, &open}, func(t *schema.Table) {
		t.Partitioned = true
		words := sqlscan.WordsOf(expression)
		bounded := !open && (strings.HasPrefix(method, "RANGE") || strings.HasPrefix(method, "LIST"))
		remainder := strings.Contains(expression, "%") || words.Has("mod") // which stays small for any key
		for _, c := range t.Columns {
			if bounded && !remainder && words.Has(c.Name) {
				c.Obstacle = fmt.Sprintf("its table is partitioned by %s (%s), and no partition would take "+
					"a snowflake: add one for VALUES LESS THAN MAXVALUE, or partition by hash", method, expression)
			}
		}
	})
}

// routines queries four views one by one, since a UNION would fail on their different collations.
func (r *reader) routines(ctx context.Context) error {
	var kind, name, table, source string
	index := map[[2]string]int{}
	for _, query := range []string{
		`SELECT 'trigger', trigger_name, event_object_table, COALESCE(action_statement, '')
			FROM information_schema.triggers WHERE trigger_schema = %s ORDER BY 2`,
		`SELECT 'event', event_name, '', COALESCE(event_definition, '')
			FROM information_schema.events WHERE event_schema = %s ORDER BY 2`,
		`SELECT LOWER(routine_type), routine_name, '', COALESCE(routine_definition, '')
			FROM information_schema.routines WHERE routine_schema = %s ORDER BY 1, 2`,
		`SELECT LOWER(routine_type), specific_name, '', CONCAT_WS(' ', parameter_name, data_type)
			FROM information_schema.parameters WHERE specific_schema = %s ORDER BY 1, 2, ordinal_position`,
	} {
		err := engine.Query(ctx, r.conn, fmt.Sprintf(query, r.in), []any{&kind, &name, &table, &source}, func() {
			if i, found := index[[2]string{kind, name}]; found {
				r.Routines[i].Source += "\n" + source
			} else if !schema.Own(name) {
				index[[2]string{kind, name}] = len(r.Routines)
				routine := schema.Routine{Kind: kind, Name: name, Table: r.Name(r.database, table), Source: source}
				r.Routines = append(r.Routines, routine)
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}
