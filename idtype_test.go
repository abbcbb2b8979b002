package gormflake_test

import (
	"encoding/json"
	"math"
	"math/big"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake"
)

// oddID is above 2^53 and odd, so a float would change it.
const oddID ID = 847230500160961395

func TestJSONRoundTrips(t *testing.T) {
	type body struct {
		ID     ID
		Quoted ID `json:",string"`
		None   *ID
		ByID   map[ID]ID
	}
	const golden = `{"ID":"847230500160961395","Quoted":"847230500160961395",` +
		`"None":null,"ByID":{"847230500160961395":"0"}}`
	want := body{ID: oddID, Quoted: oddID, ByID: map[ID]ID{oddID: 0}}
	text, err := json.Marshal(want)
	require.NoError(t, err)
	require.Equal(t, golden, string(text))
	var got body
	require.NoError(t, json.Unmarshal(text, &got))
	require.Equal(t, want, got)
}

func TestJSONReadsStringsIntegersAndNull(t *testing.T) {
	for text, want := range map[string]ID{
		`847230500160961395`: oddID, `"847230500160961395"`: oddID, `null`: 0, `-1`: -1, `"\u0031"`: 1,
		`9223372036854775807`: math.MaxInt64,
	} {
		var id ID
		require.NoError(t, json.Unmarshal([]byte(text), &id), text)
		require.Equal(t, want, id)
	}
}

func TestNoReaderRoundsOrGuesses(t *testing.T) {
	for _, text := range []string{"1.6672E+17", "1e3", "1.0", "9223372036854775808", "0x10", "1_000", "+1", " 1",
		"12a", "true", "[1]", "１", "NaN"} {
		id := oddID
		_, err := gormflake.ParseID(text)
		for _, err := range []error{
			err, id.UnmarshalJSON([]byte(text)), id.UnmarshalJSON([]byte(`"` + text + `"`)),
			id.UnmarshalText([]byte(text)), id.UnmarshalParam(text), id.Scan(text), id.Scan([]byte(text)),
		} {
			require.Error(t, err, text)
		}
		require.Equal(t, oddID, id)
	}
	var id ID
	require.ErrorContains(t, json.Unmarshal([]byte("1.6672E+17"), &id), "floating-point")
	for _, text := range []string{``, `"`, `""`, `"null"`} {
		require.Error(t, id.UnmarshalJSON([]byte(text)), text)
	}
	for _, value := range []any{1.0, true, uint64(math.MaxInt64 + 1)} {
		require.Error(t, id.Scan(value), value)
	}
}

func TestScanAndValue(t *testing.T) {
	for _, value := range []any{int64(oddID), uint64(oddID), oddID.String(), []byte(oddID.String())} {
		var id ID
		require.NoError(t, id.Scan(value))
		stored, err := id.Value()
		require.NoError(t, err)
		require.Equal(t, int64(oddID), stored)
		require.NoError(t, id.Scan(nil))
		require.Zero(t, id)
	}
}

// FuzzSnowflakeID checks that whatever is accepted is read exactly.
func FuzzSnowflakeID(f *testing.F) {
	for _, seed := range []string{"1", `"847230500160961395"`, "null", "1e3", `"\u0031"`, "-0", "9223372036854775808",
		`"`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		requireExact := func(digits string, id ID) {
			exact, ok := new(big.Int).SetString(digits, 10)
			require.True(t, ok, "%q was accepted", text)
			require.Equal(t, exact.String(), id.String())
		}
		var id ID
		if id.UnmarshalText([]byte(text)) == nil {
			requireExact(text, id)
		}
		if id.UnmarshalJSON([]byte(text)) == nil && text != "null" {
			digits := text
			if strings.HasPrefix(text, `"`) {
				require.NoError(t, json.Unmarshal([]byte(text), &digits))
			}
			requireExact(digits, id)
		}
	})
}
