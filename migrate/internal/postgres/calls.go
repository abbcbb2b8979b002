package postgres

import (
	"cmp"
	"context"
	"database/sql"
	_ "embed"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/sqlscan"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/hazard"
	"github.com/gormflake/gormflake/migrate/internal/postgres/pgcatalog"
	"github.com/gormflake/gormflake/migrate/internal/postgres/plpgsql"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

//go:embed calls.sql
var callsQuery string

// routine is stored code, with the trigger that runs it if there is one.
type routine struct {
	Name, Source, SearchPath string
	Parameters               map[string]string
	Overloaded               bool
	Table                    int64
	Fires                    bool
	Transitions              []string

	body  *plpgsql.Body
	words sqlscan.Words
	// certain means that a trigger runs it, itself or through others, and that a failure in it fails the statement.
	certain bool
}

// code is the routines of one inspection.
type code struct {
	catalog  *schema.Catalog
	routines []*routine
	byOID    map[int64]*schema.Table
	byName   map[[2]string]*schema.Table // by schema and name, and without the schema if it is visible
}

func (e *Engine) readCode(ctx context.Context) (*code, error) {
	if e.code != nil && e.code.catalog == e.Inspected {
		return e.code, nil
	}
	var routines pgcatalog.List[*routine]
	if err := e.Conn.QueryRowContext(ctx, callsQuery).Scan(&routines); err != nil {
		return nil, fmt.Errorf("cannot read the routines: %w", err)
	}
	c := &code{e.Inspected, routines, map[int64]*schema.Table{}, map[[2]string]*schema.Table{}}
	for _, t := range e.Inspected.Tables {
		c.byOID[e.Relations[t.Name].OID], c.byName[[2]string{cmp.Or(t.Name.Schema, e.Schema), t.Name.Table}] = t, t
		if t.Visible {
			c.byName[[2]string{t.Name.Table}] = t
		}
	}
	for _, r := range routines {
		r.body, r.words = plpgsql.Parse(r.Source), sqlscan.WordsOf(r.Source+fmt.Sprint(" ", r.Parameters))
	}
	var reach func(*routine)
	reach = func(r *routine) {
		r.certain = !r.body.Conditional()
		for _, callee := range routines {
			if r.certain && !callee.certain && callee.Table == 0 && !callee.Overloaded && r.body.Calls(callee.Name) {
				reach(callee)
			}
		}
	}
	for _, r := range routines {
		if r.Fires {
			reach(r)
		}
	}
	e.code = c
	return c, nil
}

// brokenCalls describes the code that the server resolves today and would not once the columns are bigint:
// that which triggers are certain to run, or else all the other.
func (e *Engine) brokenCalls(ctx context.Context, columns []*schema.Column, certain bool) ([]string, error) {
	c, err := e.readCode(ctx)
	if err != nil {
		return nil, err
	}
	wide := map[*schema.Column]bool{}
	for _, column := range columns {
		wide[column] = column.Kind == schema.Integer && !column.Wide
	}
	var broken []string
	for _, r := range c.routines {
		uses := func(column *schema.Column) bool {
			return wide[column] && (c.byOID[r.Table] == column.Table || r.words.Has(column.Table.Name.Table))
		}
		if r.certain != certain || !slices.ContainsFunc(columns, uses) {
			continue
		}
		var found []string
		err := e.s.Retry(ctx, nil, func() (err error) {
			found, err = e.resolve(ctx, scope{c, r, e, wide})
			return err
		})
		if err != nil {
			return nil, fmt.Errorf("cannot check the function %s: %w", r.Name, err)
		}
		broken = append(broken, found...)
	}
	return slices.Compact(slices.Sorted(slices.Values(broken))), nil
}

// resolve has the server parse each piece that a wider column changes. A piece that fails keeps
// its old types in those around it, so that each of them is blamed only for a fault of its own.
func (e *Engine) resolve(ctx context.Context, s scope) (broken []string, err error) {
	var trials, failed []plpgsql.Piece
	queries := func(p plpgsql.Piece) (before, after string) {
		narrow := func(n plpgsql.Name) string { return s.replace(n, false) }
		return s.body.Query(p, narrow), s.body.Query(p, func(n plpgsql.Name) string {
			inFailed := func(f plpgsql.Piece) bool { return f.From <= n.At && n.At < f.To }
			return s.replace(n, !slices.ContainsFunc(failed, inFailed))
		})
	}
	for _, p := range s.body.Pieces {
		if before, after := queries(p); before != after {
			trials = append(trials, p)
		}
	}
	if len(trials) == 0 {
		return nil, nil
	}
	err = e.readOnly(ctx, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx,
			"SELECT set_config('search_path', COALESCE(NULLIF($1, ''), current_setting('search_path')), true)",
			s.SearchPath)
		if err == nil {
			_, err = tx.ExecContext(ctx, "SAVEPOINT trial")
		}
		parse := func(query string) error {
			_, refusal := tx.ExecContext(ctx, "PREPARE gormflake_trial AS "+query+"; DEALLOCATE gormflake_trial")
			if e.IsLockWait(refusal) {
				err = refusal
			} else if refusal != nil && err == nil {
				_, err = tx.ExecContext(ctx, "ROLLBACK TO SAVEPOINT trial")
			}
			return refusal
		}
		for i := 0; i < len(trials) && err == nil; i++ {
			before, after := queries(trials[i])
			refusal := parse(after)
			if !dialect.Is(refusal, dialect.MissingFunction, dialect.AmbiguousFunction) {
				continue
			}
			// A procedure is resolved like a function, and only then found to be none.
			if today := parse(before); today == nil || dialect.Is(today, dialect.WrongObjectType) {
				why, _, _ := strings.Cut(strings.TrimPrefix(refusal.Error(), "ERROR: "), " (SQLSTATE")
				failed = append(failed, trials[i])
				text := engine.Abridge(s.body.Text(trials[i]))
				broken = append(broken, fmt.Sprintf("%s in %s (%s)", text, s.Name, why))
			}
		}
		return err
	})
	return broken, err
}

