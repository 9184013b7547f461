package controller

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/weir-gitops/weir/internal/controller/app"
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

// writer makes an app's passes, one at a time. All writes to its files' objects and to its ledger go through it.
type writer struct {
	session *session
	writing activity
	// stopped is closed when the session has ended, after which no job runs.
	stopped chan struct{}
	// refused has the IDs of the objects that have failed since the last result, and have an Event of their own.
	// The requests of a superseded pass write to it too.
	refused sync.Map

	// These belong to the pass that runs.
	rendering *app.Rendering
	logged    loggedProblems
	failures  int
	// retryAt is when the pass as a whole is tried again, and dueAt when one of its objects is.
	retryAt, dueAt time.Time
	// rested is the earliest time for either.
	rested time.Time

	// mu guards the rest.
	mu   sync.Mutex
	next pendingWork
	// checkDue is set while the periodic check waits for a pass that has nothing else to do.
	checkDue bool
	// overtake tells the running pass that newer work waits.
	overtake func()
}

// pendingWork is the work that has come in since the last pass began.
type pendingWork struct {
	// wanted is set if there is any.
	wanted bool
	// full has the pass plan every object, and check makes it the periodic check.
	full, check bool
	rendering   *app.Rendering
	requests    []*syncWaiter
	// asked is set if any of the requests is new, and not left over from a superseded pass.
	asked bool
	jobs  []func(context.Context)
	retry engine.Retry
}

func newWriter(s *session) *writer {
	return &writer{session: s, stopped: make(chan struct{})}
}

// add changes the work of the next pass, and queues that pass. If it overtakes, the pass that runs gives way to it.
func (w *writer) add(overtakes bool, change func(*pendingWork)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change(&w.next)
	w.next.wanted = true
	if overtakes && w.overtake != nil {
		w.overtake()
		w.overtake = nil
	}
	w.session.passes.Add(w.session)
}

// addJob has a job run before the next pass. It neither waits for that, nor has the pass that runs give way.
func (w *writer) addJob(job func(context.Context)) {
	w.add(false, func(next *pendingWork) { next.jobs = append(next.jobs, job) })
}

// requestPass queues a pass with no other work. If it is urgent, the pass that runs gives way to it.
func (w *writer) requestPass(urgent bool) { w.add(urgent, func(*pendingWork) {}) }

// requestCheck asks for the periodic check. Its retries may be slow, so all other work goes first.
func (w *writer) requestCheck() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.checkDue, w.next.full = true, true
	w.session.passes.Add(w.session)
}

func (w *writer) submit(rendering *app.Rendering, requests []*syncWaiter) {
	for _, request := range requests {
		request.at.Store(&w.writing)
	}
	var moved bool
	w.session.locked(func() { moved = rendering.Revision.Commit != w.session.synced.Commit })
	w.add(moved || len(requests) > 0, func(next *pendingWork) {
		next.rendering, next.requests = rendering, append(next.requests, requests...)
		next.asked = next.asked || len(requests) > 0
		w.writing.await()
	})
}

