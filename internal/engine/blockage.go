package engine

import (
	"context"
	"time"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/status"
)

// blockage is an object that keeps a wave from being over. The zero value is none.
type blockage struct {
	id object.ID
	obstacle
	// fails is set if it has failed in a way that is the fault of the manifests or of a hook.
	fails bool
}

// waitFor is the blockage by an object that has not failed.
func waitFor(id object.ID, why string) blockage {
	return blockage{id: id, obstacle: obstacle{why: why}}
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

// blockageBy says how one object keeps its wave from being over, or gives a blockage with no why.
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

// lookAgainIn asks for another pass within some time, for a wait whose end no watch shows.
func (op *operation) lookAgainIn(span time.Duration) {
	op.due = pace.Earliest(op.due, time.Now().Add(span))
}

func (op *operation) describeWait() string {
	if !op.blocked() {
		return notItsTurn.detail
	}
	return "waits for " + op.run.name(op.blockedBy.id) + ", which " + op.blockedBy.why
}

// explainWaits tells each object whose turn has not come what it waits for.
func (op *operation) explainWaits() {
	x := op.run
	wait := notItsTurn
	wait.detail, wait.outlook = op.describeWait(), op.blockedBy.outlook
	clear(op.later)
	for i, w := range op.ahead() {
		for _, id := range w.members {
			o := x.outcomeOf(id)
			if o.reason == earlierWave || o.action == status.Unchanged && op.mustRun(x.desired.Get(id), w.Phase) {
				x.set(id, wait)
			}
			if id.IsRelease() && i > 0 {
				op.later[id] = wait.outlook
			}
		}
	}
}
