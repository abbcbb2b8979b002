package remote

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzReadAnswer(f *testing.F) {
	f.Add([]byte(`{"ids":["1","9223372036854775807"],"ordered":true}`))
	f.Add([]byte(`{"ids":["","-1"]}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		if ids, _, err := readAnswer(http.StatusOK, body, 2); err == nil {
			require.Len(t, ids, 2)
			require.IsIncreasing(t, append([]int64{0}, ids...))
		}
	})
}

func FuzzBaseURL(f *testing.F) {
	f.Add("ids:8080")
	f.Add(" https://[::1]/prefix/ ")
	f.Fuzz(func(t *testing.T, address string) {
		if base, ok := baseURL(address); ok {
			require.Regexp(t, `^https?://[^@?#]*[^@?#/]$`, base)
		}
	})
}
