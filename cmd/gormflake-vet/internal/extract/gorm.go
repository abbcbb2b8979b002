package extract

import (
	"cmp"
	"go/ast"
	"go/types"
	"regexp"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/cmd/gormflake-vet/internal/sqltext"
	"github.com/gormflake/gormflake/cmd/gormflake-vet/internal/summary"
)

var (
	// takesRows matches the methods whose first argument is a model. Conditions may follow it.
	takesRows = regexp.MustCompile(
		`^(First|Last|Take|Find|Delete|Create|Save|Updates|UpdateColumns|FirstOr\w+|\w+InBatches)$`)
	readsRows  = regexp.MustCompile(`^(First|Last|Take|Find|Scan)$`)
	takesWhere = regexp.MustCompile(`^(Where|Or|Not|Having|Joins|Update|UpdateColumn|Updates|UpdateColumns|Create)$`)
	columnName = regexp.MustCompile("^[\\w.`\"]+$")
)

// otherTable stands for a table that the chain does not name, and that no other call may be asked for.
const otherTable = "?"

// queries gathers the calls of GORM in one declaration. A condition comes before the call that
// says which model it is about, so they are read at the declaration's end.
type queries struct {
	calls      []call
	kept       map[*ast.CallExpr]types.Object // the variable to which a chain of calls is assigned
	scans      []scan
	lastInsert node
}

// scan is a call of Scan on the row or the rows that an expression gave.
type scan struct {
	rows    ast.Expr
	targets []value
}

// chain is a row of calls such as db.Where(...).First(...), from the last to the first.
type chain struct {
	calls    []call
	from, to types.Object // the variables on which it starts, and in which it is kept
}

func isGORM(f *types.Func) bool {
	return f != nil && f.Pkg() != nil &&
		(f.Pkg().Path() == "gorm.io/gorm" || f.Pkg().Path() == "github.com/jinzhu/gorm")
}

func (e *extractor) gormCall(c call) {
	e.queries.calls = append(e.queries.calls, c)
	if c.callee.Name() == "Create" && len(c.args) > 0 {
		// A later SELECT LAST_INSERT_ID() is about this row.
		e.queries.lastInsert = e.fresh()
		e.edge(e.queries.lastInsert, summary.SQL, summary.Match, "")
		e.out.Inserts = append(e.out.Inserts, summary.Insert{
			Node: e.queries.lastInsert, Model: e.structName(c.args[len(c.args)-1].typ), Positional: true,
		})
	}
}

func (e *extractor) noteQuery(variable types.Object, x ast.Expr) {
	if last, ok := ast.Unparen(x).(*ast.CallExpr); ok && isGORM(e.callee(last)) {
		if e.queries.kept == nil {
			e.queries.kept = map[*ast.CallExpr]types.Object{}
		}
		e.queries.kept[last] = variable
	}
}

func (e *extractor) chains() (chains []chain) {
	unread := map[ast.Expr]call{}
	for _, c := range e.queries.calls {
		unread[c.CallExpr] = c
	}
	for _, c := range slices.Backward(e.queries.calls) {
		current := chain{to: e.queries.kept[c.CallExpr]}
		for c, ok := unread[c.CallExpr]; ok; c, ok = unread[ast.Unparen(c.receiver.expr)] {
			delete(unread, c.CallExpr)
			current.calls, current.from = append(current.calls, c), e.variable(c.receiver.expr)
		}
		if current.calls != nil {
			chains = append(chains, current)
		}
	}
	slices.Reverse(chains)
	return chains
}

func (e *extractor) finishQueries() {
	chains := e.chains()
	kept := map[types.Object]scope{}
	for i, current := range chains {
		in := cmp.Or(e.namedScope(current), kept[current.from])
		if current.to != nil {
			kept[current.to] = in
		}
		in = cmp.Or(in, e.rowScope(current))
		// A query that is built in steps learns its model from the step that runs it.
		for _, later := range chains[i+1:] {
			if variable := cmp.Or(current.to, current.from); variable != nil && later.from == variable {
				in = cmp.Or(in, e.namedScope(later), e.rowScope(later))
			}
		}
		e.readChain(current, in)
	}
	e.queries = queries{}
}

// stored records that t is a model, and returns the scope of a query of it.
func (e *extractor) stored(t types.Type) scope {
	_, generic := leaf(t).(*types.TypeParam)
	in := scope{model: e.describe(t), generic: generic}
	if in.model != "" {
		e.out.Stored = append(e.out.Stored, in.model)
	}
	return in
}

// namedScope is what Model, Table or gorm.G says.
func (e *extractor) namedScope(current chain) (in scope) {
	var table string
	for _, c := range current.calls {
		switch name := c.callee.Name(); {
		case name == "Model" && len(c.args) == 1:
			in = e.stored(c.args[0].typ)
		case name == "Table" && len(c.args) > 0:
			table = cmp.Or(sqltext.Read("from "+e.text(c.Args[0])).Table, otherTable)
		case name == "Raw" || name == "Association":
			return scope{table: otherTable}
		case name == "G":
			if generic, ok := e.Info.TypeOf(c.CallExpr).(*types.Named); ok && generic.TypeArgs().Len() == 1 {
				in = e.stored(generic.TypeArgs().At(0))
			}
		}
	}
	in.table = table
	return in
}

// rowScope is the model that a chain reads or writes.
func (e *extractor) rowScope(current chain) (in scope) {
	for _, c := range current.calls {
		if takesRows.MatchString(c.callee.Name()) && len(c.args) > 0 {
			in = cmp.Or(in, e.stored(c.args[0].typ))
		}
	}
	return in
}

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
