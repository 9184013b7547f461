package engine

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// pruning is the state of a pass's prune. Only the pass's own goroutine writes it, while no deletion runs.
type pruning struct {
	// orphans are all that have left git, or those that a person has confirmed.
	orphans []orphan
	// early are the HelmReleases among them that belong in releaseStage.
	early map[object.ID]bool
	// draining and queued are set if a deletion waits for pods to shut down, or for a finalizer.
	draining, queued bool
	// waits is why the app's operation is not ready for any deletion, or "".
	waits string
	// due is when to look again at the holds that may end with no news from a watch.
	due time.Time
	// giveWay and cancel are set if the prune may be cut short for newer work.
	giveWay <-chan struct{}
	cancel  context.CancelCauseFunc
}

// prune holds or deletes each orphan.
func (x *run) prune(ctx context.Context, orphans []orphan) {
	doubts := x.doubts()
	x.reconciler.moves.track(orphans, doubts.unapplied)
	if len(orphans) == 0 {
		return
	}
	for i, o := range orphans {
		if o.gone() && x.wasWaiting(o.entry) {
			orphans[i].known = x.known(o.id) // This pass may have restored it.
		}
	}
	orphans = x.claim(ctx, orphans)
	x.pruning.orphans = slices.Clone(orphans)
	x.doubtOrphans(ctx, doubts, orphans)
	successors := x.successors(ctx)
	orphans = slices.DeleteFunc(orphans, func(o orphan) bool {
		verdict, decided := x.judge(o, doubts)
		verdict, decided = x.judgeMove(ctx, o, successors, verdict, decided)
		if decided {
			x.hold(o, verdict)
		}
		return decided
	})
	orphans = slices.DeleteFunc(x.limit(orphans), func(o orphan) bool {
		m, found := x.memory.recall(o.id)
		stands := found && m.stillValid(inputsOf("", o.state), x.pass.Retry, time.Now())
		if stands {
			x.set(o.id, m.outcome)
		}
		return stands
	})
	if len(orphans) == 0 {
		return
	}
	if err := x.refreshed(); err != nil || ctx.Err() != nil || x.breaker.tripped() != nil {
		x.postpone(orphans, err)
		return
	}
	x.deleteAll(ctx, orphans, func(orphan) bool { return false })
}

// gone reports whether the watches show that the object has been deleted, or is no longer the source's.
func (o orphan) gone() bool { return o.seen && o.state.Gone }

// limit holds all the deletions if there are too many. One that an earlier pass let through is not counted again.
func (x *run) limit(orphans []orphan) []orphan {
	deletes := func(o orphan) bool { return !o.entry.Keep && !o.gone() && !o.entry.Hold.Reason.Decided() }
	if x.config.Abandon {
		return orphans
	}
	n := 0
	for _, o := range orphans {
		if deletes(o) {
			n++
		}
	}
	if n <= x.config.PruneLimit {
		return orphans
	}
	verdict := held(ledger.OverLimit,
		fmt.Sprintf("%d objects would have gone at once, and --prune-limit is %d", n, x.config.PruneLimit))
	return slices.DeleteFunc(orphans, func(o orphan) bool {
		if deletes(o) {
			x.hold(o, verdict)
		}
		return deletes(o)
	})
}

func (x *run) postpone(orphans []orphan, err error) {
	if err != nil {
		x.fail(err)
	}
	for _, o := range orphans {
		x.set(o.id, outcome{action: untried})
	}
}

// hold records a verdict. Every hold is stored, so that weir prune can show it with no daemon.
func (x *run) hold(o orphan, verdict outcome) {
	x.set(o.id, verdict)
	x.storeHold(o.id, verdict)
}

func (x *run) storeHold(id object.ID, verdict outcome) {
	if verdict.action == status.Held && x.pass.Guard.Forbids(object.ID{}) == "" {
		x.edit(id, func(e *ledger.Entry) { e.Hold = ledger.Hold{Reason: verdict.hold, Detail: verdict.detail} })
	}
}
