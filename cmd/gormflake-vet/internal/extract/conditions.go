package extract

import (
	"go/ast"
	"go/types"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/cmd/gormflake-vet/internal/sqltext"
	"github.com/gormflake/gormflake/cmd/gormflake-vet/internal/summary"
)

// readChain ties the arguments and the results of a chain of GORM's calls to their columns.
func (e *extractor) readChain(current chain, in scope) {
	var tables []string
	var selected sqltext.Text
	calls := slices.DeleteFunc(slices.Clone(current.calls), func(c call) bool {
		return len(c.Args) == 0 || len(c.Args) != len(c.args)
	})
	for _, c := range calls {
		switch c.callee.Name() {
		case "Table":
			tables = append(tables, "from "+e.text(c.Args[0]))
		case "Joins":
			tables = append(tables, e.text(c.Args[0]))
		}
	}
	for _, c := range slices.Backward(calls) {
		name := c.callee.Name()
		switch {
		case name == "AutoMigrate":
			for _, arg := range c.args {
				e.stored(arg.typ)
			}
		case name == "Raw":
			selected = sqltext.Read(e.text(c.Args[0]))
		case name == "Select":
			var items []string
			for _, arg := range c.Args {
				items = append(items, e.text(arg))
			}
			selected = sqltext.Read("select "+strings.Join(items, ","), tables...)
			e.readSums(selected, in, c.Args[0])
		case name == "Pluck" && len(c.args) == 2:
			e.readOutputs(sqltext.Read("select "+e.text(c.Args[0]), tables...), in, c.args[1:])
		case takesWhere.MatchString(name):
			e.readCondition(c.args, in, tables)
		case takesRows.MatchString(name) && !strings.HasSuffix(name, "InBatches"):
			e.readCondition(c.args[1:], in, tables)
		}
		if readsRows.MatchString(name) {
			e.readOutputs(selected, in, c.args[:1])
		}
	}
	for _, s := range e.queries.scans {
		if s.rows == current.calls[0].CallExpr {
			e.readOutputs(selected, in, s.targets)
		}
	}
}

// readCondition reads the forms that Where takes: SQL with arguments, a column and its value, a map, or keys.
func (e *extractor) readCondition(args []value, in scope, tables []string) {
	if len(args) == 0 {
		return
	}
	first := args[0]
	if _, ok := first.typ.Underlying().(*types.Map); ok {
		e.readMap(first.expr, in)
		return
	}
	condition := e.text(first.expr)
	if !is(first.typ, types.IsString) || condition == unknownText && len(args) == 1 {
		if carries(first.typ) && !types.IsInterface(first.typ) || len(args) == 1 && takesAnything(first.typ) {
			e.column(first.node, in, sqltext.Column{}, false)
		}
		return
	}
	if columnName.MatchString(condition) {
		condition += " = ?"
	}
	text := sqltext.Read(condition, tables...)
	e.readParameters(text, in, args[1:])
	e.readSums(text, in, first.expr)
}

func (e *extractor) readMap(x ast.Expr, in scope) {
	if earlier := e.assigned[e.variable(x)]; earlier != nil {
		x = earlier
	}
	literal, ok := ast.Unparen(x).(*ast.CompositeLit)
	if !ok {
		return
	}
	for _, item := range literal.Elts {
		pair, ok := item.(*ast.KeyValueExpr)
		if !ok {
			continue
		}
		if name, ok := e.constantText(pair.Key); ok {
			e.column(e.eval(pair.Value), in, sqltext.Column{Name: summary.SnakeCase(name)}, false)
		}
	}
}
