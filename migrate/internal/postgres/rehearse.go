package postgres

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/sqlscan"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/postgres/pgcatalog"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// Rehearse implements engine.Rehearser. PostgreSQL never narrows an argument by
// itself, so a view or an index that passes a column to a function of integers stops making
// sense once that is a bigint. Empty temporary copies show it, in a transaction
// that is rolled back. Where those cannot be made, the real change finds out.
func (e *Engine) Rehearse(ctx context.Context, columns []*schema.Column) string {
	broken, err := e.brokenCalls(ctx, columns, true)
	if err != nil {
		return err.Error()
	}
	if len(broken) > 0 {
		return "triggers run code that would fail on every ID once it is a bigint: " +
			strings.Join(broken, "; ") + ". First " + mendCalls
	}
	g, typed := new(engine.Group), false
	for _, c := range columns {
		if c.Kind == schema.Integer && !c.Wide {
			g.Retypes = append(g.Retypes, engine.Retype{ColumnName: c.FullName(), Type: e.WideType(c)})
			expressions := strings.Join(c.Table.Checks, " ") + " " + e.Relations[c.Table.Name].TypedIndexes
			typed = typed || sqlscan.WordsOf(expressions).Has(c.Name)
		}
	}
	dependants := e.DependantsOf(g)
	if len(dependants) == 0 && !typed {
		return ""
	}
	failed, err := e.rehearse(ctx, g.Retypes, dependants, true)
	if !dialect.Is(err, dialect.MissingFunction, dialect.AmbiguousFunction, dialect.TypeMismatch) {
		return ""
	}
	_, unwidened := e.rehearse(ctx, g.Retypes, dependants, false)
	if unwidened != nil {
		return "" // it fails without the widening too, so the copies are to blame
	}
	return fmt.Sprintf("%s would not work with 64-bit IDs (%s): change that first",
		failed, strings.TrimPrefix(err.Error(), "ERROR: "))
}

// qualifiedName returns the first name in a statement that is written with its schema.
func qualifiedName(statement string) string {
	tokens := sqlscan.Postgres.Scan(statement)
	if dot := tokens.Index("."); 0 < dot && dot < len(tokens)-1 {
		return tokens[dot-1 : dot+2].String()
	}
	return ""
}

// rehearse returns the label of what fails.
func (e *Engine) rehearse(
	ctx context.Context, retypes []engine.Retype, dependants []*pgcatalog.Dependant, widen bool,
) (string, error) {
	tx, err := e.Conn.BeginTx(ctx, nil)
	if err != nil {
		return "", err
	}
	defer tx.Rollback() //nolint:errcheck // a connection that is lost rolls back too
	copies := map[string]bool{}
	onCopies := func(statement string) string {
		tokens := sqlscan.Postgres.Scan(statement)
		for i := range len(tokens) - 2 {
			if copies[tokens[i:i+3].String()] { // schema, dot and table
				tokens[i].Text = "pg_temp"
			}
		}
		return tokens.String()
	}
	for _, r := range retypes {
		statements := []string{pgcatalog.ShortWait}
		name := e.Relations[r.Name].Name
		if !copies[name] {
			copies[name] = true
			statements = append(statements,
				"CREATE TABLE "+onCopies(name)+" (LIKE "+name+" INCLUDING INDEXES INCLUDING CONSTRAINTS)")
		}
		if widen {
			statements = append(statements,
				"ALTER TABLE "+onCopies(name)+" ALTER COLUMN "+quote(r.Column)+" TYPE "+r.Type)
		}
		if _, err := tx.ExecContext(ctx, strings.Join(statements, "; ")); err != nil {
			return "an index or a constraint on " + r.String(), err
		}
	}
	for _, d := range slices.Backward(dependants) {
		create := d.Create[0]
		switch d.Kind {
		case "view", "matview":
			name := qualifiedName(d.Drop)
			copies[name] = true
			_, query, _ := strings.Cut(create[strings.Index(create, name)+len(name):], " AS")
			create = "CREATE VIEW " + name + " AS" + strings.TrimSuffix(query, " WITH NO DATA")
		case "generated":
			if !copies[qualifiedName(d.Drop)] {
				continue
			}
			create = d.Drop + "; " + create
		case "rule", "policy", "trigger":
			if !copies[qualifiedName(d.Drop[strings.LastIndex(d.Drop, " ON "):])] {
				continue // it would lock a real table
			}
		default:
			continue
		}
		if _, err := tx.ExecContext(ctx, onCopies(create)); err != nil {
			return d.Label, err
		}
	}
	return "", nil
}
