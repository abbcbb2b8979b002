package check

import (
	"cmp"
	"slices"
	"strings"

	"github.com/jinzhu/inflection"

	"github.com/gormflake/gormflake/cmd/gormflake-vet/internal/summary"
)

// record is a struct, with what all packages together say of it.
type record struct {
	summary.Struct
	tables   []string
	key      *summary.Field
	migrated bool // its key is a snowflake, or is going to be
}

func (r *record) node(f *summary.Field) node { return summary.FieldNode(r.Name, f.Name) }

func (r *record) label(f *summary.Field) string {
	if r.Package == "" {
		return "the field " + f.Name
	}
	return r.Short + "." + f.Name
}

func (r *record) fields(yield func(*summary.Field) bool) {
	for i := range r.Fields {
		if !yield(&r.Fields[i]) {
			return
		}
	}
}

func (r *record) find(matches func(*summary.Field) bool) *summary.Field {
	for f := range r.fields {
		if matches(f) {
			return f
		}
	}
	return nil
}

func hasSetting(f *summary.Field, key string) bool {
	value, ok := f.Gorm[key]
	return ok && !strings.EqualFold(value, "false")
}

func isTagged(f *summary.Field) bool {
	return hasSetting(f, "SNOWFLAKE") || hasSetting(f, "SNOWFLAKEAFTERHOOKS") || hasSetting(f, "SNOWFLAKESHARD")
}

// primaryKey follows GORM: the tagged field, and of several or none the one named ID.
func (r *record) primaryKey() *summary.Field {
	isKey := func(f *summary.Field) bool { return hasSetting(f, "PRIMARYKEY") }
	isID := func(f *summary.Field) bool { return strings.EqualFold(f.Name, "id") }
	first := r.find(isKey)
	if first == nil {
		return r.find(isID)
	}
	if r.find(func(f *summary.Field) bool { return f != first && isKey(f) }) == nil {
		return first
	}
	return r.find(func(f *summary.Field) bool { return isKey(f) && isID(f) })
}

func (p *program) readStructs() {
	for _, pkg := range p.packages {
		for _, s := range pkg.Structs {
			if p.byName[s.Name] == nil {
				r := &record{Struct: s}
				r.key = r.primaryKey()
				singular := summary.SnakeCase(s.Short)
				r.tables = []string{inflection.Plural(singular), singular}
				p.byName[s.Name], p.records = r, append(p.records, r)
			}
		}
	}
	for _, pkg := range p.packages {
		for name, table := range pkg.Tables {
			if r := p.byName[name]; r != nil {
				r.tables = []string{strings.ToLower(table[strings.LastIndex(table, ".")+1:])}
			}
		}
		for _, r := range p.known(pkg.Stored) {
			r.Model = true
		}
	}
}

func (p *program) known(names []string) (records []*record) {
	for _, name := range names {
		if r := p.byName[name]; r != nil {
			records = append(records, r)
		}
	}
	return records
}

// selectModels marks the structs whose keys are snowflakes.
func (p *program) selectModels(named []Model) {
	var listed []string
	for _, pkg := range p.packages {
		listed = append(listed, pkg.Listed...)
	}
	for _, box := range p.boxesThatReach(marks{summary.Listed: {}}) {
		listed = append(listed, box.Structs[:min(1, len(box.Structs))]...)
	}
	for _, r := range p.records {
		if r.key == nil || !r.key.Number {
			continue
		}
		chosen := slices.Contains(listed, r.Name) || slices.ContainsFunc(named, func(m Model) bool { return m.names(r) })
		// A request or a response may have a SnowflakeID named ID too, and has no table.
		_, optedOut := r.key.Gorm["SNOWFLAKE"]
		typed := r.key.Snowflake && !optedOut && (r.Model || !r.key.JSONTag || !isMessage(r))
		r.migrated = chosen || typed || isTagged(r.key)
		r.Model = r.Model || r.migrated
	}
	for _, r := range p.records {
		if r.migrated {
			p.migrated = append(p.migrated, r)
		}
	}
}

