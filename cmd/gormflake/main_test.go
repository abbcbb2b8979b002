package main

import (
	"strings"
	"testing"
)

type result struct {
	status         int
	stdout, stderr string
}

// execute runs the command in this process.
func execute(t *testing.T, stdin string, args ...string) result {
	t.Helper()
	var stdout, stderr strings.Builder
	status := run(t.Context(), args, strings.NewReader(stdin), &stdout, &stderr)
	// Where an error's lines break depends on the names in it, so the tests see them joined.
	progress, message, failed := strings.Cut(stderr.String(), "gormflake: ")
	if failed {
		progress += "gormflake: " + strings.ReplaceAll(message, "\n"+hanging, " ")
	}
	return result{status, stdout.String(), progress}
}
