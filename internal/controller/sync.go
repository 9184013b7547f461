package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

var errStopped = errors.New("the daemon stopped, or lost its Lease, before it was done")

// syncWaiter is someone's wait for a fetch and a pass that begin after they asked.
type syncWaiter struct {
	reapply, retryHooks bool
	by                  string
	// at is the loop that has the request.
	at           atomic.Pointer[activity]
	fetchProblem *object.Problem
	// result is set if the report is that of a pass.
	result *engine.Result
	report chan status.Sync
	events eventQueue
}

func (r *syncWaiter) finish(report status.Sync) {
	if r.fetchProblem != nil && !slices.Contains(report.Problems, *r.fetchProblem) {
		report = app.Conclude(report, []object.Problem{*r.fetchProblem})
	}
	r.report <- report
}

// SyncRequest says how to sync.
type SyncRequest struct {
	Reapply bool `json:"reapply,omitempty"`
	// RetryHooks runs again the hooks that have failed.
	RetryHooks bool `json:"retryHooks,omitempty"`
	// Override is the reason to apply a commit that waits for a window or the end of a freeze.
	Override string `json:"override,omitempty"`
	// Wait waits for every object to be healthy, and fails if the head is held back.
	Wait bool `json:"wait,omitempty"`
	// TimeoutSeconds bounds the wait for the answer, and not the sync itself.
	TimeoutSeconds float64 `json:"timeoutSeconds,omitempty"`

	// approval, if it has a commit, is stored first. For a wait, that commit takes the place of the head.
	approval status.Permit
}

func (r SyncRequest) timeout() time.Duration {
	return orDefault(time.Duration(r.TimeoutSeconds * float64(time.Second)))
}

// patient reports whether a wait is to outlast failures, which it does if the user has said how long it may take.
func (r SyncRequest) patient() bool { return r.TimeoutSeconds > 0 }

// Sync fetches and syncs now. The observer is called from the caller's goroutine, and may block.
func (a *App) Sync(ctx context.Context, request SyncRequest, observer status.Observer) (status.Sync, error) {
	return a.sync(ctx, request, app.Wait{}, observer)
}

// sync is Sync with the caller's exceptions to the wait for health, if the request asks for that wait.
func (a *App) sync(ctx context.Context, request SyncRequest, wait app.Wait, observer status.Observer) (status.Sync, error) {
	began := time.Now()
	s, err := a.currentSession(ctx)
	if err != nil {
		return status.Sync{}, err
	}
	ctx, cancel := s.bound(ctx, request.timeout())
	defer cancel()

	// A permit brings a pass of its own, and a wait may see many, so the changes of all passes are then listened for.
	var all *narrator
	if request.Wait || request.Override != "" || request.approval.Commit != "" {
		all = newNarrator(&a.controller.audience, func(name string) bool { return name == a.options.Name }, observer)
		observer = all.pass
	}
	report, result := s.permitAndSync(ctx, request, observer)
	if s.opened.Releases != nil {
		s.opened.Releases.SyncNow(request.Reapply)
	}
	if result != nil && request.Wait && s.heldBack(request.approval.Commit) == nil {
		wait.Health, wait.Patient = true, request.patient()
		report = s.awaitHealth(ctx, report, result, wait, observer)
	}
	if all != nil {
		report = report.WithChanges(all.stop()[a.options.Name])
	}
	if request.Wait {
		report = app.Conclude(report, s.heldBack(request.approval.Commit))
	}
	report.Started, report.Pending = began, a.pendingList()
	return app.Conclude(report, app.ControlProblems(a.controls.Own(), a.options.Name)), nil
}

// bound ends a request's context at a timeout, or with the session.
func (s *session) bound(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	ctx, stop := context.WithCancelCause(ctx)
	ctx, cancel := context.WithTimeout(ctx, timeout)
	go func() {
		select {
		case <-s.over:
			stop(errStopped)
		case <-ctx.Done():
			stop(nil)
		}
	}()
	return ctx, cancel
}

// awaitSync waits for a new fetch and its pass. The result is nil unless the head was fetched and the pass was made.
func (s *session) awaitSync(ctx context.Context, request SyncRequest, observer status.Observer) (status.Sync, *engine.Result) {
	waiter := &syncWaiter{
		reapply: request.Reapply, retryHooks: request.RetryHooks, by: status.AskedBy(ctx, ""),
		report: make(chan status.Sync, 1),
	}
	s.poller.ask(s, waiter)
	tick := time.NewTicker(100 * time.Millisecond)
	defer tick.Stop()
	step := &status.Step{Name: "fetching", Since: time.Now()}
	for {
		select {
		case report := <-waiter.report:
			waiter.events.flush(observer)
			if waiter.fetchProblem != nil {
				return report, nil
			}
			return report, waiter.result
		case <-tick.C:
			waiter.events.flush(observer)
			step = cmp.Or(waiter.at.Load().current(), step)
			observer(status.Event{Step: step})
		case <-ctx.Done():
			step = cmp.Or(waiter.at.Load().current(), step)
			return status.Failure(whyUnfinished(context.Cause(ctx), step, request.timeout())), nil
		}
	}
}

func whyUnfinished(cause error, step *status.Step, timeout time.Duration) object.Problem {
	if errors.Is(cause, errStopped) {
		return object.Problem{
			Severity: object.Error,
			Message:  fmt.Sprintf("%v; it was %s", cause, step),
			Hint:     "The next holder of the Lease goes on from there.",
		}
	}
	return object.Problem{
		Severity: object.Error, Message: fmt.Sprintf("not done after %s: the daemon has been %s", timeout, step),
		Hint: "It goes on. Follow it with weir status, or give a longer --timeout.",
	}
}

// awaitHealth follows later passes too: they apply what waited, and a fix that is pushed meanwhile.
func (s *session) awaitHealth(
	ctx context.Context, report status.Sync, seen *engine.Result, wait app.Wait, observer status.Observer,
) status.Sync {
	const fetchEvery = 5 * time.Second
	fetched := time.Now()
	follow := func() {
		if time.Since(fetched) > fetchEvery {
			fetched = time.Now()
			s.requestFetch()
		}
		if latest := s.opened.Latest(); latest != seen {
			seen, report = latest, report.Merge(latest.Sync)
		}
	}
	problems := s.opened.Await(ctx, wait, follow, observer)
	follow()
	if errors.Is(context.Cause(ctx), errStopped) {
		problems = append(problems, app.Problem(errStopped))
	}
	return app.Conclude(report, problems)
}
