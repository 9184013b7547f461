package daemon

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/weir-gitops/weir/internal/controller/source"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/images/update"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// Holds lists the held deletions, with what each would take with it.
func (d *Daemon) Holds(ctx context.Context, only []object.Pattern) (holds []status.Hold, err error) {
	t, idle := d.currentSession(ctx)
	if idle != nil {
		return nil, idle
	}
	stopped := t.writer.runBetweenPasses(ctx, func(ctx context.Context) {
		t.writing.begin("checking the held deletions")
		holds, err = t.app.Engine.Review(ctx, only)
	})
	if stopped != nil {
		return nil, stopped
	}
	return holds, err
}

// Prune makes the held deletions that a person has confirmed. It syncs first, since one may have returned to git.
func (d *Daemon) Prune(ctx context.Context, confirmed []status.Confirmation) (report status.Sync, err error) {
	t, idle := d.currentSession(ctx)
	if idle != nil {
		return report, idle
	}
	bounded, cancel := t.bound(ctx, source.DefaultTimeout)
	defer cancel()
	if failure, result := t.await(bounded, false, source.DefaultTimeout, func(status.Event) {}); result == nil {
		failure.Problems = append(failure.Problems, object.Problem{
			Severity: object.Error, Message: "nothing was deleted, since they may have returned to git",
		})
		failure.Counts, failure.Changes, failure.Held = status.Counts{}, []status.Change{}, []status.Hold{}
		return failure, nil
	}
	caller := status.Caller{Name: status.AskedBy(ctx, "")}
	stopped := t.writer.runBetweenPasses(ctx, func(ctx context.Context) {
		report, err = t.app.Prune(status.WithCaller(ctx, caller), confirmed, t.writer.observer(nil))
	})
	if stopped != nil {
		return status.Sync{}, stopped
	}
	// A pass follows each job, and status must not be asked before it has ended.
	_ = t.writer.runBetweenPasses(ctx, func(context.Context) {})
	return report, err
}

// Control changes the controls. A standby can too, since they are kept in the cluster.
func (d *Daemon) Control(ctx context.Context, change status.ControlChange) (status.ControlResult, error) {
	var head string
	var latest *engine.Result
	if t := d.session.Load(); t != nil {
		t.locked(func() { head, latest = t.fetched.Commit, t.app.Latest() })
	}
	if change.Pin != nil {
		commit, err := d.resolvePin(ctx, change.Pin.Commit, head)
		if err != nil {
			return status.ControlResult{}, err
		}
		change.Pin.Commit = commit
	}
	result, err := d.controls.Change(ctx, change)
	if s := change.Suspend; s != nil && s.Namespace != "" && latest != nil &&
		!slices.ContainsFunc(latest.Desired.Items, func(item *engine.Item) bool {
			return item.ID.Namespace == s.Namespace
		}) {
		result.Warning = "git has no object in namespace " + s.Namespace + "; check its spelling"
	}
	return result, err
}

// resolvePin returns the ID of the commit that a revision names, if that may be pinned.
func (d *Daemon) resolvePin(ctx context.Context, name, head string) (string, error) {
	revision, err := d.source.Repo.Resolve(ctx, name, head)
	if err != nil {
		return "", &object.HintedError{
			Err: err, Hint: "The commits in weir history can be pinned by ID, even while git is down.",
		}
	}
	history, _ := d.History(ctx) // without it, only what the ref has now can be pinned
	err = d.source.Repo.CheckPin(ctx, revision.Commit, head, history)
	if t := d.session.Load(); t != nil && err == nil { // what a standby lets through, the leader does not apply
		err = t.app.VerifyAside(ctx, revision.Commit)
	}
	if err != nil {
		return "", fmt.Errorf("cannot pin %s: %w", name, err)
	}
	return revision.Commit, nil
}

// History is the leader's even if it cannot be stored or read.
func (d *Daemon) History(ctx context.Context) (status.History, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	stored, err := ledger.History(d.source.Client, d.source.Owner).Read(ctx)
	if t := d.session.Load(); t != nil && err == nil {
		return t.app.History().WithControlsOf(stored), nil
	} else if t != nil {
		return t.app.History(), nil
	}
	return stored, err
}

// Explain tells all that is known of one object.
func (d *Daemon) Explain(ctx context.Context, pattern object.Pattern) (status.Explanation, error) {
	t, latest, err := d.lastPass(ctx)
	if err != nil {
		return status.Explanation{}, err
	}
	e, err := t.app.Explain(ctx, latest, pattern)
	err = t.explainRelease(&e, pattern, err)
	return e, err
}

// Doctor checks what the daemon depends on, with the daemon's own credentials.
func (d *Daemon) Doctor(ctx context.Context) []status.Check {
	if t := d.session.Load(); t != nil {
		return append(d.source.Doctor(ctx, t.watches()), t.automation.Checks(ctx)...)
	}
	return d.source.Doctor(ctx, nil)
}

// RequestFetch asks for a fetch, and does not wait for it.
func (d *Daemon) RequestFetch() {
	if t := d.session.Load(); t != nil {
		t.fetcher.requestFetch()
	}
}

// Rescan asks for a scan of an image's repository, and does not wait for it.
func (d *Daemon) Rescan(repository string) {
	if t := d.session.Load(); t != nil {
		select {
		case t.pushed <- repository:
		default: // the next round finds it
		}
	}
}

// View gives the last pass, which may be nil, and what scans images.
func (d *Daemon) View(ctx context.Context) (*engine.Result, *update.Runner, error) {
	t, err := d.currentSession(ctx)
	if err != nil {
		return nil, nil, err
	}
	return t.app.Latest(), t.updates, nil
}

// Controls are those in force, as last read.
func (d *Daemon) Controls() status.Controls { return d.controls.Known() }

// SecretPaths are the fields of an object that were filled from a secret when it was last applied.
func (d *Daemon) SecretPaths(id object.ID) []object.Path {
	if t := d.session.Load(); t != nil {
		return t.app.SecretPaths(id)
	}
	return nil
}
