package prose

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestWrapKeepsWhatIsPastedWhole(t *testing.T) {
	for n := range 120 {
		for _, whole := range []string{"`gormflake migrate switch`,", "--ref a.b=c", "订单.编号"} {
			text := strings.Repeat("x ", n) + "so " + whole + " ends it"
			wrapped := Wrap("-- A: ", "--  ", text)
			assert.Contains(t, wrapped, whole)
			assert.Equal(t, "-- A: "+text+"\n", strings.ReplaceAll(wrapped, "\n--  ", " "))
			assert.NotRegexp(t, `.{101}`, wrapped)
		}
		assert.Contains(t, List("A:", "  ", []string{strings.Repeat("x", n), "order items.id"}), "order items.id")
	}
	assert.Equal(t, `-- a\nDROP\x1b`+"\n", Wrap("-- ", "-- ", "a\nDROP\x1b"))
}
