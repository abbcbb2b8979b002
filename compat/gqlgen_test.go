package compat

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/99designs/gqlgen/api"
	"github.com/99designs/gqlgen/codegen/config"
	_ "github.com/99designs/gqlgen/graphql/handler" // keeps what testdata/gqlapp needs in go.mod
	"github.com/stretchr/testify/require"
)

// testdata/gqlapp binds the scalar ID to SnowflakeID, and sends itself each of its arguments.
func TestGqlgenServesIDs(t *testing.T) {
	t.Chdir(copyProgram(t, "testdata/gqlapp"))
	cfg, err := config.LoadConfig("gqlgen.yml")
	require.NoError(t, err)
	require.NoError(t, api.Generate(cfg))

	const byVariable = `"query": "query($id: ID!) { order(id: $id) { id } }", "variables": `
	exchanges := [][2]string{
		{`"query": "{ order(id: \"$ID\") { id code } }"`, `{"data":{"order":{"id":"$ID","code":"found"}}}`},
		{`"query": "{ order(id: $ID) { id } }"`, `{"data":{"order":{"id":"$ID"}}}`},
		{byVariable + `{"id": "$ID"}`, `{"data":{"order":{"id":"$ID"}}}`},
		{byVariable + `{"id": $ID}`, `{"data":{"order":{"id":"$ID"}}}`},
		{`"query": "mutation { repeat(input: {like: \"$ID\", items: [$ID, \"1\"]}) { like items } }"`,
			`{"data":{"repeat":{"like":"$ID","items":["$ID","1"]}}}`},
		{`"query": "mutation { repeat(input: {items: []}) { like } }"`, `{"data":{"repeat":{"like":null}}}`},
		{byVariable + `{"id": 8.4e17}`, "floating-point"},
		{`"query": "{ order(id: \"abc\") { id } }"`, "is not an ID"},
	}
	run := exec.CommandContext(t.Context(), "go", "run", ".")
	for _, exchange := range exchanges {
		run.Args = append(run.Args, withID("{"+exchange[0]+"}"))
	}
	out, err := run.CombinedOutput()
	require.NoError(t, err, "%s", out)
	replies := strings.Split(strings.TrimSpace(string(out)), "\n")
	require.Len(t, replies, len(exchanges))
	for i, exchange := range exchanges {
		require.Contains(t, replies[i], withID(exchange[1]), exchange[0])
	}
}
