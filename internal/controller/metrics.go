package controller

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/weir-gitops/weir/internal/status"
)

// metrics counts what happens to all apps.
type metrics struct {
	syncs         *prometheus.HistogramVec
	fetches       prometheus.Histogram
	fetchFailures prometheus.Counter
	changes       *prometheus.CounterVec
	repairs       prometheus.Counter
	stages        *prometheus.CounterVec
	helmActions   *prometheus.HistogramVec
}

func newMetrics() *metrics {
	buckets := []float64{.01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 120, 300}
	return &metrics{
		syncs: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "weir_sync_duration_seconds", Help: "Time of each sync or repair, less fetch and render.",
			Buckets: buckets,
		}, []string{"kind", "result"}),
		fetches: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "weir_fetch_duration_seconds", Help: "Time of each git fetch.", Buckets: buckets,
		}),
		fetchFailures: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "weir_fetch_failures_total", Help: "Git fetches that failed.",
		}),
		changes: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "weir_changes_total", Help: "Objects changed, by action.",
		}, []string{"action"}),
		repairs: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "weir_drift_repairs_total", Help: "Objects restored after a change in the cluster.",
		}),
		stages: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "weir_release_stages_total", Help: "How each stage of weir's own commits came out.",
		}, []string{"kind", "stage", "result"}),
		helmActions: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "weir_helm_action_duration_seconds", Help: "Time of each Helm action, with its hooks and waits.",
			Buckets: buckets,
		}, []string{"action", "result"}),
	}
}

// Metrics are the app's gauges, with the counters of its controller and its process.
func (a *App) Metrics() prometheus.Gatherer { return a.controller.metrics.with(gauges{a}) }

// Metrics are the gauges of all apps together and a few of each, with those counters.
func (f *Fleet) Metrics() prometheus.Gatherer {
	return f.controller.metrics.with(fleetGauges{f}, f.frontend.Metrics())
}

func (m *metrics) with(more ...prometheus.Collector) prometheus.Gatherer {
	registry := prometheus.NewRegistry()
	registry.MustRegister(more...)
	registry.MustRegister(m.syncs, m.fetches, m.fetchFailures, m.changes, m.repairs, m.stages, m.helmActions,
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return registry
}

func (m *metrics) fetched(took time.Duration, err error) {
	m.fetches.Observe(took.Seconds())
	if err != nil {
		m.fetchFailures.Inc()
	}
}

func (m *metrics) passed(repair, failed bool, took time.Duration) {
	kind, result := status.SyncRecord, "success"
	if repair {
		kind = status.RepairRecord
	}
	if failed {
		result = "failure"
	}
	m.syncs.WithLabelValues(string(kind), result).Observe(took.Seconds())
}

func (m *metrics) changed(change status.Change) {
	if change.Action.Changes() {
		m.changes.WithLabelValues(string(change.Action)).Inc()
	}
	if change.Repair {
		m.repairs.Inc()
	}
}

func (m *metrics) staged(kind status.UpdateKind, stage status.Stage) {
	result := map[status.Verdict]string{
		status.Pass: "success", status.Warn: "unknown", status.Fail: "failure",
	}[stage.Verdict]
	m.stages.WithLabelValues(string(kind), string(stage.Name), result).Inc()
}
