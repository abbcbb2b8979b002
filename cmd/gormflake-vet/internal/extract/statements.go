package extract

import (
	"go/ast"
	"go/token"
	"go/types"

	"github.com/gormflake/gormflake/cmd/gormflake-vet/internal/summary"
)

func (e *extractor) walk(root ast.Node) {
	ast.Inspect(root, func(n ast.Node) bool {
		switch n := n.(type) {
		case *ast.FuncDecl:
			e.declareFunction(n)
			return false
		case *ast.TypeSpec, *ast.ImportSpec:
			return false
		case *ast.ValueSpec:
			e.declareVariables(n)
		case *ast.AssignStmt:
			e.assignment(n)
		case *ast.IncDecStmt:
			e.step(n.X, n.Tok.String())
		case *ast.ReturnStmt:
			e.returns(n)
		case *ast.RangeStmt:
			e.rangeOver(n)
		case *ast.SendStmt:
			if t := e.Info.TypeOf(n.Chan); t != nil {
				e.store(e.value(n.Value), e.eval(n.Chan), element(t))
			}
		case *ast.TypeSwitchStmt:
			e.typeSwitch(n)
		case ast.Expr:
			e.eval(n)
			return false
		}
		return true
	})
}

func (e *extractor) declareFunction(declaration *ast.FuncDecl) {
	object, ok := e.Info.Defs[declaration.Name].(*types.Func)
	if !ok || declaration.Body == nil {
		return
	}
	signature := object.Signature()
	if self := signature.Recv(); self != nil {
		e.variables[self] = receiver(e.object(object))
		if body := declaration.Body.List; object.Name() == "TableName" && len(body) == 1 {
			if returned, ok := body[0].(*ast.ReturnStmt); ok && len(returned.Results) == 1 {
				e.out.Tables[e.structName(self.Type())] = e.text(returned.Results[0])
			}
		}
	}
	e.body(function{e.object(object), signature}, declaration.Type, declaration.Body)
}

func (e *extractor) body(f function, header *ast.FuncType, body *ast.BlockStmt) {
	for i := range f.signature.Params().Len() {
		e.variables[f.signature.Params().At(i)] = parameter(f.node, i)
	}
	for i := range f.signature.Results().Len() {
		e.variables[f.signature.Results().At(i)] = result(f.node, i)
	}
	for _, field := range header.Params.List {
		e.checkWidth(field.Names)
	}
	outer := e.function
	e.function = f
	e.walk(body)
	e.function = outer
}

func (e *extractor) checkWidth(names []*ast.Ident) {
	for _, name := range names {
		if object := e.Info.Defs[name]; object != nil && isNarrow(leaf(object.Type())) {
			e.site(summary.Variable, e.object(object), name, object.Type())
		}
	}
}

func (e *extractor) declareVariables(spec *ast.ValueSpec) {
	if spec.Type != nil {
		e.checkWidth(spec.Names)
	}
	for i, v := range e.spread(spec.Values, len(spec.Names)) {
		e.assignTo(spec.Names[i], v)
	}
}

// spread evaluates the right side of an assignment to count targets, or the arguments of a call.
func (e *extractor) spread(list []ast.Expr, count int) (values []value) {
	for _, x := range list {
		v := e.value(x)
		tuple, ok := v.typ.(*types.Tuple)
		if !ok {
			values = append(values, v)
			continue
		}
		for i := range tuple.Len() {
			values = append(values, value{part(v.node, "value", i), tuple.At(i).Type(), x})
			if isSnowflake(tuple.At(i).Type()) {
				values[i].node = summary.Snowflake
			}
			if _, call := ast.Unparen(x).(*ast.CallExpr); call {
				values[i].expr = nil
			}
		}
		if tuple.Len() > 0 && !isSnowflake(tuple.At(0).Type()) {
			values[0].node = v.node
		}
	}
	return values[:min(count, len(values))]
}

func (e *extractor) assignment(s *ast.AssignStmt) {
	switch s.Tok {
	case token.ASSIGN, token.DEFINE:
		for i, v := range e.spread(s.Rhs, len(s.Lhs)) {
			if i == 0 {
				v.expr = s.Rhs[0]
			}
			e.assignTo(s.Lhs[i], v)
		}
	case token.ADD_ASSIGN, token.SUB_ASSIGN:
		e.step(s.Lhs[0], " "+s.Tok.String()+" "+sourceText(s.Rhs[0]))
	}
}

