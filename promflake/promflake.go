// Package promflake reports a generator's health to Prometheus.
//
//	prometheus.MustRegister(promflake.NewCollector(plugin.Generator()))
//
// To have several generators in one registry, give each a label with [prometheus.WrapRegistererWith].
package promflake

import (
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gormflake/gormflake/snowflake"
)

// Source is a [*snowflake.Generator], or something that reports as one does.
type Source interface {
	Stats() snowflake.Stats
}

func describe(name, help string) *prometheus.Desc { return prometheus.NewDesc(name, help, nil, nil) }

var (
	worker      = describe("gormflake_worker", "The worker that snowflakes are issued from.")
	leaseOK     = describe("gormflake_lease_ok", "1 if the lease is held and its latest renewal succeeded.")
	leaseAge    = describe("gormflake_lease_age_seconds", "Time since the lease was taken or last renewed.")
	reserveLeft = describe("gormflake_reserve_left", "Snowflakes that can be issued with no further renewal.")
	failures    = describe("gormflake_renewal_failures_total", "Renewals of the lease or the turn that failed.")
	borrowed    = describe("gormflake_ticks_borrowed_total", "Ticks used ahead of their time.")
	waits       = describe("gormflake_waits_total", "Times that a caller had to wait for a snowflake.")
	waited      = describe("gormflake_wait_seconds_total", "Time that callers have waited for snowflakes.")
)

// NewCollector returns a collector that reads source at each scrape, which costs no I/O.
// If source is nil, as the plugin's generator is before db.Use, registering the collector fails.
func NewCollector(source Source) prometheus.Collector {
	if gen, ok := source.(*snowflake.Generator); source == nil || ok && gen == nil {
		return invalid{prometheus.NewInvalidDesc(errors.New("promflake: the generator is nil: " +
			"call NewCollector after db.Use or snowflake.New has succeeded"))}
	}
	return collector{source}
}

type collector struct{ source Source }

func (collector) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{worker, leaseOK, leaseAge, reserveLeft, failures, borrowed, waits, waited} {
		descs <- desc
	}
}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	send := func(desc *prometheus.Desc, kind prometheus.ValueType, value float64) {
		metrics <- prometheus.MustNewConstMetric(desc, kind, value)
	}
	stats, ok := c.source.Stats(), 0.0
	if stats.Err == nil {
		ok = 1
	}
	send(worker, prometheus.GaugeValue, float64(stats.Worker))
	send(leaseOK, prometheus.GaugeValue, ok)
	if !stats.Renewed.IsZero() { // a server on standby has no lease
		send(leaseAge, prometheus.GaugeValue, time.Since(stats.Renewed).Seconds())
	}
	send(reserveLeft, prometheus.GaugeValue, float64(stats.ReserveLeft))
	send(failures, prometheus.CounterValue, float64(stats.RenewalFailures))
	send(borrowed, prometheus.CounterValue, float64(stats.TicksBorrowed))
	send(waits, prometheus.CounterValue, float64(stats.Waits))
	send(waited, prometheus.CounterValue, stats.Waited.Seconds())
}

// invalid makes a registry return the error in its description.
type invalid struct{ desc *prometheus.Desc }

func (c invalid) Describe(descs chan<- *prometheus.Desc) { descs <- c.desc }
func (invalid) Collect(chan<- prometheus.Metric)         {}
