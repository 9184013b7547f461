package daemon

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/weir-gitops/weir/internal/controller/source"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/status"
)

const (
	// overtakeAfter is how long a pass that only retries may keep newer work waiting.
	overtakeAfter = 200 * time.Millisecond
	// minPause keeps retries from ever becoming a busy loop.
	minPause = 100 * time.Millisecond
	// pollEvery is for dependencies that are outside git, which no watch covers.
	pollEvery = 2 * time.Second
)

var errOvertaken = errors.New("overtaken by newer work")

// writer is the loop that makes every write to the cluster, one pass at a time.
type writer struct {
	session *session
	wake    pace.Trigger
	// stopped is closed when the loop has ended, after which no job runs.
	stopped chan struct{}
	logged  loggedProblems
	// refused has the IDs of the objects that have failed since the last result, and have an Event of their own.
	// The requests of a superseded pass write to it too.
	refused sync.Map

	rendering *source.Rendering
	failures  int
	// retryAt is when the pass as a whole is tried again, and dueAt when one of its objects is.
	retryAt, dueAt time.Time

	queue sync.Mutex
	next  pendingWork
	// overtake tells the running pass that newer work waits.
	overtake func()
}

// pendingWork is the work that has come in since the last pass began.
type pendingWork struct {
	rendering *source.Rendering
	requests  []*syncRequest
	// asked is set if any of the requests is new, and not left over from a superseded pass.
	asked bool
	jobs  []func(context.Context)
	retry engine.Retry
}

func newWriter(t *session) *writer {
	return &writer{session: t, wake: pace.NewTrigger(), stopped: make(chan struct{})}
}

func (w *writer) add(overtakes bool, change func(*pendingWork)) {
	w.queue.Lock()
	defer w.queue.Unlock()
	change(&w.next)
	if overtakes && w.overtake != nil {
		w.overtake()
		w.overtake = nil
	}
	w.wake.Fire()
}

// requestPass asks for a pass.
func (w *writer) requestPass(urgent bool) { w.add(urgent, func(*pendingWork) {}) }

func (w *writer) submit(rendering *source.Rendering, requests []*syncRequest) {
	for _, t := range requests {
		t.at.Store(&w.session.writing)
	}
	var moved bool
	w.session.locked(func() { moved = rendering.Revision.Commit != w.session.synced.Commit })
	w.add(moved || len(requests) > 0, func(a *pendingWork) {
		a.rendering, a.requests = rendering, append(a.requests, requests...)
		a.asked = a.asked || len(requests) > 0
	})
}

// runBetweenPasses runs a job between two passes. It returns when the job has run, or the loop has ended without it.
func (w *writer) runBetweenPasses(ctx context.Context, job func(context.Context)) error {
	done := make(chan struct{})
	w.add(true, func(a *pendingWork) {
		a.jobs = append(a.jobs, func(sessionCtx context.Context) {
			defer close(done)
			if ctx.Err() == nil {
				job(sessionCtx)
			}
		})
	})
	select {
	case <-done:
		return context.Cause(ctx)
	case <-w.stopped:
		return errStopped
	}
}

func (w *writer) run(ctx context.Context) {
	defer close(w.stopped)
	interval := time.NewTicker(w.session.daemon.SyncInterval)
	defer interval.Stop()
	for {
		var due <-chan time.Time
		if at := pace.Earliest(w.retryAt, w.dueAt); !at.IsZero() {
			due = time.After(max(time.Until(at), minPause))
		}
		retry := engine.RetryNone
		select {
		case <-ctx.Done():
			return
		case <-w.wake:
		case <-due:
			retry = engine.RetryDue
		case <-interval.C:
			w.session.app.Engine.Relist()
			retry = engine.RetryAll
		}
		w.runOnce(ctx, retry)
		w.session.writing.set(nil)
	}
}

func (w *writer) runOnce(ctx context.Context, retry engine.Retry) {
	passCtx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	w.queue.Lock()
	work := w.next
	w.next = pendingWork{}
	newer := make(chan struct{})
	w.overtake = func() { close(newer) }
	if retry > engine.RetryNone && work.rendering == nil && len(work.jobs)+len(work.requests) == 0 {
		// A pass that only retries loses nothing by being cut short, whatever it is doing.
		w.overtake = func() { time.AfterFunc(overtakeAfter, func() { cancel(errOvertaken) }) }
	}
	w.queue.Unlock()

	for _, job := range work.jobs {
		job(ctx)
	}
	options := w.options(work, retry)
	options.Newer = newer
	if work.rendering != nil {
		w.rendering = work.rendering
	}
	if w.rendering != nil {
		w.pass(passCtx, options, work.requests)
	}
}

