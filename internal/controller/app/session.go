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
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/status"
)

// Session is one period of being a source's only writer. Nothing learnt of the cluster outlives it, since another
// writer may come next.
type Session struct {
	Engine *engine.Reconciler
	// Releases is nil unless the session runs Helm releases.
	Releases *helm.Controller

	spec     *Spec
	controls *Controls
	lease    *kube.Lease
	journal  *journal
	verifier verifier
	// leaseChecks has, by program, whether a controller of Flux v2 was found to run. Only a pass uses it.
	leaseChecks map[string]leaseCheck
	latest      atomic.Pointer[engine.Result]
	current     atomic.Pointer[status.Revision]
	opening     atomic.Pointer[opening]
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
	session := &Session{
		Engine: reconciler, spec: s, controls: controls, lease: lease, journal: openJournal(ctx, s),
		leaseChecks: map[string]leaseCheck{},
	}
	session.current.Store(new(session.lastBegun()))
	return session, nil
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
func (s *Session) Latest() *engine.Result { return s.latest.Load() }

// History is the source's history, with what could not yet be stored.
func (s *Session) History() status.History { return s.journal.history() }

// Controls are those in force.
func (s *Session) Controls() status.Controls { return s.controls.Known() }

// Leads reports whether the Lease is still held.
func (s *Session) Leads() bool { return s.guard().Leads() }

// Forbids gives the reason not to write an object, or with the zero ID, anything.
func (s *Session) Forbids(id object.ID) string { return s.guard().Forbids(id) }

// guard returns the guard of a write that applies no commit.
func (s *Session) guard() guard { return guard{controls: s.controls, lease: s.lease} }

// SecretPaths are the fields of an object that were filled from a secret when it was last applied.
func (s *Session) SecretPaths(id object.ID) []object.Path {
	entry, _ := s.Engine.Ledger().Get(id)
	return entry.SecretPaths()
}

// Note adds a record, which the next pass stores. It must not overlap with a pass.
func (s *Session) Note(record status.Record) {
	s.journal.note(func(h status.History) status.History { return h.With(record) })
}

// NoteLate is Note for a record of an earlier session.
func (s *Session) NoteLate(record status.Record) {
	s.journal.note(func(h status.History) status.History { return h.WithLate(record) })
}

// NoteStage ends the record of a release, which the next pass stores. It must not overlap with a pass.
func (s *Session) NoteStage(commit string, stage status.Stage, problems []object.Problem) {
	s.journal.note(func(h status.History) status.History { return h.WithStage(commit, stage, problems) })
}

// RestoreState writes again, from memory, the Secrets of the ledger and the history that have been deleted, and
// returns them. A suspension does not stop it. It must not overlap with a pass.
func (s *Session) RestoreState(ctx context.Context) ([]object.ID, error) {
	secrets, errLedger := s.Engine.Ledger().Restore(ctx, s.spec.State)
	restored, errHistory := s.journal.restore(ctx)
	if restored {
		secrets = append(secrets, s.journal.stored.Ref().ID())
	}
	return secrets, cmp.Or(errLedger, errHistory)
}

// LostControls warns if the history shows controls whose Secret is gone. weir never deletes it, not even on a resume.
func (s *Session) LostControls(app string) (object.Problem, bool) {
	records := s.History().Records
	last := slices.IndexFunc(records, func(r status.Record) bool { return r.Kind == status.ControlRecord })
	if last < 0 || s.controls.found.Load() {
		return object.Problem{}, false
	}
	return object.Problem{
		Severity: object.Warning, ID: s.controls.stored.Ref().ID().String(),
		Message: "was deleted while no daemon could keep it, so any suspension or pin has ended; " +
			"the last change was: " + records[last].Detail,
		Hint: "Suspend or pin again if that is still needed. Otherwise clear this warning with: " +
			status.ResumeCommand(app),
	}, true
}

// NoteUpdate records a commit of weir's, as far as it has come. It must not overlap with a pass.
func (s *Session) NoteUpdate(ctx context.Context, report status.ImageUpdate) {
	s.journal.note(func(h status.History) status.History { return h.WithUpdate(report) })
	s.store(ctx, s.guard(), nil, new(status.Sync)) // After a failure, the next pass tries again and reports it.
}

func (s *Session) pass(rendering *Rendering, observer status.Observer) engine.Pass {
	return engine.Pass{
		Render: &rendering.Result, Origin: rendering.Origin, Revision: rendering.Revision, Secrets: rendering.Secrets,
		Observer: observer, Wait: rendering.Wait,
		NoHooks:  rendering.Pin.Commit != "" && !rendering.Pin.Hooks && !s.spec.Retire,
		Siblings: s.spec.siblingsOf(rendering), RenderAt: s.spec.renderAt(rendering),
	}
}

// Sync makes one pass over a rendering, and records it.
func (s *Session) Sync(
	ctx context.Context, rendering *Rendering, options Options, observer status.Observer,
) (*engine.Result, error) {
	guard := guard{controls: s.controls, lease: s.lease, rendering: rendering, outdated: s.Outdated}
	if s.Outdated(rendering) {
		return nil, ErrOutdated
	}
	pass := s.pass(rendering, observer)
	pass.Retry, pass.Reapply, pass.Reclaim, pass.Guard = options.Retry, options.Reapply, options.Reclaim, guard
	pass.Full, pass.Asked, pass.Newer = options.Full, options.Asked, options.Newer
	pass.RetryHooks = options.RetryHooks
	result, err := s.Engine.Run(ctx, pass)
	suspended := guard.Forbids(object.ID{}) != ""
	// A commit that waits has not begun, and so must still pass the gate, unless it turns out to change nothing.
	begun := rendering.Wait == "" || err == nil && result.Whole && len(result.Held) == 0 && !rendering.StandsIn
	if (err == nil || errors.Is(err, engine.ErrSuperseded)) && !suspended && begun {
		s.current.Store(&rendering.Revision)
	}
	if err != nil {
		return nil, err
	}
	result.Problems = append(result.Problems, s.warnOfMissingControllers(ctx, result.Desired)...)
	if guard.Leads() && !suspended {
		s.noteDrift(s.Latest(), result)
	}
	switch changed := len(result.Changes) > 0; {
	case !guard.Leads():
		s.interrupt(ctx, result, options.By)
	case !begun && changed:
		repair := status.NewRecord(status.RepairRecord, "", result.Sync)
		repair.Revision = s.Current()
		s.Note(repair)
	case begun && (!suspended || changed):
		s.journal.noteSync(ctx, result, options.By, options.Quiet)
	}
	if s.store(ctx, guard, options.Newer, &result.Sync) {
		result.Retry = true
	}
	s.latest.Store(result)
	return result, nil
}

// interrupt fails a pass that has lost the Lease, and keeps its record, which only a holder of the Lease may store.
func (s *Session) interrupt(ctx context.Context, result *engine.Result, by string) {
	result.Problems = slices.Insert(result.Problems, 0, object.Problem{
		Severity: object.Error, Message: "the sync was cut short, since the Lease was lost",
		Hint: "The next leader goes on with it.",
	})
	history := s.History()
	if len(result.Changes) == 0 && history.Synced.Commit == result.Revision.Commit {
		return
	}
	record := status.NewRecord(status.SyncRecord, by, result.Sync)
	move := s.journal.arrive(history, result, true)
	move.describe(ctx, s.spec, &record)
	s.interrupted.CompareAndSwap(nil, &record)
}

// Interrupted gives the record of the sync during which the Lease was lost, or nil.
func (s *Session) Interrupted() *status.Record { return s.interrupted.Load() }

// Diff is the pass that Sync would make with no control in its way, run dry.
func (s *Session) Diff(ctx context.Context, rendering *Rendering, observer status.Observer) (*engine.Result, error) {
	pass := s.pass(rendering, observer)
	pass.DryRun, pass.Reclaim, pass.Guard = true, true, engine.Unguarded{}
	return s.Engine.Run(ctx, pass)
}

// Preview is Diff for a session that goes on syncing, with what the charts would change. It must not overlap with a pass.
func (s *Session) Preview(ctx context.Context, rendering *Rendering) (status.Sync, error) {
	ignore := func(status.Event) {}
	result, err := s.Engine.Preview(ctx, s.pass(rendering, ignore))
	if err != nil {
		return status.Sync{}, err
	}
	return s.withReleases(ctx, result, rendering, ignore), context.Cause(ctx)
}

// Prune makes the held deletions that a person has confirmed.
func (s *Session) Prune(
	ctx context.Context, confirmed []status.Confirmation, observer status.Observer,
) (status.Sync, error) {
	guard := s.guard()
	report, err := s.Engine.Confirm(ctx, confirmed, guard, observer)
	if err == nil && len(report.Changes) > 0 {
		s.Note(status.NewRecord(status.PruneRecord, status.AskedBy(ctx, ""), report))
		s.store(ctx, guard, nil, &report)
	}
	return report, err
}

// store writes the history. A failure costs only the history, so it is a warning. It reports whether that may soon pass.
// The write gets a short grace once ctx has ended, or newer is closed because another commit is waiting.
func (s *Session) store(ctx context.Context, guard guard, newer <-chan struct{}, report *status.Sync) (retry bool) {
	const timeout, grace = 10 * time.Second, 3 * time.Second
	if !s.spec.Owner.Named() || guard.Forbids(object.ID{}) != "" {
		return false
	}
	storing, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
	defer cancel()
	go func() {
		select {
		case <-ctx.Done():
		case <-newer:
		case <-storing.Done():
		}
		pace.Sleep(storing, grace)
		cancel()
	}()

	err := s.journal.store(storing)
	if err == nil {
		return false
	}
	report.Problems = append(report.Problems, object.Problem{
		Severity: object.Warning, Message: err.Error(), Hint: kube.Hint(err),
	})
	return storing.Err() != nil || kube.Undecided(err)
}
