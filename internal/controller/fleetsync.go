package controller

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/status"
)

const (
	lookEvery = 50 * time.Millisecond
	// stuckAfter is how long apps wait for others, with nothing else going on, before a sync gives up on them.
	stuckAfter = 2 * time.Second
)

// fleetSync is one request to sync apps. They go side by side, since one may wait for another. The sync of one may add,
// change or delete others, and those are followed to the end.
type fleetSync struct {
	fleet *Fleet
	// only is the name of one app, or "" for all.
	only    string
	request SyncRequest
	// stuck is set while there is no hope for the apps that wait for others.
	stuck   atomic.Bool
	running sync.WaitGroup

	mu       sync.Mutex
	observer status.Observer
	step     status.Step
	// turns has the last of each name.
	turns map[string]*turn
}

// turn is one sync of one app.
type turn struct {
	app *App
	// inputs is the app's count of changes to those when it began.
	inputs int64
	done   bool
	// report includes the changes of the earlier turns of that name.
	report status.Sync
}

// isCurrent is false if the app has been replaced, deleted, or given other inputs since the turn began.
func (t *turn) isCurrent() bool { return t.app.removed.Err() == nil && t.app.inputs.Load() == t.inputs }

// Sync fetches every source, and syncs every app.
func (f *Fleet) Sync(ctx context.Context, request SyncRequest, observer status.Observer) (status.Sync, error) {
	return f.sync(ctx, "", request, observer)
}

// sync is for the app of a name, or with none, for all. A wait is for their resources to be ready, by their own checks too.
func (f *Fleet) sync(ctx context.Context, only string, request SyncRequest, observer status.Observer) (status.Sync, error) {
	if err := f.awaitLeading(ctx); err != nil {
		return status.Sync{}, err
	}
	report := status.NewSync()
	ctx, cancel := context.WithTimeout(ctx, request.timeout())
	defer cancel()
	s := &fleetSync{fleet: f, only: only, request: request, observer: observer, turns: map[string]*turn{}}
	s.setStep(status.Step{Name: "fetching"})
	s.running.Go(func() { s.keepTelling(ctx) })

	f.frontend.Refresh(ctx, only)
	resources, unfinished := s.follow(ctx)
	cancel()
	s.running.Wait()

	for _, name := range slices.Sorted(maps.Keys(s.turns)) {
		t := s.turns[name]
		if t.app.removed.Err() != nil {
			t.report = t.report.Then(status.NewSync()) // Only its changes still count.
		}
		report.Join(name, t.report)
	}
	report = app.Conclude(report, s.problems(resources, report.Problems))
	if len(unfinished) > 0 && !report.Failed() {
		step := &status.Step{Name: "waiting for " + nameSome(unfinished), Since: report.Started}
		report = app.Conclude(report, []object.Problem{whyUnfinished(ctx.Err(), step, request.timeout())})
	}
	return report, nil
}

// follow syncs each app that there is or comes to be. It gives their resources, and those that ctx ended too soon for.
func (s *fleetSync) follow(ctx context.Context) (resources []status.Resource, unfinished []string) {
	moved := time.Now()
	// One look is not at one instant, so it can miss work that passes from one app to another.
	for quietLooks := 0; ; {
		open := s.openTurns()
		all := s.fleet.frontend.Apps()
		if slices.ContainsFunc(all, func(r status.Resource) bool { return r.Moves() || open[r.Name] && r.Awaits != status.AwaitsApp }) {
			moved = time.Now()
		}
		s.stuck.Store(!s.request.patient() && time.Since(moved) > stuckAfter)

		resources = slices.DeleteFunc(all, func(r status.Resource) bool { return !s.covers(r.Name) })
		maps.Copy(open, s.startTurns(ctx))
		for _, r := range resources {
			if s.waitsFor(r) {
				open[r.Name] = true
			}
		}
		unfinished = slices.Sorted(maps.Keys(open))
		s.showProgress(unfinished, len(resources))

		quietLooks++
		if len(unfinished) > 0 {
			quietLooks = 0
		}
		if quietLooks == 2 || !pace.Sleep(ctx, lookEvery) {
			return resources, unfinished
		}
	}
}

