package main

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// surfaceOf lists a command, its flags with their types, defaults and short forms, and its subcommands.
func surfaceOf(cmd *cobra.Command) []string {
	path := cmd.CommandPath()
	lines := []string{path}
	add := func(f *pflag.Flag) {
		lines = append(lines, fmt.Sprintf("%s --%s %s %q", path, f.Name, f.Value.Type(), f.DefValue))
		if f.Shorthand != "" {
			lines = append(lines, fmt.Sprintf("%s -%s is --%s", path, f.Shorthand, f.Name))
		}
	}
	cmd.InitDefaultVersionFlag()
	cmd.LocalFlags().VisitAll(add)
	cmd.InheritedFlags().VisitAll(add)
	for _, sub := range cmd.Commands() {
		lines = append(lines, surfaceOf(sub)...)
	}
	return lines
}

// The list is what surfaceOf returned at 07fe940. A release adds lines to it, and never changes one.
func TestReleasedCommandsAndFlagsRemain(t *testing.T) {
	released, err := os.ReadFile("testdata/released-flags.txt")
	require.NoError(t, err)
	now := surfaceOf(newRootCommand())
	for line := range strings.SplitSeq(strings.TrimSpace(string(released)), "\n") {
		assert.Contains(t, now, line)
	}
}

// The JSON of the migrate commands is that of package migrate, which pins it.
func TestReleasedKeysOfDecodeRemain(t *testing.T) {
	r := execute(t, "", "decode", "--layout", "twitter", "--json", "1050118621198921728")
	var now map[string]any
	require.NoError(t, json.Unmarshal([]byte(r.stdout), &now), r.stderr)
	assert.Subset(t, now, map[string]any{
		"id": "1050118621198921728", "time": "2018-10-10T20:19:24.211Z", "worker": 347.0, "sequence": 0.0,
	})
}
