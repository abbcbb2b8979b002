package idtext_test

import (
	"math/big"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/idtext"
)

var refusals = map[string]string{
	"": "digits only", "-": "digits only", "+5": "digits only", "5 5": "digits only",
	"0x10": "digits only", "1_000": "digits only", "１２": "digits only",
	"1.6672E+17": "floating-point", "5.0": "floating-point", "1e999": "floating-point",
	"9223372036854775808": "does not fit", strings.Repeat("1", 1000): "too long",
}

func TestRefusals(t *testing.T) {
	for text, message := range refusals {
		_, err := idtext.Parse(text)
		require.ErrorContains(t, err, message, text)
	}
}

func FuzzParse(f *testing.F) {
	for text := range refusals {
		f.Add(text)
	}
	for _, text := range []string{"9223372036854775807", "-1", "007"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		id, err := idtext.Parse(text)
		exact, ok := new(big.Int).SetString(text, 10)
		require.Equal(t, ok && exact.IsInt64() && text[0] != '+' && len(text) <= 64, err == nil)
		if err == nil {
			require.Equal(t, exact.Int64(), id)
		}
	})
}
