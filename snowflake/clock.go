package snowflake

import (
	"fmt"
	"time"
)

const (
	// maxSkew is how far the store's clock may be ahead of ours at the start.
	maxSkew = time.Hour
	// maxDrift is the step ahead that needs no confirmation.
	maxDrift = time.Second
)

// clock is the store's time, carried forward by the monotonic clock. It never
// goes back. Only the freshness of IDs depends on it, never their uniqueness.
type clock struct {
	origin time.Time // a monotonic reading; never changes
	base   time.Time // our time at origin
	wall   func() time.Time
	skew   time.Duration // the store's lead over the wall clock at the start
}

func newClock(store time.Time, wall func() time.Time) (clock, error) {
	local := wall()
	skew := store.Sub(local)
	if skew > maxSkew {
		return clock{}, fmt.Errorf("the store's clock (%s) is more than an hour ahead of this machine's (%s), "+
			"and IDs from the future cannot be taken back: correct the one that is wrong", stamp(store), stamp(local))
	}
	return clock{origin: time.Now(), base: store.Round(0), wall: wall, skew: max(skew, 0)}, nil
}

func (c *clock) now() time.Time { return c.base.Add(time.Since(c.origin)) }

// follow moves the clock ahead to t. It refuses a jump that the wall clock does
// not confirm, as it would after the machine has slept.
func (c *clock) follow(t time.Time) bool {
	ahead := t.Sub(c.now())
	if ahead > maxDrift && t.Sub(c.wall()) > c.skew+maxDrift {
		return false
	}
	c.base = c.base.Add(max(ahead, 0))
	return true
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
