package extract

import (
	"cmp"
	"go/ast"
	"go/types"
	"regexp"
	"slices"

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
	returned   []ast.Expr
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

// finishQueries reads the calls of a declaration, whose node is given if it is a function.
func (e *extractor) finishQueries(declared node) {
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
		if in == (scope{}) {
			in.via = cmp.Or(e.builder(current.calls[len(current.calls)-1].receiver.expr), declared)
		} else {
			e.recordUses(current, in, declared)
		}
		e.readChain(current, in)
	}
	e.queries = queries{}
}

// builder returns the user's function that x names or calls, and none if x is anything else.
func (e *extractor) builder(x ast.Expr) node {
	if earlier := e.assigned[e.variable(x)]; earlier != nil {
		x = earlier
	}
	made, ok := ast.Unparen(x).(*ast.CallExpr)
	if !ok {
		made = &ast.CallExpr{Fun: x}
	}
	if x == nil || e.callee(made) == nil || !e.isOwn(e.callee(made).Pkg()) {
		return ""
	}
	return e.object(e.callee(made))
}

// recordUses tells a chain's model to its scopes, and to the callers of a function that returns it.
func (e *extractor) recordUses(current chain, in scope, declared node) {
	var functions []node
	if slices.Contains(e.queries.returned, ast.Expr(current.calls[0].CallExpr)) {
		functions = append(functions, declared)
	}
	for _, c := range current.calls {
		for _, arg := range c.Args {
			if c.callee.Name() == "Scopes" {
				functions = append(functions, e.builder(arg))
			}
		}
	}
	for _, function := range functions {
		if function != "" {
			e.out.Uses = append(e.out.Uses, summary.Use{Function: function, Model: in.model, Table: in.table})
		}
	}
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
