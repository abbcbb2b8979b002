package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheOrderIsPrintedWithItsID(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out))
	require.Regexp(t, `^order \d{18,19} was made at .* by worker \d+\n$`, out.String())
}
