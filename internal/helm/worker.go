package helm

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-gitops/weir/internal/artifact/chart"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/helm/sdk"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/redact"
)

// triggers are the reasons for a worker's next reconcile.
type triggers uint16

const (
	// checkObjects and checkChart make no request unless they find a change, and then go on as checkAll.
	checkObjects triggers = 1 << iota
	checkChart
	checkAll
	// retry does not wait for a failure's backoff.
	retry
	// reapply restores the objects even where drift is only reported.
	reapply
	// resetBackoff forgets the failures so far.
	resetBackoff
	// pollGit and pollVersions have a git ref, or a repository's list of versions, fetched again.
	pollGit
	pollVersions
	stop
)

// worker looks after one HelmRelease.
type worker struct {
	controller *Controller
	id         object.ID
	uid        string
	// inventory has the objects of the deployed revision. It is nil while there is none.
	inventory atomic.Pointer[engine.Inventory]
	// memory belongs to the reconcile that runs.
	memory memory

	mu sync.Mutex
	// next are the triggers that wait, and serving those of the reconcile that runs.
	next, serving triggers
	// triggeredAt is the time of the last trigger other than checkObjects.
	triggeredAt time.Time
	// since is how recent the knowledge of the chart's source must be.
	since chart.Since
	// seen is the HelmRelease as the watch last had it.
	seen summary
	view view
	// awaitsPass is set if the source's next pass is to trigger a reconcile.
	awaitsPass bool
	// git is what the last full reconcile went by.
	git gitState
	// rendered are the objects of a manifest that is not deployed yet. It is nil if there is none for the newest commit.
	rendered map[object.ID]bool
	// leaving are the objects that have left the chart, and are not gone yet.
	leaving []object.ID
	// contested is set if the last try found an object to be another's, which any commit may change.
	contested bool
	progress  progress
	// pruneWaits is set if a prune has been told of triggers, and so must be woken when they have been served.
	pruneWaits bool
}

// memory is what a worker keeps from reconcile to reconcile. It is all rebuilt after a restart.
type memory struct {
	// hr is as it was last read or written, less its values.
	hr *helmRelease
	// chartRef, chartDigest and chartRevision are those of the last inputs that were whole.
	chartRef                   chart.Ref
	chartDigest, chartRevision string
	attempt                    attempt
	removal                    removal
	// crdsFor are the inputs whose CRDs have been brought up to date.
	crdsFor  string
	deployed deployment
	dropped  dropped
	// fromGit is set if the last reconcile found that the HelmRelease came from git, and noSpec if it had no spec to
	// release.
	fromGit, noSpec bool
	knownSecrets    knownSecrets
	// due is when a full reconcile is wanted, and healthDue when the health of the release's objects is to be judged
	// again.
	due, healthDue time.Time
	failures       int
	// stopped is set once the HelmRelease has gone.
	stopped bool
}

// deployment is what is kept of the deployed revision, besides its objects.
type deployment struct {
	// at is when Helm finished it.
	at         time.Time
	clientSide bool
	// secrets are the values of its Secrets.
	secrets redact.Secrets
}

// attempt is a run of failures to release the same thing.
type attempt struct {
	// of identifies the inputs and the spec.
	of       string
	failures int
	// first is the cause of the first failure.
	first      string
	began, due time.Time
}

// backoff is slower than that of a request, since each try may run hooks and add a revision.
func backoff(failures int) time.Duration {
	return pace.Exponential(2*time.Second, 5*time.Minute, failures)
}

func newWorker(c *Controller, id object.ID, uid string) *worker {
	return &worker{controller: c, id: id, uid: uid, view: view{held: map[object.ID]ledger.Hold{}}}
}

