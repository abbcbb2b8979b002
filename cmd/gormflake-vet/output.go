package main

import (
	"encoding/json"
	"fmt"
	"go/format"
	"os"
	"path/filepath"
	"slices"

	"github.com/gormflake/gormflake/cmd/gormflake-vet/internal/check"
	"github.com/gormflake/gormflake/cmd/gormflake-vet/internal/summary"
)

type printed struct {
	File    string     `json:"file"`
	Line    int        `json:"line"`
	Column  int        `json:"column"`
	Kind    check.Kind `json:"kind"`
	Message string     `json:"message"`
	Fixable bool       `json:"fixable"`
}

func (c *command) print(findings []check.Finding) error {
	all := []printed{}
	for _, f := range findings {
		all = append(all, printed{c.relative(f.Pos.File), f.Pos.Line, f.Pos.Column, f.Kind, f.Message, f.Fix != nil})
	}
	if c.json {
		encoder := json.NewEncoder(c.stdout)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(all)
	}
	for _, f := range all {
		if _, err := fmt.Fprintf(c.stdout, "%s:%d:%d: %s\n", f.File, f.Line, f.Column, f.Message); err != nil {
			return err
		}
	}
	return nil
}

// relative shortens the name of a file that is below the working folder.
func (c *command) relative(file string) string {
	dir, _ := filepath.Abs(c.dir)
	short, err := filepath.Rel(dir, file)
	if err != nil || !filepath.IsLocal(short) {
		return file
	}
	return short
}

// applyFixes edits the files, and returns the findings of a new check, whose columns are right again.
func (c *command) applyFixes(findings []check.Finding) ([]check.Finding, error) {
	edits := map[string][]summary.Edit{}
	for _, f := range findings {
		if f.Fix != nil {
			edits[f.Pos.File] = append(edits[f.Pos.File], f.Fix...)
			fmt.Fprintf(c.stderr, "Fixing %s:%d\n", c.relative(f.Pos.File), f.Pos.Line)
		}
	}
	if len(edits) == 0 {
		return findings, nil
	}
	for file, list := range edits {
		if err := edit(file, list); err != nil {
			return nil, err
		}
	}
	return c.check()
}

func edit(file string, edits []summary.Edit) error {
	content, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	slices.SortFunc(edits, func(a, b summary.Edit) int { return b.Offset - a.Offset })
	for _, e := range edits {
		if e.Offset+e.Length > len(content) {
			return fmt.Errorf("%s changed during the check: run it again", file)
		}
		content = slices.Replace(content, e.Offset, e.Offset+e.Length, []byte(e.Text)...)
	}
	content, err = format.Source(content)
	if err != nil {
		return fmt.Errorf("%s is left as it was, because the fix would break it: %w", file, err)
	}
	return os.WriteFile(file, content, 0o600) // The file exists, and keeps its mode.
}
