package pgcatalog

import (
	"context"
	_ "embed"
	"slices"
	"strconv"
	"strings"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/hazard"
)

//go:embed inherited.sql
var inheritedQuery string

// KeepInherited surrounds a group's change of types with statements that
// keep what the constraints of partitions and child tables have of their own.
func (db *Database) KeepInherited(
	ctx context.Context, g *engine.Group, change []string,
) (statements []string, warnings []hazard.Hazard, err error) {
	var before, after, restore []string
	for _, t := range g.Tables {
		if len(t.Parents) == 0 {
			continue
		}
		var numbers []string
		for _, r := range g.RetypesOf(t) {
			numbers = append(numbers, strconv.FormatInt(db.Relations[t.Name].columns[r.Column], 10))
		}
		var own, above List[string]
		var lostName string
		err := engine.Query(ctx, db.Conn, inheritedQuery, []any{&own, &lostName, &above}, func() {
			restore = append(restore, own...)
			if name := (ConstraintName{t.Name, lostName}).String(); lostName != "" {
				warnings = append(warnings, hazard.Recreated.On(name, "The not-null constraint "+name+
					" takes the name of the one that it inherits: PostgreSQL has no other way."))
			}
			for _, alter := range above {
				if !slices.Contains(before, alter+" NO INHERIT") {
					before, after = append(before, alter+" NO INHERIT"), slices.Insert(after, 0, alter+" INHERIT")
				}
			}
		}, db.Quote(t.Name), "{"+strings.Join(numbers, ",")+"}")
		if err != nil {
			return nil, nil, err
		}
	}
	return slices.Concat(before, change, after, restore), warnings, nil
}
