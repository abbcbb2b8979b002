package publicid_test

import (
	"fmt"
	"log"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/publicid"
)

var (
	key    = []byte("0123456789abcdef0123456789abcdef")
	newKey = []byte("fedcba9876543210")
)

func codec(t testing.TB, kind string, key []byte, retired ...[]byte) *publicid.Codec[int64] {
	c, err := publicid.New[int64](kind, key, retired...)
	require.NoError(t, err)
	return c
}

// Tokens live in users' links for good. These were computed with OpenSSL's HKDF and AES.
var golden = map[int64]string{
	1:                  "m1cskS2HWh9Rl322iYLnuw",
	847212617206819187: "OCkcgS-n3cN1AjgZb017gg",
	math.MaxInt64:      "pSJYLMFZ9VfFqNS0sWcwbw",
}

func TestGoldenTokens(t *testing.T) {
	c := codec(t, "order", key)
	for id, token := range golden {
		assert.Equal(t, token, c.Encode(id))
		decoded, err := c.Decode(token)
		require.NoError(t, err)
		assert.Equal(t, id, decoded)
	}
}

func TestAlteredAndForeignTokensAreRefused(t *testing.T) {
	c, token := codec(t, "order", key), golden[1]
	bad := []string{
		"", "1", token[1:], token + "A", token + "==", token[:20] + "\r\n", strings.Repeat("A", 1<<20),
		codec(t, "invoice", key).Encode(1), codec(t, "order", newKey).Encode(1),
	}
	for i := range token {
		for b := range 256 {
			if altered := token[:i] + string([]byte{byte(b)}) + token[i+1:]; altered != token {
				bad = append(bad, altered)
			}
		}
	}
	for _, token := range bad {
		_, err := c.Decode(token)
		require.ErrorIs(t, err, publicid.ErrInvalid, token)
	}
}

func TestRotation(t *testing.T) {
	rotated := codec(t, "order", newKey, key)
	id, err := rotated.Decode(golden[1])
	require.NoError(t, err)
	assert.Equal(t, int64(1), id)
	assert.Equal(t, codec(t, "order", newKey).Encode(1), rotated.Encode(1))
}

func TestNewRefusesWeakSettings(t *testing.T) {
	_, err := publicid.New[int64]("", key)
	require.ErrorContains(t, err, "kind is empty")
	_, err = publicid.New[int64]("order", key, []byte("hunter2"))
	require.ErrorContains(t, err, "key 2 has 7 bytes")
	assert.NotContains(t, err.Error(), "hunter2")
}

func FuzzDecode(f *testing.F) {
	for id, token := range golden {
		f.Add(token, id)
		f.Add(token[:21]+"\n", -id)
	}
	c := codec(f, "order", key)
	f.Fuzz(func(t *testing.T, token string, id int64) {
		if decoded, err := c.Decode(token); err == nil {
			require.Equal(t, token, c.Encode(decoded))
		}
		decoded, err := c.Decode(c.Encode(id))
		require.NoError(t, err)
		require.Equal(t, id, decoded)
	})
}

func Example() {
	orders, err := publicid.New[int64]("order", key)
	if err != nil {
		log.Fatal(err)
	}
	token := orders.Encode(847212617206819187)
	fmt.Println(token)
	fmt.Println(orders.Decode(token))
	fmt.Println(orders.Decode("847212617206819187"))
	// Output:
	// OCkcgS-n3cN1AjgZb017gg
	// 847212617206819187 <nil>
	// 0 publicid: invalid token
}
