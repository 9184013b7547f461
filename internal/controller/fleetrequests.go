package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/weir-gitops/weir/internal/artifact"
	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/status"
)

// Sync fetches every source, and syncs every app.
func (f *Fleet) Sync(ctx context.Context, request SyncRequest, observer status.Observer) (status.Sync, error) {
	return f.sync(ctx, "", request, observer)
}

// sync is for the app of a name, or with none, for all. A wait is for their resources to be ready, by their own checks
// too, and takes in the apps that the sync itself adds.
func (f *Fleet) sync(ctx context.Context, only string, request SyncRequest, observer status.Observer) (status.Sync, error) {
	if err := f.awaitLeading(ctx); err != nil {
		return status.Sync{}, err
	}
	report := status.NewSync()
	ctx, cancel := context.WithTimeout(ctx, orDefault(time.Duration(request.TimeoutSeconds*float64(time.Second))))
	defer cancel()
	observer.Begin("fetching")
	f.frontend.Refresh(ctx, only)
	synced := map[string]bool{}
	var resources []status.Resource
	for {
		resources = slices.DeleteFunc(f.frontend.Apps(), func(r status.Resource) bool { return only != "" && r.Name != only })
		apps := slices.DeleteFunc(f.apps(), func(a *App) bool {
			return synced[a.options.Name] || only != "" && a.options.Name != only
		})
		for _, a := range apps {
			synced[a.options.Name] = true
		}
		syncEach(ctx, apps, request, &report, observer)
		waits := slices.ContainsFunc(resources, func(r status.Resource) bool { return r.Waiting && !r.Suspended })
		if !request.Wait || len(apps) == 0 && !waits || !pace.Sleep(ctx, 100*time.Millisecond) {
			break
		}
	}
	if !request.Wait {
		// What the others' resources say may be from before this sync.
		resources = slices.DeleteFunc(resources, func(r status.Resource) bool { return synced[r.Name] })
	}
	problems := notReady(resources, report.Problems, request.Wait)
	problems = append(problems, f.frontend.Problems()...)
	if only == "" {
		problems = append(problems, notReady(f.frontend.Sources(), nil, false)...)
	}
	return app.Conclude(report, append(problems, app.ControlProblems(f.controller.shared.Known())...)), nil
}

// syncEach syncs apps side by side, since one may wait for another.
func syncEach(ctx context.Context, apps []*App, request SyncRequest, report *status.Sync, observer status.Observer) {
	var mu sync.Mutex
	progress := status.Step{Name: "syncing apps", Since: time.Now(), Total: len(apps)}
	tell := func(event status.Event) {
		mu.Lock()
		defer mu.Unlock()
		if event.Step == nil || len(apps) == 1 {
			observer(event)
		}
	}
	var syncs sync.WaitGroup
	for _, a := range apps {
		syncs.Go(func() {
			own, err := a.Sync(ctx, request, tell)
			if a.removed.Err() != nil {
				return // Its spec has changed, or it has been deleted, by this very sync.
			}
			if err != nil {
				own = status.Failure(app.Problem(err))
			} else if a.options.Troubles != nil {
				own.Problems = append(own.Problems, a.options.Troubles()...)
			}
			mu.Lock()
			defer mu.Unlock()
			report.Join(a.options.Name, own)
			progress.Done++
			observer(status.Event{Step: new(progress)})
		})
	}
	syncs.Wait()
}

// holders are the apps that hold a deletion which matches.
func (f *Fleet) holders(matches func(status.Hold) bool) []*App {
	return slices.DeleteFunc(f.apps(), func(a *App) bool {
		s := a.session.Load()
		return s == nil || s.opened.Latest() == nil || !slices.ContainsFunc(s.opened.Latest().Held, matches)
	})
}

// Holds lists the held deletions of all apps.
func (f *Fleet) Holds(ctx context.Context, only []object.Pattern) ([]status.Hold, error) {
	all := status.Outstanding{Held: []status.Hold{}}
	for _, a := range f.holders(func(status.Hold) bool { return true }) {
		holds, err := a.Holds(ctx, nil)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", a.options.Name, err)
		}
		all.Join(a.options.Name, status.Outstanding{Held: holds})
	}
	if len(only) == 0 {
		return all.Held, f.leading()
	}
	var picked []status.Hold
	for _, pattern := range only {
		hold, err := pickHold(all.Held, pattern)
		if err != nil {
			return nil, err
		}
		picked = append(picked, hold)
	}
	return picked, nil
}

