package failover_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/failover"
)

// try returns the names of the servers that were asked, and how long it took.
// Of the servers a and b, those in silent never answer.
func try(ctx context.Context, set *failover.Set, silent map[string]bool) (asked string, took time.Duration, err error) {
	start := time.Now()
	err = set.Try(ctx, func(ctx context.Context, server int) error {
		name := "ab"[server : server+1]
		if asked += name; silent[name] {
			<-ctx.Done()
		}
		return ctx.Err()
	})
	return asked, time.Since(start), err
}

func TestASilentServerIsPassedOver(t *testing.T) {
	for rotate, afterTenSeconds := range map[bool][]string{false: {"b", "b"}, true: {"a", "b"}} {
		synctest.Test(t, func(t *testing.T) {
			set := failover.New([]string{"a", "b"}, rotate)
			twice := func() []string {
				first, _, _ := try(t.Context(), set, nil)
				second, _, _ := try(t.Context(), set, nil)
				return []string{first, second}
			}
			asked, took, err := try(t.Context(), set, map[string]bool{"a": true})
			require.NoError(t, err)
			assert.Equal(t, "ab", asked)
			assert.Equal(t, 3*time.Second, took)

			time.Sleep(9 * time.Second)
			assert.Equal(t, []string{"b", "b"}, twice())
			time.Sleep(2 * time.Second)
			assert.ElementsMatch(t, afterTenSeconds, twice())
		})
	}
}

func TestGivesUpAndNamesEveryFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		set := failover.New([]string{"a", "b"}, false)
		_, took, err := try(t.Context(), set, map[string]bool{"a": true, "b": true})
		assert.Error(t, err)
		assert.Equal(t, 6*time.Second, took, "a round that has begun is finished")

		start, refusals := time.Now(), 0
		err = set.Try(t.Context(), func(_ context.Context, server int) error {
			if server == 0 {
				return errors.New("standing by")
			}
			refusals++
			return failover.Refusef("wrong token")
		})
		assert.EqualError(t, err, "no server gave IDs; a: standing by; b: wrong token")
		assert.Equal(t, 5*time.Second, time.Since(start))
		assert.Equal(t, 1, refusals)
	})
}

func TestASilentServerLeavesTimeForTheOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		asked, _, err := try(ctx, failover.New([]string{"a", "b"}, false), map[string]bool{"a": true})
		assert.NoError(t, err)
		assert.Equal(t, "ab", asked)
	})
}
