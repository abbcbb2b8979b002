package main

import (
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// manualSection returns the text under a heading of docs/command.md.
func manualSection(t *testing.T, heading string) string {
	manual, err := os.ReadFile("../../docs/command.md")
	require.NoError(t, err)
	_, rest, found := strings.Cut(strings.ReplaceAll(string(manual), "\r\n", "\n"), "\n## "+heading+"\n")
	require.True(t, found, "the manual has no section on %s", heading)
	section, _, _ := strings.Cut(rest, "\n## ")
	return section
}

// captured returns the set of what the pattern's one group matches.
func captured(pattern, text string) map[string]bool {
	found := map[string]bool{}
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found[match[1]] = true
	}
	return found
}

func TestManualListsExactlyEachCommandsFlags(t *testing.T) {
	for _, cmd := range newRootCommand().Commands() {
		t.Run(cmd.Name(), func(t *testing.T) {
			section := manualSection(t, cmd.Name())
			long, short, subcommands := map[string]bool{}, map[string]bool{}, map[string]bool{}
			for _, c := range append([]*cobra.Command{cmd}, cmd.Commands()...) {
				subcommands[c.Name()] = true
				c.Flags().VisitAll(func(f *pflag.Flag) { long[f.Name], short[f.Shorthand] = true, true })
			}
			delete(subcommands, cmd.Name())
			delete(short, "")
			assert.Equal(t, long, captured(`--([a-z][a-z-]*)`, section))
			assert.Equal(t, short, captured("[`[]-([a-z])\\b", section))
			assert.Equal(t, subcommands, captured("(?m)^\\| `([a-z]+)` \\|", section))
		})
	}
}

func TestManualNamesTheValueThatEachMigrateFlagTakes(t *testing.T) {
	rows := captured("(?m)^\\| `--([^`]+)`", manualSection(t, "migrate"))
	for _, cmd := range newMigrateCommand().Commands() {
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			value, _ := pflag.UnquoteUsage(f)
			value = strings.NewReplacer("|", `\|`, "duration", "DURATION").Replace(value)
			assert.Contains(t, rows, strings.TrimSpace(f.Name+" "+value))
		})
	}
}

func TestManualGivesTheRealLimitsAndDefaults(t *testing.T) {
	figure := func(heading, pattern string) string {
		match := regexp.MustCompile(pattern).FindStringSubmatch(manualSection(t, heading))
		require.NotNil(t, match, "the section on %s no longer matches %s", heading, pattern)
		return strings.ReplaceAll(match[1], ",", "")
	}
	assert.Equal(t, strconv.Itoa(maxStoreDSN), figure("DSNs", `at most ([\d,]+) bytes`))
	assert.Equal(t, strconv.Itoa(maxNextCount), figure("next", `at most ([\d,]+)`))
	assert.Equal(t, strconv.Itoa(maxLineSize>>20), figure("decode", `up to (\d+) MiB`))
	wait, err := time.ParseDuration(figure("migrate", "--lock-wait.*default `(.+)`"))
	require.NoError(t, err)
	assert.Equal(t, newApplyCommand().Flag("lock-wait").DefValue, wait.String())
}

func TestManualShowsWhatDecodePrints(t *testing.T) {
	section := manualSection(t, "decode")
	examples := regexp.MustCompile(`(?m)^\$ gormflake (.*)\n(.*\n)`).FindAllStringSubmatch(section, -1)
	require.NotEmpty(t, examples)
	for _, example := range examples {
		assert.Equal(t, result{0, example[2], ""}, execute(t, "", strings.Fields(example[1])...))
	}
}
