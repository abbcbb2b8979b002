package refs

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/sqlscan"
	"github.com/gormflake/gormflake/migrate/internal/hazard"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

type routine struct {
	schema.Routine
	words sqlscan.Words
}

func parseRoutines(c *schema.Catalog) []routine {
	routines := make([]routine, len(c.Routines))
	for i, r := range c.Routines {
		routines[i] = routine{r, sqlscan.WordsOf(r.Source)}
	}
	return routines
}

var narrowTypes = []string{"int", "integer", "int4", "int2", "smallint", "mediumint"}

// Hazards warns of the places that gormflake does not change, and where the IDs
// in the given columns may not fit. skipped are columns that the user has ruled out,
// and asked those that the plan has a question about.
func (f *Finder) Hazards(holders, skipped, asked []*schema.Column) (warnings []hazard.Hazard) {
	handled := map[*schema.Column]bool{}
	for _, c := range slices.Concat(holders, skipped) {
		handled[c] = true
	}
	var published []string
	for _, source := range holders {
		if source.Table.Published && narrow(source) && !slices.Contains(published, source.String()) {
			published = append(published, source.String())
		}
		limits := func(check string) bool { return hasUpperLimit(check, source.Name) }
		if slices.ContainsFunc(source.Table.Checks, limits) {
			warnings = append(warnings, hazard.UpperLimit.On(source.String(),
				fmt.Sprintf("A CHECK constraint seems to put an upper limit on %s: "+
					"make sure that it lets IDs of 19 digits through.", source)))
		}
		for _, c := range source.Table.Columns {
			staysNarrow := !c.Wide && c.Kind != schema.Other && !handled[c]
			if staysNarrow && sqlscan.WordsOf(c.Generated).Has(source.Name) {
				warnings = append(warnings, hazard.NarrowGenerated.On(c.String(),
					fmt.Sprintf("%s is generated from %s, and stays %s: "+
						"check that it has room for an ID of 19 digits.", c, source, c.Type)))
			}
		}
	}
	if len(published) > 0 {
		warnings = append(warnings, hazard.New(hazard.Subscriber, published,
			"Logical replication publishes "+strings.Join(published, ", ")+
				", and carries no change of type: "+
				"widen those on every subscriber first, or replication stops at the first large ID."))
	}
	var narrowRoutines []string
	for _, r := range f.routines {
		if !slices.ContainsFunc(holders, r.touches) {
			continue
		}
		name := r.Kind + " " + r.Name
		if slices.ContainsFunc(narrowTypes, r.words.Has) && !slices.Contains(narrowRoutines, name) {
			narrowRoutines = append(narrowRoutines, name)
		}
		if columns := f.filledBy(r, handled); len(columns) > 0 {
			warnings = append(warnings, hazard.New(hazard.UnplacedReference, columns,
				fmt.Sprintf("The %s %s may copy an ID into %s, "+
					"where it would not fit. If it does, add that column with --ref.",
					r.Kind, r.Name, strings.Join(columns, " or "))))
		}
	}
	if len(narrowRoutines) > 0 {
		warnings = append(warnings, hazard.New(hazard.NarrowRoutine, narrowRoutines,
			"These use the migrated columns and have a 32-bit parameter, "+
				"variable or result: "+strings.Join(narrowRoutines, ", ")+
				". Where that carries an ID, change it to BIGINT: "+
				"a large ID fails there, and on PostgreSQL even a small one can once its column is wide."))
	}
	var unplaced []string
	for _, c := range f.unplaced {
		switch kind := typeColumn(c); {
		case handled[c]:
		case kind != nil && c.Wide:
			warnings = append(warnings,
				hazard.WideReference.On(c.String(),
					fmt.Sprintf("%s and %s look like a polymorphic reference. An ID fits there already.", c, kind)))
		case kind != nil:
			warnings = append(warnings,
				hazard.UnplacedReference.On(c.String(),
					fmt.Sprintf("%s and %s look like a polymorphic reference, and an ID does not fit %s. "+
						"If it can point at a migrated table, add --ref %[1]s=PARENT.", c, kind, c.Type)))
		case narrow(c) && !slices.Contains(asked, c):
			unplaced = append(unplaced, c.String())
		}
	}
	if len(unplaced) > 0 {
		warnings = append(warnings, hazard.New(hazard.UnplacedReference, unplaced,
			"Named like references, to no table that could be guessed, "+
				"and so left at 32 bits: "+strings.Join(unplaced, ", ")+
				". Add any that holds a migrated table's IDs with --ref TABLE.COLUMN=PARENT."))
	}
	return warnings
}

// upperLimit matches what follows a column's name in id <= 100 or "id" BETWEEN 1 AND 100.
var upperLimit = regexp.MustCompile(`^(?i)\W?\s*(?:<=?|between)[\s(']*\d`)

// hasUpperLimit reports whether a check compares the column with a number that it must stay below.
func hasUpperLimit(check, column string) bool {
	if strings.HasSuffix(check, " NOT ENFORCED") {
		return false
	}
	return slices.ContainsFunc(sqlscan.Rules{}.Scan(check), func(t sqlscan.Token) bool {
		return t.Is(column) && upperLimit.MatchString(check[t.End():])
	})
}

// touches reports whether the routine may read or write the column.
func (r routine) touches(c *schema.Column) bool {
	return r.words.Has(c.Name) && (r.Table == c.Table.Name || r.words.Has(c.Table.Name.Table))
}

// filledBy lists the narrow columns of other tables that a routine may insert into, such as an audit table's.
func (f *Finder) filledBy(r routine, handled map[*schema.Column]bool) (columns []string) {
	if r.Kind != "trigger" || !r.words.Has("insert") && !r.words.Has("replace") {
		return nil
	}
	for _, t := range f.catalog.Tables {
		if t.Name == r.Table || !r.words.Has(t.Name.Table) {
			continue
		}
		listed := slices.ContainsFunc(t.Columns, func(c *schema.Column) bool {
			return r.words.Has(c.Name) && !f.has(r.Table, c.Name)
		})
		for _, c := range t.Columns {
			unexplained := narrow(c) && c.Max > 255 && !handled[c] && !autoNumbered(c) && f.Source(c) == nil
			if unexplained && (!listed || r.words.Has(c.Name)) {
				columns = append(columns, c.String())
			}
		}
	}
	return columns
}

func (f *Finder) has(table schema.Name, column string) bool {
	return f.catalog.Column(schema.ColumnName{Name: table, Column: column}) != nil
}

// Polymorphic reports whether another column says which table each value of c refers to.
func Polymorphic(c *schema.Column) bool { return typeColumn(c) != nil }

// typeColumn returns the column that says which table c refers to, as owner_type does for owner_id.
func typeColumn(c *schema.Column) *schema.Column {
	words, marked := stem(c.Name)
	if marked != strong || len(words) == 0 {
		return nil
	}
	for _, other := range c.Table.Columns {
		name := split(other.Name)
		if slices.Equal(words, []string{"object"}) && strings.HasPrefix(strings.Join(name, "_"), "content_type") {
			return other // as Django names them
		}
		last := len(name) - 1
		if last > 0 && slices.Equal(name[:last], words) && slices.Contains(typeWords, name[last]) {
			return other
		}
	}
	return nil
}
