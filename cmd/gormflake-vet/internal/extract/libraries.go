package extract

import (
	"go/constant"
	"go/types"
	"regexp"
	"strings"

	"github.com/gormflake/gormflake/cmd/gormflake-vet/internal/summary"
)

var (
	jsonPackage = regexp.MustCompile(`(?i)json|/sonic`)
	jsonReader  = regexp.MustCompile(`(?i)unmarshal|decode|bind|read|pars`)
	jsonMember  = regexp.MustCompile(`[{,]\s*"[^"]+"\s*:\s*$`)
	jsonWriter  = regexp.MustCompile(`Marshal|Encode`)
	// bodyReader matches the methods of web frameworks that choose a decoder by the content type.
	bodyReader   = regexp.MustCompile(`^((Should|Must)?Bind((Body)?With)?|BodyParser)$`)
	copierName   = regexp.MustCompile(`(?i)copy|copier|mapper|mapstructure|mergo|convert|gconv`)
	reflectWrite = regexp.MustCompile(`^Set(Int|Uint|Float)?$`)
	goRedis      = regexp.MustCompile(`^github.com/(redis/go-redis|go-redis/redis)(/v\d+)?$`)
	contextRead  = regexp.MustCompile(`^(Value|Locals|(Must)?Get(U?[iI]nt(64)?)?)$`)
	drawsID      = regexp.MustCompile(`^(Next|Insert|InsertWith)(For)?$`)
)

// refusal says why a library's function, or a field of its structs, cannot take a SnowflakeID as an interface.
func refusal(pkg *types.Package, function string) string {
	switch {
	case pkg == nil:
	case goRedis.MatchString(pkg.Path()):
		return "go-redis can neither write nor scan it"
	case pkg.Path() == "google.golang.org/protobuf/types/known/structpb":
		return "structpb refuses its type"
	case pkg.Path() == "github.com/spf13/cast" && pkg.Scope().Lookup("To") == nil &&
		strings.Contains(strings.ToLower(function), "int"):
		// The releases that have the generic To also take named integers.
		return "this version of spf13/cast turns it into 0"
	}
	return ""
}

func (e *extractor) refuse(n node, reason string) {
	if n != "" {
		e.out.Refusals = append(e.out.Refusals, summary.Refusal{Node: n, Reason: reason})
	}
}

// libraryCall records what is known of a function whose source is not read.
func (e *extractor) libraryCall(c call) node {
	path, name := c.callee.Pkg().Path(), c.callee.Name()
	if reason := refusal(c.callee.Pkg(), name); reason != "" {
		taken := e.fresh()
		e.sendInterfaces(c, taken)
		e.refuse(taken, reason)
	}
	if goRedis.MatchString(path) && (name == "HSet" || name == "HMSet") {
		e.refuseHashFields(c)
	}
	isJSON := jsonPackage.MatchString(path)
	namesJSON := strings.Contains(strings.ToUpper(name), "JSON")
	switch {
	case IsGormflake(path):
		e.gormflakeCall(c)
	case isGORM(c.callee):
		e.gormCall(c)
	case (isJSON || namesJSON) && jsonReader.MatchString(name), bodyReader.MatchString(name):
		e.sendInterfaces(c, summary.JSONIn)
		e.edge(summary.True, reflects(e.function.node), summary.Assign, "")
	case isJSON && jsonWriter.MatchString(name), namesJSON:
		e.sendInterfaces(c, summary.JSONOut)
	case name == "NewWithClaims" && len(c.args) > 1:
		e.edge(e.convert(c.args[1], anyType, false), summary.JSONOut, summary.Match, "")
	case path == "strconv" || path == "github.com/spf13/cast":
		e.parse(c)
	case c.callee.FullName() == "(encoding/json.Number).Float64":
		e.site(summary.Conversion, c.node, c.CallExpr, types.Typ[types.Float64])
	case strings.HasPrefix(path, "math/rand") && len(c.args) == 1:
		e.site(summary.Arithmetic, c.args[0].node, c.CallExpr, nil)
	case path == "fmt":
		return e.format(c)
	case path == "strings" && len(c.args) > 0 && (strings.HasPrefix(name, "Trim") || name == "Split"):
		e.edge(c.args[0].node, c.node, summary.Assign, "")
	case path == "reflect" && reflectWrite.MatchString(name):
		e.edge(summary.True, reflects(e.function.node), summary.Assign, "")
	case copierName.MatchString(path + "." + name):
		e.edge(summary.True, reflects(e.function.node), summary.Assign, "")
		e.copier(c, "")
	default:
		e.contextValue(c)
	}
	e.bindTypeParameters(c)
	return c.node
}