func isMessage(r *record) bool {
	return r.Package == "" || slices.ContainsFunc([]string{"req", "request", "resp", "response", "dto", "vo", "view"},
		func(suffix string) bool { return strings.HasSuffix(strings.ToLower(r.Short), suffix) })
}

func plainName(name string) string { return strings.ToLower(strings.ReplaceAll(name, "_", "")) }

// isNamedAfter reports whether a field or a column has the name of a reference to the model, or of several.
func isNamedAfter(name string, model *record) bool {
	name, key := strings.TrimSuffix(strings.TrimSuffix(plainName(name), "list"), "s"), plainName(model.key.Name)
	short := plainName(model.Short)
	return name == short+key || name == short+"id" || name == strings.TrimSuffix(short, "model")+"id" ||
		name == key && key != "id" && strings.HasSuffix(key, "id")
}

// references returns the fields of r that GORM's conventions and tags make references to the model.
func (p *program) references(r, model *record) (found []*summary.Field) {
	var names []string
	refersToKey := func(f *summary.Field) bool {
		return plainName(cmp.Or(f.Gorm["REFERENCES"], model.key.Name)) == plainName(model.key.Name) &&
			!hasSetting(f, "MANY2MANY")
	}
	for f := range r.fields {
		if f.Target == model.Name && !f.Many && refersToKey(f) {
			names = append(names, plainName(cmp.Or(f.Gorm["FOREIGNKEY"], f.Name+model.key.Name)))
		}
	}
	owned := false
	for f := range model.fields {
		if f.Target != r.Name || !refersToKey(f) {
			continue
		}
		owned = true
		name := plainName(f.Gorm["FOREIGNKEY"])
		belongsTo := !f.Many && model.find(func(f *summary.Field) bool { return plainName(f.Name) == name }) != nil
		if !belongsTo {
			names = append(names, name)
		}
		if owner := f.Gorm["POLYMORPHIC"]; owner != "" {
			names = append(names, plainName(owner)+"id")
		}
	}
	stored := r.Model || owned || r.key != nil && r.Package == model.Package
	for f := range r.fields {
		related := f != r.key && slices.Contains(names, plainName(f.Name))
		if f.Number && (related || (stored || p.inJSON(r, f) != "") && isNamedAfter(f.Name, model)) {
			found = append(found, f)
		}
	}
	return found
}

// tablesOf returns the structs that a query may be about.
func (p *program) tablesOf(model, table string) (found []*record) {
	for _, r := range p.records {
		if r.Model && slices.Contains(r.tables, table) {
			found = append(found, r)
		}
	}
	// A table of one letter or two is an alias that was defined out of sight.
	if found == nil && len(table) <= 2 {
		return p.known([]string{model})
	}
	return found
}

// linkColumns joins the queries' values to the fields of their columns.
func (p *program) linkColumns() {
	link := func(c summary.Column, field node) {
		if c.Read {
			p.add(summary.Edge{From: field, To: c.Node, Kind: summary.Promote})
		} else {
			p.add(summary.Edge{From: c.Node, To: field, Kind: summary.Match})
		}
	}
	for _, pkg := range p.packages {
		for _, c := range pkg.Columns {
			found := false
			for _, r := range p.tablesOf(c.Model, c.Table) {
				f := r.find(func(f *summary.Field) bool { return f.Column == c.Name || c.Name == "" && f == r.key })
				if f != nil {
					found = true
					link(c, r.node(f))
				}
			}
			for _, model := range p.migrated {
				if !found && isNamedAfter(c.Name, model) {
					link(c, model.node(model.key))
				}
			}
		}
		for _, scan := range pkg.Scans {
			for _, into := range p.known([]string{scan.Into}) {
				for _, from := range p.tablesOf(scan.Model, scan.Table) {
					p.linkScan(from, into, scan.Except)
				}
			}
		}
	}
}

func (p *program) linkScan(from, into *record, except []string) {
	for target := range into.fields {
		source := from.find(func(f *summary.Field) bool { return f.Column == target.Column })
		if source != nil && from != into && !slices.Contains(except, target.Column) {
			p.add(summary.Edge{From: from.node(source), To: into.node(target), Kind: summary.Promote})
		}
	}
}
