package online

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheUserIsToldOnceWhenWritesOutrunTheReplay(t *testing.T) {
	alarms := func(replaying bool, counts ...int64) (at []int64) {
		b := backlog{replaying: replaying}
		for _, entries := range counts {
			if b.outrun(entries) {
				at = append(at, entries)
			}
		}
		return at
	}
	assert.Equal(t, []int64{40}, alarms(true, 10, 30, 25, 40, 35, 60, 70), "in bursts")
	assert.Empty(t, alarms(true, 90, 95, 80, 85, 82, 70, 10), "a long log that shrinks")
	assert.Empty(t, alarms(false, 10, 20, 30, 40, 50), "the log grows during the copy")
}
