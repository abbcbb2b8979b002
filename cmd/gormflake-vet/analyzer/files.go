package analyzer

import (
	"go/token"
	"os"
	"path"
	"path/filepath"
	"strings"

	"golang.org/x/tools/go/analysis"
)

// portableName names a file by its package's import path. Under -trimpath, go vet reuses the facts
// of another copy of the module, whose folder may be gone.
func portableName(pass *analysis.Pass, file string) string {
	return path.Join(pass.Pkg.Path(), filepath.Base(file))
}

func folder(pass *analysis.Pass) string {
	return filepath.Dir(pass.Fset.Position(pass.Files[0].Package).Filename)
}

func ownFile(pass *analysis.Pass, name string) *token.File {
	for _, syntax := range pass.Files {
		if file := pass.Fset.File(syntax.Pos()); portableName(pass, file.Name()) == name {
			return file
		}
	}
	return nil
}

// locate finds an import's file in this copy of the module, or else where it was when it was summarized.
func locate(pass *analysis.Pass, fact *seen, name string) string {
	if inModule, ok := strings.CutPrefix(name, pass.Module.Path+"/"); ok {
		up := strings.Repeat("../", strings.Count(strings.TrimPrefix(pass.Pkg.Path(), pass.Module.Path), "/"))
		file := filepath.Join(folder(pass), up, inModule)
		if _, err := os.Stat(file); err == nil {
			return file
		}
	}
	for _, p := range fact.Packages {
		if p.Path == path.Dir(name) {
			return filepath.Join(p.Folder, path.Base(name))
		}
	}
	return name
}

// fileNamed returns a file of the package, or adds one of an import, which the driver may not have parsed.
func fileNamed(pass *analysis.Pass, fact *seen, name string) (*token.File, error) {
	if file := ownFile(pass, name); file != nil {
		return file, nil
	}
	name = locate(pass, fact, name)
	content, err := os.ReadFile(name)
	if err != nil {
		return nil, err
	}
	file := pass.Fset.AddFile(name, -1, len(content))
	file.SetLinesForContent(content)
	return file, nil
}
