package app

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/helm"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// Session is a spell of being a source's only writer. Nothing learnt of the
// cluster outlives it, since another writer may come next.
type Session struct {
	Engine *engine.Reconciler
	// Releases is nil unless the session runs Helm releases.
	Releases *helm.Controller

	spec       *Spec
	controls   *Controls
	lease      *kube.Lease
	journal    *journal
	verifier   verifier
	attendance attendance
	latest     atomic.Pointer[engine.Result]
	current    atomic.Pointer[status.Revision]
	opening    atomic.Pointer[opening]
	// interrupted is the sync during which the Lease was lost, if there was one.
	interrupted atomic.Pointer[status.Record]
}

// OpenSession reads the source's state. The lease is nil if nothing that needs one will be written.
func (s *Spec) OpenSession(ctx context.Context, lease *kube.Lease, controls *Controls) (*Session, error) {
	reconciler, err := engine.Open(ctx, engine.Clients{Target: s.Client, State: s.State, Live: s.Live}, s.Config)
	if err != nil {
		return nil, err
	}
	if !s.Fresh { // Each pass reads them again before it writes.
		err = controls.Refresh(ctx)
	}
	if err != nil {
		reconciler.Close()
		return nil, err
	}
	t := &Session{
		Engine: reconciler, spec: s, controls: controls, lease: lease, journal: openJournal(ctx, s), attendance: attendance{},
	}
	t.current.Store(new(t.lastBegun()))
	return t, nil
}

// Options vary one pass.
type Options struct {
	Retry   engine.Retry
	Reapply bool
	Reclaim bool
	// RetryHooks runs again those that have failed.
	RetryHooks bool
	// By is who asked for it.
	By string
	// Quiet keeps a commit that changes nothing for the app out of its history.
	Quiet bool
	// Full, Asked and Newer are those of engine.Pass.
	Full, Asked bool
	Newer       <-chan struct{}
}

// Latest is the result of the last pass, or nil.
func (t *Session) Latest() *engine.Result { return t.latest.Load() }

// History is the source's history, with what could not yet be stored.
func (t *Session) History() status.History { return t.journal.history() }

// Controls are those in force.
func (t *Session) Controls() status.Controls { return t.controls.Known() }

// Leads reports whether the Lease is still held.
func (t *Session) Leads() bool { return guard{lease: t.lease}.Leads() }

// Forbids gives the reason not to write an object, or with the zero ID, anything.
func (t *Session) Forbids(id object.ID) string {
	return guard{controls: t.controls, lease: t.lease}.Forbids(id)
}

// SecretPaths are the fields of an object that were filled from a secret when it was last applied.
func (t *Session) SecretPaths(id object.ID) []object.Path {
	entry, _ := t.Engine.Ledger().Get(id)
	return entry.SecretPaths()
}

// Note adds a record, which the next pass stores. It must not overlap with a pass.
func (t *Session) Note(record status.Record) {
	t.journal.note(func(h status.History) status.History { return h.With(record) })
}

// NoteLate is Note for a record of an earlier session.
func (t *Session) NoteLate(record status.Record) {
	t.journal.note(func(h status.History) status.History { return h.WithLate(record) })
}

// NoteStage ends the record of a release, which the next pass stores. It must not overlap with a pass.
func (t *Session) NoteStage(commit string, stage status.Stage, problems []object.Problem) {
	t.journal.note(func(h status.History) status.History { return h.WithStage(commit, stage, problems) })
}

// RestoreState writes again, from memory, the Secrets of the ledger and the history that have been deleted, and
// returns them. A suspension does not stop it. It must not overlap with a pass.
func (t *Session) RestoreState(ctx context.Context) ([]object.ID, error) {
	secrets, errLedger := t.Engine.Ledger().Restore(ctx, t.spec.State)
	restored, errHistory := t.journal.restore(ctx)
	if restored {
		secrets = append(secrets, t.journal.stored.Ref().ID())
	}
	return secrets, cmp.Or(errLedger, errHistory)
}

// LostControls warns if the history shows controls whose Secret is gone. weir never deletes it, not even on a resume.
func (t *Session) LostControls(app string) (object.Problem, bool) {
	records := t.History().Records
	last := slices.IndexFunc(records, func(r status.Record) bool { return r.Kind == status.ControlRecord })
	if last < 0 || t.controls.found.Load() {
		return object.Problem{}, false
	}
	return object.Problem{
		Severity: object.Warning, ID: t.controls.stored.Ref().ID().String(),
		Message: "was deleted while no daemon could keep it, so any suspension or pin has ended; the last change was: " + records[last].Detail,
		Hint:    "Suspend or pin again if that is still needed. Otherwise clear this warning with: " + status.ResumeCommand(app),
	}, true
}

// NoteUpdate records a commit of weir's, as far as it has come. It must not overlap with a pass.
func (t *Session) NoteUpdate(ctx context.Context, report status.ImageUpdate) {
	t.journal.note(func(h status.History) status.History { return h.WithUpdate(report) })
	t.store(ctx, guard{controls: t.controls, lease: t.lease}, new(status.Sync)) // the next pass tries again, and reports it
}

func (t *Session) pass(rendering *Rendering, observer status.Observer) engine.Pass {
	return engine.Pass{
		Render: &rendering.Result, Origin: rendering.Origin, Revision: rendering.Revision, Secrets: rendering.Secrets,
		Observer: observer, Wait: rendering.Wait,
		NoHooks:  rendering.Pin.Commit != "" && !rendering.Pin.Hooks && !t.spec.Retire,
		Siblings: t.spec.siblingsOf(rendering), RenderAt: t.spec.renderAt(rendering),
	}
}

