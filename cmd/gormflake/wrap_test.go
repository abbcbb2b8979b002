package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSQLInARefusalIsNotWrapped(t *testing.T) {
	statement := "  ALTER TABLE orders MODIFY id bigint COMMENT '" + strings.Repeat("many words ", 20) + "';"
	var out strings.Builder
	printWrapped(&out, "Run this:\n"+statement+"\nThen try again")
	require.Equal(t, "Run this:\n"+statement+"\nThen try again\n", out.String())
}
