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
	return result{status, stdout.String(), stderr.String()}
}
