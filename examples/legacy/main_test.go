package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheSwitchLeavesNoTrace(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out))
	require.Regexp(t, `
years of sales +counter +300000 +1 +300000
old code +counter +\d{3,} +300001 +\d{6}
new code +counter +\d{3,} +\d{6} +\d{6}
new code +snowflake +\d{2,} +\d{12,16} +\d{12,16}

0 failed inserts
0 hooks that ran twice
0 IDs in the legacy band
0 counter rows after the first snowflake
0 orders that the poller missed
0 old orders that lost their ID or item
$`, out.String())
}
