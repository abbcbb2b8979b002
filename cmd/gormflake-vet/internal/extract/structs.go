package extract

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/types"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/jinzhu/inflection"

	"github.com/gormflake/gormflake/cmd/gormflake-vet/internal/summary"
)

// member is a field of a struct, or of one that it embeds.
type member struct {
	*types.Var
	tag      reflect.StructTag
	declarer types.Type
	via      *types.Var // the embedded field of the outermost struct, if the member is promoted
	hidden   bool       // from JSON
	shardKey string     // from the tag snowflakeShard of a struct that it is promoted from
}

// members lists the fields that a selector can name on t, other than embedded structs.
func members(t types.Type) []member { return membersAt(leaf(t), 0) }

func membersAt(t types.Type, depth int) (all []member) {
	s, ok := t.Underlying().(*types.Struct)
	if !ok || depth > maxDepth {
		return nil
	}
	var promoted []member
	for i := range s.NumFields() {
		field, tag := s.Field(i), reflect.StructTag(s.Tag(i))
		hidden := tag.Get("json") == "-"
		if !isEmbeddedStruct(field) {
			all = append(all, member{Var: field, tag: tag, declarer: t, hidden: hidden || !field.Exported()})
			continue
		}
		for _, inner := range membersAt(deref(field.Type()), depth+1) {
			inner.via, inner.hidden = field, inner.hidden || hidden
			inner.shardKey = cmp.Or(inner.shardKey, gormSettings(tag.Get("gorm"))["SNOWFLAKESHARD"])
			promoted = append(promoted, inner)
		}
	}
	for _, inner := range promoted {
		if !slices.ContainsFunc(all, func(m member) bool { return m.Name() == inner.Name() }) {
			all = append(all, inner)
		}
	}
	return all
}

func isEmbeddedStruct(field *types.Var) bool {
	_, ok := deref(field.Type()).Underlying().(*types.Struct)
	return ok && field.Embedded()
}

// structName names the struct that t holds, and returns "" if there is none.
func (e *extractor) structName(t types.Type) string {
	if t == nil || structOf(t) == nil {
		return ""
	}
	named, ok := types.Unalias(leaf(t)).(*types.Named)
	if !ok {
		if structOf(t).NumFields() == 0 {
			return "struct{}"
		}
		// Two handlers may declare the same struct for different IDs, so it goes by its place.
		first := structOf(t).Field(0)
		at := e.pos(first.Pos())
		return fmt.Sprint(first.Pkg(), filepath.Base(at.File), ":", at.Line, first.Name())
	}
	if object := named.Obj(); object.Pkg() == e.Types && object.Parent() != e.Types.Scope() {
		return fmt.Sprint(qualified(named), " ", object.Pos())
	}
	return qualified(named)
}

func (e *extractor) field(owner types.Type, name string) node {
	return summary.FieldNode(e.structName(owner), name)
}

func (e *extractor) declareStructs(file *ast.File) {
	named := map[ast.Expr]bool{}
	ast.Inspect(file, func(n ast.Node) bool {
		switch n := n.(type) {
		case *ast.TypeSpec:
			if object := e.Info.Defs[n.Name]; object != nil && !n.Assign.IsValid() {
				named[n.Type] = true
				e.describe(object.Type())
			}
		case *ast.StructType:
			if !named[n] {
				e.describe(e.Info.TypeOf(n))
			}
		}
		return true
	})
}

// describe records the struct that t holds, unless its own package does, and returns its name.
func (e *extractor) describe(t types.Type) string {
	name := e.structName(t)
	if name == "" || e.described[name] {
		return name
	}
	e.described[name] = true
	t = leaf(t)
	described := summary.Struct{Name: name, Short: "struct", Model: hasMethod(t, "TableName")}
	if named, ok := types.Unalias(t).(*types.Named); ok {
		pkg := named.Obj().Pkg()
		if pkg != e.Types && e.isOwn(pkg) {
			return name
		}
		t = named.Origin()
		described.Package, described.PkgName, described.Short = pkg.Path(), pkg.Name(), named.Obj().Name()
	}
	singular := summary.SnakeCase(described.Short)
	described.DefaultTables = []string{inflection.Plural(singular), singular}
	ownJSON := writesOwnJSON(t)
	for _, m := range members(t) {
		m.hidden = m.hidden || ownJSON
		field := e.describeField(m)
		described.Model = described.Model || len(field.Gorm) > 0
		described.Fields = append(described.Fields, field)
		if m.via != nil && carries(m.Type()) {
			e.edge(e.field(m.via.Type(), m.Name()), e.field(t, m.Name()), summary.Promote, "")
		}
	}
	e.out.Structs = append(e.out.Structs, described)
	return name
}