func (w *worker) locked(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

func (w *worker) enqueue(what triggers, now time.Time) {
	w.addTriggers(what, now)
	w.controller.queue.Add(w)
}

func (w *worker) objectChanged() { w.enqueue(checkObjects, time.Now()) }

func (w *worker) addTriggers(what triggers, now time.Time) {
	w.locked(func() {
		w.next |= what
		if what != checkObjects {
			w.triggeredAt = now
		}
		if what&pollGit != 0 {
			w.since.Git = now
		}
		if what&pollVersions != 0 {
			w.since.Versions = now
		}
	})
}

// see stores what the watch has of the HelmRelease, and triggers a reconcile if that calls for one. A new spec polls
// the chart's source too, since it may go with a chart that has only just been pushed.
func (w *worker) see(s summary, now time.Time) {
	var old summary
	w.locked(func() { old, w.seen = w.seen, s })
	if s.generation != old.generation {
		w.enqueue(checkAll|pollGit|pollVersions, now)
	} else if s.answer != old.answer || s.upgradeCRDs != old.upgradeCRDs || s.adopt != old.adopt ||
		s.deleting != old.deleting || s.ignored != old.ignored {
		w.enqueue(checkAll|retry, now)
	}
}

func (w *worker) namesRelease(release sdk.Name) (stands bool) {
	w.locked(func() { stands = w.seen.release == release })
	return stands
}

// serve reconciles if that has been triggered or is due, and schedules the next reconcile.
func (w *worker) serve(ctx context.Context) {
	if w.memory.stopped {
		return
	}
	now := time.Now()
	if due := pace.Earliest(w.memory.due, w.memory.healthDue); !due.IsZero() && !now.Before(due) {
		w.addTriggers(w.dueAt(now), now)
	}
	var triggered bool
	w.locked(func() { triggered = w.next != 0 })
	if triggered {
		stopped := w.reconcileOnce(ctx)
		if stopped {
			w.forget()
			return
		}
	}
	w.controller.queue.AddAt(w, pace.Earliest(w.memory.due, w.memory.healthDue))
}

func (w *worker) dueAt(now time.Time) triggers {
	switch {
	case w.memory.due.IsZero() || now.Before(w.memory.due):
		return checkObjects
	case w.memory.chartDigest == "":
		return checkAll | pollGit | pollVersions
	}
	return checkAll
}

// reconcileOnce serves the triggers that wait, unless the worker is to stop.
func (w *worker) reconcileOnce(ctx context.Context) (stopped bool) {
	w.controller.gate.wait(ctx)
	w.controller.acquireSlot()
	defer w.controller.releaseSlot()
	r := &reconciliation{
		worker: w, controller: w.controller, host: &w.controller.host, id: w.id, memory: &w.memory,
		secrets: w.memory.knownSecrets.all(),
	}
	w.locked(func() {
		r.triggers, r.began, r.fresh = w.next, w.triggeredAt, w.since
		w.serving, w.next = w.next, 0
	})
	if r.triggers&stop != 0 || ctx.Err() != nil {
		return true
	}
	r.runOnce(ctx)
	// A pass triggers a plain checkAll of each release that waits for it. If that always triggered a pass, neither would
	// rest. Any other trigger has a cause that a held deletion may wait for, such as an object that has been taken.
	progressed := r.noteProgress() || r.triggers != checkAll
	w.locked(func() {
		progressed = progressed || w.pruneWaits
		w.pruneWaits = w.pruneWaits && w.next != 0
		w.serving, w.view.step = 0, ""
	})
	if progressed {
		w.controller.host.Progressed()
	}
	return false
}

// forget drops the watches, and lets any other HelmRelease of the same release have it.
func (w *worker) forget() {
	w.controller.sources.follow(context.Background(), w, nil)
	w.untrack()
	w.memory = memory{stopped: true}
	var release sdk.Name
	w.locked(func() { release = w.seen.release })
	w.controller.enqueueByRelease(release)
}

func (c *Controller) acquireSlot() {
	c.queued.Add(1)
	c.slots <- struct{}{}
	c.queued.Add(-1)
}

func (c *Controller) releaseSlot() { <-c.slots }

// withoutSlot lets another reconcile have the caller's slot during a wait.
func (c *Controller) withoutSlot(wait func()) {
	c.releaseSlot()
	defer c.acquireSlot()
	wait()
}
