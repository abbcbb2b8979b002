// Package ptr stands in for new(value), which needs Go 1.26.
package ptr

// To returns a pointer to a copy of v.
func To[T any](v T) *T { return &v }