// scope gives the names in a routine their types.
type scope struct {
	*code
	*routine
	e    *Engine
	wide map[*schema.Column]bool
}

func (s scope) typeOf(c *schema.Column, widen bool) string {
	if widen && s.wide[c] {
		return "bigint"
	}
	return c.Type
}

var triggerVariables = map[string]string{
	"tg_op": "text", "tg_when": "text", "tg_level": "text", "tg_name": "name", "tg_table_name": "name",
	"tg_table_schema": "name", "tg_relid": "oid", "tg_argv": "text[]", "tg_nargs": "integer", "found": "boolean",
}

// replace returns a typed NULL for a variable or its field, and a subquery for a table that is read.
func (s scope) replace(n plpgsql.Name, widen bool) string {
	read := s.byName[[2]string{n.First, n.Second}]
	if n.Second == "" && slices.Contains(s.Transitions, n.First) {
		read = s.byOID[s.Table]
	}
	if n.Read && read != nil {
		var fields []string
		for _, c := range read.Columns {
			fields = append(fields, "NULL::"+s.typeOf(c, widen)+" AS "+quote(c.Name))
		}
		subquery := "(SELECT " + strings.Join(fields, ", ") + ")"
		if !n.Aliased {
			subquery += " " + quote(cmp.Or(n.Second, n.First))
		}
		return subquery
	}
	return s.variable(n.First, n.Second, widen, len(s.body.Variables))
}

// variable follows at most the given number of declarations that refer to others.
func (s scope) variable(name, field string, widen bool, hops int) string {
	declared := cmp.Or(s.body.Variables[name], s.Parameters[name], triggerVariables[name])
	var path []string // the names in the declaration
	for _, t := range sqlscan.Postgres.Scan(declared).Code() {
		if t.Kind == sqlscan.QuotedName {
			path = append(path, t.Value)
		} else if t.Kind == sqlscan.Word && !t.Is("rowtype") {
			path = append(path, strings.ToLower(t.Text))
		}
	}
	padded := append(slices.Clone(path), "", "", "")
	row := s.byName[[2]string(padded)]
	if declared == "" && (name == "new" || name == "old") {
		row = s.byOID[s.Table]
	}
	switch last := len(path) - 1; {
	case row != nil && field == "":
		return "(NULL::" + s.e.Quote(row.Name) + ")"
	case row != nil && row.Column(field) != nil:
		return "(NULL::" + s.typeOf(row.Column(field), widen) + ")"
	case len(path) == 0 || hops < 0:
		return ""
	case last == 2 && path[0] == "alias":
		return s.variable(path[2], field, widen, hops-1)
	case field != "" || path[0] == "record":
		return "NULL" // of no known type, so it fits any parameter
	case last > 0 && path[last] == "type" && strings.Contains(declared, "%"):
		table := s.byName[[2]string(append(slices.Clone(path[:last-1]), "", ""))]
		if table != nil && table.Column(path[last-1]) != nil {
			return "(NULL::" + s.typeOf(table.Column(path[last-1]), widen) + ")"
		}
		return s.variable(path[0], strings.Join(path[1:last], ""), widen, hops-1)
	}
	return "(NULL::" + declared + ")"
}

const mendCalls = "give each function a bigint parameter, or change the call (a cast to integer fails on a large ID)"

// Hazards implements engine.Warner.
func (e *Engine) Hazards(ctx context.Context, columns []*schema.Column) ([]hazard.Hazard, error) {
	broken, err := e.brokenCalls(ctx, columns, false)
	if err != nil {
		return nil, err
	}
	all, err := e.unsteadyIndexes(ctx, columns)
	return append(all, hazard.New(hazard.BrokenCall, broken, "Once the IDs are bigint, even small ones, "+
		"this code fails wherever it runs: "+strings.Join(broken, "; ")+". Before you go on, "+mendCalls+".")), err
}
