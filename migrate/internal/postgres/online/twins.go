package online

// A materialized view cannot be pointed at another table, and filling one takes too long for the swap.
// So it gets a twin that reads the shadows, as does each view between it and the tables. Twins have
// their originals' names, in schemas of their own, and the swap moves them into the originals' schemas.

import (
	"context"
	"database/sql"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/sqlscan"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/postgres/pgcatalog"
)

//go:embed twins.sql
var twinsQuery string

const (
	twinSchemas = "gormflake_twins_"
	refresh     = "REFRESH MATERIALIZED VIEW "
	// versionsQuery sees every refresh, since even a concurrent one updates the view's row in pg_class.
	versionsQuery = `SELECT concat(array_agg(xmin ORDER BY oid)) FROM pg_catalog.pg_class
		WHERE relkind = 'm' AND oid IN (SELECT to_regclass(json_array_elements_text($1::text::json)))`
	// fillings is how often the twins are filled because an original has been refreshed meanwhile.
	fillings = 3
)

var errRefreshed = errors.New("a materialized view keeps being refreshed while its copy is filled. " +
	"Nothing was swapped: pause the refreshes, and run this again")

// twins is the SQL that makes them, fills them, moves them into place, and drops their empty schemas.
type twins struct {
	createSQL, fillSQL, dropSQL []string
	moveSQL                     map[*pgcatalog.Dependant][]string
	// originals is the list of their names in JSON, and versions is what those were when the filling began.
	originals, versions string
}

func isRefresh(statement string) bool { return strings.HasPrefix(statement, refresh) }

func populated(d *pgcatalog.Dependant) bool { return slices.ContainsFunc(d.Create, isRefresh) }

// splitName returns the schema and the name with which a text ends, as the server has spelled them.
func splitName(text string) (namespace, name string) {
	tokens := sqlscan.Postgres.Scan(text)
	last := tokens[len(tokens)-3:]
	return text[last[0].Start:last[1].Start], text[last[2].Start:]
}

// renamed replaces the qualified names of relations in a statement that the server has written.
func renamed(statement string, names map[string]string) string {
	var b strings.Builder
	tokens := sqlscan.Postgres.Scan(statement)
	from := 0
	for i := 0; i+2 < len(tokens); i++ {
		start, end := tokens[i].Start, len(statement)
		if i+3 < len(tokens) {
			end = tokens[i+3].Start
		}
		if name, found := names[statement[start:end]]; found && start >= from &&
			!strings.HasPrefix(statement[end:], "(") { // which is a function of the same name
			b.WriteString(statement[from:start] + name)
			from = end
		}
	}
	return b.String() + statement[from:]
}

// twinned returns the dependants that need a twin, in the order of their making.
func twinned(s *survey) (all []*pgcatalog.Dependant) {
	needed := map[*pgcatalog.Dependant]bool{}
	for _, d := range s.dependants { // users come first
		for _, user := range d.Users {
			needed[d] = needed[d] || needed[user]
		}
		if needed[d] = needed[d] || populated(d); needed[d] {
			for _, user := range d.Users {
				needed[user] = needed[user] || user.Kind == "index"
			}
		}
	}
	for _, d := range slices.Backward(s.dependants) {
		if needed[d] || slices.ContainsFunc(d.Users, func(user *pgcatalog.Dependant) bool { return needed[user] }) {
			all = append(all, d)
		}
	}
	return all
}

// twinNeeds is the result of twins.sql.
type twinNeeds struct {
	Obstacles []string
	// Lack is a grant that the user needs.
	Lack string
	// Lend lets the Owners of the twins read as much of the shadows as they may of the tables.
	Owners, Lend, TakeBack []string
}

func (w *widening) surveyTwins(ctx context.Context, tx *sql.Tx, s *survey) error {
	const remedy = ", so no materialized view can be built on it beforehand " +
		"(empty that with REFRESH MATERIALIZED VIEW and WITH NO DATA, and refresh it afterwards)"
	all := twinned(s)
	if len(all) == 0 {
		return nil
	}
	var views []string
	for _, d := range all {
		switch d.Kind {
		case "view", "matview":
			namespace, name := splitName(d.Drop)
			views = append(views, namespace+"."+name)
		case "index":
		default:
			return engine.Unsupported("the swap recreates the " + d.Label + remedy)
		}
	}
	shadows := map[string]string{}
	for _, t := range w.tables {
		shadows[t.Spelling] = t.shadow
	}
	viewList, _ := json.Marshal(views) // plain data
	shadowList, _ := json.Marshal(shadows)
	var text []byte
	if err := tx.QueryRowContext(ctx, twinsQuery, string(viewList), string(shadowList)).Scan(&text); err != nil {
		return err
	}
	var needs twinNeeds
	switch err := json.Unmarshal(text, &needs); {
	case err != nil:
		return err
	case len(needs.Obstacles) > 0:
		return engine.Unsupported(needs.Obstacles[0] + remedy)
	case needs.Lack != "" && s.Owner:
		return engine.Unprivileged{Unsupported: engine.Unsupported(
			"this user may not create the schema in which materialized views are rebuilt (" + needs.Lack + ")")}
	}
	s.twins = w.planTwins(all, needs)
	s.twins.originals = string(viewList)
	return nil
}

