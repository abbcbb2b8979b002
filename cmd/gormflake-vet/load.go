package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/tools/go/packages"

	"github.com/gormflake/gormflake/cmd/gormflake-vet/internal/extract"
	"github.com/gormflake/gormflake/cmd/gormflake-vet/internal/summary"
)

// load summarizes the named packages, and those of the user's own that they import. Libraries are
// read from the compiler's export data, which is what keeps a run as quick as go vet.
func (c *command) load() (named, imported []*summary.Package, err error) {
	config := &packages.Config{
		Dir:  c.dir,
		Mode: packages.NeedName | packages.NeedFiles | packages.NeedImports | packages.NeedDeps | packages.NeedModule,
	}
	if c.tags != "" {
		config.BuildFlags = []string{"-tags=" + c.tags}
	}
	roots, err := loadPackages(config, c.patterns)
	if err != nil {
		return nil, nil, err
	}
	isNamed := map[string]bool{}
	var patterns []string
	packages.Visit(roots, nil, func(p *packages.Package) {
		root := slices.Contains(roots, p)
		if !root && !c.isUsers(p) {
			return
		}
		isNamed[p.PkgPath] = root
		// An import path that ends in .go would be taken for a file, and files that were named have no path.
		if strings.HasSuffix(p.PkgPath, ".go") || p.PkgPath == "command-line-arguments" {
			patterns = append(patterns, p.Dir+string(filepath.Separator))
		} else {
			patterns = append(patterns, p.PkgPath)
		}
	})
	config.Mode = packages.LoadSyntax
	loaded, err := loadPackages(config, patterns)
	if err != nil {
		return nil, nil, err
	}
	loaded = slices.DeleteFunc(loaded, func(p *packages.Package) bool { return extract.IsGormflake(p.PkgPath) })
	own := map[string]bool{}
	for _, p := range loaded {
		own[p.PkgPath] = true
	}
	for _, p := range loaded {
		summarized := extract.Package(extract.Source{
			Fset: p.Fset, Files: p.Syntax, Types: p.Types, Info: p.TypesInfo,
			Summarized: func(path string) bool { return own[path] },
		})
		if root, known := isNamed[p.PkgPath]; root || !known {
			named = append(named, summarized)
		} else {
			imported = append(imported, summarized)
		}
	}
	return named, imported, nil
}

// isUsers reports whether a package is in the workspace, in a folder that replaces a module, or named by -model.
func (c *command) isUsers(p *packages.Package) bool {
	if p.Module == nil || extract.IsGormflake(p.PkgPath) {
		return false
	}
	for _, model := range c.Models {
		if model.Package == p.PkgPath {
			return true
		}
	}
	return p.Module.Main || p.Module.Replace != nil && p.Module.Replace.Version == ""
}

func loadPackages(config *packages.Config, patterns []string) ([]*packages.Package, error) {
	loaded, err := packages.Load(config, patterns...)
	if err != nil {
		return nil, err
	}
	if len(loaded) == 0 {
		return nil, fmt.Errorf("%s matches no package: run it inside a Go module", strings.Join(patterns, " "))
	}
	var faults []error
	packages.Visit(loaded, nil, func(p *packages.Package) {
		for _, fault := range p.Errors {
			// The compiler and the type checker report the same faults.
			if fault.Kind != packages.ListError || len(p.Errors) == 1 {
				faults = append(faults, errors.New(strings.TrimPrefix(fault.Error(), "-: ")))
			}
		}
		if len(p.Errors) > 0 && faults == nil {
			faults = append(faults, p.Errors[0])
		}
	})
	if faults != nil {
		return nil, fmt.Errorf("the code must compile to be checked:\n%w", errors.Join(faults...))
	}
	return loaded, nil
}
