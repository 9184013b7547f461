package engine

import (
	"context"
	"crypto/rand"
	"slices"
	"time"

	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/status"
)

// operation takes one version of an app's manifests through its phases and waves, as far as it can in one pass.
// No pass waits for a hook or a wave: the ledger has the place, and a watch brings the next pass.
type operation struct {
	run *run
	// stored is a copy of the ledger's, or a new one. Store puts it there.
	stored ledger.Operation
	isNew  bool
	// waves are those of the sync, or of the app's deletion. onFailure are those of the SyncFail hooks.
	waves, onFailure []wave

	// deferred are the changes whose turn has not come.
	deferred map[object.ID]*step
	// waits is what the operation has stopped at.
	waits blockage
	// later are the HelmReleases of the waves that have not begun, whose charts must wait too.
	later map[object.ID]outlook
	// due is when to look again with no news from a watch.
	due time.Time
}

// blockage is an object that keeps a wave from being over. The zero value is none.
type blockage struct {
	id object.ID
	obstacle
	// fails is set if it has failed in a way that is the fault of the manifests or of a hook.
	fails bool
}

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
		// With no record to go by, as after an upgrade of weir, hooks that have been applied are not run again.
		Done: len(op.waves)+len(op.onFailure) == 0 || last == nil && !x.changesAnything(p),
	}
	return op
}

// changesAnything reports whether git differs from the ledger.
func (x *run) changesAnything(p plan) bool {
	differs := func(item *Item) bool {
		entry, _ := x.ledger.Get(item.ID)
		skipped := x.outcomeOf(item.ID).action == status.Skipped && !x.outcomeOf(item.ID).behind
		return entry.Digest != item.Digest && !skipped && (item.Hook == nil || item.Hook.Phases[0].Syncs())
	}
	left := func(o orphan) bool { return o.entry.Hold.Reason == "" }
	return slices.ContainsFunc(x.desired.Items, func(item *Item) bool { return !item.neverRuns() && differs(item) }) ||
		slices.ContainsFunc(p.orphans, left)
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
	if held, stopped := op.whyStopped(); stopped {
		return x.applyAndPrune(ctx, op.holdBack(steps, held), orphans)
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
		detail := "waits for " + enumerate(x.pass.Render.Failed) + ", which failed to render, and may have a hook or an earlier wave"
		return outcome{action: status.Waiting, detail: detail, outlook: doomed, noRequest: true}, true
	}
	return outcome{}, false
}