func (e *extractor) describeField(m member) summary.Field {
	t := m.Type()
	field := summary.Field{
		Name: m.Name(), Type: typeText(t), Declared: e.field(m.declarer, m.Name()),
		Gorm: gormSettings(m.tag.Get("gorm")), Target: e.structName(t),
		Number: isNumber(leaf(t)), Narrow: isNarrow(leaf(t)), Many: isCollection(t),
		Snowflake: isSnowflake(t), Interface: types.IsInterface(leaf(t)), JSONHidden: m.hidden,
	}
	if _, primary := field.Gorm["PRIMARYKEY"]; m.shardKey != "" && (primary || m.Name() == "ID") {
		field.Gorm = gormSettings(m.tag.Get("gorm") + ";snowflakeShard:" + m.shardKey)
	}
	field.Column = strings.ToLower(cmp.Or(field.Gorm["COLUMN"], m.tag.Get("db"), summary.SnakeCase(m.Name())))
	if written := cmp.Or(m.via, m.Var); written.Pkg() == e.Types {
		field.Pos = e.pos(written.Pos())
	}
	if m.via != nil {
		field.Embeds = typeText(m.declarer)
	}
	options, tagged := m.tag.Lookup("json")
	// The option "string" has no effect on a slice or a map.
	quoted := slices.Contains(strings.Split(options, ",")[1:], "string") && isNumber(deref(t))
	field.JSONNumber = isJSONNumber(t) && !quoted
	// protoc writes a json tag on every field, but protojson quotes 64-bit integers.
	field.JSONTag = tagged && m.tag.Get("protobuf") == ""
	field.FormOnly = !tagged && formTag.MatchString(string(m.tag))
	return field
}

var formTag = regexp.MustCompile(`\b(form|uri|query|param|path|header):"`)

// gormSettings drops underscores from the keys, so that GORM 1's primary_key is primaryKey.
func gormSettings(tag string) map[string]string {
	if tag == "" {
		return nil
	}
	settings := map[string]string{}
	for setting := range strings.SplitSeq(tag, ";") {
		key, value, _ := strings.Cut(setting, ":")
		settings[strings.ToUpper(strings.ReplaceAll(strings.TrimSpace(key), "_", ""))] = strings.TrimSpace(value)
	}
	return settings
}

// jsonStructs adds the structs that JSON meets in a value of type t.
func (e *extractor) jsonStructs(t types.Type, found []string, depth int) []string {
	t = jsonLeaf(t)
	if t == nil || structOf(t) == nil || depth > maxDepth {
		return found
	}
	name := e.structName(t)
	named, _ := types.Unalias(t).(*types.Named)
	if generic := named != nil && named.TypeArgs().Len() > 0; !generic && slices.Contains(found, name) {
		return found
	}
	if named != nil && !e.isOwn(named.Obj().Pkg()) && !e.described[name] {
		return found // a library's struct, which is of interest only as a model
	}
	found = append(found, name)
	for _, m := range members(t) {
		if !m.hidden {
			found = e.jsonStructs(m.Type(), found, depth+1)
		}
	}
	return found
}

// copyFields joins the fields of one name, as a struct copier or a conversion does.
func (e *extractor) copyFields(from, to types.Type, condition node, seen map[[2]string]bool) {
	pair := [2]string{e.structName(from), e.structName(to)}
	if pair[0] == "" || pair[1] == "" || pair[0] == pair[1] || seen[pair] {
		return
	}
	if seen == nil {
		seen = map[[2]string]bool{}
	}
	seen[pair] = true
	sources := members(from)
	for _, target := range members(to) {
		for _, source := range sources {
			renamed := target.tag.Get("copier") == source.Name() || source.tag.Get("copier") == target.Name()
			same := renamed || strings.EqualFold(source.Name(), target.Name())
			if !same || !target.Exported() || target.tag.Get("copier") == "-" {
				continue
			}
			if carries(source.Type()) && carries(target.Type()) {
				e.out.Edges = append(e.out.Edges, summary.Edge{
					From: e.field(from, source.Name()), To: e.field(to, target.Name()), If: condition,
				})
			}
			e.copyFields(source.Type(), target.Type(), condition, seen)
		}
	}
}
