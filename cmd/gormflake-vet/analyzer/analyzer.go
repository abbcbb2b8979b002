// Package analyzer is gormflake-vet for the drivers of go/analysis, such as go vet and golangci-lint.
//
// Those show it one package at a time, after its imports. Each package hands on its own summary
// and those of its imports, and reports the findings that none of its imports could see. So a
// finding may lie in an imported package, as when WithModels is called in main.
package analyzer

import (
	"slices"
	"strings"

	"golang.org/x/tools/go/analysis"

	"github.com/gormflake/gormflake/cmd/gormflake-vet/internal/check"
	"github.com/gormflake/gormflake/cmd/gormflake-vet/internal/extract"
)

// New returns the analyzer, with the flags model and jssafe.
func New() *analysis.Analyzer {
	var options check.Options
	a := &analysis.Analyzer{
		Name:      "gormflake",
		Doc:       "find code that would damage snowflake IDs",
		URL:       "https://github.com/gormflake/gormflake/blob/main/docs/vet.md",
		FactTypes: []analysis.Fact{new(seen)},
		Run:       func(pass *analysis.Pass) (any, error) { return nil, run(pass, options) },
	}
	options.Register(&a.Flags)
	return a
}

// isUsers reports whether the package is code that the user can edit: a dependency has a version.
func isUsers(pass *analysis.Pass) bool {
	hasCode := false
	for _, file := range pass.Files {
		hasCode = hasCode || !strings.HasSuffix(pass.Fset.File(file.Pos()).Name(), "_test.go")
	}
	return hasCode && pass.Module != nil && pass.Module.Path != "" && pass.Module.Version == "" &&
		!slices.Contains([]string{"std", "cmd"}, pass.Module.Path) && !extract.IsGormflake(pass.Pkg.Path())
}

func run(pass *analysis.Pass, options check.Options) error {
	if !isUsers(pass) {
		return nil
	}
	var fact seen
	summarized, reported := map[string]bool{}, map[check.Key]bool{}
	for _, imported := range pass.Pkg.Imports() {
		var earlier seen
		pass.ImportPackageFact(imported, &earlier)
		for _, p := range earlier.Packages {
			if !summarized[p.Path] {
				fact.Packages, summarized[p.Path] = append(fact.Packages, p), true
			}
		}
		for _, key := range earlier.Reported {
			reported[key] = true
		}
	}
	summaries, err := fact.decode()
	if err != nil {
		return err
	}
	own := extract.Package(extract.Source{
		Fset: pass.Fset, Files: pass.Files, Types: pass.Pkg, Info: pass.TypesInfo,
		Summarized: func(path string) bool { return summarized[path] },
		FileName:   func(path string) string { return portableName(pass, path) },
	})
	if err := fact.add(own, folder(pass)); err != nil {
		return err
	}
	summaries = append(summaries, own)
	checkModels(pass, options.Models, summaries)
	findings, _ := check.Run(summaries, options)
	for _, finding := range findings {
		fact.Reported = append(fact.Reported, finding.Key)
		if reported[finding.Key] {
			continue
		}
		if err := report(pass, &fact, finding); err != nil {
			return err
		}
	}
	pass.ExportPackageFact(&fact)
	return nil
}

func report(pass *analysis.Pass, fact *seen, finding check.Finding) error {
	file, err := fileNamed(pass, fact, finding.Pos.File)
	if err != nil {
		return err
	}
	diagnostic := analysis.Diagnostic{
		Pos: file.Pos(finding.Pos.Offset), Category: string(finding.Kind), Message: finding.Message,
	}
	var edits []analysis.TextEdit
	for _, edit := range finding.Fix {
		edits = append(edits, analysis.TextEdit{
			Pos: file.Pos(edit.Offset), End: file.Pos(edit.Offset + edit.Length), NewText: []byte(edit.Text),
		})
	}
	// A driver edits only the files of the package in hand.
	if edits != nil && ownFile(pass, finding.Pos.File) != nil {
		diagnostic.SuggestedFixes = []analysis.SuggestedFix{{Message: "Use 64 bits", TextEdits: edits}}
	}
	pass.Report(diagnostic)
	return nil
}
