package controller

import (
	"cmp"
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/status"
)

// gauges describe the current state of an app. They are read from its status at each scrape.
type gauges struct{ app *App }

// Describe implements prometheus.Collector. It gives nothing, since the series depend on the state.
func (gauges) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (g gauges) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	s, series := g.app.Known(ctx), series(out)
	series.standing(s, s.Leading)
	if s.Leading {
		series.revisions(s)
		series.ages(s, g.app.controller.started)
	}
	if !g.app.updatesImages() {
		return
	}
	for host, n := range g.app.options.Commits.Registry.Requests() {
		series.add(prometheus.CounterValue, "weir_registry_requests_total", "Requests made for each registry.",
			float64(n), "host", host)
	}
}

// fleetGauges are those of all apps of this replica together, and a few for each app and source.
type fleetGauges struct{ fleet *Fleet }

// Describe implements prometheus.Collector.
func (fleetGauges) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (g fleetGauges) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	own := *g.fleet
	own.ownShare = true
	s, each := own.known(ctx)
	if !g.fleet.controller.Leads() {
		s.Controls = status.Controls{} // The leader counts those of all apps.
	}
	for _, a := range g.fleet.apps() {
		s.Controls = s.Controls.Join(a.controls.Own())
	}
	series := series(out)
	series.standing(s, g.fleet.controller.Leads())
	series.watches(s, g.fleet.controller.started)
	for _, r := range s.Sources {
		series.gauge("weir_source_ready", "1 if a source is ready.", flag(r.IsReady()), "kind", r.Kind, "name", r.Name)
	}
	for _, r := range s.Apps {
		own := each[r.Name]
		series.gauge("weir_app_ready", "1 if an app is ready.", flag(r.IsReady()), "app", r.Name)
		series.gauge("weir_app_suspended", "1 if an app is suspended, by its spec or by a control.",
			flag(r.Suspended || len(own.Suspensions) > 0), "app", r.Name)
		series.gauge("weir_app_pinned", "1 if an app is pinned at a commit.", flag(own.Pin.Commit != ""), "app", r.Name)
		series.gauge("weir_app_held_deletions", "Deletions that an app holds.", float64(len(own.Held)), "app", r.Name)
	}
}

type series chan<- prometheus.Metric

func (out series) standing(s status.Source, leads bool) {
	out.gauge("weir_build_info", "The version, as a label.", 1, "version", s.Version)
	out.gauge("weir_leader", "1 if this replica holds the Lease and works.", flag(leads))
	errors := object.Errors(s.Problems)
	for severity, n := range map[object.Severity]int{object.Error: errors, object.Warning: len(s.Problems) - errors} {
		out.gauge("weir_problems", "Problems that status shows.", float64(n), "severity", string(severity))
	}
	if s.Leading {
		out.objects(s)
	}
}

func (out series) objects(s status.Source) {
	for state, n := range map[string]int{
		"applied": s.Objects.Applied,
		"skipped": s.Objects.Skipped,
		"waiting": s.Objects.Waiting,
		"failed":  s.Objects.Failed,
	} {
		out.gauge("weir_objects", "Objects in git, by state.", float64(n), "state", state)
	}
	for condition, n := range map[object.Condition]int{
		object.Healthy: s.Health.Healthy, object.Progressing: s.Health.Progressing, object.Failing: s.Health.Failed,
		object.Unknown: s.Health.Unknown,
	} {
		out.gauge("weir_object_health", "Live objects, by health.", float64(n), "condition", string(condition))
	}
	if s.HelmReleases != nil {
		releases := map[object.Condition]int{object.Healthy: 0, object.Progressing: 0, object.Failing: 0, object.Unknown: 0}
		for _, r := range s.HelmReleases {
			releases[r.Health.Condition]++
		}
		for condition, n := range releases {
			out.gauge("weir_helm_releases", "Helm releases, by health.", float64(n), "condition", string(condition))
		}
	}
	drifted := map[string]bool{}
	for _, drift := range s.Drift {
		drifted[drift.ID] = true
	}
	out.gauge("weir_drifted_objects", "Objects with drift that is reported and not repaired.", float64(len(drifted)))
	out.gauge("weir_automated_workloads", "Workloads that are automated, and neither locked nor ignored.",
		float64(s.Automation.Workloads))
	out.gauge("weir_held_deletions", "Deletions that are held.", float64(len(s.Held)))
	out.gauge("weir_suspensions", "Suspensions in force.", float64(len(s.Suspensions)))
	out.gauge("weir_frozen", "1 if the cluster, or any app of it, is frozen.", flag(s.Freeze.InForce()))
	waits := map[status.Wait]int{status.ApprovalWait: 0, status.WindowWait: 0, status.FreezeWait: 0}
	for _, pending := range s.Pending {
		waits[pending.Awaits]++
	}
	for awaits, n := range waits {
		out.gauge("weir_waiting_commits", "Apps whose newest commit is held back, by what it waits for.",
			float64(n), "for", string(awaits))
	}
	out.gauge("weir_pinned", "1 if the cluster, or any app of it, is pinned at a commit.", flag(s.Pin.Commit != ""))
}

func (out series) revisions(s status.Source) {
	out.gauge("weir_up_to_date", "1 if the commit last fetched has been applied whole.",
		flag(s.Fetched.Commit != "" && s.Fetched.Commit == s.Applied.Commit))
}

// ages counts from the start for what has never worked, so that an alert on them fires then too.
func (out series) ages(s status.Source, started time.Time) {
	age := func(since time.Time) float64 { return s.Now.Sub(cmp.Or(since, started)).Seconds() }
	out.gauge("weir_fetch_age_seconds", "Time since a git fetch last worked.", age(s.Fetched.At))
	for _, r := range s.Automation.Registries {
		out.gauge("weir_registry_scan_age_seconds", "Age of the oldest good scan of a registry's automated images.",
			age(r.Scanned), "host", r.Host)
		out.gauge("weir_registry_failing_images", "Automated images whose last scan failed.", float64(r.Failing),
			"host", r.Host)
	}
	out.watches(s, started)
}

func (out series) watches(s status.Source, started time.Time) {
	for _, w := range byKind(s.Watches) {
		out.gauge("weir_watch_age_seconds", "Time since the server last showed that a watch is current.",
			s.Now.Sub(cmp.Or(w.Heard, started)).Seconds(), "kind", w.Kind, "namespace", w.Namespace)
		out.add(prometheus.CounterValue, "weir_watch_stalls_total", "Watches that went silent.", float64(w.Stalls),
			"kind", w.Kind, "namespace", w.Namespace)
	}
}

// byKind joins the watches that would have the same labels.
func byKind(watches []status.Watch) map[[2]string]status.Watch {
	joined := map[[2]string]status.Watch{}
	for _, w := range watches {
		key := [2]string{w.Kind, w.Namespace}
		if other, seen := joined[key]; seen {
			w.Heard, w.Stalls = pace.Earliest(w.Heard, other.Heard), w.Stalls+other.Stalls
		}
		joined[key] = w
	}
	return joined
}

func (out series) gauge(name, help string, value float64, pairs ...string) {
	out.add(prometheus.GaugeValue, name, help, value, pairs...)
}

func (out series) add(kind prometheus.ValueType, name, help string, value float64, pairs ...string) {
	labels := prometheus.Labels{}
	for i := 0; i < len(pairs); i += 2 {
		labels[pairs[i]] = pairs[i+1]
	}
	out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, labels), kind, value)
}

func flag(set bool) float64 {
	if set {
		return 1
	}
	return 0
}