func (s *fleetSync) covers(name string) bool { return s.only == "" || s.only == name }

func (s *fleetSync) waitsFor(r status.Resource) bool {
	switch r.Awaits {
	case status.AwaitsStart:
		return true
	case status.AwaitsApp:
		return s.request.Wait && !s.stuck.Load()
	default:
		return s.request.Wait && r.Moves()
	}
}

func (s *fleetSync) openTurns() map[string]bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	open := map[string]bool{}
	for name, t := range s.turns {
		if !t.done {
			open[name] = true
		}
	}
	return open
}

// startTurns gives one to each app that has had none as it is now, and returns their names.
func (s *fleetSync) startTurns(ctx context.Context) map[string]bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	started := map[string]bool{}
	for _, a := range s.fleet.controller.Apps() {
		name := a.options.Name
		last := s.turns[name]
		if !s.covers(name) || last != nil && (!last.done || last.isCurrent()) {
			continue
		}
		t := &turn{app: a, inputs: a.inputs.Load()}
		s.turns[name], started[name] = t, true
		s.running.Go(func() { s.take(ctx, t, last) })
	}
	return started
}

// take makes a turn. The last of the same name may be nil.
func (s *fleetSync) take(ctx context.Context, t, last *turn) {
	wait := app.Wait{Hopeless: s.stuck.Load}
	if s.only == "" {
		wait.Except = t.app.options.IsApp // Those have turns of their own.
	}
	report, err := t.app.sync(ctx, s.request, wait, s.tell)
	if err != nil {
		report = status.Failure(app.Problem(err))
	} else if t.app.options.Troubles != nil {
		report.Problems = append(report.Problems, t.app.options.Troubles()...)
	}
	if last != nil {
		report = last.report.Then(report)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	t.report, t.done = report, true
}

// problems are those that the apps' own reports lack.
func (s *fleetSync) problems(resources []status.Resource, known []object.Problem) []object.Problem {
	resources = slices.DeleteFunc(resources, func(r status.Resource) bool {
		// With no wait, what the resource of an app that was synced says may be from before that.
		t := s.turns[r.Name]
		return r.Awaits == status.AwaitsPerson || !s.request.Wait && t != nil && t.app.removed.Err() == nil
	})
	frontend := s.fleet.frontend
	problems := append(notReady(resources, known, s.request.Wait), frontend.Problems()...)
	if s.only == "" {
		problems = append(problems, notReady(frontend.Sources(), nil, false)...)
	}
	return append(problems, app.ControlProblems(s.fleet.controller.shared.Known(), "")...)
}

// tell passes on an event of an app. Its steps are shown only if it is the only one.
func (s *fleetSync) tell(event status.Event) {
	if event.Step != nil && s.only != "" {
		s.setStep(*event.Step)
	} else if event.Step == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.observer(event)
	}
}

func (s *fleetSync) showProgress(unfinished []string, total int) {
	switch {
	case len(unfinished) == 0, s.only != "" && len(s.openTurns()) > 0:
	case len(unfinished) <= namesShown:
		s.setStep(status.Step{Name: "waiting for " + nameSome(unfinished)})
	default:
		s.setStep(status.Step{Name: "syncing apps", Done: max(total-len(unfinished), 0), Total: total})
	}
}

func (s *fleetSync) setStep(step status.Step) {
	s.mu.Lock()
	defer s.mu.Unlock()
	step.Since = time.Now()
	if step.Name == s.step.Name {
		step.Since = s.step.Since
	}
	s.step = step
}

// keepTelling repeats the step, by which the caller knows that the daemon is alive.
func (s *fleetSync) keepTelling(ctx context.Context) {
	for pace.Sleep(ctx, 2*lookEvery) {
		s.mu.Lock()
		s.observer(status.Event{Step: new(s.step)})
		s.mu.Unlock()
	}
}

const namesShown = 3

// nameSome lists the first of some names, and counts the rest.
func nameSome(names []string) string {
	if len(names) <= namesShown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:namesShown], ", "), len(names)-namesShown)
}
