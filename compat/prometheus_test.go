package compat

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake"
	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/promflake"
	"github.com/gormflake/gormflake/snowflake"
)

// failing is a store that can be taken down.
type failing struct {
	lease.Store
	down atomic.Bool
}

func (s *failing) Now(ctx context.Context) (time.Time, error) {
	if s.down.Load() {
		return time.Time{}, errors.New("the store is down")
	}
	return s.Store.Now(ctx)
}

// scrape returns the metrics of the generator with the given label, by name.
func scrape(t *testing.T, registry *prometheus.Registry, generator string) map[string]float64 {
	families, err := registry.Gather()
	require.NoError(t, err)
	values := map[string]float64{}
	for _, family := range families {
		for _, m := range family.GetMetric() {
			if m.GetLabel()[0].GetValue() == generator {
				values[family.GetName()] = m.GetGauge().GetValue() + m.GetCounter().GetValue()
			}
		}
	}
	return values
}

func TestPrometheusSeesEachGenerator(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)))
		registry, store := prometheus.NewPedanticRegistry(), &failing{Store: lease.NewMemory()}
		register := func(name string, store lease.Store) *snowflake.Generator {
			gen, err := snowflake.New(t.Context(), store, snowflake.WithLogger(slog.New(slog.DiscardHandler)))
			require.NoError(t, err)
			t.Cleanup(func() { require.NoError(t, gen.Close()) })
			labelled := prometheus.WrapRegistererWith(prometheus.Labels{"generator": name}, registry)
			require.NoError(t, labelled.Register(promflake.NewCollector(gen)))
			return gen
		}
		cutOff, idle := register("cut off", store), register("idle", lease.NewMemory())
		store.down.Store(true)
		began := time.Now()
		require.NoError(t, cutOff.Fill(t.Context(), make([]int64, 300*4096)))
		waited := time.Since(began)
		time.Sleep(time.Minute - waited)
		require.NoError(t, cutOff.Fill(t.Context(), make([]int64, 2*4096)))

		got := scrape(t, registry, "cut off")
		require.Zero(t, got["gormflake_lease_ok"])
		require.EqualValues(t, 60, got["gormflake_lease_age_seconds"])
		require.Greater(t, got["gormflake_renewal_failures_total"], 20.0)
		require.InDelta(t, 50, got["gormflake_waits_total"], 2)
		require.Equal(t, waited.Seconds(), got["gormflake_wait_seconds_total"])
		require.Positive(t, got["gormflake_ticks_borrowed_total"])
		require.EqualValues(t, idle.Stats().ReserveLeft-2*4096, got["gormflake_reserve_left"])

		got = scrape(t, registry, "idle")
		require.LessOrEqual(t, got["gormflake_lease_age_seconds"], 2.0)
		require.EqualValues(t, 1, got["gormflake_lease_ok"])
		require.EqualValues(t, idle.Stats().Worker, got["gormflake_worker"])
		require.Zero(t, got["gormflake_waits_total"])

		problems, err := testutil.GatherAndLint(registry)
		require.NoError(t, err)
		require.Empty(t, problems)
	})
}

func TestPrometheusRefusesAPluginThatHasNotStarted(t *testing.T) {
	err := prometheus.NewRegistry().Register(promflake.NewCollector(gormflake.New().Generator()))
	require.ErrorContains(t, err, "after db.Use")
}
