// Package spaceformat numbers the formats of an ID space's record.
package spaceformat

import "strings"

const (
	// Plain is the format of a space whose layout has no shard bits.
	Plain = 1
	// sharded adds nothing to Plain but shard bits in the layout.
	sharded = 2
)

// For returns the format for the record of a space with the given layout text.
// Shard bits take a later one, so that a release which does not know them asks
// to be upgraded, and does not take the record for damaged.
func For(layout string) int {
	if strings.Contains(layout, ",shard=") {
		return sharded
	}
	return Plain
}