// runBetweenPasses runs a job between two passes. It returns when the job has run, or the session has ended without it.
func (w *writer) runBetweenPasses(ctx context.Context, job func(context.Context)) error {
	done := make(chan struct{})
	w.add(true, func(next *pendingWork) {
		next.jobs = append(next.jobs, func(sessionCtx context.Context) {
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

// run makes a pass if one is wanted or due, and schedules the next.
func (w *writer) run(ctx context.Context) {
	passCtx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	work, newer := w.take(cancel)
	if work.wanted {
		w.do(ctx, passCtx, work, newer)
		w.rested = time.Now().Add(minPause)
	}
	w.mu.Lock()
	w.overtake = nil
	w.checkDue = w.checkDue || work.check && errors.Is(context.Cause(passCtx), errOvertaken)
	if w.checkDue {
		w.session.passes.Add(w.session)
	}
	w.writing.set(nil)
	if w.next.rendering != nil {
		w.writing.await()
	}
	w.mu.Unlock()
	w.session.passes.AddAt(w.session, w.due())
}

// due is when a pass is to be made with no call for one, or zero.
func (w *writer) due() time.Time {
	at := pace.Earliest(w.retryAt, w.dueAt)
	if !at.IsZero() && at.Before(w.rested) {
		return w.rested
	}
	return at
}

// take gives the work for a pass, and a channel that is closed when newer work waits.
func (w *writer) take(cancel context.CancelCauseFunc) (pendingWork, <-chan struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	work := w.next
	w.next = pendingWork{}
	newer := make(chan struct{})
	w.overtake = func() { close(newer) }
	if work.wanted {
		return work, newer
	}
	work = w.takeRetries()
	if work.wanted {
		// A pass that only retries loses nothing by being cut short, whatever it is doing.
		w.overtake = func() { time.AfterFunc(overtakeAfter, func() { cancel(errOvertaken) }) }
	}
	return work, newer
}

// takeRetries gives the periodic check, or else the retries that are due. The caller holds mu.
func (w *writer) takeRetries() pendingWork {
	if w.checkDue {
		w.checkDue = false
		return pendingWork{wanted: true, full: true, check: true, retry: engine.RetryAll}
	}
	if due := w.due(); !due.IsZero() && !time.Now().Before(due) {
		return pendingWork{wanted: true, retry: engine.RetryDue}
	}
	return pendingWork{}
}

// do runs the jobs with the session's context, and then the pass with its own.
func (w *writer) do(ctx, passCtx context.Context, work pendingWork, newer <-chan struct{}) {
	for _, job := range work.jobs {
		job(ctx)
	}
	options := w.options(work)
	options.Newer = newer
	if work.rendering != nil {
		w.rendering = work.rendering
	}
	if w.rendering != nil {
		w.pass(passCtx, options, work.requests)
	}
}

func (w *writer) options(work pendingWork) app.Options {
	options := app.Options{Retry: work.retry, Full: work.full, Asked: work.asked, Quiet: w.session.poller.shared()}
	if r := work.rendering; r != nil && (w.rendering == nil || r.Revision.Commit != w.rendering.Revision.Commit) {
		options.Retry = max(options.Retry, engine.RetryQuick)
	}
	for _, request := range work.requests {
		options.Retry = engine.RetryAll
		options.Reapply = options.Reapply || request.reapply
		options.RetryHooks = options.RetryHooks || request.retryHooks
		options.By = cmp.Or(options.By, request.by)
	}
	return options
}

func (w *writer) pass(ctx context.Context, options app.Options, requests []*syncWaiter) {
	began := time.Now()
	// A suspension that runs out during the pass must still bring another.
	suspensions := w.session.app.controls.Known().Suspensions
	defer func() {
		for _, suspension := range suspensions {
			w.dueAt = pace.Earliest(w.dueAt, suspension.Until)
		}
	}()
	applied := w.session.offerCommit(w.rendering.Revision.Commit)
	result, err := w.session.opened.Sync(ctx, w.rendering, options, w.observer(requests))
	applied()
	overtaken := errors.Is(context.Cause(ctx), errOvertaken)
	switch {
	case errors.Is(err, app.ErrOutdated):
		w.retryAt, w.dueAt = time.Time{}, time.Time{}
		w.session.poller.ask(w.session, requests...)
	case errors.Is(err, engine.ErrSuperseded):
		w.add(false, func(next *pendingWork) {
			next.requests = slices.Concat(requests, next.requests)
			next.retry, next.full = max(next.retry, options.Retry), next.full || options.Full
		})
	case overtaken:
		w.retryAt = time.Now()
	case ctx.Err() != nil: // the session is over, which tells the requests
	case err != nil:
		w.failed(app.Problem(err), requests)
		w.dueAt = time.Time{}
		w.schedule(true, true)
	default:
		w.passed(result, requests, began, options.Quiet)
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

func (w *writer) failed(problem object.Problem, requests []*syncWaiter) {
	var old *object.Problem
	w.session.locked(func() { old, w.session.passProblem = w.session.passProblem, &problem })
	w.session.app.publish(News{Pass: &PassNews{Problem: &problem, Rendering: w.rendering}})
	if old == nil || *old != problem {
		logProblem(w.session.app.log, problem)
	}
	for _, request := range requests {
		report := status.Failure(problem)
		report.Revision = w.rendering.Revision
		request.finish(report)
	}
}

func (w *writer) passed(result *engine.Result, requests []*syncWaiter, began time.Time, quiet bool) {
	var moved bool
	w.session.locked(func() {
		moved = w.session.synced.Commit != result.Revision.Commit
		w.session.synced, w.session.passProblem = status.Reached{Revision: result.Revision, At: time.Now()}, nil
	})
	w.session.passed(result)
	w.session.app.publish(News{Pass: &PassNews{Result: result, Rendering: w.rendering, Took: time.Since(began)}})
	for _, request := range requests {
		request.result = result
		request.finish(result.Sync)
	}
	for _, problem := range w.logged.news(w.session.app.log, result.Outstanding) {
		_, hasEvent := w.refused.Load(problem.ID)
		if problem.Severity == object.Error && !hasEvent {
			w.session.app.recordFailure("SyncFailed", problem)
		}
	}
	w.refused.Clear()
	if moved && !quiet || len(requests) > 0 || len(result.Changes) > 0 {
		repair := !moved && len(requests) == 0 && result.OnlyRepairs()
		w.session.app.controller.metrics.passed(repair, result.Failed(), time.Since(began))
		if !repair {
			logSync(w.session.app.log, result.Sync)
		}
	}
}

func (w *writer) observer(requests []*syncWaiter) status.Observer {
	return func(event status.Event) {
		if event.Step != nil {
			w.writing.set(event.Step)
			return
		}
		w.announce(*event.Change)
		for _, request := range requests {
			request.events.tell(event)
		}
	}
}

func (w *writer) announce(change status.Change) {
	if change.Action == status.Failed {
		w.refused.Store(change.ID, true)
	} else {
		logChange(w.session.app.log, change)
	}
	if w.session.opened.Releases != nil {
		w.session.opened.Releases.Wrote(change.Subject.ID)
	}
	w.session.app.controller.metrics.changed(change)
	w.session.app.controller.audience.tell(w.session.app.options.Name, change)
	w.session.app.recordChange(change)
}