// Sync makes one pass over a rendering, and records it.
func (t *Session) Sync(
	ctx context.Context, rendering *Rendering, options Options, observer status.Observer,
) (*engine.Result, error) {
	guard := guard{t.controls, t.lease, rendering, t.Outdated}
	if t.Outdated(rendering) {
		return nil, ErrOutdated
	}
	pass := t.pass(rendering, observer)
	pass.Retry, pass.Reapply, pass.Reclaim, pass.Guard = options.Retry, options.Reapply, options.Reclaim, guard
	pass.Full, pass.Asked, pass.Newer = options.Full, options.Asked, options.Newer
	pass.RetryHooks = options.RetryHooks
	result, err := t.Engine.Run(ctx, pass)
	suspended := guard.Forbids(object.ID{}) != ""
	// A commit that waits has not begun, and so must still pass the gate, unless it turns out to change nothing.
	begun := rendering.Wait == "" || err == nil && result.Whole && len(result.Held) == 0 && !rendering.StandsIn
	if (err == nil || errors.Is(err, engine.ErrSuperseded)) && !suspended && begun {
		t.current.Store(&rendering.Revision)
	}
	if err != nil {
		return nil, err
	}
	result.Problems = append(result.Problems, t.unattended(ctx, result.Desired)...)
	if guard.Leads() && !suspended {
		t.noteDrift(t.Latest(), result)
	}
	switch changed := len(result.Changes) > 0; {
	case !guard.Leads():
		t.interrupt(ctx, result, options.By)
	case !begun && changed:
		repair := status.NewRecord(status.RepairRecord, "", result.Sync)
		repair.Revision = t.Current()
		t.Note(repair)
	case begun && (!suspended || changed):
		t.journal.noteSync(ctx, result, options.By, options.Quiet)
	}
	t.store(ctx, guard, &result.Sync)
	t.latest.Store(result)
	return result, nil
}

// interrupt fails a pass that has lost the Lease, and keeps its record, which only a holder of the Lease may store.
func (t *Session) interrupt(ctx context.Context, result *engine.Result, by string) {
	result.Problems = slices.Insert(result.Problems, 0, object.Problem{
		Severity: object.Error, Message: "the sync was cut short, since the Lease was lost",
		Hint: "The next leader goes on with it.",
	})
	history := t.History()
	if len(result.Changes) == 0 && history.Synced.Commit == result.Revision.Commit {
		return
	}
	record := status.NewRecord(status.SyncRecord, by, result.Sync)
	t.journal.arrive(history, result, true).describe(ctx, t.spec, &record)
	t.interrupted.CompareAndSwap(nil, &record)
}

// Interrupted gives the record of the sync during which the Lease was lost, or nil.
func (t *Session) Interrupted() *status.Record { return t.interrupted.Load() }

// Diff is the pass that Sync would make with no control in its way, run dry.
func (t *Session) Diff(ctx context.Context, rendering *Rendering, observer status.Observer) (*engine.Result, error) {
	pass := t.pass(rendering, observer)
	pass.DryRun, pass.Reclaim, pass.Guard = true, true, engine.Unguarded{}
	return t.Engine.Run(ctx, pass)
}

// Preview is Diff for a session that goes on syncing, with what the charts would change. It must not overlap with a pass.
func (t *Session) Preview(ctx context.Context, rendering *Rendering) (status.Sync, error) {
	ignore := func(status.Event) {}
	result, err := t.Engine.Preview(ctx, t.pass(rendering, ignore))
	if err != nil {
		return status.Sync{}, err
	}
	return t.withReleases(ctx, result, rendering, ignore), context.Cause(ctx)
}

// Prune makes the held deletions that a person has confirmed.
func (t *Session) Prune(
	ctx context.Context, confirmed []status.Confirmation, observer status.Observer,
) (status.Sync, error) {
	guard := guard{controls: t.controls, lease: t.lease}
	report, err := t.Engine.Confirm(ctx, confirmed, guard, observer)
	if err == nil && len(report.Changes) > 0 {
		t.journal.note(func(h status.History) status.History {
			return h.With(status.NewRecord(status.PruneRecord, status.AskedBy(ctx, ""), report))
		})
		t.store(ctx, guard, &report)
	}
	return report, err
}

// store writes the history. A failure costs only the history, so it is a warning.
func (t *Session) store(ctx context.Context, guard guard, report *status.Sync) {
	if !t.spec.Owner.Named() || guard.Forbids(object.ID{}) != "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
	defer cancel()
	if err := t.journal.store(ctx); err != nil {
		report.Problems = append(report.Problems, object.Problem{
			Severity: object.Warning, Message: err.Error(), Hint: kube.Hint(err),
		})
	}
}

// ControlWarnings is ControlProblems for a dry run, which no control stops.
func ControlWarnings(controls status.Controls, app string) []object.Problem {
	problems := ControlProblems(controls, app)
	for i := range problems {
		problems[i].Severity = object.Warning
	}
	return problems
}

// ControlProblems says which controls keep a sync from doing what was asked. App is set if they are its own, in a fleet.
func ControlProblems(controls status.Controls, app string) []object.Problem {
	hint := "To end that: " + status.ResumeCommand(app)
	var problems []object.Problem
	for _, s := range controls.Suspensions {
		if s.Namespace == "" {
			problems = append(problems, object.Problem{
				Severity: object.Error, Message: "nothing is written: " + s.String(), Hint: hint,
			})
		} else {
			problems = append(problems, object.Problem{
				Severity: object.Warning, Message: s.String(), Hint: hint + " -n " + s.Namespace,
			})
		}
	}
	if controls.Pin.Commit != "" {
		problems = append(problems, object.Problem{
			Severity: object.Warning,
			Message:  "newer commits are not applied: " + controls.Pin.String(),
			Hint:     hint,
		})
	}
	return problems
}
