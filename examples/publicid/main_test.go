package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOnlyTheTokenOpensTheOrder(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(&out))
	require.Regexp(t, `^GET /orders/[\w-]{22}: 200 green tea\nGET /orders/\d{18,19}: 404 `, out.String())
}
