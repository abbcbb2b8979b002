package extract

import (
	"cmp"
	"go/ast"
	"go/token"
	"go/types"
	"regexp"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/cmd/gormflake-vet/internal/sqltext"
	"github.com/gormflake/gormflake/cmd/gormflake-vet/internal/summary"
)

// unknownText stands for a part of a string that is computed at run time.
const unknownText = " § "

var (
	// runsSQL matches the methods of database/sql, GORM, sqlx, pgx and their like that take a statement.
	runsSQL    = regexp.MustCompile(`^(Must|Named|New)?(Exec|Query|Raw|Prepare)|^(Get|Select)(Context)?$`)
	formatVerb = regexp.MustCompile(`%[-+#\d.]*[a-zA-Z]`)
)

// text returns as much of a string as the source shows.
func (e *extractor) text(x ast.Expr) string { return e.textAt(x, 0) }

func (e *extractor) textAt(x ast.Expr, depth int) string {
	if text, ok := e.constantText(x); ok {
		return text
	}
	switch x := ast.Unparen(x).(type) {
	case *ast.Ident:
		if earlier := e.assigned[e.variable(x)]; earlier != nil && depth < maxDepth {
			return e.textAt(earlier, depth+1)
		}
	case *ast.BinaryExpr:
		return e.textAt(x.X, depth) + e.textAt(x.Y, depth)
	case *ast.CallExpr:
		if f := e.callee(x); f != nil && f.FullName() == "fmt.Sprintf" {
			rest := x.Args[1:]
			return formatVerb.ReplaceAllStringFunc(e.textAt(x.Args[0], depth), func(string) string {
				if len(rest) == 0 {
					return unknownText
				}
				arg := rest[0]
				rest = rest[1:]
				return e.textAt(arg, depth)
			})
		}
	}
	return unknownText
}

func (e *extractor) concatenation(x *ast.BinaryExpr) node {
	n := e.statement(x)
	for _, operand := range []ast.Expr{x.X, x.Y} {
		// The parts of a statement are no statements of their own, but its variables may hold one.
		if from := e.eval(operand); e.variable(operand) != nil && n != "" {
			e.edge(from, n, summary.Match, "")
		}
	}
	return n
}

// statement returns a node for a string that holds an INSERT, and none for any other.
func (e *extractor) statement(x ast.Expr) node {
	text := e.text(x)
	if upper := strings.ToUpper(text); !strings.Contains(upper, "INTO") {
		return ""
	}
	read, n := sqltext.Read(text), e.fresh()
	for _, insert := range read.Inserts {
		e.out.Inserts = append(e.out.Inserts, summary.Insert{
			Node: n, Pos: e.pos(x.Pos()), Table: insert.Table, Columns: insert.Columns,
			Positional: insert.Positional, ReadsLastID: read.ReadsLastID,
		})
	}
	return n
}

// statementArgument returns the index of the SQL statement among a call's arguments, or -1.
func (e *extractor) statementArgument(x *ast.CallExpr) int {
	return slices.IndexFunc(x.Args, func(arg ast.Expr) bool {
		t := e.Info.TypeOf(arg)
		return t != nil && is(t, types.IsString) && sqltext.IsStatement(e.text(arg))
	})
}

// earlierStatement returns the text that made x, which is a prepared statement, a row or rows.
func (e *extractor) earlierStatement(x ast.Expr) string {
	for range maxDepth {
		if earlier := e.assigned[e.variable(x)]; earlier != nil {
			x = earlier
		}
		made, ok := ast.Unparen(x).(*ast.CallExpr)
		if !ok {
			break
		}
		if i := e.statementArgument(made); i >= 0 {
			return e.text(made.Args[i])
		}
		method, ok := made.Fun.(*ast.SelectorExpr)
		if !ok {
			break
		}
		x = method.X
	}
	return ""
}

