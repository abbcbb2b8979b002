package postgres

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/sqlscan"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// Rehearse implements engine.Rehearser. PostgreSQL never narrows an argument by
// itself, so a view or an index that passes a column to a function of integers stops making
// sense once that is a bigint. Empty temporary copies show it, in a transaction
// that is rolled back. Where those cannot be made, the real change finds out.
func (e *Engine) Rehearse(ctx context.Context, columns []*schema.Column) string {
	g, typed := new(engine.Group), false
	for _, c := range columns {
		if c.Kind == schema.Integer && !c.Wide {
			g.Retypes = append(g.Retypes, engine.Retype{ColumnName: c.FullName(), Type: e.WideType(c)})
			typed = typed || sqlscan.WordsOf(strings.Join(c.Table.Checks, " ")+" "+e.relations[c.Table.Name].typedIndexes).Has(c.Name)
		}
	}
	dependants := e.dependantsOf(g)
	if len(dependants) == 0 && !typed {
		return ""
	}
	failed, err := e.rehearse(ctx, g.Retypes, dependants, true)
	if !slices.Contains([]string{"42883", "42725", "42804"}, sqlState(err)) { // no such function, several, or types that do not match
		return ""
	}
	if _, control := e.rehearse(ctx, g.Retypes, dependants, false); control != nil {
		return ""
	}
	return fmt.Sprintf("%s would not work with 64-bit IDs (%s): change that first", failed, strings.TrimPrefix(err.Error(), "ERROR: "))
}

var qualifiedName = regexp.MustCompile(`(?:"(?:[^"]|"")+"|[\pL\pN_$]+)\.("(?:[^"]|"")+"|[\pL\pN_$]+)`)

// rehearse returns the label of what fails.
func (e *Engine) rehearse(ctx context.Context, retypes []engine.Retype, dependants []*dependant, widen bool) (string, error) {
	tx, err := e.conn.BeginTx(ctx, nil)
	if err != nil {
		return "", err
	}
	defer tx.Rollback() //nolint:errcheck // a connection that is lost rolls back too
	copies := map[string]bool{}
	onCopies := func(statement string) string {
		return qualifiedName.ReplaceAllStringFunc(statement, func(name string) string {
			if copies[name] {
				return "pg_temp." + qualifiedName.FindStringSubmatch(name)[1]
			}
			return name
		})
	}
	for _, r := range retypes {
		statements := []string{shortWait}
		name := e.relations[r.Name].name
		if !copies[name] {
			copies[name] = true
			statements = append(statements, "CREATE TABLE "+onCopies(name)+" (LIKE "+name+" INCLUDING INDEXES INCLUDING CONSTRAINTS)")
		}
		if widen {
			statements = append(statements, "ALTER TABLE "+onCopies(name)+" ALTER COLUMN "+quote(r.Column)+" TYPE "+r.Type)
		}
		if _, err := tx.ExecContext(ctx, strings.Join(statements, "; ")); err != nil {
			return "an index or a constraint on " + r.String(), err
		}
	}
	for _, d := range slices.Backward(dependants) {
		create := d.Create[0]
		switch d.Kind {
		case "view", "matview":
			name := qualifiedName.FindString(d.Drop)
			copies[name] = true
			_, query, _ := strings.Cut(create[strings.Index(create, name)+len(name):], " AS")
			create = "CREATE VIEW " + name + " AS" + strings.TrimSuffix(query, " WITH NO DATA")
		case "generated":
			if !copies[qualifiedName.FindString(d.Drop)] {
				continue
			}
			create = d.Drop + "; " + create
		case "rule", "policy", "trigger":
			if !copies[qualifiedName.FindString(d.Drop[strings.LastIndex(d.Drop, " ON "):])] {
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

func sqlState(err error) string {
	var coded interface{ SQLState() string }
	if errors.As(err, &coded) {
		return coded.SQLState()
	}
	return ""
}
