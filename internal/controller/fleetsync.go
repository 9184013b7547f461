package controller

import (
	"context"
	"maps"
	"slices"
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
// change or delete others, and those are followed to the end. Each replica has one, and the leader's paces the others.
type fleetSync struct {
	fleet *Fleet
	// only is the name of one app, or "" for all.
	only     string
	request  SyncRequest
	narrator *narrator
	// syncs has the last of each name.
	syncs map[string]*appSync
	// resources are those of the apps that it covers on this replica, at the last look.
	resources []status.Resource
	// stuck is set while there is no hope for the apps that wait for others.
	stuck   atomic.Bool
	running sync.WaitGroup
}

// appSync is one sync of one app.
type appSync struct {
	app *App
	// inputs is the value of App.inputs when the sync began.
	inputs int64
	// done is set after report and outcome.
	done    atomic.Bool
	report  status.Sync
	outcome outcome
}

// outcome sums up an app's last pass.
type outcome struct {
	commit string
	failed bool
	held   int
}

func (a *App) outcome() outcome {
	if _, latest := a.latest(); latest != nil {
		return outcome{latest.Revision.Commit, latest.Failed(), len(latest.Held)}
	}
	return outcome{}
}

// isOutdated is for a sync that is done. Its app may have been replaced, been given other inputs, or got over its
// failure or a hold.
func (t *appSync) isOutdated() bool {
	unsettled := t.report.Failed() || len(t.report.Held) > 0
	return t.app.removed.Err() != nil || t.app.inputs.Load() != t.inputs || unsettled && t.app.outcome() != t.outcome
}

// Sync fetches every source, and syncs every app.
func (f *Fleet) Sync(ctx context.Context, request SyncRequest, observer status.Observer) (status.Sync, error) {
	if f.scope != nil {
		return status.Sync{}, errTeamNamesNoApp
	}
	return f.sync(ctx, "", request, observer)
}

// sync is for the app of a name, or with none, for all. A wait is for their resources to be ready, by their own checks too.
func (f *Fleet) sync(ctx context.Context, only string, request SyncRequest, observer status.Observer) (status.Sync, error) {
	if err := f.awaitLeading(ctx); err != nil {
		return status.Sync{}, err
	}
	report := status.NewSync()
	bounded, cancel := context.WithTimeout(ctx, request.timeout())
	defer cancel()
	s := f.newSync(only, request, observer)
	s.running.Go(func() { s.narrator.run(bounded) })
	followers := newFollowerSyncs(bounded, s)

	f.frontend.Refresh(bounded, only)
	unfinished := s.follow(bounded, followers)
	cancel()
	parts := append([]syncPart{s.finish()}, followers.finish(context.WithoutCancel(ctx))...)

	for _, part := range parts {
		if part.Apps > 0 || len(part.Report.Changes) > 0 {
			report.Join("", part.Report)
		}
	}
	problems := slices.Concat(
		f.frontend.Problems(),
		sourceProblems(f.frontend.Sources(only)),
		app.ControlProblems(f.sharedControls(only), ""),
	)
	for _, part := range parts {
		problems = append(problems, part.Problems...)
	}
	if f.leading() != nil || f.frontend.Starting() {
		// This replica's apps have been removed, so the report would pass though it has nothing of them.
		problems = append(problems, whyUnfinished(errStopped, new(s.narrator.currentStep()), request.timeout()))
	}
	report = app.Conclude(report, problems)
	if len(unfinished) > 0 && !report.Failed() {
		step := &status.Step{Name: "waiting for " + object.FirstFew(unfinished), Since: report.Started}
		report = app.Conclude(report, []object.Problem{whyUnfinished(bounded.Err(), step, request.timeout())})
	}
	return report, nil
}

func (f *Fleet) newSync(only string, request SyncRequest, observer status.Observer) *fleetSync {
	s := &fleetSync{fleet: f, only: only, request: request, syncs: map[string]*appSync{}}
	s.narrator = newNarrator(&f.controller.audience, s.covers, observer)
	s.narrator.setStep(status.Step{Name: "fetching"})
	return s
}

func (s *fleetSync) covers(name string) bool { return s.only == "" || s.only == name }

// follow syncs each app on any replica, including those that are added meanwhile. It returns the names of those that
// were unfinished when ctx ended.
func (s *fleetSync) follow(ctx context.Context, followers *followerSyncs) (unfinished []string) {
	moved := time.Now()
	// One look is not at one instant, so it can miss work that passes from one app to another.
	for quietLooks := 0; ; {
		all := s.look(ctx)
		followers.look(ctx, &all)
		if s.fleet.frontend.Starting() { // It starts again when Flux's flags change, and lists no app meanwhile.
			all.Open, all.Moving = append(all.Open, "the daemon to start"), true
		}
		if all.Moving {
			moved = time.Now()
		}
		s.stuck.Store(!s.request.patient() && time.Since(moved) > stuckAfter)
		if ctx.Err() == nil || unfinished == nil { // A look that was cut short says nothing of the followers.
			unfinished = slices.Compact(slices.Sorted(slices.Values(all.Open)))
		}
		s.showProgress(unfinished, all)

		quietLooks++
		if len(unfinished) > 0 {
			quietLooks = 0
		}
		if quietLooks == 2 || s.fleet.leading() != nil || !pace.Sleep(ctx, lookEvery) {
			return unfinished
		}
	}
}

// progress is what one look at a sync has shown.
type progress struct {
	// Open names what is still waited for, and Covered counts the apps that the sync is for.
	Open    []string
	Covered int
	// Moving is set if anything is on its way to another state, and Syncing while the sync of an app runs.
	Moving, Syncing bool
	// Counts has how many of the sync's apps and releases each replica runs, with this one's under "".
	Counts map[string]int
}

// look starts the syncs that this replica's apps need.
func (s *fleetSync) look(ctx context.Context) progress {
	open, all := s.openSyncs(), s.fleet.whole().Apps()
	seen := progress{Counts: map[string]int{}}
	s.addReleases(open, &seen)
	above := ancestors(all, s.only)
	s.resources = nil
	for _, r := range all {
		if s.covers(r.Name) {
			seen.Counts[r.Replica]++
		}
		if isOnFollower(r) && r.Awaits != status.AwaitsStart {
			continue
		}
		seen.Moving = seen.Moving || s.moves(r) || open[r.Name] && r.Awaits != status.AwaitsApp
		if s.covers(r.Name) && s.waitsFor(r) || above[r.Name] && r.Awaits == status.AwaitsStart {
			open[r.Name] = true
		}
		if s.covers(r.Name) && !isOnFollower(r) {
			s.resources = append(s.resources, r)
		}
	}
	maps.Copy(open, s.startSyncs(ctx))
	seen.Open = slices.Collect(maps.Keys(open))
	seen.Covered = len(s.resources)
	seen.Syncing = len(s.openSyncs()) > 0
	return seen
}

// syncPart is how a sync has ended for the apps of one replica.
type syncPart struct {
	// Report joins the reports of the apps, and Apps counts those. Problems are the resources' own, if Report lacks them.
	Report   status.Sync
	Apps     int
	Problems []object.Problem
}

// finish waits for the syncs of the apps, whose context must have ended.
func (s *fleetSync) finish() syncPart {
	s.running.Wait()
	last := map[string]status.Sync{}
	for name, t := range s.syncs {
		if t.app.removed.Err() == nil {
			last[name] = t.report
		}
	}
	report := s.narrator.conclude(status.NewSync(), last)
	return syncPart{Report: report, Apps: len(last), Problems: s.problems(last, report.Problems)}
}

// addReleases adds those that a wait is still for.
func (s *fleetSync) addReleases(open map[string]bool, seen *progress) {
	for _, r := range s.fleet.whole().Releases(releasesOf("")).Releases {
		if s.request.Wait && s.covers(r.Parent) {
			seen.Counts[r.Replica]++
		}
		moves := r.Awaits == status.AwaitsStart || r.Waiting && r.Awaits == status.AwaitsNothing && !isOnFollower(r)
		if s.request.Wait && s.covers(r.Parent) && (moves || r.Awaits == status.AwaitsApp && !s.stuck.Load()) {
			open[r.Kind+" "+r.Name] = true
		}
		seen.Moving = seen.Moving || moves
	}
}

// ancestors are the apps that may be about to change the spec of one.
func ancestors(all []status.Resource, name string) map[string]bool {
	found := map[string]bool{}
	for {
		i := slices.IndexFunc(all, func(r status.Resource) bool { return r.Name == name })
		if i < 0 || found[all[i].Parent] {
			return found
		}
		name = all[i].Parent
		found[name] = true
	}
}

// moves reports whether an app is on its way to another state with no help. One whose sync has failed is given up on,
// though its own health checks may go on.
func (s *fleetSync) moves(r status.Resource) bool {
	t := s.syncs[r.Name]
	failed := t != nil && t.done.Load() && t.report.Failed() && !t.isOutdated()
	return r.Awaits == status.AwaitsStart || r.Awaits == status.AwaitsNothing && r.Waiting && !r.Suspended && !failed
}

func (s *fleetSync) waitsFor(r status.Resource) bool {
	switch r.Awaits {
	case status.AwaitsStart:
		return true
	case status.AwaitsApp:
		return s.request.Wait && !s.stuck.Load()
	default:
		return s.request.Wait && s.moves(r)
	}
}

func (s *fleetSync) openSyncs() map[string]bool {
	open := map[string]bool{}
	for name, t := range s.syncs {
		if !t.done.Load() {
			open[name] = true
		}
	}
	return open
}

// startSyncs gives one to each app that has had none as it is now, and returns their names.
func (s *fleetSync) startSyncs(ctx context.Context) map[string]bool {
	started := map[string]bool{}
	for _, a := range s.fleet.controller.Apps() {
		name := a.options.Name
		last := s.syncs[name]
		if !s.covers(name) || last != nil && (!last.done.Load() || !last.isOutdated()) {
			continue
		}
		t := &appSync{app: a, inputs: a.inputs.Load()}
		s.syncs[name], started[name] = t, true
		s.running.Go(func() { s.run(ctx, t) })
	}
	return started
}

func (s *fleetSync) run(ctx context.Context, t *appSync) {
	// Other apps have syncs of their own, and the releases are followed too.
	followed := func(id object.ID) bool { return s.only == "" && t.app.options.IsApp(id) || t.app.options.IsRelease(id) }
	wait := app.Wait{Hopeless: s.stuck.Load, Except: followed}
	report, err := t.app.sync(ctx, s.request, wait, func(event status.Event) { s.tell(t.app, event) })
	if err != nil {
		report = status.Failure(app.Problem(err))
	} else if t.app.options.Problems != nil {
		report.Problems = append(report.Problems, t.app.options.Problems()...)
	}
	t.report, t.outcome = report, t.app.outcome()
	t.done.Store(true)
}

// problems are those of the resources that the last reports of the apps lack.
func (s *fleetSync) problems(last map[string]status.Sync, known []object.Problem) []object.Problem {
	resources := slices.DeleteFunc(s.resources, func(r status.Resource) bool {
		// With no wait, what the resource of an app that was synced says may be from before that.
		_, synced := last[r.Name]
		return r.Awaits == status.AwaitsPerson || synced && !s.request.Wait
	})
	if !s.request.Wait {
		return failedResources(resources, known)
	}
	releases := s.fleet.frontend.Releases(releasesOf(s.only))
	own := slices.DeleteFunc(releases.Releases, isOnFollower)
	return slices.Concat(unreadyResources(own, nil), releases.Problems, unreadyResources(resources, known))
}

// tell passes on an event of an app. Its steps are shown only if it is the only one.
func (s *fleetSync) tell(a *App, event status.Event) {
	switch {
	case event.Rollout != nil:
		rollout := *event.Rollout
		rollout.App = a.options.Name
		s.narrator.pass(status.Event{Rollout: &rollout})
	case event.Step != nil && s.only != "":
		s.narrator.setStep(*event.Step)
	}
}

func (s *fleetSync) showProgress(unfinished []string, seen progress) {
	switch {
	case len(unfinished) == 0, s.only != "" && seen.Syncing:
	case len(unfinished) <= object.Few:
		s.narrator.setStep(status.Step{Name: "waiting for " + object.FirstFew(unfinished)})
	default:
		s.narrator.setStep(status.Step{Name: "syncing apps", Done: max(seen.Covered-len(unfinished), 0), Total: seen.Covered})
	}
}