func (w *writer) options(work pendingWork, retry engine.Retry) source.Options {
	options := source.Options{Retry: max(retry, work.retry), Asked: work.asked}
	if r := work.rendering; r != nil && (w.rendering == nil || r.Revision.Commit != w.rendering.Revision.Commit) {
		options.Retry = max(options.Retry, engine.RetryQuick)
	}
	for _, t := range work.requests {
		options.Retry, options.Reapply = engine.RetryAll, options.Reapply || t.reapply
		options.By = cmp.Or(options.By, t.by)
	}
	return options
}

func (w *writer) pass(ctx context.Context, options source.Options, requests []*syncRequest) {
	began := time.Now()
	// A suspension that runs out during the pass must still bring another.
	suspensions := w.session.daemon.controls.Known().Suspensions
	defer func() {
		for _, s := range suspensions {
			w.dueAt = pace.Earliest(w.dueAt, s.Until)
		}
	}()
	applied := w.session.offerCommit(w.rendering.Revision.Commit)
	result, err := w.session.app.Sync(ctx, w.rendering, options, w.observer(requests))
	applied()
	overtaken := errors.Is(context.Cause(ctx), errOvertaken)
	switch {
	case errors.Is(err, source.ErrRepinned):
		w.retryAt, w.dueAt = time.Time{}, time.Time{}
		w.session.fetcher.submit(requests...)
	case errors.Is(err, engine.ErrSuperseded):
		w.add(false, func(next *pendingWork) {
			next.requests = slices.Concat(requests, next.requests)
			next.retry = max(next.retry, options.Retry)
		})
	case overtaken:
		w.retryAt = time.Now()
	case ctx.Err() != nil: // the session is over, which tells the requests
	case err != nil:
		w.failed(source.Problem(err), requests)
		w.dueAt = time.Time{}
		w.schedule(true, true)
	default:
		w.passed(result, requests, began)
		w.dueAt = result.Due
		if result.Polls && len(result.Waiting) > 0 {
			w.dueAt = pace.Earliest(w.dueAt, time.Now().Add(pollEvery))
		}
		w.schedule(result.Retry, options.Retry > engine.RetryNone)
	}
}

// schedule backs off only over real tries, so that a run of repairs does not put the next one off.
func (w *writer) schedule(again, tried bool) {
	switch {
	case !again:
		w.failures, w.retryAt = 0, time.Time{}
	case tried, w.retryAt.IsZero():
		w.failures++
		w.retryAt = time.Now().Add(pace.Backoff(w.failures))
	}
}

func (w *writer) failed(problem object.Problem, requests []*syncRequest) {
	var old *object.Problem
	w.session.locked(func() { old, w.session.passProblem = w.session.passProblem, &problem })
	w.session.daemon.publish(News{Pass: &PassNews{Problem: &problem}})
	if old == nil || *old != problem {
		logProblem(w.session.daemon.Log, problem)
	}
	for _, t := range requests {
		report := status.Failure(problem)
		report.Revision = w.rendering.Revision
		t.finish(report)
	}
}

func (w *writer) passed(result *engine.Result, requests []*syncRequest, began time.Time) {
	var moved bool
	w.session.locked(func() {
		moved = w.session.synced.Commit != result.Revision.Commit
		w.session.synced, w.session.passProblem = status.Reached{Revision: result.Revision, At: time.Now()}, nil
	})
	w.session.afterPass.Fire()
	w.session.daemon.publish(News{Pass: &PassNews{Result: result, Took: time.Since(began)}})
	for _, t := range requests {
		t.result = result
		t.finish(result.Sync)
	}
	for _, problem := range w.logged.news(w.session.daemon.Log, result.Outstanding) {
		_, hasEvent := w.refused.Load(problem.ID)
		if problem.Severity == object.Error && !hasEvent {
			w.session.daemon.events.sourceFailed("SyncFailed", problem)
		}
	}
	w.refused.Clear()
	if moved || len(requests) > 0 || len(result.Changes) > 0 {
		repair := !moved && len(requests) == 0 && result.OnlyRepairs()
		w.session.daemon.metrics.passed(repair, result.Failed(), time.Since(began))
		if !repair {
			logSync(w.session.daemon.Log, result.Sync)
		}
	}
}

func (w *writer) observer(requests []*syncRequest) status.Observer {
	return func(event status.Event) {
		if event.Step != nil {
			w.session.writing.set(event.Step)
			return
		}
		w.announce(*event.Change)
		for _, t := range requests {
			t.tell(event)
		}
	}
}

func (w *writer) announce(change status.Change) {
	if change.Action == status.Failed {
		w.refused.Store(change.ID, true)
	} else {
		logChange(w.session.daemon.Log, change)
	}
	if w.session.app.Releases != nil {
		w.session.app.Releases.Wrote(change.Subject.ID)
	}
	w.session.daemon.metrics.changed(change)
	w.session.daemon.events.changed(change)
}
