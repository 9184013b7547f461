package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// ErrSuperseded ends a pass that has left its work to the next, which should begin at once.
//
// A pass that waits for slow requests gives way to newer work. It does not cancel those requests, or a stream of
// repairs could keep them from ever ending. The next pass plans around their objects. Only a pass that began with
// no request in flight prunes and gives a result, and that result has the changes of the passes before it too.
var ErrSuperseded = errors.New("superseded by the next pass")

// carryOver is what superseded passes have left to later ones. Only the goroutine that runs passes uses it.
type carryOver struct {
	// earlier are the superseded passes that may still have a request in flight.
	earlier []supersededPass
	// busy are the objects of those requests.
	busy map[object.ID]bool
	// outcomes are those that superseded passes have reached with a request.
	outcomes map[object.ID]outcome
	// backlog has the digest of each object that was queued behind slow requests for its kind.
	backlog map[object.ID]string
	// alreadyTried are the objects that have had their try since a person last asked for a sync.
	alreadyTried map[object.ID]bool
	// restored are the repairs that superseded passes made with an old manifest.
	restored []status.Change
	// continues is set once any pass has left requests running.
	continues bool
	// cutPrunes counts the prunes that were cut short.
	cutPrunes int
}

type supersededPass struct {
	run        *run
	stragglers *stragglers
	cancel     context.CancelCauseFunc
}

func newCarryOver() *carryOver {
	return &carryOver{
		busy:         map[object.ID]bool{},
		outcomes:     map[object.ID]outcome{},
		backlog:      map[object.ID]string{},
		alreadyTried: map[object.ID]bool{},
	}
}

// giveWay is closed when newer work waits. It is nil for a pass that the next could not go on from:
// one that sends every object again, or applies only if every change passes its dry run.
func (x *run) giveWay() <-chan struct{} {
	if x.pass.Reapply || x.config.Preflight {
		return nil
	}
	return x.pass.Newer
}

// giveWayOrReplan gives a channel that is closed when newer work waits, or, in a pass that continues no other,
// when a step is blocked. What blocks it may be of a new kind, which only the next pass would watch.
func (x *run) giveWayOrReplan() (giveWay <-chan struct{}, noteBlocked, stop func()) {
	newer := x.giveWay()
	if newer == nil || x.carried.continues {
		return newer, func() {}, func() {}
	}
	either, signal := context.WithCancel(context.Background())
	go func() {
		select {
		case <-newer:
			signal()
		case <-either.Done():
		}
	}()
	return either.Done(), signal, signal
}

// add takes over from a pass that has given way.
func (c *carryOver) add(x *run, left *stragglers, cancel context.CancelCauseFunc) {
	c.earlier = append(c.earlier, supersededPass{x, left, cancel})
	c.continues = true
	slowKinds := map[object.GroupKind]bool{}
	for _, id := range left.ids {
		slowKinds[id.GroupKind] = true
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	x.superseded = true
	for id := range x.touched {
		// An object that the pass has pruned has no item. One with a dependency may have been slow only in reading that.
		item := x.desired.Get(id)
		if item != nil && slowKinds[id.GroupKind] && len(item.DependsOn) == 0 {
			c.backlog[id] = item.Digest
		}
	}
}

// collect takes in what has ended since the last pass. It must come before the plan, so that each object
// is either busy or has its outcome in the ledger and the memory.
func (c *carryOver) collect() {
	clear(c.busy)
	c.earlier = slices.DeleteFunc(c.earlier, func(p supersededPass) bool {
		select {
		case <-p.stragglers.ended:
			p.stragglers.ids = nil
		default:
		}
		p.stragglers.ids = c.take(p.run, p.stragglers.ids)
		for _, id := range p.stragglers.ids {
			c.busy[id] = true
		}
		if len(p.stragglers.ids) > 0 {
			return false
		}
		p.cancel(nil)
		return true
	})
}

// take moves a pass's new outcomes here. It returns those of the given objects that have none yet.
func (c *carryOver) take(x *run, inFlight []object.ID) []object.ID {
	x.mu.Lock()
	defer x.mu.Unlock()
	inFlight = slices.DeleteFunc(inFlight, func(id object.ID) bool { return x.concluded[id] })
	for id := range x.concluded {
		c.alreadyTried[id] = true
		if o := x.outcomes[id]; o.action != status.Unchanged || !c.outcomes[id].action.Changes() {
			c.outcomes[id] = o
		}
	}
	clear(x.concluded)
	c.restored, x.restored = append(c.restored, x.restored...), nil
	return inFlight
}

// tried reports whether a superseded pass has made the object's try, so that this one need not retry it.
func (c *carryOver) tried(id object.ID) bool { return c.alreadyTried[id] }

// stop ends the requests that are in flight, and waits for them.
func (c *carryOver) stop() {
	for _, p := range c.earlier {
		p.cancel(nil)
		<-p.stragglers.ended
	}
}

// withoutBusy leaves out the steps whose objects have a request in flight. What needs one of them waits.
func (x *run) withoutBusy(steps []*step) []*step {
	for id := range x.carried.busy {
		x.set(id, outcome{action: untried})
	}
	return slices.DeleteFunc(steps, func(s *step) bool { return x.carried.busy[s.ID] })
}

// awaitStragglers waits until the oldest requests in flight have ended, or newer work has come.
// Either calls for another plan. So does a short time, if a step waits for a dependency, which no watch may cover.
func (x *run) awaitStragglers(ctx context.Context) error {
	const lookAgain = 2 * time.Second
	var poll <-chan time.Time
	if x.blockedAny.Load() {
		poll = time.After(lookAgain)
	}
	x.carried.take(x, nil)
	select {
	case <-poll:
	case <-x.carried.earlier[0].stragglers.ended:
	case <-x.pass.Newer:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	return ErrSuperseded
}

// pruneUnlessSlow cuts the prune short if a deletion is slow while newer work waits. Deletions are not left running,
// since the newer commit may want the object. So that a slow one can end, only a few prunes in a row are cut.
func (x *run) pruneUnlessSlow(ctx context.Context, orphans []orphan) error {
	const maxCuts = 3
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	if x.carried.cutPrunes < maxCuts {
		x.pruning.giveWay, x.pruning.cancel = x.giveWay(), cancel
	}
	x.prune(ctx, orphans)
	if !errors.Is(context.Cause(ctx), ErrSuperseded) {
		return nil
	}
	x.carried.cutPrunes++
	x.carried.take(x, nil)
	return ErrSuperseded
}

// adoptChanges makes the changes of superseded passes this one's, unless it has more to say of the object.
func (x *run) adoptChanges() {
	for id, o := range x.carried.outcomes {
		if o.action.Changes() && x.outcomeOf(id).action == status.Unchanged {
			x.set(id, o)
		}
	}
	x.report.Changes = append(x.report.Changes, slices.Concat(x.carried.restored, x.restored)...)
	*x.carried = *newCarryOver()
}