// refuseHashFields finds the SnowflakeIDs in a struct that go-redis writes field by field.
func (e *extractor) refuseHashFields(c call) {
	for _, arg := range c.args {
		for _, m := range members(arg.typ) {
			if tag := m.tag.Get("redis"); tag == "" || tag == "-" || !isSnowflake(m.Type()) || arg.expr == nil {
				continue
			}
			box := summary.Box{
				Node: e.fresh(), Pos: e.pos(arg.expr.Pos()), Snowflake: true,
				Text: sourceText(arg.expr) + "." + m.Name(),
			}
			e.out.Boxes = append(e.out.Boxes, box)
			e.refuse(box.Node, refusal(c.callee.Pkg(), ""))
		}
	}
}

// sendInterfaces sends the arguments that a function takes as interfaces to one node.
func (e *extractor) sendInterfaces(c call, to node) {
	for i, arg := range c.args {
		if _, t := c.parameter(i); t != nil && takesAnything(leaf(t)) {
			e.edge(e.convert(arg, t, false), to, summary.Match, "")
		}
	}
}

func (e *extractor) gormflakeCall(c call) {
	switch name := c.callee.Name(); {
	case name == "WithModels":
		for _, arg := range c.args {
			e.out.Listed = append(e.out.Listed, e.describe(arg.typ))
			// The models may have been gathered elsewhere, in a []any.
			e.edge(arg.node, summary.Listed, summary.Match, "")
		}
	case name == "String":
		e.edge(c.receiver.node, c.node, summary.Assign, "")
	case name == "ParseID":
		e.edge(c.args[0].node, summary.Snowflake, summary.Assign, "")
	case name == "Fill" && len(c.args) == 2, name == "FillFor" && len(c.args) == 3:
		e.edge(summary.Snowflake, c.args[1].node, summary.Assign, "")
	case drawsID.MatchString(name):
		e.edge(summary.Snowflake, c.node, summary.Assign, "")
	}
}

// parse follows a number into text and back.
func (e *extractor) parse(c call) {
	if len(c.args) == 0 || c.signature.Results().Len() == 0 {
		return
	}
	t := c.signature.Results().At(0).Type()
	e.link(c.args[0].node, c.node, t, summary.Assign, "")
	if name := c.callee.Name(); (name == "ParseInt" || name == "ParseUint") && len(c.Args) == 3 {
		size := c.Args[2]
		bits := e.Info.Types[size].Value
		if bits == nil || constant.Sign(bits) == 0 || bits.String() == "64" || bits.String() == "63" {
			return
		}
		start := e.pos(size.Pos()).Offset
		e.site(summary.Parse, c.node, c.CallExpr, nil,
			summary.Edit{Offset: start, Length: e.pos(size.End()).Offset - start, Text: "64"})
	} else if isNarrow(t) {
		e.site(summary.Conversion, c.node, c.CallExpr, t)
	}
}

// formatJSON finds the numbers that a format such as {"id":%d} leaves without quotes.
func (e *extractor) formatJSON(c call) {
	first := c.signature.Params().Len() - 1
	if !strings.HasSuffix(c.callee.Name(), "f") || c.callee.Name() == "Errorf" || len(c.Args) <= first || first < 1 {
		return
	}
	pieces := formatVerb.Split(strings.ReplaceAll(e.text(c.Args[first-1]), "%%", ""), -1)
	for i, arg := range c.args[first:] {
		if i < len(pieces)-1 && jsonMember.MatchString(pieces[i]) && isNumber(arg.typ) && arg.expr != nil {
			e.site(summary.JSONText, arg.node, arg.expr, nil)
		}
	}
}

func (e *extractor) format(c call) node {
	e.formatJSON(c)
	switch name := c.callee.Name(); {
	case name == "Sprint" && len(c.args) == 1:
		e.edge(c.args[0].node, c.node, summary.Wrap, "")
	case name == "Sprintf" && len(c.Args) == 2 && len(e.text(c.Args[0])) == len("%d"):
		e.edge(c.args[1].node, c.node, summary.Wrap, "")
	case name == "Sprintf":
		return e.statement(c.CallExpr)
	}
	return c.node
}

// contextValue follows what a request's context holds under a constant key.
func (e *extractor) contextValue(c call) {
	name, args := c.callee.Name(), c.args
	if c.callee.FullName() == "context.WithValue" {
		name, args = "Set", args[1:]
	} else if c.receiver.typ == nil || !strings.HasSuffix(qualified(deref(c.receiver.typ)), ".Context") {
		return
	}
	if len(args) == 0 || args[0].expr == nil {
		return
	}
	key := typeText(args[0].typ)
	if known := e.Info.Types[args[0].expr].Value; known != nil {
		key += known.String()
	} else if structOf(args[0].typ) == nil {
		return
	}
	held := summary.FieldNode("context", key)
	switch {
	case name == "Set" && len(args) == 2:
		e.assign(args[1], held, anyType)
	case contextRead.MatchString(name):
		e.edge(held, c.node, summary.Assign, "")
		if is(c.signature.Results().At(0).Type(), types.IsInteger) {
			e.refuse(held, sourceText(c.CallExpr)+" reads it as 0")
		}
	}
}
