// Package extract writes the summary of a type-checked package. It follows values without regard
// to the order of statements, and knows nothing of which of them are IDs.
package extract

import (
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"regexp"
	"strings"

	"github.com/gormflake/gormflake/cmd/gormflake-vet/internal/summary"
)

const gormflakePath = "github.com/gormflake/gormflake"

var (
	library = regexp.MustCompile(`^` + regexp.QuoteMeta(gormflakePath) +
		`($|/(internal|lease|migrate|promflake|publicid|server|snowflake|source|sqlid)($|/))`)
	ignoreComment = regexp.MustCompile(`^//\s*gormflake:ignore\b`)
)

// IsGormflake reports whether path is a package of the library, whose own arithmetic is not checked.
func IsGormflake(path string) bool { return library.MatchString(path) }

// Source is a type-checked package.
type Source struct {
	Fset  *token.FileSet
	Files []*ast.File
	Types *types.Package
	Info  *types.Info
	// Summarized reports whether an imported package has a summary. The others are libraries.
	Summarized func(path string) bool
	// FileName, if set, gives the name under which a file is recorded.
	FileName func(path string) string
}

type node = summary.Node

// value is an expression that has been evaluated. A result of a call with several has no expr.
type value struct {
	node node
	typ  types.Type
	expr ast.Expr
}

type function struct {
	node      node
	signature *types.Signature
}

type extractor struct {
	Source
	out       *summary.Package
	count     int
	variables map[types.Object]node
	values    map[ast.Expr]node
	assigned  map[types.Object]ast.Expr // the latest assignment in the order of the source
	harmless  map[ast.Expr]bool         // conversions and sums that their context makes safe
	operands  map[ast.Expr]bool         // the n of id % n, which is no ID even if converted to the type of one
	described map[string]bool
	function  function
	queries   queries
}

// Package summarizes a package, leaving out its tests.
func Package(source Source) *summary.Package {
	e := &extractor{
		Source:    source,
		out:       &summary.Package{Path: source.Types.Path(), Tables: map[string]string{}},
		variables: map[types.Object]node{},
		values:    map[ast.Expr]node{},
		assigned:  map[types.Object]ast.Expr{},
		harmless:  map[ast.Expr]bool{},
		operands:  map[ast.Expr]bool{},
		described: map[string]bool{},
	}
	for _, file := range source.Files {
		if strings.HasSuffix(e.pos(file.Pos()).File, "_test.go") {
			continue
		}
		e.declareStructs(file)
		e.readComments(file)
		for _, declaration := range file.Decls {
			e.walk(declaration)
			var declared node
			if function, ok := declaration.(*ast.FuncDecl); ok {
				declared = e.object(e.Info.Defs[function.Name])
			}
			e.finishQueries(declared)
		}
	}
	return e.out
}

// readComments finds the silenced lines: that of a comment that follows code, or else the next.
func (e *extractor) readComments(file *ast.File) {
	var code map[int]bool
	for _, group := range file.Comments {
		for _, comment := range group.List {
			if !ignoreComment.MatchString(comment.Text) {
				continue
			}
			if code == nil {
				code = e.linesOfCode(file)
			}
			at := e.pos(comment.Pos())
			if !code[at.Line] {
				at.Line = e.pos(group.End()).Line + 1
			}
			e.out.Ignored = append(e.out.Ignored, summary.Pos{File: at.File, Line: at.Line})
		}
	}
}

func (e *extractor) linesOfCode(file *ast.File) map[int]bool {
	lines := map[int]bool{}
	ast.Inspect(file, func(n ast.Node) bool {
		if _, comment := n.(*ast.CommentGroup); comment || n == nil {
			return false
		}
		lines[e.pos(n.Pos()).Line] = true
		return true
	})
	return lines
}

func (e *extractor) pos(p token.Pos) summary.Pos {
	at := e.Fset.PositionFor(p, false)
	if e.FileName != nil {
		at.Filename = e.FileName(at.Filename)
	}
	return summary.Pos{File: at.Filename, Line: at.Line, Column: at.Column, Offset: at.Offset}
}

func (e *extractor) fresh() node {
	e.count++
	return node(fmt.Sprint(e.out.Path, " ", e.count))
}

func (e *extractor) isOwn(pkg *types.Package) bool {
	return pkg == e.Types || pkg != nil && e.Summarized(pkg.Path())
}

func (e *extractor) site(kind summary.SiteKind, n node, at ast.Expr, t types.Type, fix ...summary.Edit) {
	if n != "" && !e.harmless[at] {
		e.out.Sites = append(e.out.Sites, summary.Site{
			Kind: kind, Node: n, Pos: e.pos(at.Pos()), Text: sourceText(at), Type: typeText(t), Fix: fix,
		})
	}
}

// sourceText quotes an expression in a message.
func sourceText(x ast.Expr) string {
	const longest = 60
	text := []rune(strings.Join(strings.Fields(types.ExprString(x)), " "))
	if len(text) > longest {
		return string(text[:longest]) + "…"
	}
	return string(text)
}
