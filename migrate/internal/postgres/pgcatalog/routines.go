package pgcatalog

import (
	"context"
	_ "embed"
	"encoding/json"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/hazard"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

//go:embed routines.sql
var routinesQuery string

// Routine is stored code that is kept as text, so that the server does not know what it uses.
type Routine struct {
	// Name has the schema and the argument types.
	Name, Language string
	Security       string // DEFINER or INVOKER
	Owned          bool
}

// Routines are those around one group of tables.
type Routines []Routine

// RoutinesOf returns the routines that may use a group's tables, or a view of them,
// and those that never name one, but can be passed its rows by a caller or a callee.
func (db *Database) RoutinesOf(ctx context.Context, q dialect.Querier, g *engine.Group) (Routines, error) {
	var oids []int64
	for _, t := range g.Tables {
		oids = append(oids, db.Relations[t.Name].OID)
	}
	argument, _ := json.Marshal(oids) // plain data
	var found List[Routine]
	err := q.QueryRowContext(ctx, routinesQuery, string(argument)).Scan(&found)
	return Routines(found), err
}

// MayHaveRoutines is a cheap test that lets most groups of a large schema skip RoutinesOf.
func (db *Database) MayHaveRoutines(g *engine.Group) bool {
	return len(db.DependantsOf(g)) > 0 || slices.ContainsFunc(g.Catalog.Routines, func(r schema.Routine) bool {
		source := strings.ToLower(r.Source)
		return slices.ContainsFunc(g.Tables, func(t *schema.Table) bool {
			return r.Table == t.Name || strings.Contains(source, strings.ToLower(t.Name.Table))
		})
	})
}

// Recompile makes every session compile the PL/pgSQL routines again, by setting what they
// already have. Otherwise it keeps the old type of NEW.id, and fails on it for as long as it lasts.
func (all Routines) Recompile() (statements []string) {
	for _, r := range all {
		if r.Language == "plpgsql" && r.Owned {
			statements = append(statements, "ALTER ROUTINE "+r.Name+" SECURITY "+r.Security)
		}
	}
	return statements
}

// Warnings names the routines that Recompile cannot reach.
func (all Routines) Warnings() []hazard.Hazard {
	var names []string
	for _, r := range all {
		if r.Language == "plpgsql" && !r.Owned {
			names = append(names, r.Name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	return []hazard.Hazard{hazard.New(hazard.StaleStatements, names, "This user does not own "+engine.List(names)+
		`, which can fail with "type of parameter does not match" `+
		"on connections that are open during the change, until those are closed. "+
		"Migrate as the owner, or reconnect the application afterwards.")}
}
