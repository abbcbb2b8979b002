package server_test

import (
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/server"
	"github.com/gormflake/gormflake/snowflake"
)

func withShardBits() server.Option {
	layout := snowflake.Default()
	layout.SequenceBits, layout.ShardBits = 8, 4
	return server.WithLayout(layout)
}

func TestShardKeys(t *testing.T) {
	for _, options := range [][]server.Option{{withShardBits()}, {withShardBits(), server.WithOrdered()}} {
		s := start(t, lease.NewMemory(), options...)
		var last int64
		for target, want := range map[string][]int64{
			leafRoute + "?shard_key=1043&ignored=1":                  {3},
			"/v1/ids?shard_key=0":                                    {0},
			"/v1/ids?count=3&shard_key=%209223372036854775807":       {15, 15, 15},
			"/v1/ids?shard_key=9&shard_key=18&shard_key=18":          {9, 2, 2},
			"/v1/ids?count=2&shard_key=9007199254740993&shard_key=5": {1, 5},
		} {
			var shards []int64
			for _, text := range regexp.MustCompile(`\d{10,}`).FindAllString(s.get(target), -1) {
				id, err := strconv.ParseInt(text, 10, 64)
				require.NoError(t, err)
				assert.Greater(t, id, last)
				assert.Contains(t, s.get("/v1/decode/"+text), `"shard":`+strconv.FormatInt(id%16, 10)+"}")
				shards, last = append(shards, id%16), id
			}
			assert.Equal(t, want, shards, target)
		}
	}
}

func TestAStandbyGivesNoIDForAKey(t *testing.T) {
	store := lease.NewMemory()
	start(t, store, withShardBits(), server.WithOrdered())
	assert.Regexp(t, "^503 .*standing by", start(t, store, server.WithOrdered()).get("/v1/ids?shard_key=1"))
}

func TestBadShardKeys(t *testing.T) {
	s, plain := start(t, lease.NewMemory(), withShardBits()), start(t, lease.NewMemory())
	for _, route := range []string{leafRoute, "/v1/ids"} {
		for key, message := range map[string]string{
			"": "is empty", "-1": "is negative", "null": "digits only", "8.4e17": "floating-point", "%zz": "shard_key",
		} {
			assert.Regexp(t, "^400 .*"+message, s.get(route+"?shard_key="+key))
		}
		assert.Regexp(t, "^400 .*no shard bits", plain.get(route+"?shard_key=1"))
	}
	assert.Regexp(t, `^200 \d+`, plain.get(leafRoute+"?my_shard_key=1"))
	for target, message := range map[string]string{
		leafRoute + "?shard_key=1&shard_key=2":    "for one key",
		"/v1/ids?count=3&shard_key=1&shard_key=2": "or one for each",
		"/v1/ids?key=1":                       "shard_key",
		"/api/segment/get/orders?shard_key=1": "carry no shard",
		"/v1/segments/orders/ids?shard_key=1": "carry no shard",
	} {
		assert.Regexp(t, "^400 .*"+message, s.get(target))
	}
}
