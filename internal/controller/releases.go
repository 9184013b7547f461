package controller

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/images/update"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/status"
)

// automation is an app's loop that scans registries and commits what it finds, with the ways to wake it.
type automation struct {
	loop      *update.Automation
	afterPass pace.Trigger
	// pushed brings the repositories that are said to have a new image.
	pushed chan string
}

// newAutomation gives nil unless the app updates images.
func newAutomation(s *session) *automation {
	if !s.app.updatesImages() {
		return nil
	}
	a := &automation{afterPass: pace.NewTrigger(), pushed: make(chan string, 100)}
	a.loop = &update.Automation{
		Runner: s.updates, Interval: s.app.options.AutomationInterval, Passed: a.afterPass, Pushed: a.pushed,
		Stale:    s.requestFetch,
		Released: func(o update.Outcome) { go s.follow(o, 0, func(status.Event) {}) },
		Changed:  s.announceProblems("AutomationFailed"),
	}
	return a
}

// announceProblems gives a function for one loop, which logs each problem once, and records an Event of each error.
func (s *session) announceProblems(reason string) func([]object.Problem) {
	var told loggedProblems
	return func(problems []object.Problem) {
		for _, problem := range told.news(s.app.log, status.Outstanding{Problems: problems}) {
			if problem.Severity == object.Error {
				s.app.recordFailure(reason, problem)
			}
		}
	}
}

var errNoImageUpdates = &object.HintedError{
	Err: errors.New("this app does not update images"), Hint: "With --flux-v2, that is the job of Flux's image controllers.",
}

func (a *App) updatesImages() bool { return a.spec.Repo() != nil && a.options.Commits.Registry != nil }

// WhyReadOnly gives the reason that nothing can be pushed for the app, if there is one.
func (a *App) WhyReadOnly() string {
	if !a.updatesImages() {
		return errNoImageUpdates.Error()
	}
	return a.options.Commits.WhyReadOnly(a.spec.Repo().Location)
}

// Workloads lists them as the last pass had them. Those of charts come last, and are never scanned, since their
// images are changed through their HelmReleases.
func (a *App) Workloads(ctx context.Context, listing update.Listing) ([]status.Workload, error) {
	if listing.Scan && !a.updatesImages() {
		return nil, errNoImageUpdates
	}
	s, latest, err := a.lastPass(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := s.bound(ctx, app.DefaultTimeout)
	defer cancel()
	if listing.Scan {
		return s.updates.List(ctx, latest, listing)
	}
	others := s.updates.Unrendered(ctx, latest, listing)
	others = append(others, s.chartWorkloads(ctx, latest, listing.Only, listing.Namespace)...)
	named := len(listing.Only) > 0
	listing.Only = slices.DeleteFunc(slices.Clone(listing.Only), func(p object.Pattern) bool {
		matches := func(item *engine.Item) bool { return p.Matches(item.ID) }
		isWorkload := func(item *engine.Item) bool { return item.Runs && matches(item) }
		elsewhere := slices.ContainsFunc(latest.Unrendered, matches) || len(s.members(ctx, latest, isWorkload)) > 0
		return elsewhere && !slices.ContainsFunc(latest.Desired.Items, matches)
	})
	workloads := []status.Workload{}
	if len(listing.Only) > 0 || !named {
		workloads, err = s.updates.List(ctx, latest, listing)
	}
	return append(workloads, others...), err
}

// Release serves a request that has been checked. The observer is called from the caller's goroutine, and may block.
// Once the commit is pushed it is followed to its end, whether or not the caller waits.
func (a *App) Release(
	ctx context.Context, request update.Request, observer status.Observer,
) (status.ImageUpdate, error) {
	if err := a.checkServes(request.Kind()); err != nil {
		return status.ImageUpdate{}, err
	}
	s, err := a.currentSession(ctx)
	if err != nil {
		return status.ImageUpdate{}, err
	}
	request.User = status.AskedBy(ctx, request.User)
	timeout := time.Duration(request.TimeoutSeconds * float64(time.Second))
	var events eventQueue
	var step atomic.Pointer[status.Step]
	step.Store(&status.Step{Name: "starting", Since: time.Now()})
	tell := func(event status.Event) {
		if event.Step != nil {
			step.Store(event.Step)
		} else if event.Change == nil {
			events.tell(event)
		}
	}
	go func() {
		bounded, cancel := s.bound(ctx, orDefault(timeout))
		defer cancel()
		s.follow(s.updates.Do(bounded, request, tell), timeout, tell)
	}()

	var report status.ImageUpdate
	tick := time.Tick(20 * time.Millisecond)
	for !report.Done {
		select {
		case <-ctx.Done():
			return report, context.Cause(ctx)
		case <-tick:
		}
		events.flush(func(event status.Event) {
			if report.Done {
				return
			}
			if event.Release != nil {
				report = *event.Release
				report.Done = report.Done || !request.Wait && len(report.Stages) > 1
			}
			if !report.Done {
				observer(event)
			}
		})
		observer(status.Event{Step: step.Load()})
	}
	return report, nil
}

func orDefault(timeout time.Duration) time.Duration {
	if timeout > 0 {
		return timeout
	}
	return app.DefaultTimeout
}

// follow tells of a job's outcome, and of each later stage. The last report is Done.
func (s *session) follow(o update.Outcome, timeout time.Duration, observer status.Observer) {
	staged := func(report status.ImageUpdate, last bool) {
		report.Done = last
		s.announce(report)
		observer(status.Event{Release: &report})
	}
	staged(o.ImageUpdate, !o.Follows())
	if !o.Follows() {
		return
	}
	ctx, cancel := s.bound(context.Background(), orDefault(timeout))
	defer cancel()
	sync := func(ctx context.Context) []object.Problem {
		report, result := s.awaitSync(ctx, SyncRequest{TimeoutSeconds: orDefault(timeout).Seconds()}, observer.Steps)
		if result != nil {
			return nil
		}
		return slices.DeleteFunc(slices.Clone(report.Problems), func(p object.Problem) bool {
			return p.Severity != object.Error || p.Where() != ""
		})
	}
	update.RolloutTracker{Runner: s.updates, Sync: sync, Patient: timeout > 0, Observer: observer, Staged: staged}.Follow(ctx, o)
}

// announce logs the newest stage of a commit, and records it.
func (s *session) announce(report status.ImageUpdate) {
	if report.Revision.Commit == "" {
		return
	}
	logUpdate(s.app.log, report)
	s.app.publish(News{Release: &report})
	stage := report.Stages[len(report.Stages)-1]
	s.app.controller.metrics.staged(report.Kind, stage)
	if report.Done {
		s.app.recordUpdate(report)
	} else if stage.Name == status.Committed {
		return // the pass that applies it should not wait for this
	}
	// The session's end costs only the record.
	_ = s.writer.runBetweenPasses(context.Background(), func(ctx context.Context) { s.opened.NoteUpdate(ctx, report) })
}
