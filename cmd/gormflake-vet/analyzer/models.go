package analyzer

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"slices"

	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/packages"

	"github.com/gormflake/gormflake/cmd/gormflake-vet/internal/check"
	"github.com/gormflake/gormflake/cmd/gormflake-vet/internal/summary"
)

// checkModels reports a -model that matches nothing. One package cannot tell a misspelt model from
// one that it does not import, so it searches the module. That is slow, and is left to the packages
// in which the model is to be expected.
func checkModels(pass *analysis.Pass, models check.Models, summaries []*summary.Package) {
	usesGORM := slices.ContainsFunc(pass.Pkg.Imports(), func(p *types.Package) bool { return p.Name() == "gorm" })
	first := pass.Files[0].Package
	for _, model := range models {
		found, err := model.Find(summaries)
		expected := usesGORM || pass.Pkg.Name() == "main" || model.InPackage(pass.Pkg.Path(), pass.Pkg.Name())
		if err == nil || !expected {
			continue
		}
		if found || !inModule(model, pass.Module.Path, folder(pass)) {
			pass.Reportf(first, "%v", err)
		}
	}
}

func inModule(model check.Model, module, dir string) (found bool) {
	mode := packages.NeedName | packages.NeedFiles | packages.NeedImports | packages.NeedDeps
	roots, err := packages.Load(&packages.Config{Mode: mode, Dir: dir}, module+"/...")
	if err != nil {
		return false
	}
	packages.Visit(roots, nil, func(p *packages.Package) {
		found = found || model.InPackage(p.PkgPath, p.Name) &&
			slices.ContainsFunc(p.GoFiles, func(name string) bool { return declares(name, model.Type) })
	})
	return found
}

func declares(filename, typeName string) bool {
	file, err := parser.ParseFile(token.NewFileSet(), filename, nil, parser.SkipObjectResolution)
	if err != nil {
		return false
	}
	for n := range ast.Preorder(file) {
		if spec, ok := n.(*ast.TypeSpec); ok && spec.Name.Name == typeName {
			return true
		}
	}
	return false
}
