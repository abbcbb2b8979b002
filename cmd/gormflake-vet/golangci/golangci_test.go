package golangci

import (
	"testing"

	"github.com/golangci/plugin-module-register/register"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/tools/go/analysis"
)

// load takes the steps by which golangci-lint loads a module plugin.
func load(settings map[string]any) ([]*analysis.Analyzer, error) {
	construct, err := register.GetPlugin("gormflake")
	if err != nil {
		return nil, err
	}
	linter, err := construct(settings)
	if err != nil {
		return nil, err
	}
	return linter.BuildAnalyzers()
}

func TestSettingsReachTheAnalyzer(t *testing.T) {
	analyzers, err := load(map[string]any{"models": []any{"model.Order", "model.User"}, "jssafe": true})
	require.NoError(t, err)
	require.NoError(t, analysis.Validate(analyzers))
	assert.Equal(t, "model.Order model.User", analyzers[0].Flags.Lookup("model").Value.String())
	assert.Equal(t, "true", analyzers[0].Flags.Lookup("jssafe").Value.String())

	_, err = load(nil)
	require.NoError(t, err)
	_, err = load(map[string]any{"models": []any{"Order"}})
	require.ErrorContains(t, err, "PKG.TYPE")
	_, err = load(map[string]any{"modles": []any{"model.Order"}})
	require.ErrorContains(t, err, "modles")
}