// holdBack gives one outcome to the changes, and to the hooks that have yet to end. It returns the other steps.
func (op *operation) holdBack(steps []*step, o outcome) []*step {
	for _, w := range op.ahead() {
		for _, id := range w.members {
			if item := op.run.desired.Get(id); op.runs(item, w.Phase) {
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
var notItsTurn = outcome{action: status.Waiting, detail: "waits for an earlier wave", noRequest: true, reason: earlierWave}

// excuseUnserved takes back the fault of each later object whose kind the server lacks, since an earlier wave may bring it.
func (op *operation) excuseUnserved() {
	for _, w := range op.afterThis() {
		for _, id := range w.members {
			if item := op.run.desired.Get(id); item.unserved && len(item.Faults) == 1 {
				op.run.set(id, notItsTurn)
			}
		}
	}
}

// deferChanges keeps back those of the waves that are not over, and returns the other steps.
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
	op.waits = op.awaitOvertaken(ctx)
	overtakes := op.waits.why != ""
	before := func(phase object.Phase) bool { return phase != object.PostSync && phase != object.PostDelete }
	err := x.applySteps(ctx, repairs)
	if err == nil {
		err = op.applyWaves(ctx, before)
	}
	if err != nil {
		return err
	}

	op.explainWaits()
	if overtakes || slices.ContainsFunc(op.ahead(), func(w wave) bool { return before(w.Phase) && op.hasWork(w) }) {
		x.pruning.waits = op.describeWait()
	}
	if err := x.pruneUnlessSlow(ctx, orphans); err != nil {
		return err
	}
	if op.stored.Deletion && op.waits.why == "" {
		op.waits = op.awaitDeletions(orphans)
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
	for op.waits.why == "" && len(op.ahead()) > 0 && wanted(op.ahead()[0].Phase) {
		w := op.ahead()[0]
		if err := op.applyWave(ctx, w); err != nil {
			return err
		}
		// The health of the last wave with any work matters only to the hooks for a failure.
		needsHealth := len(op.onFailure) > 0 || slices.ContainsFunc(op.afterThis(), op.hasWork)
		op.waits = op.blockageIn(ctx, w, needsHealth)
		if op.waits.why != "" {
			return nil
		}
		op.stored.Passed++
		op.store()

		if next := op.ahead(); len(next) > 0 && x.desired.unserved {
			x.reconciler.resolveAgain(x.desired)
			op.waits = blockage{id: w.members[0], obstacle: obstacle{why: "may have brought new kinds"}}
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
		} else if s := op.stepOfHook(ctx, x.desired.Get(id), w.Phase); s != nil {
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
			return op.runs(item, w.Phase)
		}
		return op.run.outcomeOf(id).reason == earlierWave || !op.run.outcomeOf(id).settled() && op.ahead()[0].Place != w.Place
	})
}

// blockageIn finds the member of a wave that is the furthest from letting it be over.
func (op *operation) blockageIn(ctx context.Context, w wave, needsHealth bool) (worst blockage) {
	for _, id := range w.members {
		b := op.blockageBy(ctx, op.run.desired.Get(id), needsHealth)
		if b.why != "" && (worst.why == "" || b.fails && !worst.fails || b.outlook > worst.outlook) {
			worst = b
		}
	}
	return worst
}

func (op *operation) blockageBy(ctx context.Context, item *Item, needsHealth bool) blockage {
	x := op.run
	b, o := blockage{id: item.ID}, x.outcomeOf(item.ID)
	switch {
	case o.action == status.Failed:
		b.obstacle, b.fails = obstacle{"failed", doomed}, !item.unserved && !noVerdict(o.err)
	case o.action == status.Waiting && o.noRequest && item.Hook != nil:
		b.obstacle = obstacle{o.detail, o.outlook}
	case !o.settled() || o.action == untried:
		b.obstacle = obstacle{"is waiting", o.outlook}
	case o.reason == pausedByAnnotation && item.Hook != nil:
		b.obstacle = obstacle{"is a hook that cannot run, since it is " + pausedLive, doomed}
	case o.skipsChange():
		b.why = "has a change that is skipped"
	case o.action != status.Skipped && item.Hook == nil && needsHealth:
		b.obstacle = op.unready(ctx, item)
		b.fails = b.outlook == doomed
	}
	return b
}

// firstReport is how long a controller gets to say something of a custom resource before a wave goes on without that.
// It is Argo CD's pause between waves.
const firstReport = 2 * time.Second

// unready says why an object that has been applied keeps the next wave waiting.
func (op *operation) unready(ctx context.Context, item *Item) obstacle {
	seen := op.run.probe(ctx, item.ID)
	switch {
	case seen.Err != nil:
		return obstacle{why: "cannot be read: " + seen.Err.Error()}
	case seen.Gone && item.Expires:
		return obstacle{}
	case seen.Gone:
		return obstacle{why: "does not exist"}
	}
	health := op.run.reconciler.Health(ctx, item.ID, seen.State)
	switch {
	case health.Condition != object.Unknown:
		return obstacleOf(health)
	case item.ID.BuiltIn() && !seen.NeverReports():
		return obstacle{why: "is not known to be healthy: " + health.Reason}
	case op.appliedWithin(item.ID, firstReport):
		return obstacle{why: "has yet to report on its health"}
	}
	return obstacle{}
}

// appliedWithin reports whether an object is that fresh, and if so has the operation look again when it no longer is.
func (op *operation) appliedWithin(id object.ID, span time.Duration) bool {
	entry, _ := op.run.ledger.Get(id)
	until := time.Unix(entry.Time+1, 0).Add(span) // The ledger has whole seconds.
	if !time.Now().Before(until) {
		return false
	}
	op.due = pace.Earliest(op.due, until)
	return true
}

func (op *operation) describeWait() string {
	if op.waits.why == "" {
		return notItsTurn.detail
	}
	return "waits for " + op.run.name(op.waits.id) + ", which " + op.waits.why
}

// explainWaits tells each object whose turn has not come what it waits for.
func (op *operation) explainWaits() {
	x := op.run
	wait := notItsTurn
	wait.detail, wait.outlook = op.describeWait(), op.waits.outlook
	clear(op.later)
	for i, w := range op.ahead() {
		for _, id := range w.members {
			o := x.outcomeOf(id)
			if o.reason == earlierWave || o.action == status.Unchanged && op.runs(x.desired.Get(id), w.Phase) {
				x.set(id, wait)
			}
			if id.IsRelease() && i > 0 {
				op.later[id] = wait.outlook
			}
		}
	}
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
	if op.waits.fails && !op.stored.Failed {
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
