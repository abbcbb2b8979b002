package gormflake_test

import (
	"bytes"
	"encoding"
	"encoding/gob"
	"encoding/hex"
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
			id.UnmarshalGQL(text), id.UnmarshalGQL(json.Number(text)),
			id.Receiver().Addr().Interface().(encoding.TextUnmarshaler).UnmarshalText([]byte(text)),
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
		require.Error(t, id.UnmarshalGQL(value), value)
	}
}

func TestScanAndValue(t *testing.T) {
	given := oddID
	for _, value := range []any{int64(oddID), uint64(oddID), oddID.String(), []byte(oddID.String()), &given} {
		var id ID
		require.NoError(t, id.Scan(value))
		stored, err := id.Value()
		require.NoError(t, err)
		require.Equal(t, int64(oddID), stored)
		require.NoError(t, id.Scan(nil))
		require.Zero(t, id)
	}
	require.NoError(t, given.Scan((*ID)(nil)))
	require.Zero(t, given)
}

// The bytes were written by the release 07fe940.
func TestGobReadsWhatWasStored(t *testing.T) {
	const storedID = "0b0400f81783ef4d59f0f6e6"
	const storedStruct = "3a7f0301010663616368656401ff80000104010249440104000106506172656e7401040001054974" +
		"656d7301ff820001044279494401ff8400000025ff81020101175b5d676f726d666c616b652e536e6f77666c616b65494401" +
		"ff8200010400003fff830401012f6d61705b676f726d666c616b652e536e6f77666c616b6549445d676f726d666c616b652e" +
		"536e6f77666c616b65494401ff84000104010400002fff8001f81783ef4d59f0f6e601f81783ef4d59f0f6e60102f81783ef" +
		"4d59f0f6e6010101f81783ef4d59f0f6e60200"
	decode := func(stored string, into any) {
		data, err := hex.DecodeString(stored)
		require.NoError(t, err)
		require.NoError(t, gob.NewDecoder(bytes.NewReader(data)).Decode(into))
	}
	var id ID
	decode(storedID, &id)
	require.Equal(t, oddID, id)
	type cached struct {
		ID     ID
		Parent *ID
		Items  []ID
		ByID   map[ID]ID
	}
	var got cached
	decode(storedStruct, &got)
	require.Equal(t, cached{id, &id, []ID{id, -1}, map[ID]ID{id: 1}}, got)

	var written bytes.Buffer
	require.NoError(t, gob.NewEncoder(&written).Encode(id))
	require.Equal(t, storedID, hex.EncodeToString(written.Bytes()), "an older process reads what this one writes")
	// The encoders of MessagePack and CBOR look for these too.
	require.NotImplements(t, (*encoding.BinaryMarshaler)(nil), &id)
	require.NotImplements(t, (*encoding.BinaryUnmarshaler)(nil), &id)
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
