package engine

import (
	"context"
	"crypto/rand"
	"slices"
	"time"

	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// operation takes one version of an app's manifests through its phases and waves, as far as it can in one pass.
// No pass waits for a hook or a wave: the ledger has the place, and a watch brings the next pass.
type operation struct {
	run *run
	// stored is a copy of the ledger's record of the operation, or a new record. The method store writes it back.
	stored ledger.Operation
	isNew  bool
	// waves are those of the sync, or of the app's deletion. onFailure are those of the SyncFail hooks.
	waves, onFailure []wave

	// deferred are the changes whose turn has not come.
	deferred map[object.ID]*step
	// blockedBy is what the operation has stopped at.
	blockedBy blockage
	// later are the HelmReleases of the waves that have not begun, whose charts must wait too.
	later map[object.ID]outlook
	// due is when to look again with no news from a watch.
	due time.Time
}

// blocked reports whether the operation has stopped at something in this pass.
func (op *operation) blocked() bool { return op.blockedBy.why != "" }

// newOperation gives nil for an app with no hooks or waves, now or at its last sync.
func (x *run) newOperation(p plan) *operation {
	last := x.ledger.Head().Operation
	if x.desired.waves == nil && last == nil {
		return nil
	}
	op := &operation{run: x, deferred: map[object.ID]*step{}, later: map[object.ID]outlook{}}
	if x.config.Retire {
		op.waves = x.desired.wavesOf(object.Phase.Deletes)
	} else {
		op.waves = x.desired.wavesOf(object.Phase.Syncs)
		op.onFailure = x.desired.wavesOf(func(phase object.Phase) bool { return phase == object.SyncFail })
	}

	content := x.desired.Content()
	if last != nil && last.Content == content && last.Deletion == x.config.Retire {
		op.stored = *last
		return op
	}
	op.isNew = true
	op.stored = ledger.Operation{
		ID: rand.Text()[:12], Content: content, Revision: x.pass.Revision.Commit,
		NoHooks: x.pass.NoHooks, Deletion: x.config.Retire, OnDelete: x.desired.deletionHooks(),
	}
	// If the ledger has no operation to go by, hooks that it lists as applied are not run again.
	alreadyApplied := last == nil && !x.changesAnything(p)
	op.stored.Done = len(op.waves)+len(op.onFailure) == 0 || alreadyApplied
	return op
}

// changesAnything reports whether git differs from the ledger.
func (x *run) changesAnything(p plan) bool {
	differs := func(item *Item) bool {
		if item.Hook != nil && !slices.ContainsFunc(item.Hook.Phases, object.Phase.Syncs) {
			return false
		}
		entry, _ := x.ledger.Get(item.ID)
		o := x.outcomeOf(item.ID)
		return entry.Digest != item.Digest && (o.action != status.Skipped || o.behind)
	}
	justLeftGit := func(o orphan) bool { return o.entry.Hold.Reason == "" }
	return slices.ContainsFunc(x.desired.Items, differs) || slices.ContainsFunc(p.orphans, justLeftGit)
}

// store puts the operation in the ledger, which the pass saves.
func (op *operation) store() {
	head := op.run.ledger.Head()
	head.Operation = new(op.stored)
	op.run.ledger.SetHead(head)
}

// execute is applyAndPrune for an app with hooks or waves.
func (op *operation) execute(ctx context.Context, steps []*step, orphans []orphan) error {
	x := op.run
	if x.pass.DryRun {
		return x.applyAndPrune(ctx, append(steps, op.previewHooks()...), orphans)
	}
	if !op.stored.Done {
		if err := x.refreshed(); err != nil {
			return err
		}
	}
	if o, stopped := op.whyStopped(); stopped {
		return x.applyAndPrune(ctx, op.holdBack(steps, o), orphans)
	}
	if op.stored.Done {
		if op.isNew {
			op.store()
		}
		op.tidy(ctx)
		return x.applyAndPrune(ctx, x.preflight(ctx, steps), orphans)
	}

	op.excuseUnserved()
	if op.isNew {
		// The whole change is checked before any of it is made, and so before any hook runs.
		steps = x.preflight(ctx, steps)
		if x.preflightFailed {
			return x.applyAndPrune(ctx, op.holdBack(steps, notPreflighted), orphans)
		}
		op.store()
	}
	if x.pass.RetryHooks {
		op.forgetFailures()
	}
	return op.advance(ctx, op.deferChanges(steps), orphans)
}

// whyStopped gives the outcome of the changes and the hooks, if the operation can neither begin nor go on.
func (op *operation) whyStopped() (outcome, bool) {
	x := op.run
	suspension := x.pass.Guard.Forbids(object.ID{})
	switch {
	case suspension != "":
		return outcome{action: status.Skipped, detail: suspension, behind: true, noRequest: true}, true
	case x.pass.Wait != "":
		return outcome{action: status.Waiting, detail: x.pass.Wait, noRequest: true}, true
	case len(x.pass.Render.Failed) > 0:
		detail := "waits for " + enumerate(x.pass.Render.Failed) +
			", which failed to render, and may have a hook or an earlier wave"
		return outcome{action: status.Waiting, detail: detail, outlook: doomed, noRequest: true}, true
	}
	return outcome{}, false
}

// holdBack gives one outcome to the changes, and to the hooks that have yet to end. It returns the other steps.
func (op *operation) holdBack(steps []*step, o outcome) []*step {
	for _, w := range op.ahead() {
		for _, id := range w.members {
			if item := op.run.desired.Get(id); op.mustRun(item, w.Phase) {
				op.run.set(id, o)
			}
			if id.IsRelease() {
				op.later[id] = o.outlook
			}
		}
	}
	return slices.DeleteFunc(steps, func(s *step) bool {
		if s.why == changed {
			op.run.set(s.ID, o)
		}
		return s.why == changed
	})
}

// ahead are the waves that are not over, the present one first.
func (op *operation) ahead() []wave {
	if op.stored.Done {
		return nil
	}
	return op.waves[min(op.stored.Passed, len(op.waves)):]
}

// afterThis are the waves that have not begun.
func (op *operation) afterThis() []wave {
	ahead := op.ahead()
	return ahead[min(1, len(ahead)):]
}

// notItsTurn stands in for the outcome of a deferred object, until it is known what the operation waits for.
var notItsTurn = outcome{
	action: status.Waiting, reason: earlierWave, detail: "waits for an earlier wave", noRequest: true,
}

// excuseUnserved has each object of a later wave wait, and not fail, if its only fault is that the server lacks its
// kind. An earlier wave may bring that.
func (op *operation) excuseUnserved() {
	for _, w := range op.afterThis() {
		for _, id := range w.members {
			if item := op.run.desired.Get(id); item.unserved && len(item.Faults) == 1 {
				op.run.set(id, notItsTurn)
			}
		}
	}
}

// deferChanges keeps back the changes to objects of the waves that are not over, and returns the other steps.
func (op *operation) deferChanges(steps []*step) []*step {
	ahead := map[object.ID]bool{}
	for _, w := range op.ahead() {
		for _, id := range w.members {
			ahead[id] = true
		}
	}
	return slices.DeleteFunc(steps, func(s *step) bool {
		defers := s.why == changed && ahead[s.ID]
		if defers {
			op.deferred[s.ID] = s
			op.run.set(s.ID, notItsTurn)
		}
		return defers
	})
}

// advance makes the repairs, and goes through the waves for as long as each is over at once. Pruning comes before the
// hooks that are for afterwards.
func (op *operation) advance(ctx context.Context, repairs []*step, orphans []orphan) error {
	x := op.run
	op.blockedBy = op.awaitOvertaken(ctx)
	awaitsOldHook := op.blocked()
	beforePruning := func(phase object.Phase) bool { return phase != object.PostSync && phase != object.PostDelete }
	err := x.applySteps(ctx, repairs)
	if err == nil {
		err = op.applyWaves(ctx, beforePruning)
	}
	if err != nil {
		return err
	}

	op.explainWaits()
	delaysPruning := func(w wave) bool { return beforePruning(w.Phase) && op.hasWork(w) }
	if awaitsOldHook || slices.ContainsFunc(op.ahead(), delaysPruning) {
		x.pruning.waits = op.describeWait()
	}
	if err := x.pruneUnlessSlow(ctx, orphans); err != nil {
		return err
	}
	if op.stored.Deletion && !op.blocked() {
		op.blockedBy = op.awaitDeletions(orphans)
	}
	if err := op.applyWaves(ctx, func(object.Phase) bool { return true }); err != nil {
		return err
	}
	op.explainWaits()
	err = op.conclude(ctx)
	op.tidy(ctx)
	return err
}

// applyWaves goes on until a wave is not over, or is of a phase that is not wanted yet.
func (op *operation) applyWaves(ctx context.Context, wanted func(object.Phase) bool) error {
	x := op.run
	for !op.blocked() && len(op.ahead()) > 0 && wanted(op.ahead()[0].Phase) {
		w := op.ahead()[0]
		if err := op.applyWave(ctx, w); err != nil {
			return err
		}
		// The health of the last wave with any work matters only to the hooks for a failure.
		needsHealth := len(op.onFailure) > 0 || slices.ContainsFunc(op.afterThis(), op.hasWork)
		op.blockedBy = op.blockageIn(ctx, w, needsHealth)
		if op.blocked() {
			return nil
		}
		op.stored.Passed++
		op.store()

		if next := op.ahead(); len(next) > 0 && x.desired.unserved {
			x.reconciler.resolveAgain(x.desired)
			op.blockedBy = waitFor(w.members[0], "may have brought new kinds")
		}
	}
	return nil
}

// applyWave applies a wave's changes, and starts those of its hooks that have not been.
func (op *operation) applyWave(ctx context.Context, w wave) error {
	x := op.run
	var steps []*step
	for _, id := range w.members {
		if s := op.deferred[id]; s != nil {
			steps = append(steps, s)
			delete(op.deferred, id)
		} else if s := op.nextStepOf(ctx, x.desired.Get(id), w.Phase); s != nil {
			steps = append(steps, s)
		}
	}
	err := x.applySteps(ctx, x.admit(x.withoutBusy(steps)))
	for _, s := range steps {
		if s.hook != nil && err == nil {
			op.noteStarted(ctx, s)
		}
	}
	return err
}

// hasWork reports whether a wave has anything to apply or to run, or that is still running.
func (op *operation) hasWork(w wave) bool {
	return slices.ContainsFunc(w.members, func(id object.ID) bool {
		if item := op.run.desired.Get(id); item.Hook != nil {
			return op.mustRun(item, w.Phase)
		}
		o := op.run.outcomeOf(id)
		return o.reason == earlierWave || !o.settled() && op.ahead()[0].Place != w.Place
	})
}

// conclude ends the operation if its last wave is over, and else runs the hooks for a failure once there has been one.
func (op *operation) conclude(ctx context.Context) error {
	if len(op.ahead()) == 0 {
		op.stored.Done = true
		op.store()
		if op.stored.Deletion {
			op.leaveHooksToPrune()
		}
		return nil
	}
	if op.blockedBy.fails && !op.stored.Failed {
		op.stored.Failed = true
		op.store()
	}
	if !op.stored.Failed {
		return nil
	}
	for _, w := range op.onFailure {
		if err := op.applyWave(ctx, w); err != nil || op.blockageIn(ctx, w, false).why != "" {
			return err
		}
	}
	return nil
}
