// Package golangci registers the analyzer as a module plugin of golangci-lint, under the name gormflake.
package golangci

import (
	"fmt"
	"strconv"

	"github.com/golangci/plugin-module-register/register"
	"golang.org/x/tools/go/analysis"

	"github.com/gormflake/gormflake/cmd/gormflake-vet/analyzer"
)

func init() { register.Plugin("gormflake", newPlugin) }

// plugin holds the settings from .golangci.yml.
type plugin struct {
	Models []string `json:"models"`
	JSSafe bool     `json:"jssafe"`
}

func newPlugin(settings any) (register.LinterPlugin, error) {
	return register.DecodeSettings[plugin](settings)
}

func (plugin) GetLoadMode() string { return register.LoadModeTypesInfo }

func (p plugin) BuildAnalyzers() ([]*analysis.Analyzer, error) {
	a := analyzer.New()
	for _, model := range p.Models {
		if err := a.Flags.Set("model", model); err != nil {
			return nil, fmt.Errorf("models: %w", err)
		}
	}
	return []*analysis.Analyzer{a}, a.Flags.Set("jssafe", strconv.FormatBool(p.JSSafe))
}
