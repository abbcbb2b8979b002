package extract

import (
	"fmt"
	"go/types"

	"github.com/gormflake/gormflake/cmd/gormflake-vet/internal/summary"
)

// part names a node that belongs to n, such as the keys of a map or a parameter of a function.
func part(n node, name string, index int) node {
	if n == "" || n == summary.Snowflake {
		return ""
	}
	return node(fmt.Sprint(n, "#", name, index))
}

func keys(n node) node             { return part(n, "key", 0) }
func receiver(n node) node         { return part(n, "receiver", 0) }
func parameter(n node, i int) node { return part(n, "parameter", i) }
func result(n node, i int) node    { return part(n, "result", i) }

func (e *extractor) edge(from, to node, kind summary.EdgeKind, call node) {
	if from != "" && to != "" && from != to {
		e.out.Edges = append(e.out.Edges, summary.Edge{From: from, To: to, Kind: kind, Call: call})
	}
}

func opposite(kind summary.EdgeKind) summary.EdgeKind {
	switch kind {
	case summary.Enter:
		return summary.Leave
	case summary.Leave:
		return summary.Enter
	}
	return kind
}

// link joins two nodes of type t, with the keys of a map, and the parameters and results of a function.
func (e *extractor) link(from, to node, t types.Type, kind summary.EdgeKind, call node) {
	if from == "" || to == "" || t == nil {
		return
	}
	if carries(t) && !isSnowflake(t) {
		e.edge(from, to, kind, call)
	}
	if m, ok := deref(t).Underlying().(*types.Map); ok && carries(m.Key()) {
		e.edge(keys(from), keys(to), kind, call)
	}
	signature, ok := leaf(t).Underlying().(*types.Signature)
	if !ok {
		return
	}
	for i := range signature.Params().Len() {
		if carries(signature.Params().At(i).Type()) {
			e.edge(parameter(to, i), parameter(from, i), opposite(kind), call)
		}
	}
	for i := range signature.Results().Len() {
		if carries(signature.Results().At(i).Type()) {
			e.edge(result(from, i), result(to, i), kind, call)
		}
	}
}

// assign stores v in a node of type t.
func (e *extractor) assign(v value, to node, t types.Type) {
	e.link(e.convert(v, t, true), to, t, summary.Assign, "")
}

// store puts v among the elements of a collection. A collection of interfaces holds unrelated
// values, so one ID among them does not make IDs of the rest.
func (e *extractor) store(v value, collection node, t types.Type) {
	e.link(e.convert(v, t, false), collection, t, summary.Assign, "")
}

// convert returns the node of v as a value of type t, which is a box if t is an interface and v is not.
func (e *extractor) convert(v value, t types.Type, follow bool) node {
	if t == nil || v.typ == nil {
		return v.node
	}
	if !types.IsInterface(leaf(t)) {
		e.copyFields(v.typ, t, "", nil) // A struct without a name is assigned to any of the same form.
		return v.node
	}
	if !takesAnything(leaf(t)) {
		e.implement(v.typ, t)
		return v.node
	}
	if types.IsInterface(leaf(v.typ)) || v.expr == nil {
		return v.node
	}
	box := summary.Box{
		Value: v.node, Pos: e.pos(v.expr.Pos()), Text: sourceText(v.expr), Structs: e.jsonStructs(v.typ, nil, 0),
		JSONNumber: v.node != "" && isJSONNumber(v.typ), Snowflake: isSnowflake(v.typ),
	}
	if box.Structs == nil && !box.JSONNumber && !box.Snowflake {
		return v.node
	}
	if box.Snowflake && element(v.typ) == nil {
		box.Fix = []summary.Edit{
			{Offset: box.Pos.Offset, Text: "int64("}, {Offset: e.pos(v.expr.End()).Offset, Text: ")"},
		}
	}
	box.Node = e.fresh()
	e.out.Boxes = append(e.out.Boxes, box)
	if follow && box.Structs == nil {
		e.edge(v.node, box.Node, summary.Wrap, "")
	}
	return box.Node
}

// implement sends the calls of an interface's methods to those of a type that is assigned to it.
func (e *extractor) implement(concrete, abstract types.Type) {
	methods, ok := abstract.Underlying().(*types.Interface)
	if !ok || types.Identical(concrete, abstract) {
		return
	}
	for method := range methods.Methods() {
		if !e.isOwn(method.Pkg()) {
			continue
		}
		found, _, _ := types.LookupFieldOrMethod(concrete, true, method.Pkg(), method.Name())
		if found != nil {
			e.link(e.object(found), e.object(method), method.Type(), summary.Assign, "")
		}
	}
}

// object returns the node of a variable or a function.
func (e *extractor) object(object types.Object) node {
	switch object := object.(type) {
	case *types.Func:
		return node(object.Origin().FullName())
	case *types.Var:
		if object.Pkg() != nil && object.Parent() == object.Pkg().Scope() {
			return summary.FieldNode(object.Pkg().Path(), object.Name())
		}
		if e.variables[object] == "" {
			e.variables[object] = e.fresh()
		}
		return e.variables[object]
	}
	return ""
}
