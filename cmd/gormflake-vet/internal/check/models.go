package check

import (
	"regexp"
	"slices"
	"strings"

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
				r.tables = s.DefaultTables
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
		chosen := slices.Contains(listed, r.Name) ||
			slices.ContainsFunc(named, func(m Model) bool { return m.names(r) })
		// A request or a response may have a SnowflakeID named ID too, and has no table.
		_, optedOut := r.key.Gorm["SNOWFLAKE"]
		typed := r.key.Snowflake && !optedOut &&
			(r.Model || !r.key.JSONTag || r.Package != "" && !messageName.MatchString(r.Short))
		r.migrated = chosen || typed || isTagged(r.key)
		r.Model = r.Model || r.migrated
	}
	for _, r := range p.records {
		if r.migrated && !baseName.MatchString(r.Short) {
			p.migrated = append(p.migrated, r)
			for _, name := range referenceNames(r) {
				p.byReference[name] = r
			}
		}
	}
}

var (
	messageName = regexp.MustCompile(`(?:^|[a-z])(Req|Request|Resp|Response|DTO|Dto|VO|View|Params?)$`)
	// baseName matches a struct that is only embedded, and has no table of its own.
	baseName = regexp.MustCompile(`(?i)^(base)?(model|entity)?$`)
)
