package server

import (
	"errors"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/gormflake/gormflake/promflake"
)

type status string

const (
	healthy     status = "ok"
	degraded    status = "degraded" // renewals fail, and IDs come from the reserve
	standby     status = "standby"
	draining    status = "draining"
	unavailable status = "unavailable"
)

// report is the body of the health routes.
type report struct {
	Status status `json:"status"`
	Error  string `json:"error,omitempty"`
}

// ready includes a degraded server. A store's outage hits all servers at once,
// and taking them out of service, or restarting them, would waste their reserves.
func (r report) ready() bool { return r.Status == healthy || r.Status == degraded }

func (s *Server) report() report {
	stats := s.snowflakes.Stats()
	switch {
	case s.draining.Load():
		return report{Status: draining}
	case stats.Err == nil:
		return report{Status: healthy}
	case errors.Is(stats.Err, errStandby):
		return report{Status: standby}
	case stats.ReserveLeft > 0:
		return report{degraded, stats.Err.Error()}
	default:
		return report{unavailable, stats.Err.Error()}
	}
}

func (s *Server) health(passes func(report) bool) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		report, code := s.report(), http.StatusOK
		if !passes(report) {
			code = http.StatusServiceUnavailable
		}
		if !s.authorized(r) {
			report.Error = "" // it can name hosts and tables
		}
		reply(w, code, report)
	}
}

type metrics struct {
	issued   [2]prometheus.Counter // in the order of the scheme constants
	failures *prometheus.CounterVec
	handler  http.Handler
}

func newMetrics(s *Server) *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector())
	registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	registry.MustRegister(promflake.NewCollector(s.snowflakes))
	add := promauto.With(registry)
	counter := func(name, help string) prometheus.CounterOpts { return prometheus.CounterOpts{Name: name, Help: help} }
	add.NewGaugeFunc(prometheus.GaugeOpts{Name: "gormflake_ready", Help: "1 if /readyz passes."}, func() float64 {
		if s.report().ready() {
			return 1
		}
		return 0
	})
	issued := add.NewCounterVec(counter("gormflake_ids_issued_total", "IDs handed out."), []string{"scheme"})
	failures := counter("gormflake_request_failures_total", "Requests that were refused or failed.")
	return &metrics{
		issued:   [...]prometheus.Counter{issued.WithLabelValues("snowflake"), issued.WithLabelValues("segment")},
		failures: add.NewCounterVec(failures, []string{"code"}),
		handler:  promhttp.HandlerFor(registry, promhttp.HandlerOpts{}),
	}
}
