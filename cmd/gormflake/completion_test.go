package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestCompletion(t *testing.T) {
	for shell, registration := range map[string]string{
		"bash": "-F __start_gormflake gormflake", "zsh": "#compdef gormflake",
		"fish": "complete -c gormflake", "powershell": "Register-ArgumentCompleter",
	} {
		r := execute(t, "", "completion", shell)
		assert.Zero(t, r.status, shell)
		assert.Contains(t, r.stdout, registration)
	}
	for _, args := range [][]string{{"completion"}, {"completion", "pwsh"}} {
		r := execute(t, "", args...)
		assert.Equal(t, result{2, "", r.stderr}, r, args)
		assert.Contains(t, r.stderr, "bash, zsh, fish or powershell")
	}
	// This is how the scripts ask.
	assert.Regexp(t, `^switch\t`, execute(t, "", "__complete", "migrate", "sw").stdout)
	assert.Regexp(t, `^--layout\t`,
		execute(t, "", "__complete", "migrate", "prepare", "--dsn", "mysql://app:s3cret@db/shop", "--lay").stdout)
}
