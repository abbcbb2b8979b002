package check

import (
	"flag"
	"fmt"
	"go/token"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/cmd/gormflake-vet/internal/summary"
)

// Options are the user's choices.
type Options struct {
	Models Models
	JSSafe bool
}

// Register defines the flags that set the options.
func (o *Options) Register(flags *flag.FlagSet) {
	flags.Var(&o.Models, "model", "treat the key of `PKG.TYPE` as a snowflake; may be repeated")
	flags.BoolVar(&o.JSSafe, "jssafe", false, "the layout is jssafe, so an ID may be a number in JSON")
}

// Model is a struct type that the user names as PKG.TYPE.
type Model struct{ Package, Type string }

func (m Model) String() string { return m.Package + "." + m.Type }

// InPackage reports whether PKG is the package's import path, the end of that, or its name.
func (m Model) InPackage(path, name string) bool {
	return m.Package == name || strings.HasSuffix("/"+path, "/"+m.Package)
}

func (m Model) names(r *record) bool { return r.Short == m.Type && m.InPackage(r.Package, r.PkgName) }

// Find reports whether the summaries hold the model. Where they do not, or it has no key
// that could be a snowflake, the error says so.
func (m Model) Find(packages []*summary.Package) (bool, error) {
	var similar []string
	var keyless error
	for _, pkg := range packages {
		for _, s := range pkg.Structs {
			r := &record{Struct: s}
			if !m.names(r) {
				if strings.EqualFold(s.Short, m.Type) {
					similar = append(similar, s.Package+"."+s.Short)
				}
				continue
			}
			if key := r.primaryKey(); key != nil && key.Number {
				return true, nil
			}
			keyless = fmt.Errorf("-model %s has no single integer primary key: "+
				`name a model with a field ID, or with one tagged gorm:"primaryKey"`, m)
		}
	}
	if keyless != nil {
		return true, keyless
	}
	if similar != nil {
		return false, fmt.Errorf("-model %s matches no struct: did you mean %s?", m, strings.Join(similar, " or "))
	}
	return false, fmt.Errorf("-model %s matches no struct in the packages or their imports: "+
		"write the package's name or import path, a dot and the type's name", m)
}

// Models is the value of the flag -model.
type Models []Model

func (m *Models) String() string { return strings.Trim(fmt.Sprint(*m), "[]") }

// Set adds one model, or several with commas between them.
func (m *Models) Set(text string) error {
	for name := range strings.SplitSeq(text, ",") {
		name = strings.TrimPrefix(strings.Trim(name, " \t*&{}"), "./")
		dot := strings.LastIndex(name, ".")
		if dot <= 0 || !token.IsIdentifier(name[dot+1:]) {
			return fmt.Errorf("%q is not PKG.TYPE: write it as in model.Order", name)
		}
		if model := (Model{name[:dot], name[dot+1:]}); !slices.Contains(*m, model) {
			*m = append(*m, model)
		}
	}
	return nil
}
