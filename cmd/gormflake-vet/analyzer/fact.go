package analyzer

import (
	"bytes"
	"encoding/gob"
	"fmt"

	"github.com/gormflake/gormflake/cmd/gormflake-vet/internal/check"
	"github.com/gormflake/gormflake/cmd/gormflake-vet/internal/summary"
)

// seen is what a package and all that it imports have shown.
type seen struct {
	Packages []encoded // each after its imports
	Reported []check.Key
}

// encoded is a summary. It stays in bytes, so that one which several imports hand on is decoded once.
type encoded struct {
	Path, Folder string
	Gob          []byte
}

func (*seen) AFact() {}

func (s *seen) String() string { return fmt.Sprintf("%d packages", len(s.Packages)) }

func (s *seen) add(p *summary.Package, folder string) error {
	var buffer bytes.Buffer
	err := gob.NewEncoder(&buffer).Encode(p)
	s.Packages = append(s.Packages, encoded{p.Path, folder, buffer.Bytes()})
	return err
}

func (s *seen) decode() ([]*summary.Package, error) {
	summaries := make([]*summary.Package, len(s.Packages))
	for i, p := range s.Packages {
		if err := gob.NewDecoder(bytes.NewReader(p.Gob)).Decode(&summaries[i]); err != nil {
			return nil, fmt.Errorf("reading the summary of %s: %w", p.Path, err)
		}
	}
	return summaries, nil
}
