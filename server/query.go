package server

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/gormflake/gormflake/internal/idtext"
)

const shardKey = "shard_key"

// readLeafQuery returns the shard key, if there is one. Like Leaf, it overlooks other parameters.
func readLeafQuery(query string, of scheme) (keys []int64, err error) {
	if !strings.Contains(query, shardKey) {
		return nil, nil
	}
	values, err := url.ParseQuery(query)
	if err == nil && !values.Has(shardKey) {
		return nil, nil
	}
	if err != nil || len(values[shardKey]) != 1 {
		return nil, errors.New("this route gives one ID, for one key, as in ?shard_key=1042")
	}
	return readKeys(values, of)
}

// readBatchQuery returns the number of IDs, and either no shard keys or one for each.
func readBatchQuery(query string, of scheme) (count int, keys []int64, err error) {
	values, err := url.ParseQuery(query)
	if err != nil || len(values["count"]) > 1 || hasOtherParameter(values) {
		return 0, nil, errors.New("the only parameter is count, as in ?count=100, or shard_key with it for snowflakes")
	}
	keys, err = readKeys(values, of)
	if err != nil {
		return 0, nil, err
	}
	count = max(len(keys), 1)
	if values.Has("count") {
		count, err = strconv.Atoi(values.Get("count"))
	}
	switch {
	case err != nil || count < 1 || count > MaxCount:
		return 0, nil, fmt.Errorf("count must be a whole number from 1 to %d", MaxCount)
	case len(keys) == 1:
		keys = slices.Repeat(keys, count)
	case len(keys) > 1 && len(keys) != count:
		return 0, nil, fmt.Errorf("count is %d and there are %d shard keys: give one key for all IDs, or one for each",
			count, len(keys))
	}
	return count, keys, nil
}

func hasOtherParameter(values url.Values) bool {
	for name := range values {
		if name != "count" && name != shardKey {
			return true
		}
	}
	return false
}

func readKeys(values url.Values, of scheme) (keys []int64, err error) {
	if of == segmentScheme && values.Has(shardKey) {
		return nil, errors.New("the IDs of a segment carry no shard: leave shard_key out, or ask for snowflakes")
	}
	for _, text := range values[shardKey] {
		key, err := idtext.ParseShardKey(text)
		if err != nil {
			return nil, err
		}
		keys = append(keys, key)
	}
	return keys, nil
}
