package snowflake_test

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/snowflake"
)

// The peers' IDs come from their documentation and tests, or from running them.
func TestDecodeKnownIDs(t *testing.T) {
	for _, c := range []struct {
		layout           string
		id               int64
		time             string
		worker, sequence int
	}{
		{"default", 847212617206819187, "2026-12-25T12:40:28.391Z", 374, 2419},
		{"jssafe", 1<<15*100 + 5<<9 + 7, "2020-07-31T16:00:01.000Z", 5, 7},
		{"twitter", 1050118621198921728, "2018-10-10T20:19:24.211Z", 347, 0},
		{"twitter", 1307025659294674945, "2020-09-18T18:36:15.195Z", 327, 1},
		{"discord", 175928847299117063, "2016-04-30T11:18:25.796Z", 32, 7},
		{"instagram", 908540701891980503, "2015-01-29T10:15:13.321Z", 4187, 215},
		{"bwmarrin", 1116766490855473152, "2019-04-12T18:14:14.595Z", 0, 0},
		{"bwmarrin", 2136429736537993253, "2026-12-25T11:51:56.792Z", 731, 37},
		{"sonyflake", 652079918813129677, "2026-12-25T11:51:59.260Z", 43981, 5},
		{"baidu", 180363646902239241, "2017-01-19T04:15:46.000Z", 4, 9},
		{"leaf", 1169786042799259000, "2019-09-06T01:35:00.834Z", 39, 3448},
		{"chronos", 365565981241901056, "2014-03-11T07:39:09.049Z", 0, 0},
		{"redis", 5981966696448054276, "2015-03-13T02:00:00.000Z", 53, 4},
		{"redis", 7542195451062305796, "2026-12-25T11:52:02.748Z", 2225, 4},
	} {
		l, err := snowflake.ParseLayout(c.layout)
		require.NoError(t, err)
		at, err := time.Parse(time.RFC3339, c.time)
		require.NoError(t, err)
		parts, err := l.Decode(c.id)
		require.NoError(t, err)
		assert.Equal(t, snowflake.Parts{Time: at, Worker: c.worker, Sequence: c.sequence}, parts, c.layout)
	}
}

func TestDecodeRefusals(t *testing.T) {
	for id, message := range map[int64]string{
		0: "positive", -5: "positive", 9e18: "legacy band", math.MaxInt64: "legacy band",
	} {
		_, err := snowflake.Default().Decode(id)
		require.ErrorContains(t, err, message)
	}
	_, err := snowflake.JSSafe().Decode(1 << 53)
	require.ErrorContains(t, err, "does not fit this layout's 53 bits")
	_, err = snowflake.Layout{}.Decode(1)
	require.ErrorContains(t, err, "invalid layout")
}

// Stores hold the text form, so it must never change.
func TestGoldenLayouts(t *testing.T) {
	assert.Equal(t, "epoch=1596211200000,tick=1ms,time=41,datacenter=5,machine=5,sequence=12",
		snowflake.Default().String())
	assert.Equal(t, "epoch=1596211200000,tick=10ms,time=38,machine=6,sequence=9", snowflake.JSSafe().String())
	assert.Equal(t, "epoch=1409529600000,tick=10ms,time=39,sequence=8,machine=16", snowflake.Sonyflake().String())

	lo, hi := snowflake.Default().Band()
	assert.Equal(t, []int64{9e18, math.MaxInt64}, []int64{lo, hi})
	lo, hi = snowflake.JSSafe().Band()
	assert.Equal(t, []int64{8789062500000000, 1<<53 - 1}, []int64{lo, hi})
	assert.Equal(t, 2088, snowflake.Default().End().Year())
	assert.Equal(t, 2105, snowflake.JSSafe().End().Year())
}

func TestParseLayout(t *testing.T) {
	moved := snowflake.Twitter()
	moved.EpochMillis = 1704067200000
	for text, want := range map[string]snowflake.Layout{
		" JSSafe ":                 snowflake.JSSafe(),
		"twitter,epoch=2024-01-01": moved,
		"twitter, Epoch = 2024-01-01T08:00:00+08:00":        moved,
		"twitter,worker=10":                                 snowflake.Bwmarrin(),
		"epoch=1288834974657,time=41,worker=10,sequence=12": snowflake.Bwmarrin(),
		"epoch=0,time=45,sequence=18":                       snowflake.Chronos(),
	} {
		got, err := snowflake.ParseLayout(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
	for text, message := range map[string]string{
		"":                                      "unknown layout",
		"twiter":                                "use one of baidu, bwmarrin",
		"default,sequence=13":                   "add up to 64 bits",
		"default,tick=1500us":                   "whole number of milliseconds",
		"default,tick=1":                        "a duration such as",
		"default,epoch=yesterday":               "the epoch is Unix milliseconds",
		"default,time=40,time=41":               "given twice",
		"default,colour=5":                      "the fields are",
		"default,machine=-1":                    "need 0 to 30",
		"default,worker=9,machine=4":            "either worker",
		"yitter,tick=1m":                        "longer than a clock can count",
		"time=41,sequence=12":                   "at least epoch",
		"epoch=0,worker=10,time=41,sequence=12": "time first",
		"epoch=0,time=41,machine=5,datacenter=5,sequence=1": "just before machine",
		strings.Repeat("x", 300):                            "longer than 255",
	} {
		_, err := snowflake.ParseLayout(text)
		require.ErrorContains(t, err, message, text)
	}
}

func TestLayoutInJSON(t *testing.T) {
	var config struct{ Layout snowflake.Layout }
	require.NoError(t, json.Unmarshal([]byte(`{"Layout":"jssafe"}`), &config))
	text, err := json.Marshal(config)
	require.NoError(t, err)
	assert.JSONEq(t, `{"Layout":"`+snowflake.JSSafe().String()+`"}`, string(text))
}

func FuzzParseLayout(f *testing.F) {
	for name, l := range snowflake.Presets() {
		f.Add(name, int64(1))
		f.Add(l.String(), int64(1)<<52)
	}
	f.Add("epoch=-62135596800000,time=62,sequence=1", int64(math.MaxInt64/2))
	f.Add("epoch=0,time=20,sequence=3,datacenter=2,machine=0", int64(77))
	f.Fuzz(func(t *testing.T, text string, id int64) {
		l, err := snowflake.ParseLayout(text)
		if err != nil {
			return
		}
		again, err := snowflake.ParseLayout(l.String())
		require.NoError(t, err)
		require.Equal(t, l, again)
		if parts, err := l.Decode(id); err == nil && parts.Time.Before(l.End()) {
			lo, hi := l.Range(parts.Time, parts.Time.Add(time.Nanosecond))
			require.True(t, lo <= id && id < hi, "%d is not in [%d, %d)", id, lo, hi)
		}
	})
}

func TestRangeHoldsExactlyTheIDsOfItsTimes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for name, l := range snowflake.Presets() {
		for range 200 {
			from := today.Add(time.Duration(random.Int64N(int64(time.Hour))))
			to := from.Add(time.Duration(random.Int64N(int64(5 * l.Tick))))
			lo, hi := l.Range(from, to)
			for _, id := range []int64{lo - 1, lo, hi - 1, hi} {
				parts, err := l.Decode(id)
				require.NoError(t, err)
				require.Equal(t, !parts.Time.Before(from) && parts.Time.Before(to), lo <= id && id < hi, name)
			}
		}
		lo, hi := l.Range(time.Time{}, time.Unix(1<<50, 0))
		band, _ := l.Band()
		assert.Zero(t, lo)
		assert.True(t, hi <= band && hi > band-band/1000, name)
	}
}
