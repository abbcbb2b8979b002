package snowflake

import "time"

// Simulated gives a generator a wall clock that a test can step, and a seed.
func Simulated(wall func() time.Time, seed uint64) Option {
	return func(c *config) { c.wall, c.seed = wall, seed }
}
