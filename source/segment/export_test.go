package segment

import "time"

// WithWait shortens the wait for a range.
func WithWait(d time.Duration) Option { return func(c *config) { c.wait = d } }

// SizeAfter is the size of the range that follows one of the given size and age.
func SizeAfter(size int64, age time.Duration, step, need int64) int64 {
	return (&tag{last: span{0, size}, reserved: 2, reservedAt: time.Now().Add(-age)}).size(step, need)
}
