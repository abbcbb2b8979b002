package lease_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/lease/leasetest"
)

func TestMemory(t *testing.T) {
	leasetest.Run(t, func(*testing.T) func() lease.Store {
		store := lease.NewMemory()
		return func() lease.Store { return store }
	})
}

// Stores without columns keep records as JSON, so the names are a stored format.
func TestGoldenJSON(t *testing.T) {
	var space lease.Space
	require.NoError(t, json.Unmarshal([]byte(`{"format":1,"id":"A","merged":"B C","layout":"l",
		"floor":"9007199254740993",
		"sealed":true,"role":"home","home":"h","slice":2,"slices":3,"version":4}`), &space))
	assert.Equal(t, lease.Space{
		Format: 1, ID: "A", Merged: "B C", Layout: "l", Floor: 1<<53 + 1, Sealed: true,
		Role: lease.Home, Home: "h", Slice: 2, Slices: 3, Version: 4,
	}, space)
	var worker lease.Worker
	require.NoError(t, json.Unmarshal([]byte(`{"id":1,"ceiling":2,"holder":"h","version":3}`), &worker))
	assert.Equal(t, lease.Worker{ID: 1, Ceiling: 2, Holder: "h", Version: 3}, worker)
}
