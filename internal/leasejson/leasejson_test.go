package leasejson_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/leasejson"
	"github.com/gormflake/gormflake/lease"
)

func FuzzDecode(f *testing.F) {
	for _, seed := range []string{
		"", "null", "{}", `{"version":0}`, `{"version":"1"}`, `{"id":1,"holder":"\"version\":9","version":2}`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		w, err := leasejson.Decode(append([]byte{}, text...), lease.Worker{})
		if err != nil {
			require.ErrorContains(t, err, "not a gormflake record")
			return
		}
		require.Positive(t, w.Version, "a stored value must never pass for an absent record")
		again, err := leasejson.Decode(leasejson.Encode(w), lease.Worker{})
		require.NoError(t, err)
		require.Equal(t, w, again)
	})
}
