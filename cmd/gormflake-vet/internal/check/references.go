package check

import (
	"cmp"
	"strings"

	"github.com/gormflake/gormflake/cmd/gormflake-vet/internal/summary"
)

func plainName(name string) string { return strings.ToLower(strings.ReplaceAll(name, "_", "")) }

// referenceNames returns the plain names that a reference to the model has by convention.
func referenceNames(model *record) []string {
	short, key := plainName(model.Short), plainName(model.key.Name)
	names := []string{short + key, short + "id", strings.TrimSuffix(short, "model") + "id"}
	if key != "id" && strings.HasSuffix(key, "id") {
		names = append(names, key)
	}
	return names
}

// namedAfter returns the model to which a field or a column of that name refers, once or in a list.
func (p *program) namedAfter(name string) *record {
	return p.byReference[strings.TrimSuffix(strings.TrimSuffix(plainName(name), "list"), "s")]
}

// findReferences finds the fields that GORM's conventions and tags make references to a migrated model.
func (p *program) findReferences() {
	for _, r := range p.records {
		for f := range r.fields {
			if other := p.byName[f.Target]; other != nil && !hasSetting(f, "MANY2MANY") {
				p.readAssociation(r, f, other)
			}
			model := p.namedAfter(f.Name)
			if model == nil || !f.Number || !r.Model && r.key == nil && p.inJSON(r, f) == "" {
				continue
			}
			// Where a package has a model of the same name, its fields are named after that one.
			if rival := p.byName[r.Package+"."+model.Short]; rival == nil || rival.migrated || !rival.Model {
				p.refers[r.node(f)] = model
			}
		}
	}
}

// readAssociation finds the foreign key of owner's field f, which holds one or more of other.
func (p *program) readAssociation(owner *record, f *summary.Field, other *record) {
	refer := func(from *record, name string, to *record) (exists bool) {
		field := from.find(func(f *summary.Field) bool { return plainName(f.Name) == plainName(name) })
		if field == nil || field == from.key {
			return false
		}
		column := plainName(f.Gorm["REFERENCES"])
		if field.Number && to.migrated && (column == "" || column == plainName(to.key.Name)) {
			p.refers[from.node(field)] = to
		}
		return true
	}
	foreignKey := f.Gorm["FOREIGNKEY"]
	if !f.Many && other.key != nil && refer(owner, cmp.Or(foreignKey, f.Name+other.key.Name), other) {
		return // It belongs to the other.
	}
	if polymorphic := f.Gorm["POLYMORPHIC"]; polymorphic != "" {
		foreignKey = polymorphic + "ID"
	}
	refer(other, cmp.Or(foreignKey, owner.Short+"ID"), owner)
}
