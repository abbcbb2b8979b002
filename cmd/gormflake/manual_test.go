package main

import (
	"os"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestManualNamesEveryCommandAndFlag(t *testing.T) {
	manual, err := os.ReadFile("../../docs/command.md")
	require.NoError(t, err)
	var check func(cmd *cobra.Command)
	check = func(cmd *cobra.Command) {
		assert.Contains(t, string(manual), cmd.Name())
		cmd.Flags().VisitAll(func(f *pflag.Flag) { assert.Regexp(t, `--`+f.Name+`\b`, string(manual)) })
		for _, sub := range cmd.Commands() {
			check(sub)
		}
	}
	check(newRootCommand())
}
