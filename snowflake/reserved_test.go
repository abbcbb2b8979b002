package snowflake_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/snowflake"
)

func TestAReservedWorker(t *testing.T) {
	for name, holder := range map[string]string{"as reserved": "gormflake_next()", "after a move of the leases": ""} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				records := lease.NewMemory()
				reserved := lease.Worker{ID: 1, Ceiling: lease.ReservedCeiling, Holder: holder, Version: 1}
				require.NoError(t, records.SwapWorker(t.Context(), 0, reserved))
				store := newSwitched(records)
				store.offset.Store(int64(-10 * time.Minute))

				g := start(t, store, snowflake.WithWorkers(0, 1))
				parts := decode(t, g, next(t, g))
				require.Zero(t, parts.Worker)
				require.WithinDuration(t, time.Now().Add(-10*time.Minute), parts.Time, time.Second, "the store's clock counts")
				require.ErrorContains(t, g.CheckMax(t.Context(), idAt(time.Now().Add(2*time.Hour))), "above every ID")

				_, err := snowflake.New(t.Context(), store, quiet, snowflake.WithWorkers(0, 1))
				require.ErrorIs(t, err, snowflake.ErrPoolFull)
				_, err = snowflake.New(t.Context(), store, quiet, snowflake.WithFixedWorker(1))
				require.ErrorContains(t, err, "worker 1 is reserved for a database's gormflake_next()")
				stored, err := records.Worker(t.Context(), 1)
				require.NoError(t, err)
				require.Equal(t, reserved, stored)
			})
		})
	}
}
