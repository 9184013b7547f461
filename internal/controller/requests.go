package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/images/update"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// Holds lists the held deletions, with what each would take with it.
func (a *App) Holds(ctx context.Context, only []object.Pattern) (holds []status.Hold, err error) {
	s, idle := a.currentSession(ctx)
	if idle != nil {
		return nil, idle
	}
	stopped := s.writer.runBetweenPasses(ctx, func(ctx context.Context) {
		s.writer.writing.begin("checking the held deletions")
		holds, err = s.opened.Engine.Review(ctx, only)
	})
	if stopped != nil {
		return nil, stopped
	}
	return holds, err
}

// Prune makes the held deletions that a person has confirmed. It syncs first, since one may have returned to git.
func (a *App) Prune(ctx context.Context, confirmed []status.Confirmation) (report status.Sync, err error) {
	s, idle := a.currentSession(ctx)
	if idle != nil {
		return report, idle
	}
	bounded, cancel := s.bound(ctx, app.DefaultTimeout)
	defer cancel()
	failure, result := s.awaitSync(bounded, SyncRequest{}, func(status.Event) {})
	if result == nil {
		failure.Problems = append(failure.Problems, object.Problem{
			Severity: object.Error, Message: "nothing was deleted, since they may have returned to git",
		})
		failure.Counts, failure.Changes, failure.Held = status.Counts{}, []status.Change{}, []status.Hold{}
		return failure, nil
	}
	caller := status.Caller{Name: status.AskedBy(ctx, "")}
	stopped := s.writer.runBetweenPasses(ctx, func(ctx context.Context) {
		report, err = s.opened.Prune(status.WithCaller(ctx, caller), confirmed, s.writer.observer(nil))
	})
	if stopped != nil {
		return status.Sync{}, stopped
	}
	// A pass follows each job, and status must not be asked before it has ended.
	_ = s.writer.runBetweenPasses(ctx, func(context.Context) {})
	return report, err
}

// Control changes the controls. A standby can too, since they are kept in the cluster.
func (a *App) Control(ctx context.Context, change status.ControlChange) (status.ControlResult, error) {
	_, latest := a.latest()
	if change.Pin != nil {
		commit, err := a.resolvePin(ctx, change.Pin.Commit, a.head())
		if err != nil {
			return status.ControlResult{}, err
		}
		change.Pin.Commit = commit
	}
	result, err := a.controls.Change(ctx, change)
	if change.Suspend == nil || change.Suspend.Namespace == "" || latest == nil {
		return result, err
	}
	namespace := change.Suspend.Namespace
	if !slices.ContainsFunc(latest.Desired.Items, func(item *engine.Item) bool { return item.ID.Namespace == namespace }) {
		result.Warning = "git has no object in namespace " + namespace + "; check its spelling"
	}
	return result, err
}

// head is the commit last fetched, if any.
func (a *App) head() string {
	if s := a.session.Load(); s != nil {
		return s.head().Commit
	}
	return ""
}

// resolvePin returns the ID of the commit that a revision names, if that may be pinned.
func (a *App) resolvePin(ctx context.Context, name, head string) (string, error) {
	revision, err := a.resolveMerged(ctx, name, head)
	if err != nil && revision.Commit != "" {
		return "", fmt.Errorf("cannot pin %s: %w", name, err)
	}
	return revision.Commit, err
}

// resolveMerged finds a commit, and gives it with an error if it is not of the followed ref, or not signed as it must be.
func (a *App) resolveMerged(ctx context.Context, name, head string) (status.Revision, error) {
	revision, err := a.spec.ResolvePin(ctx, name, head)
	if err != nil {
		return status.Revision{}, err
	}
	history, _ := a.history(ctx) // without it, only what the ref has now can be pinned
	err = a.spec.CheckPin(ctx, revision.Commit, head, history)
	if s := a.session.Load(); s != nil && err == nil { // what a standby lets through, the leader does not apply
		err = s.opened.VerifyAside(ctx, revision.Commit)
	}
	return revision, err
}

// Explain tells all that is known of one object.
func (a *App) Explain(ctx context.Context, pattern object.Pattern) (status.Explanation, error) {
	s, latest, err := a.lastPass(ctx)
	if err != nil {
		return status.Explanation{}, err
	}
	e, err := s.opened.Explain(ctx, latest, pattern)
	if err != nil && !errors.Is(err, object.ErrNoMatch) {
		return e, err
	}
	err = s.explainRelease(&e, pattern, err)
	if err == nil {
		return e, nil
	}
	member, found, ambiguous := s.explainMember(ctx, latest, pattern)
	if !found {
		return e, err
	}
	return member, ambiguous
}

// Doctor checks what the daemon depends on, with the daemon's own credentials.
func (a *App) Doctor(ctx context.Context) []status.Check {
	s := a.session.Load()
	if s == nil {
		return a.spec.Doctor(ctx, nil)
	}
	checks := a.spec.Doctor(ctx, s.watches())
	if s.automation != nil {
		checks = append(checks, s.automation.loop.Checks(ctx)...)
	}
	return checks
}

// RequestFetch asks for a fetch, and does not wait for it.
func (a *App) RequestFetch() {
	if s := a.session.Load(); s != nil {
		s.requestFetch()
	}
}

// InputsChanged notes that a variable or a key has changed, so that a sync of many apps does not report an older build.
func (a *App) InputsChanged() { a.inputs.Add(1) }

// RequestPass asks for a pass, which tries again what has failed fast. It does not wait for that.
func (a *App) RequestPass() {
	if s := a.session.Load(); s != nil {
		s.writer.add(false, func(next *pendingWork) { next.retry = max(next.retry, engine.RetryQuick) })
	}
}

// Rescan asks for a scan of an image's repository, and does not wait for it.
func (a *App) Rescan(repository string) {
	if s := a.session.Load(); s != nil && s.automation != nil {
		select {
		case s.automation.pushed <- repository:
		default: // the next round finds it
		}
	}
}

// View gives the last pass, which may be nil, and what scans images.
func (a *App) View(ctx context.Context) (*engine.Result, *update.Runner, error) {
	s, err := a.currentSession(ctx)
	if err != nil {
		return nil, nil, err
	}
	return s.opened.Latest(), s.updates, nil
}

// Controls are those in force, as last read.
func (a *App) Controls() status.Controls { return a.controls.Known() }

// SecretPaths are the fields of an object that were filled from a secret when it was last applied.
func (a *App) SecretPaths(id object.ID) []object.Path {
	if s := a.session.Load(); s != nil {
		return s.opened.SecretPaths(id)
	}
	return nil
}

// Version is that of the program.
func (a *App) Version() string { return a.controller.config.Version }
