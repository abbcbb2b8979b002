package main

import (
	"errors"
	"fmt"
	"maps"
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
		Dir: c.dir, Mode: packages.NeedName | packages.NeedImports | packages.NeedDeps | packages.NeedModule,
	}
	if c.tags != "" {
		config.BuildFlags = []string{"-tags=" + c.tags}
	}
	roots, err := loadPackages(config, c.patterns)
	if err != nil {
		return nil, nil, err
	}
	isNamed := map[string]bool{}
	packages.Visit(roots, nil, func(p *packages.Package) {
		if root := slices.Contains(roots, p); root || c.isUsers(p) {
			isNamed[p.PkgPath] = root
		}
	})
	paths := slices.Sorted(maps.Keys(isNamed))
	if slices.Contains(paths, "command-line-arguments") {
		paths = c.patterns // Files cannot be loaded together with packages.
	}
	config.Mode = packages.LoadSyntax
	loaded, err := loadPackages(config, paths)
	if err != nil {
		return nil, nil, err
	}
	for _, p := range loaded {
		if extract.IsGormflake(p.PkgPath) {
			continue
		}
		summarized := extract.Package(extract.Source{
			Fset: p.Fset, Files: p.Syntax, Types: p.Types, Info: p.TypesInfo,
			Summarized: func(path string) bool { return slices.Contains(paths, path) && !extract.IsGormflake(path) },
		})
		if isNamed[p.PkgPath] {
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
