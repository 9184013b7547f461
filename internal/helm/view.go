package helm

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/weir-gitops/weir/internal/cluster/health"
	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/helm/sdk"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// view is what others may know of a worker.
type view struct {
	status releaseStatus
	health object.Health
	labels map[string]string
	chart  string
	step   string
	// err is what kept the last reconcile from reaching the status.
	err      error
	drift    []status.Drift
	skipped  []status.Change
	warnings []string
	// held says why each object that has left the chart is still there.
	held map[object.ID]ledger.Hold
}

func (r *reconciliation) show(live *kube.Live) {
	judged := health.OfRelease(live.Fields())
	r.worker.locked(func() {
		r.worker.view.status, r.worker.view.health, r.worker.view.labels = r.status, judged, live.Labels
	})
}

// gathering is the step that every full reconcile begins with.
const gathering = "getting its chart and values"

// healthAt is ahead of the status: it knows of work that has not been written there.
func (w *worker) healthAt(generation int64) (health object.Health) {
	w.mu.Lock()
	defer w.mu.Unlock()
	health.Condition = object.Progressing
	wait, paused := errors.AsType[pause](w.view.err)
	switch busy := (w.next|w.serving)&^checkObjects != 0; {
	case w.view.step != "":
		health.Reason = w.view.step
	case w.seen.ignored:
		return object.Health{Condition: object.Unknown, Reason: "it is paused"}
	case paused && (busy || !wait.doomed):
		health.Reason = w.view.err.Error()
	case busy:
		health.Reason = gathering
	case w.view.err != nil:
		return object.Health{Condition: object.Failing, Reason: w.view.err.Error()}
	case w.view.status.ObservedGeneration < generation:
		health.Reason = gathering
	default:
		return w.view.health
	}
	return health
}

// Health returns the health of a HelmRelease at a generation, for someone who waits. It reports false for one that is
// left to helm-operator.
func (c *Controller) Health(id object.ID, generation int64) (object.Health, bool) {
	var w *worker
	var failure error
	c.locked(func() { w, failure = c.workers[id], c.startErr })
	if _, left := errors.AsType[operatorError](c.operators.checkNamespace(id.Namespace)); left {
		return object.Health{}, false
	}
	if w != nil {
		return w.healthAt(generation), true
	}
	for _, cache := range c.releases {
		failure = cmp.Or(failure, cache.Status().Err)
	}
	if failure != nil {
		return object.Health{Condition: object.Failing, Reason: failure.Error()}, true
	}
	return object.Health{Condition: object.Progressing, Reason: gathering}, true
}

// Watches returns the status of each watch, or nil if the controller could not start.
func (c *Controller) Watches() []kube.WatchStatus {
	var failure error
	c.locked(func() { failure = c.startErr })
	if failure != nil {
		return nil
	}
	watches := slices.Concat(c.live.Watches(), c.sources.statuses())
	for _, cache := range c.releases {
		watches = append(watches, cache.Status())
	}
	return watches
}

// Report is all that the controller knows.
type Report struct {
	Releases []status.HelmRelease
	// Problems have no origin, and the IDs of their HelmReleases.
	Problems []object.Problem
	Drift    []status.Drift
	// Skipped are the objects of releases that are paused or suspended by themselves.
	Skipped []status.Change
	// Held are the objects that have left a chart. They are in no ledger, so they cannot be confirmed.
	Held []status.Hold
	// Queued counts the releases that wait for a worker.
	Queued int
}

// Report returns the state of all releases. It makes no request.
func (c *Controller) Report() Report {
	r := Report{Releases: []status.HelmRelease{}, Queued: int(c.queued.Load())}
	var failure error
	c.locked(func() { failure = c.startErr })
	if failure != nil {
		r.Problems = append(r.Problems, object.Problem{
			Severity: object.Error, Message: failure.Error(), Hint: hintFor(failure),
		})
		return r
	}
	workers := c.allWorkers()
	slices.SortFunc(workers, func(a, b *worker) int { return a.id.Compare(b.id) })
	for _, w := range workers {
		w.locked(func() {
			v := w.view
			if _, paused := errors.AsType[pause](v.err); paused && v.step == "" && !w.seen.ignored {
				v.drift = w.driftWhilePaused(v.drift)
			}
			r.add(w.id, w.seen.release, v)
		})
	}
	return r
}

func (r *Report) add(id object.ID, release sdk.Name, v view) {
	entry := status.HelmRelease{
		ID: id.String(), Object: id, Release: release.Name, Namespace: release.Namespace, Chart: v.chart,
		Revision:   v.status.Revision,
		Phase:      string(v.status.Phase),
		Health:     cmp.Or(v.health, object.Health{Condition: object.Progressing, Reason: "not looked at yet"}),
		Conditions: map[string]string{},
		Labels:     v.labels,
	}
	for _, c := range v.status.Conditions {
		entry.Conditions[string(c.Type)] = string(c.Status)
	}
	problem := func(severity object.Severity, text string) {
		r.Problems = append(r.Problems, object.Problem{Severity: severity, ID: entry.ID, Message: text})
	}
	switch _, paused := errors.AsType[pause](v.err); {
	case errors.As(v.err, new(operatorError)):
		entry.Health = object.Health{Condition: object.Unknown, Reason: "it is left to helm-operator"}
		p := object.Problem{
			Severity: object.Error,
			Message:  v.err.Error(),
			Hint:     "Scale it to 0, and weir takes its releases over as they are.",
		}
		if !slices.Contains(r.Problems, p) {
			r.Problems = append(r.Problems, p)
		}
	case paused && v.step == "":
		entry.Waiting = v.err.Error()
	case v.err != nil && !paused:
		problem(object.Error, v.err.Error())
	}
	if released := v.status.get(isReleased); released.Status == no {
		problem(object.Error, failureOf(v.status))
	} else if test := v.status.get(isTested); test.Status == no {
		problem(object.Warning, "its test failed: "+health.ReleaseCause(test.Message))
	}
	for _, warning := range v.warnings {
		problem(object.Warning, warning)
	}
	for _, dropped := range slices.SortedFunc(maps.Keys(v.held), object.ID.Compare) {
		r.Held = append(r.Held, HoldOnDropped(id, dropped, v.held[dropped]))
	}
	r.Releases, r.Drift = append(r.Releases, entry), append(r.Drift, v.drift...)
	r.Skipped = append(r.Skipped, v.skipped...)
}

func failureOf(s releaseStatus) string {
	cause := health.ReleaseCause(s.get(isReleased).Message)
	switch rollback := s.get(isRolledBack); {
	case s.Phase == rolledBack:
		return "was rolled back: " + cause
	case rollback.Status == no:
		return "is not released: " + cause + "\nIts rollback failed too: " + health.ReleaseCause(rollback.Message)
	}
	return "is not released: " + cause
}