// step records x++ or x += n.
func (e *extractor) step(x ast.Expr, operation string) {
	if v := e.value(x); v.node != "" && is(v.typ, types.IsInteger) {
		e.out.Sites = append(e.out.Sites, summary.Site{
			Kind: summary.Arithmetic, Node: v.node, Pos: e.pos(x.Pos()), Text: sourceText(x) + operation,
		})
	}
}

func (e *extractor) assignTo(target ast.Expr, v value) {
	to := e.value(target)
	if index, ok := ast.Unparen(target).(*ast.IndexExpr); ok {
		collection := e.eval(index.X)
		e.store(v, collection, to.typ)
		e.edge(v.node, to.node, summary.Wrap, "")
		e.edge(e.eval(index.Index), keys(collection), summary.Assign, "")
		return
	}
	e.assign(v, to.node, to.typ)
	if object := e.variable(target); object != nil && v.expr != nil {
		e.noteQuery(object, v.expr)
		e.assigned[object] = v.expr
	}
}

// variable returns the variable that x names, or nil.
func (e *extractor) variable(x ast.Expr) types.Object {
	if name, ok := ast.Unparen(x).(*ast.Ident); ok {
		return e.Info.ObjectOf(name)
	}
	return nil
}

func (e *extractor) returns(s *ast.ReturnStmt) {
	signature := e.function.signature
	e.queries.returned = append(e.queries.returned, s.Results...)
	if orders(signature) && len(s.Results) == 1 {
		// The difference of two IDs is used for its sign alone.
		ast.Inspect(s.Results[0], func(n ast.Node) bool {
			if difference, ok := n.(*ast.BinaryExpr); ok && difference.Op == token.SUB {
				e.harmless[difference] = true
			}
			return true
		})
	}
	for i, v := range e.spread(s.Results, signature.Results().Len()) {
		e.assign(v, result(e.function.node, i), signature.Results().At(i).Type())
		field, ok := v.expr.(*ast.SelectorExpr)
		if self := signature.Recv(); ok && i == 0 && self != nil && e.variable(field.X) == self {
			e.edge(summary.True, getter(e.function.node, field.Sel.Name), summary.Assign, "")
		}
	}
}

// orders reports whether a function has the form of one that sorts structs.
func orders(s *types.Signature) bool {
	in, out := s.Params(), s.Results()
	return in.Len() == 2 && types.Identical(in.At(0).Type(), in.At(1).Type()) && structOf(in.At(0).Type()) != nil &&
		out.Len() == 1 && types.Identical(out.At(0).Type(), types.Typ[types.Int])
}

func (e *extractor) rangeOver(s *ast.RangeStmt) {
	over := e.value(s.X)
	first, second := node(""), over.node
	switch t := deref(over.typ).Underlying().(type) {
	case *types.Map:
		first = keys(over.node)
	case *types.Chan:
		first = over.node
	case *types.Signature:
		first = over.node
		if t.Params().Len() == 1 {
			yield, ok := t.Params().At(0).Type().Underlying().(*types.Signature)
			if ok && yield.Params().Len() == 2 {
				first = ""
			}
		}
	case *types.Basic:
		second = ""
		if is(t, types.IsInteger) {
			e.site(summary.Arithmetic, over.node, s.X, nil)
		}
	}
	if s.Key != nil {
		e.link(first, e.eval(s.Key), e.Info.TypeOf(s.Key), summary.Assign, "")
	}
	if s.Value != nil {
		e.link(second, e.eval(s.Value), e.Info.TypeOf(s.Value), summary.Assign, "")
	}
}

func (e *extractor) typeSwitch(s *ast.TypeSwitchStmt) {
	binding, ok := s.Assign.(*ast.AssignStmt)
	if !ok {
		return
	}
	subject := e.eval(ast.Unparen(binding.Rhs[0]).(*ast.TypeAssertExpr).X)
	for _, clause := range s.Body.List {
		// A clause for a narrow number is for other values than the ID, which never has that type.
		if object := e.Info.Implicits[clause]; object != nil && !isNarrow(leaf(object.Type())) {
			e.link(subject, e.object(object), object.Type(), summary.Assign, "")
		}
	}
}
