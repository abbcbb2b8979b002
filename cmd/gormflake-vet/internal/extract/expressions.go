package extract

import (
	"go/ast"
	"go/constant"
	"go/token"
	"go/types"
	"strings"

	"github.com/gormflake/gormflake/cmd/gormflake-vet/internal/summary"
)

func (e *extractor) value(x ast.Expr) value {
	t := e.Info.TypeOf(x)
	if t == nil {
		t = types.Typ[types.Invalid]
	}
	return value{e.eval(x), t, x}
}

// eval returns the node of x. It records what x does on the first call only.
func (e *extractor) eval(x ast.Expr) node {
	n, done := e.values[x]
	if done || x == nil {
		return n
	}
	known := e.Info.Types[x]
	switch {
	case known.IsType():
	case known.Value != nil:
		n = e.statement(x)
	default:
		n = e.evalOnce(x)
		if t := e.Info.TypeOf(x); t != nil && isSnowflake(t) && !e.isComputed(x) {
			n = summary.Snowflake
		}
	}
	e.values[x] = n
	return n
}

// isComputed reports whether x is a part of an ID, such as id % n, which has an ID's type and is none.
func (e *extractor) isComputed(x ast.Expr) bool {
	if earlier := e.assigned[e.variable(x)]; earlier != nil {
		x = earlier
	}
	return operator(x) != token.ILLEGAL && !isSum(x) && operator(x) != token.OR
}

func (e *extractor) evalOnce(x ast.Expr) node {
	switch x := x.(type) {
	case *ast.Ident:
		return e.object(e.Info.ObjectOf(x))
	case *ast.ParenExpr:
		e.harmless[x.X] = e.harmless[x.X] || e.harmless[x]
		return e.eval(x.X)
	case *ast.StarExpr:
		return e.eval(x.X)
	case *ast.UnaryExpr:
		if n := e.eval(x.X); x.Op == token.AND || x.Op == token.ARROW {
			return n
		}
	case *ast.SliceExpr:
		e.eval(x.Low)
		e.eval(x.High)
		return e.eval(x.X)
	case *ast.IndexListExpr:
		return e.eval(x.X)
	case *ast.IndexExpr:
		return e.index(x)
	case *ast.SelectorExpr:
		return e.selector(x)
	case *ast.BinaryExpr:
		return e.binary(x)
	case *ast.TypeAssertExpr:
		return e.assertion(x)
	case *ast.CompositeLit:
		return e.literal(x, nil)
	case *ast.CallExpr:
		return e.call(x)
	case *ast.FuncLit:
		f := function{e.fresh(), e.Info.TypeOf(x).(*types.Signature)}
		e.body(f, x.Type, x.Body)
		return f.node
	}
	return ""
}

func (e *extractor) constantText(x ast.Expr) (string, bool) {
	if known := e.Info.Types[x].Value; known != nil && known.Kind() == constant.String {
		return constant.StringVal(known), true
	}
	return "", false
}

// entry returns the node of one entry of a map of interfaces, if its key is a constant.
func (e *extractor) entry(collection node, t types.Type, key ast.Expr) node {
	if name, ok := e.constantText(key); ok && types.IsInterface(t) {
		return part(collection, "entry "+name, 0)
	}
	return ""
}

func (e *extractor) index(x *ast.IndexExpr) node {
	collection, index := e.value(x.X), e.eval(x.Index)
	switch t := deref(collection.typ).Underlying().(type) {
	case *types.Map:
		e.edge(index, keys(collection.node), summary.Compare, "")
		if entry := e.entry(collection.node, t.Elem(), x.Index); entry != "" {
			return entry
		}
	case *types.Slice, *types.Array:
		e.site(summary.Index, index, x, nil)
	}
	return collection.node
}

func (e *extractor) selector(x *ast.SelectorExpr) node {
	selection := e.Info.Selections[x]
	if selection == nil {
		return e.object(e.Info.Uses[x.Sel])
	}
	base := e.eval(x.X)
	switch {
	case selection.Kind() != types.FieldVal:
		return e.object(selection.Obj())
	case isNullable(deref(selection.Recv())):
		return base
	}
	// order.Model.ID is order.ID.
	owner := ast.Unparen(x.X)
	for {
		outer, ok := owner.(*ast.SelectorExpr)
		if !ok {
			break
		}
		field, ok := e.Info.Uses[outer.Sel].(*types.Var)
		if !ok || !isEmbeddedStruct(field) || !e.promotes(e.Info.TypeOf(outer.X), selection.Obj()) {
			break
		}
		owner = ast.Unparen(outer.X)
	}
	return e.field(e.Info.TypeOf(owner), x.Sel.Name)
}

