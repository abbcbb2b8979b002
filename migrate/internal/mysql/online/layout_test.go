package online

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// releasedState has every key that the first release writes to the journal. Do not edit it:
// a migration that was cut off under that release has to resume under this one.
const releasedState = `{"phase":"copied","layout":{"prefix":"p_","tables":[
{"name":"orders","shadow":"p_new_0","old":"p_old_0","digest":"aa","columns":["id"],"terms":["id"]},
{"name":"items","shadow":"p_new_1","old":"p_old_1","digest":"bb","columns":["n"],"terms":["CRC32(n)"],
 "changes":["MODIFY n bigint"],
 "links":[{"name":"fk","interim":"p_new_1_fk_0","clause":"to orders","shadowClause":"to p_new_0",
  "anchor":{"columns":["n"],"parent":0,"parentColumns":["id"]}}],
 "triggers":[{"name":"audit","standIn":"p_new_1_for_0","definer":"u@%","when":"AFTER INSERT",
  "head":"CREATE","body":" DO 1 \u003c 2","mode":"ANSI","charset":"latin1","collation":"latin1_bin"}]}],
"parents":["shops"],
"scopes":[{"table":1,"columns":[{"name":"n","form":"number"},{"name":"day","form":"plain"}]}],
"watches":[{"table":"orders","columns":["id"],"scope":1,"onDelete":true,"onUpdate":true,"deep":true}]}}`

func releasedLayout() layout {
	return layout{
		Prefix: "p_",
		Tables: []shadowed{
			{Name: "orders", Shadow: "p_new_0", Old: "p_old_0", Digest: "aa",
				Columns: []string{"id"}, Terms: []string{"id"}},
			{
				Name: "items", Shadow: "p_new_1", Old: "p_old_1", Digest: "bb",
				Columns: []string{"n"}, Terms: []string{"CRC32(n)"}, Changes: []string{"MODIFY n bigint"},
				ForeignKeys: []foreignKey{{
					Name: "fk", Interim: "p_new_1_fk_0", Clause: "to orders", ShadowClause: "to p_new_0",
					ParentCheck: &parentCheck{Columns: []string{"n"}, Parent: 0, ParentColumns: []string{"id"}},
				}},
				Triggers: []userTrigger{{
					Name: "audit", Interim: "p_new_1_for_0", Definer: "u@%", When: "AFTER INSERT",
					Head: "CREATE", Body: " DO 1 < 2", Mode: "ANSI", Charset: "latin1", Collation: "latin1_bin",
				}},
			},
		},
		Parents: []string{"shops"},
		Scopes:  []scope{{Table: 1, Columns: []keyColumn{{"n", formNumber}, {"day", formPlain}}}},
		Cascades: []cascade{
			{Table: "orders", Columns: []string{"id"}, Scope: 1, OnDelete: true, OnUpdate: true, Chained: true},
		},
	}
}

func TestTheReleasedStateIsReadAndWrittenUnchanged(t *testing.T) {
	var read state
	require.NoError(t, json.Unmarshal([]byte(releasedState), &read))
	assert.Equal(t, copied, read.Phase)
	assert.True(t, read.Layout.same(releasedLayout()))

	written, err := json.Marshal(state{Phase: copied, Layout: releasedLayout()})
	require.NoError(t, err)
	assert.JSONEq(t, releasedState, string(written))

	read.Layout.Tables[1].ForeignKeys[0].ParentCheck.Parent = 1
	assert.False(t, read.Layout.same(releasedLayout()))
}

func TestTheReleasedPrefixIsKept(t *testing.T) {
	group := &engine.Group{Tables: []*schema.Table{{Name: schema.Name{Table: "orders"}}}}
	assert.Equal(t, "gormflake_1c168adb_", prefixOf(group))
}
