package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/prose"
)

func TestSQLInARefusalIsNotWrapped(t *testing.T) {
	statement := "  ALTER TABLE orders MODIFY id bigint COMMENT '" + strings.Repeat("many words ", 20) + "';"
	message := "Run this:\n" + statement + "\nThen try again"
	require.Equal(t, message+"\n", wrapper(prose.Wrap).message(message))
}

func TestAMessageInALogStaysOnOneLine(t *testing.T) {
	message := strings.Repeat("many words ", 20) + "end"
	require.Equal(t, message+"\n", wrapperFor(new(strings.Builder)).message(message))
	require.Equal(t, 3, strings.Count(wrapper(prose.Wrap).message(message), "\n"))
}