// readStatementCall ties the arguments and the results of raw SQL to their columns.
func (e *extractor) readStatementCall(c call) {
	if c.callee == nil || c.receiver.expr == nil || len(c.args) != len(c.Args) {
		return
	}
	switch name := c.callee.Name(); {
	case name == "LastInsertId":
		e.site(summary.LastInsertID, c.receiver.node, c.CallExpr, nil)
	case name == "Scan" && !isGORM(c.callee):
		e.readOutputs(sqltext.Read(e.earlierStatement(c.receiver.expr)), scope{}, c.args)
		rows := cmp.Or(e.assigned[e.variable(c.receiver.expr)], c.receiver.expr)
		e.queries.scans = append(e.queries.scans, scan{rows, c.args})
	case !runsSQL.MatchString(name):
	case strings.HasSuffix(qualified(deref(c.receiver.typ)), "Stmt"):
		e.edge(c.receiver.node, c.node, summary.Result, "")
		args := c.args
		if strings.HasSuffix(name, "Context") && len(args) > 0 {
			args = args[1:]
		}
		e.readParameters(sqltext.Read(e.earlierStatement(c.receiver.expr)), scope{}, args)
	default:
		first := slices.IndexFunc(c.args, func(arg value) bool { return is(arg.typ, types.IsString) })
		if first < 0 {
			return
		}
		e.edge(c.args[first].node, summary.SQL, summary.Match, "")
		e.edge(c.args[first].node, c.node, summary.Result, "")
		if e.statementArgument(c.CallExpr) != first {
			return
		}
		text := sqltext.Read(e.text(c.Args[first]))
		e.readParameters(text, scope{}, c.args[first+1:])
		e.readSums(text, scope{}, c.Args[first])
		if first > 0 && (strings.HasPrefix(name, "Get") || strings.HasPrefix(name, "Select")) {
			e.readOutputs(text, scope{}, c.args[first-1:first])
		}
		if text.ReadsLastID && len(text.Inserts) == 0 && e.queries.lastInsert != "" {
			e.site(summary.LastInsertID, e.queries.lastInsert, c.Args[first], nil)
		}
		if len(text.Inserts) > 0 {
			e.queries.lastInsert = c.node
		}
	}
}

// scope is the model or the table that a query is about.
type scope struct {
	model, table string
	generic      bool // the model is a type parameter
	via          node // the function that knows the model, if nothing here does
}

func (e *extractor) column(n node, in scope, column sqltext.Column, read bool) {
	if in.generic && !read && (column.Name == "" || column.Name == "id") {
		e.edge(summary.True, isKey(n), summary.Assign, "")
	}
	if n != "" {
		e.out.Columns = append(e.out.Columns, summary.Column{
			Node: n, Model: in.model, Table: cmp.Or(column.Table, in.table), Name: column.Name,
			Via: in.via, Read: read,
		})
	}
}

func (e *extractor) readParameters(text sqltext.Text, in scope, args []value) {
	for _, p := range text.Parameters {
		if p.Index >= 0 && p.Index < len(args) {
			e.column(args[p.Index].node, in, p.Column, false)
		}
	}
}

func (e *extractor) readSums(text sqltext.Text, in scope, at ast.Expr) {
	for _, column := range text.Sums {
		n := e.fresh()
		e.column(n, in, column, true)
		e.site(summary.Arithmetic, n, at, nil)
	}
}

// readOutputs ties a select list to the variables, or the one struct, that receive it.
func (e *extractor) readOutputs(text sqltext.Text, in scope, targets []value) {
	if len(targets) != 1 || structOf(targets[0].typ) == nil {
		for i, output := range text.Outputs[:min(len(targets), len(text.Outputs))] {
			if output.Name != "" {
				e.column(targets[i].node, in, output.Column, true)
			}
		}
		return
	}
	into := targets[0].typ
	scan := summary.Scan{Model: in.model, Table: cmp.Or(text.Table, in.table), Into: e.structName(into)}
	all := len(text.Outputs) == 0
	for _, output := range text.Outputs {
		if output.As == "*" && !all {
			all, scan.Table = true, cmp.Or(output.Table, scan.Table)
		}
		scan.Except = append(scan.Except, output.As)
		for _, m := range members(into) {
			if output.Name != "" && e.describeField(m).Column == output.As {
				e.column(e.field(into, m.Name()), in, output.Column, true)
			}
		}
	}
	if all {
		e.out.Scans = append(e.out.Scans, scan)
	}
}

// excuseCursors marks the sums that only turn a strict bound into an inclusive one, as in
// Where("id >= ?", last+1). They hold for IDs with gaps too.
func (e *extractor) excuseCursors(x *ast.CallExpr) {
	for i, arg := range x.Args {
		condition, ok := e.constantText(arg)
		if !ok || !slices.ContainsFunc(x.Args[i+1:], isSum) {
			continue
		}
		for _, p := range sqltext.Read(condition).Parameters {
			if p.Index < 0 || i+1+p.Index >= len(x.Args) {
				continue
			}
			sum, ok := ast.Unparen(x.Args[i+1+p.Index]).(*ast.BinaryExpr)
			if !ok || types.ExprString(sum.Y) != "1" {
				continue
			}
			e.harmless[sum] = sum.Op == token.ADD && (p.Operator == ">=" || p.Operator == "<") ||
				sum.Op == token.SUB && (p.Operator == "<=" || p.Operator == ">")
		}
	}
}
