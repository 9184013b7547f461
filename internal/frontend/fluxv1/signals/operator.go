package signals

import (
	"io"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir-gitops/weir/internal/controller"
	"github.com/weir-gitops/weir/internal/helm"
)

const operatorPrefix = "flux_helm_operator_release_"

// Operator serves helm-operator's metrics, and its one route.
type Operator struct {
	Daemon                    *controller.App
	registry                  *prometheus.Registry
	releases, phases, actions *prometheus.HistogramVec

	mu     sync.Mutex
	polled time.Time
}

// NewOperator registers the metrics. Daemon must be set before they are gathered.
func NewOperator() *Operator {
	o := &Operator{registry: prometheus.NewRegistry()}
	histogram := func(name, help string, labels ...string) *prometheus.HistogramVec {
		buckets := []float64{1, 5, 10, 30, 60, 120, 180, 300, 600, 1800}
		return prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: operatorPrefix + name, Help: help, Buckets: buckets,
		}, labels)
	}
	o.releases = histogram("duration_seconds", "Time of each install or upgrade.", "success", "namespace", "release_name")
	o.phases = histogram("phase_duration_seconds", "Time of each Helm action.", "action", "success", "namespace",
		"release_name")
	o.actions = histogram("action_duration_seconds", "Time of each Helm action.", "action", "success",
		"target_namespace", "release_name")
	o.registry.MustRegister(o, o.releases, o.phases, o.actions)
	return o
}

// Metrics are those under helm-operator's names.
func (o *Operator) Metrics() prometheus.Gatherer { return o.registry }

// Observe records how long a Helm action took.
func (o *Operator) Observe(news helm.News) {
	if news.Action == "" || news.Action == helm.Recover {
		return
	}
	labels := []string{string(news.Action), strconv.FormatBool(news.Succeeded), news.Release.Namespace, news.Release.Name}
	o.phases.WithLabelValues(labels...).Observe(news.Took.Seconds())
	o.actions.WithLabelValues(labels...).Observe(news.Took.Seconds())
	if news.Action == helm.Install || news.Action == helm.Upgrade {
		labels[0] = "sync"
		o.actions.WithLabelValues(labels...).Observe(news.Took.Seconds())
		o.releases.WithLabelValues(labels[1:]...).Observe(news.Took.Seconds())
	}
}

// Describe implements prometheus.Collector. It gives nothing, since the series depend on the state.
func (*Operator) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (o *Operator) Collect(out chan<- prometheus.Metric) {
	gauge := func(name, help string, value int, labels prometheus.Labels) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc(operatorPrefix+name, help, nil, labels),
			prometheus.GaugeValue, float64(value))
	}
	report := o.Daemon.HelmReport()
	gauge("count", "HelmReleases.", len(report.Releases), nil)
	gauge("queue_length_count", "Releases that wait for a worker.", report.Queued, nil)
	type series struct{ namespace, release, condition string }
	worst := map[series]int{} // two HelmReleases may name one release
	for _, r := range report.Releases {
		for condition, truth := range r.Conditions {
			key := series{r.Namespace, r.Release, condition}
			value := map[string]int{"True": 1, "False": -1}[truth]
			if old, seen := worst[key]; !seen || value < old {
				worst[key] = value
			}
		}
	}
	for key, value := range worst {
		gauge("condition_info", "1 for True, 0 for Unknown, -1 for False.", value, prometheus.Labels{
			"target_namespace": key.namespace, "release_name": key.release, "condition": key.condition,
		})
	}
}

// SyncGit asks for a fetch of each chart's repo. Anyone may, so a flood of calls makes one a second.
func (o *Operator) SyncGit(w http.ResponseWriter, _ *http.Request) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if now := time.Now(); now.After(o.polled) {
		wait := max(time.Second-now.Sub(o.polled), 0)
		o.polled = now.Add(wait)
		time.AfterFunc(wait, o.Daemon.FetchAll)
	}
	_, _ = io.WriteString(w, "OK")
}