func pickHold(holds []status.Hold, pattern object.Pattern) (status.Hold, error) {
	var ids []object.ID
	for _, hold := range holds {
		ids = append(ids, hold.Object)
	}
	id, err := pattern.Pick(ids, "the held deletions")
	if err != nil {
		return status.Hold{}, &object.HintedError{
			Err: err, Hint: "Nothing was deleted. List them with --dry-run and no ID, or name one app with --app.",
		}
	}
	return holds[slices.Index(ids, id)], nil
}

// Prune has each app make those of the deletions that it holds.
func (f *Fleet) Prune(ctx context.Context, confirmed []status.Confirmation) (status.Sync, error) {
	type held struct {
		id  object.ID
		uid string
	}
	waiting := map[held]status.Confirmation{}
	for _, c := range confirmed {
		waiting[held{c.Object, c.UID}] = c
	}
	report := status.NewSync()
	for _, a := range f.apps() {
		var own []status.Confirmation
		for _, hold := range a.ownStatus(ctx).Held {
			if c, found := waiting[held{hold.Object, hold.UID}]; found {
				own = append(own, c)
				delete(waiting, held{hold.Object, hold.UID})
			}
		}
		if len(own) == 0 {
			continue
		}
		pruned, err := a.Prune(ctx, own)
		if err != nil {
			pruned = status.Failure(app.Problem(err))
		}
		report.Join(a.options.Name, pruned)
	}
	var lost []object.Problem
	for gone := range waiting {
		lost = append(lost, object.Problem{
			Severity: object.Error, ID: gone.id.String(),
			Message: "is no longer held as it was shown, and was not deleted", Hint: "Run weir prune again.",
		})
	}
	return app.Conclude(report, lost), f.leading()
}

// Control suspends all apps, also those that come later. A pin is set on each app whose repo has the commit, and a
// resume ends each app's own controls too.
func (f *Fleet) Control(ctx context.Context, change status.ControlChange) (status.ControlResult, error) {
	if change.Pin != nil {
		return f.pin(ctx, change)
	}
	result, err := f.controller.shared.Change(ctx, change)
	if err != nil || change.Resume == nil {
		return result, err
	}
	var running []object.Owner
	for _, a := range f.apps() {
		running = append(running, a.spec.Owner)
		if !a.controls.Own().Any() {
			continue
		}
		resumed, failure := a.Control(ctx, change)
		result.Before, result.After = result.Before.Join(resumed.Before), result.After.Join(resumed.After)
		err = errors.Join(err, failure)
	}
	return result, errors.Join(err, f.controller.shared.ResumeApps(ctx, change, running, &result))
}

func (f *Fleet) pin(ctx context.Context, change status.ControlChange) (status.ControlResult, error) {
	result := status.ControlResult{Owner: f.controller.config.Name}
	apps := slices.DeleteFunc(f.apps(), func(a *App) bool { return a.spec.Repo() == nil })
	repos := map[string]bool{}
	for _, a := range apps {
		repos[a.spec.Repo().Remote.Identity()] = true
	}
	if len(repos) > 1 && !git.IsCommitID(change.Pin.Commit) {
		return result, &object.HintedError{
			Err:  fmt.Errorf("the apps follow %d repos, so %s names no one commit", len(repos), change.Pin.Commit),
			Hint: "Give the commit's ID, or name one app with --app.",
		}
	}
	// A commit is looked for once in each source, and the apps of a source that lacks it are left alone.
	commits, pinned := map[artifact.Source]string{}, 0
	failure := errors.New("no app follows a git repo")
	for _, a := range apps {
		commit, asked := commits[a.spec.Source]
		if !asked {
			var err error
			commit, err = a.resolvePin(ctx, change.Pin.Commit, a.head())
			commits[a.spec.Source], failure = commit, cmp.Or(err, failure)
		}
		if commit == "" {
			continue
		}
		own, err := a.controls.Change(ctx, status.ControlChange{Pin: &status.Pin{Commit: commit, Note: change.Pin.Note}})
		if err != nil {
			return result, fmt.Errorf("%d apps are pinned, but not %s and those after it: %w", pinned, a.options.Name, err)
		}
		result.After.Pin = own.After.Pin
		pinned++
	}
	if pinned == 0 {
		return result, cmp.Or(f.leading(), failure)
	}
	result.Warning = fmt.Sprintf("it holds for the %d of %d apps whose source has that commit", pinned, len(f.apps()))
	return result, nil
}