// planTwins has each shadow go by its table's name while the twins are defined, so that their queries stay as they are.
func (w *widening) planTwins(all []*pgcatalog.Dependant, needs twinNeeds) twins {
	p := twins{moveSQL: map[*pgcatalog.Dependant][]string{}}
	names, schemas := map[string]string{}, map[string]bool{}
	aside := func(text string) (namespace, twinSchema, name string) {
		namespace, name = splitName(text)
		twinSchema = twinSchemas + shortHash(namespace)
		names[namespace+"."+name], schemas[twinSchema] = twinSchema+"."+name, true
		return namespace, twinSchema, name
	}
	var before, create, after, fill []string
	for _, t := range w.tables {
		namespace, twinSchema, name := aside(t.Spelling)
		moved := "ALTER TABLE " + twinSchema + "." + t.own("new")
		before = append(before, "ALTER TABLE "+t.shadow+" SET SCHEMA "+twinSchema, moved+" RENAME TO "+name)
		after = append(after,
			"ALTER TABLE "+twinSchema+"."+name+" RENAME TO "+t.own("new"), moved+" SET SCHEMA "+namespace)
	}
	for _, d := range all {
		namespace, twinSchema, name := aside(d.Drop)
		p.moveSQL[d] = nil // an index moves with its view
		if d.Kind != "index" {
			p.moveSQL[d] = []string{"ALTER TABLE " + twinSchema + "." + name + " SET SCHEMA " + namespace}
		}
		for _, statement := range d.Create {
			switch {
			case strings.HasPrefix(statement, "SET LOCAL ROLE "): // a grantor may not use the twins' schema
				p.moveSQL[d] = append(p.moveSQL[d], statement)
			case isRefresh(statement):
				fill = append(fill, renamed(statement, names), "ANALYZE "+twinSchema+"."+name)
			default:
				create = append(create, renamed(statement, names))
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(schemas)) {
		p.createSQL = append(p.createSQL,
			"CREATE SCHEMA "+name, "GRANT ALL ON SCHEMA "+name+" TO "+strings.Join(needs.Owners, ", "))
		p.dropSQL = append(p.dropSQL, "DROP SCHEMA "+name)
	}
	p.createSQL = slices.Concat(p.createSQL, before, create, after)
	// Policies of other tables apply to a twin as they do to its original.
	p.fillSQL = slices.Concat([]string{"SET LOCAL row_security = on"}, needs.Lend, fill, needs.TakeBack)
	return p
}

// createTwins locks the shadows, so it has to come before the writers use those.
func (w *widening) createTwins(ctx context.Context) error {
	if err := w.dropTwins(ctx); err != nil {
		return err
	}
	err := w.looking(ctx, func(tx *sql.Tx) error {
		s, err := w.resurvey(ctx, tx)
		if err == nil {
			err = w.surveyDependants(ctx, tx, s)
			w.twins = s.twins
		}
		return err
	})
	if err != nil || len(w.twins.createSQL) == 0 {
		return err
	}
	return w.long(ctx, w.twins.createSQL...)
}

// fillTwins comes once the writers update the shadows, when any snapshot sees in those what it sees in the tables.
func (w *widening) fillTwins(ctx context.Context) error {
	if len(w.twins.fillSQL) == 0 {
		return nil
	}
	if err := w.run.Yield(ctx); err != nil {
		return err
	}
	if err := w.Conn.QueryRowContext(ctx, versionsQuery, w.twins.originals).Scan(&w.twins.versions); err != nil {
		return err
	}
	switch err := w.patiently(ctx, w.twins.fillSQL...); {
	case dialect.Is(err, dialect.DuplicateKey): // not wrapped, or it would be taken for a fault of a shadow
		return errors.New("a materialized view can no longer be refreshed. " +
			"Mend the rows, or empty it with REFRESH MATERIALIZED VIEW and WITH NO DATA: " + err.Error())
	case err != nil:
		return fmt.Errorf("refreshing the copies of the materialized views: %w", err)
	}
	return nil
}

// checkTwins keeps the swap from replacing a materialized view with a twin that has older rows.
func (w *widening) checkTwins(ctx context.Context, tx *sql.Tx, s *survey) error {
	if !slices.Equal(s.twins.createSQL, w.twins.createSQL) {
		return fmt.Errorf("%w: a materialized view or a view under it has come, gone or changed", errSchemaChanged)
	}
	if len(w.twins.fillSQL) == 0 {
		return nil
	}
	var versions string
	err := tx.QueryRowContext(ctx, versionsQuery, w.twins.originals).Scan(&versions)
	if err == nil && versions != w.twins.versions {
		return errRefreshed
	}
	return err
}

// dropTwins drops those of any earlier try. Only one migration runs in a database at a time.
func (w *widening) dropTwins(ctx context.Context) error {
	schemas, err := engine.Strings(ctx, w.Conn, "SELECT nspname::text FROM pg_catalog.pg_namespace "+
		"WHERE nspname ~ '^"+twinSchemas+"[0-9a-f]{8}$' AND pg_has_role(nspowner, 'USAGE')")
	if err != nil || len(schemas) == 0 {
		return err
	}
	return w.patiently(ctx, "DROP SCHEMA "+strings.Join(schemas, ", ")+" CASCADE")
}
