package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weir-gitops/weir/internal/artifact"
	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/images/update"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// Holds lists the held deletions of all apps.
func (f *Fleet) Holds(ctx context.Context, only []object.Pattern) ([]status.Hold, error) {
	if err := f.awaitApps(ctx); err != nil {
		return nil, err
	}
	all := status.Outstanding{Held: []status.Hold{}}
	for _, a := range f.apps() {
		if _, latest := a.latest(); latest == nil || len(latest.Held) == 0 {
			continue
		}
		holds, err := a.Holds(ctx, nil)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", a.options.Name, err)
		}
		all.Join(a.options.Name, status.Outstanding{Held: holds})
	}
	theirs, err := askHolds.askFollowers(ctx, f, nil).all()
	if err = cmp.Or(f.leading(), err); err != nil {
		return nil, err
	}
	all.Held = append(all.Held, slices.Concat(theirs...)...)
	slices.SortStableFunc(all.Held, func(a, b status.Hold) int { return strings.Compare(a.App, b.App) })
	if len(only) == 0 {
		return all.Held, nil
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

// pruneShare is what the apps of one replica have deleted, and the confirmations that were not theirs.
type pruneShare struct {
	Report status.Sync
	// Apps counts the apps that held any of the confirmed deletions.
	Apps int
	Left []status.Confirmation
}

// Prune has each app make those of the deletions that it holds.
func (f *Fleet) Prune(ctx context.Context, confirmed []status.Confirmation) (status.Sync, error) {
	if err := f.awaitApps(ctx); err != nil {
		return status.Sync{}, err
	}
	all := f.pruneOwn(ctx, confirmed)
	var problems []object.Problem
	for _, follower := range f.followers() {
		if len(all.Left) == 0 {
			break
		}
		theirs, err := askPruneShare.ask(ctx, follower, all.Left)
		if err != nil {
			problems = append(problems, app.Problem(err))
			continue
		}
		all.Left = theirs.Left
		if theirs.Apps > 0 {
			all.Report.Join("", theirs.Report)
		}
	}
	message := "is no longer held as it was shown, and was not deleted"
	if len(problems) > 0 {
		message = "may not have been deleted"
	}
	for _, left := range all.Left {
		problems = append(problems, object.Problem{
			Severity: object.Error, ID: left.Object.String(), Message: message, Hint: "Run weir prune again.",
		})
	}
	return app.Conclude(all.Report, problems), nil
}

func (f *Fleet) pruneOwn(ctx context.Context, confirmed []status.Confirmation) pruneShare {
	type held struct {
		id  object.ID
		uid string
	}
	waiting := map[held]status.Confirmation{}
	for _, c := range confirmed {
		waiting[held{c.Object, c.UID}] = c
	}
	done := pruneShare{Report: status.NewSync()}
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
		done.Report.Join(a.options.Name, pruned)
		done.Apps++
	}
	done.Left = slices.Collect(maps.Values(waiting))
	return done
}

// Control suspends or freezes all apps, also those that come later. A pin is set on each app whose repo has the commit, and a
// resume ends each app's own controls too.
func (f *Fleet) Control(ctx context.Context, change status.ControlChange) (status.ControlResult, error) {
	switch {
	case f.scope != nil:
		return status.ControlResult{}, errTeamNamesNoApp
	case change.Pin != nil:
		return f.pin(ctx, change)
	case change.Suspend != nil, change.Freeze != nil:
		return f.controller.shared.Change(ctx, change)
	}
	running := map[object.Owner]*app.Controls{}
	for _, a := range f.controller.Apps() {
		running[a.spec.Owner] = a.controls
	}
	return f.controller.shared.ResumeAll(ctx, change, running, f.frontend.NameApp)
}

// pin takes in the apps that are stopped, which would otherwise go to the newest commit when they start.
func (f *Fleet) pin(ctx context.Context, change status.ControlChange) (status.ControlResult, error) {
	result := status.ControlResult{Owner: f.controller.config.Name}
	if err := f.awaitApps(ctx); err != nil {
		return result, err
	}
	resources := f.frontend.Apps()
	apps := slices.DeleteFunc(f.members(resources), func(m member) bool { return m.spec.Repo() == nil })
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
	commits, pinned := map[artifact.Source]string{}, map[string]bool{}
	failure := errors.New("no app follows a git repo")
	for _, a := range apps {
		commit, asked := commits[a.spec.Source]
		if !asked {
			var err error
			commit, err = a.resolvePin(ctx, change.Pin.Commit, a.head())
			commits[a.spec.Source] = commit
			failure = cmp.Or(err, failure)
		}
		if commit == "" {
			continue
		}
		pin := status.Pin{Commit: commit, Hooks: change.Pin.Hooks, Note: change.Pin.Note}
		own, err := a.controls.Change(ctx, status.ControlChange{Pin: &pin})
		if err != nil {
			return result, fmt.Errorf("%d apps are pinned, but not %s and those after it: %w", len(pinned), a.options.Name, err)
		}
		result.After.Pin = own.After.Pin
		pinned[a.options.Name] = true
	}
	if len(pinned) == 0 {
		return result, failure
	}
	result.Warning = describePinned(resources, pinned)
	return result, nil
}

// describePinned says which of the apps a pin holds for.
func describePinned(resources []status.Resource, pinned map[string]bool) string {
	text := fmt.Sprintf("it holds for the %d of %d apps whose source has that commit", len(pinned), len(resources))
	var others []string
	for _, r := range resources {
		if !pinned[r.Name] {
			others = append(others, r.Name)
		}
	}
	if len(others) > 0 {
		text += ", and not for " + object.FirstFew(others)
	}
	return text
}

var errNameAnApp = &object.HintedError{Err: errors.New("that is for one app"), Hint: "Name it with --app."}

// Release is refused: an app of a fleet commits only promotions and rollbacks, and must be named.
func (f *Fleet) Release(_ context.Context, request update.Request, _ status.Observer) (status.ImageUpdate, error) {
	if request.Promote != nil || request.Rollback {
		return status.ImageUpdate{}, errNameAnApp
	}
	return status.ImageUpdate{}, errNoImageUpdates
}
