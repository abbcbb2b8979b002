package extract

import (
	"go/ast"
	"go/types"

	"github.com/gormflake/gormflake/cmd/gormflake-vet/internal/summary"
)

// isKey is the condition that a generic function looks its model up by this parameter.
func isKey(parameter node) node { return part(parameter, "is key", 0) }

// passKeys ties the arguments of a generic function or method, such as Repository[Order].Get, to the model's key.
func (e *extractor) passKeys(c call, target node) {
	var arguments *types.TypeList
	name := ast.Unparen(c.Fun)
	if index, ok := name.(*ast.IndexExpr); ok {
		name = index.X
	}
	if selector, ok := name.(*ast.SelectorExpr); ok {
		name = selector.Sel
	}
	if name, ok := name.(*ast.Ident); ok {
		arguments = e.Info.Instances[name].TypeArgs
		if method, ok := e.Info.Uses[name].(*types.Func); ok && method.Signature().Recv() != nil {
			if owner, ok := deref(method.Signature().Recv().Type()).(*types.Named); ok {
				arguments = owner.TypeArgs()
			}
		}
	}
	if arguments.Len() == 0 || structOf(arguments.At(0)) == nil {
		return
	}
	for i, arg := range c.args {
		if index, _ := c.parameter(i); arg.node != "" && carries(arg.typ) {
			e.out.Columns = append(e.out.Columns, summary.Column{
				Node: arg.node, Model: e.structName(arguments.At(0)), If: isKey(parameter(target, index)),
			})
		}
	}
}

// bindTypeParameters follows values through a generic library function, such as those of slices,
// maps and lo: what goes in as a T may come out wherever the signature has a T.
func (e *extractor) bindTypeParameters(c call) {
	if c.signature.TypeParams().Len() == 0 {
		return
	}
	for i, arg := range c.args {
		if _, t := c.parameter(i); t != nil && (carries(arg.typ) || structOf(arg.typ) == nil || isCollection(arg.typ)) {
			e.bind(c.node, arg.node, t, true, 0)
		}
	}
	for i := range c.signature.Results().Len() {
		e.bind(c.node, c.result(i), c.signature.Results().At(i).Type(), false, 0)
	}
}

func (e *extractor) bind(call, n node, t types.Type, in bool, depth int) {
	if depth > maxDepth {
		return
	}
	if variable, ok := t.(*types.TypeParam); ok {
		if shape := collectionShape(variable); shape != nil {
			e.bind(call, n, shape, in, depth+1)
		} else if shared := part(call, "type", variable.Index()); in {
			e.edge(n, shared, summary.Assign, "")
		} else {
			e.edge(shared, n, summary.Assign, "")
		}
		return
	}
	if qualified(t) == "iter.Seq" {
		e.bind(call, n, types.Unalias(t).(*types.Named).TypeArgs().At(0), in, depth+1)
		return
	}
	switch u := t.Underlying().(type) {
	case *types.Map:
		e.bind(call, keys(n), u.Key(), in, depth+1)
	case *types.Signature:
		for i := range u.Params().Len() {
			e.bind(call, parameter(n, i), u.Params().At(i).Type(), !in, depth+1)
		}
		for i := range u.Results().Len() {
			e.bind(call, result(n, i), u.Results().At(i).Type(), in, depth+1)
		}
	}
	if inner := element(t); inner != nil {
		e.bind(call, n, inner, in, depth+1)
	}
}

// collectionShape returns []E for a type parameter such as S ~[]E, and otherwise nil.
func collectionShape(variable *types.TypeParam) types.Type {
	for embedded := range variable.Underlying().(*types.Interface).EmbeddedTypes() {
		if union, ok := embedded.(*types.Union); ok && union.Len() == 1 && element(union.Term(0).Type()) != nil {
			return union.Term(0).Type()
		}
	}
	return nil
}
