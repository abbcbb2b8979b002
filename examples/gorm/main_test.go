package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheOrderIsPrintedWithItsID(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(&out))
	require.Regexp(t, `^{"id":"\d{18,19}","item":"green tea"}\n$`, out.String())
}