// promotes reports whether field is what its name selects on owner, and not hidden by another.
func (e *extractor) promotes(owner types.Type, field types.Object) bool {
	found, _, _ := types.LookupFieldOrMethod(owner, true, field.Pkg(), field.Name())
	return found == field
}

func (e *extractor) binary(x *ast.BinaryExpr) node {
	if is(e.Info.TypeOf(x), types.IsString) {
		return e.concatenation(x)
	}
	if (x.Op == token.REM || x.Op == token.AND || x.Op == token.XOR) && !isSum(x.X) {
		e.harmless[x.X] = true // A hash or a shard number takes the low bits on purpose.
	}
	if x.Op.Precedence() > token.EQL.Precedence() {
		e.operands[ast.Unparen(x.Y)] = true
	}
	left, right := e.value(x.X), e.value(x.Y)
	if !isNumber(left.typ) {
		return ""
	}
	switch x.Op {
	case token.EQL, token.NEQ, token.LSS, token.LEQ, token.GTR, token.GEQ:
		e.edge(left.node, right.node, summary.Compare, "")
	case token.ADD, token.SUB:
		// hash*31 + id mixes an ID in, and id - id%n rounds it down.
		if operator(x.X) != token.MUL && operator(x.Y) != token.REM && is(left.typ, types.IsInteger) {
			e.site(summary.Arithmetic, left.node, x, nil)
			e.site(summary.Arithmetic, right.node, x, nil)
		}
		if types.ExprString(x.Y) == "1" { // count + 1 is a fault if it is used as an ID.
			sum := e.fresh()
			e.site(summary.Arithmetic, sum, x, nil)
			return sum
		}
	}
	return ""
}

func operator(x ast.Expr) token.Token {
	if binary, ok := ast.Unparen(x).(*ast.BinaryExpr); ok {
		return binary.Op
	}
	return token.ILLEGAL
}

func isSum(x ast.Expr) bool { return operator(x) == token.ADD || operator(x) == token.SUB }

func (e *extractor) assertion(x *ast.TypeAssertExpr) node {
	subject := e.eval(x.X)
	if x.Type == nil {
		return subject
	}
	t, asserted := e.Info.TypeOf(x.Type), e.fresh()
	_, checked := e.Info.TypeOf(x).(*types.Tuple)
	switch {
	case is(t, types.IsFloat):
		e.site(summary.JSONFloat, asserted, x, t)
		return asserted
	case is(t, types.IsInteger) && !isSnowflake(t) && !checked:
		e.refuse(subject, "the assertion "+sourceText(x)+" panics on it")
	}
	e.link(subject, asserted, t, summary.Assign, "")
	return asserted
}

// literal evaluates a composite literal. If it is that of an embedded struct, owner is the outer one.
func (e *extractor) literal(x *ast.CompositeLit, owner types.Type) node {
	t, n := deref(e.Info.TypeOf(x)), e.fresh()
	fields, isStruct := t.Underlying().(*types.Struct)
	if strings.HasSuffix(qualified(t), ".MapClaims") { // A JSON Web Token is JSON.
		e.edge(n, summary.JSONOut, summary.Match, "")
	}
	for i, item := range x.Elts {
		var key ast.Expr
		if pair, ok := item.(*ast.KeyValueExpr); ok {
			key, item = pair.Key, pair.Value
		}
		if !isStruct {
			v := e.value(item)
			e.store(v, n, element(t))
			e.edge(e.eval(key), keys(n), summary.Assign, "")
			if key != nil && element(t) != nil {
				e.edge(v.node, e.entry(n, element(t), key), summary.Wrap, "")
			}
			continue
		}
		field := fields.Field(i)
		if key != nil {
			field = e.Info.Uses[key.(*ast.Ident)].(*types.Var)
		}
		holder := t
		if owner != nil && e.promotes(owner, field) {
			holder = owner
		}
		inner, nested := ast.Unparen(item).(*ast.CompositeLit)
		switch {
		case nested && isEmbeddedStruct(field):
			e.literal(inner, holder)
		case isNullable(t):
			e.assign(e.value(item), n, field.Type())
		default:
			to := e.field(holder, field.Name())
			e.assign(e.value(item), to, field.Origin().Type())
			if reason := refusal(field.Pkg(), ""); reason != "" && takesAnything(leaf(field.Type())) {
				e.refuse(to, reason)
			}
		}
	}
	return n
}
