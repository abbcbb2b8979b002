package extract

import (
	"go/ast"
	"go/types"
	"math"
	"regexp"

	"golang.org/x/tools/go/types/typeutil"

	"github.com/gormflake/gormflake/cmd/gormflake-vet/internal/summary"
)

// call is a call whose arguments have been evaluated.
type call struct {
	*ast.CallExpr
	callee    *types.Func      // nil if a variable is called
	signature *types.Signature // as declared, with its type parameters
	receiver  value
	args      []value
	node      node // that of the first result
}

// parameter returns the index and the type of the parameter that takes argument i.
func (c call) parameter(i int) (int, types.Type) {
	last := c.signature.Params().Len() - 1
	t := c.signature.Params().At(min(i, last)).Type()
	if c.gathers(i) {
		return last, element(t)
	}
	return min(i, last), t
}

// gathers reports whether argument i is one of several that make up a variadic parameter.
func (c call) gathers(i int) bool {
	return c.signature.Variadic() && i >= c.signature.Params().Len()-1 && !c.Ellipsis.IsValid()
}

func (c call) result(i int) node {
	if i == 0 {
		return c.node
	}
	return part(c.node, "value", i)
}

func (e *extractor) callee(x *ast.CallExpr) *types.Func {
	f, _ := typeutil.Callee(e.Info, x).(*types.Func)
	return f
}

func (e *extractor) call(x *ast.CallExpr) node {
	if known := e.Info.Types[x.Fun]; known.IsType() {
		return e.conversion(x, known.Type)
	}
	if builtin, ok := typeutil.Callee(e.Info, x).(*types.Builtin); ok {
		return e.builtin(x, builtin.Name())
	}
	c := call{CallExpr: x, callee: e.callee(x), node: e.fresh()}
	target := e.value(x.Fun)
	c.signature, _ = target.typ.Underlying().(*types.Signature)
	if selector, ok := ast.Unparen(x.Fun).(*ast.SelectorExpr); ok && e.Info.Selections[selector] != nil {
		c.receiver = e.value(selector.X)
		if e.Info.Selections[selector].Kind() == types.MethodExpr {
			c.callee, target.node = nil, ""
		}
	}
	if c.callee != nil {
		c.signature = c.callee.Origin().Signature()
	}
	e.excuseCursors(x)
	c.args = e.spread(x.Args, math.MaxInt)
	if c.signature == nil {
		return ""
	}
	e.readStatementCall(c)
	if c.callee != nil && c.callee.Pkg() != nil && !e.isOwn(c.callee.Pkg()) {
		return e.libraryCall(c)
	}
	e.enter(c, target.node)
	e.getPromoted(c, target.node)
	e.passKeys(c, target.node)
	e.edge(reflects(target.node), reflects(e.function.node), summary.Assign, "")
	e.copier(c, reflects(target.node))
	return c.node
}

func (e *extractor) enter(c call, target node) {
	if c.receiver.typ != nil && !types.IsInterface(c.receiver.typ) {
		e.link(c.receiver.node, receiver(target), c.receiver.typ, summary.Enter, c.node)
	}
	for i, arg := range c.args {
		index, t := c.parameter(i)
		if t == nil {
			continue
		}
		to := parameter(target, index)
		e.link(e.convert(arg, t, !c.gathers(i)), to, t, summary.Enter, c.node)
		if _, filled := t.Underlying().(*types.Pointer); filled {
			e.link(to, arg.node, t, summary.Leave, c.node)
		}
	}
	for i := range c.signature.Results().Len() {
		e.link(result(target, i), c.result(i), c.signature.Results().At(i).Type(), summary.Leave, c.node)
	}
}

// getter is the condition that a method returns that field of its receiver.
func getter(method node, field string) node { return part(method, "gets "+field, 0) }

// getPromoted follows a getter of an embedded struct, in which the field is no one model's.
func (e *extractor) getPromoted(c call, method node) {
	if c.receiver.typ == nil || len(c.args) > 0 {
		return
	}
	for _, m := range members(c.receiver.typ) {
		if m.via != nil && isNumber(m.Type()) {
			e.out.Edges = append(e.out.Edges, summary.Edge{
				From: e.field(c.receiver.typ, m.Name()), To: c.node, If: getter(method, m.Name()),
			})
		}
	}
}

func (e *extractor) conversion(x *ast.CallExpr, t types.Type) node {
	from, to := e.value(x.Args[0]), e.fresh()
	switch {
	case isSnowflake(t):
		if !e.operands[x] {
			e.edge(from.node, summary.Snowflake, summary.Assign, "")
		}
	case structOf(t) != nil:
		e.copyFields(from.typ, t, "", nil)
	case isSnowflake(from.typ) && carries(t) && !types.IsInterface(t):
		e.edge(from.node, to, summary.Assign, "")
	default:
		e.assign(from, to, t)
	}
	if isNarrow(t) && !isNarrow(from.typ) {
		e.site(summary.Conversion, to, x, t)
	}
	if e.harmless[x] && isNarrow(t) {
		return ""
	}
	return to
}

func (e *extractor) builtin(x *ast.CallExpr, name string) node {
	args, n := e.spread(x.Args, math.MaxInt), e.fresh()
	t := e.Info.TypeOf(x)
	switch name {
	case "append":
		for i, arg := range args {
			if i == 0 || x.Ellipsis.IsValid() {
				e.assign(arg, n, t)
			} else {
				e.store(arg, n, element(t))
			}
		}
	case "min", "max", "new":
		for _, arg := range args {
			e.assign(arg, n, t)
		}
	case "make":
		if _, slice := t.Underlying().(*types.Slice); slice && len(args) > 1 {
			e.site(summary.Index, args[1].node, x, nil)
		}
	case "copy":
		e.assign(args[1], args[0].node, args[0].typ)
	}
	return n
}

// reflects is the condition that the function can fill a struct of any type.
func reflects(function node) node { return part(function, "reflects", 0) }

var (
	sourceName = regexp.MustCompile(`(?i)^(src|source|from|in$|input|orig)`)
	targetName = regexp.MustCompile(`(?i)^(dst|dest|target|to|out)`)
)

// copier joins the fields of two structs that a function takes, or returns, without knowing their types.
func (e *extractor) copier(c call, condition node) {
	var structs []types.Type
	var names []string
	for i, arg := range c.args {
		index, t := c.parameter(i)
		if t != nil && takesAnything(leaf(t)) && structOf(arg.typ) != nil && !c.gathers(i) {
			structs, names = append(structs, arg.typ), append(names, c.signature.Params().At(index).Name())
		}
	}
	switch results := c.signature.Results(); {
	case len(structs) == 1 && results.Len() > 0 && takesAnything(leaf(results.At(0).Type())):
		returned := e.Info.TypeOf(c.CallExpr)
		if tuple, ok := returned.(*types.Tuple); ok {
			returned = tuple.At(0).Type()
		}
		e.copyFields(structs[0], returned, condition, nil)
	case len(structs) == 2:
		to, from := structs[0], structs[1]
		if deref(to) == to || sourceName.MatchString(names[0]) || targetName.MatchString(names[1]) {
			to, from = from, to
		}
		e.copyFields(from, to, condition, nil)
	}
}
