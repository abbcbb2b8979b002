package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheShopIsMigrated(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out))
	require.Regexp(t, `After\n.*\n  years of sales +300000 +1 +300000 .*\n  new code +1000 +\d{18,19} .*\n`+
		`  old code +1000 +9000000000000000000 `, out.String())
	require.Equal(t, 4, strings.Count(out.String(), "\nok  "))
}
