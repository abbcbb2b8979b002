package server

import (
	"errors"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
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
	switch stats := s.snowflakes.Stats(); {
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
	issued   [2]prometheus.Counter // by scheme
	failures *prometheus.CounterVec
	handler  http.Handler
}

func newMetrics(s *Server) *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	add := promauto.With(registry)
	add.NewGaugeFunc(prometheus.GaugeOpts{Name: "gormflake_ready", Help: "1 if /readyz passes."}, func() float64 {
		if s.report().ready() {
			return 1
		}
		return 0
	})
	add.NewGaugeFunc(prometheus.GaugeOpts{Name: "gormflake_worker", Help: "The worker that snowflakes are issued from."},
		func() float64 { return float64(s.snowflakes.Stats().Worker) })
	add.NewGaugeFunc(prometheus.GaugeOpts{Name: "gormflake_reserve_left", Help: "Snowflakes that can be issued with no further renewal."},
		func() float64 { return float64(s.snowflakes.Stats().ReserveLeft) })
	add.NewCounterFunc(prometheus.CounterOpts{Name: "gormflake_renewal_failures_total", Help: "Renewals of the lease or the turn that failed."},
		func() float64 { return float64(s.snowflakes.Stats().RenewalFailures) })
	add.NewCounterFunc(prometheus.CounterOpts{Name: "gormflake_ticks_borrowed_total", Help: "Ticks used ahead of their time."},
		func() float64 { return float64(s.snowflakes.Stats().TicksBorrowed) })
	issued := add.NewCounterVec(prometheus.CounterOpts{Name: "gormflake_ids_issued_total", Help: "IDs handed out."}, []string{"scheme"})
	return &metrics{
		issued: [...]prometheus.Counter{snowflakeScheme: issued.WithLabelValues("snowflake"), segmentScheme: issued.WithLabelValues("segment")},
		failures: add.NewCounterVec(prometheus.CounterOpts{Name: "gormflake_request_failures_total", Help: "Requests that were refused or failed."},
			[]string{"code"}),
		handler: promhttp.HandlerFor(registry, promhttp.HandlerOpts{}),
	}
}
