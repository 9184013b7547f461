package engine

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// batch orders the steps that are applied together. Each batch ends before the next begins.
type batch int

const (
	ordinary batch = iota
	// changedWebhooks come before the slow steps, since a change to a webhook may be what ends their wait.
	changedWebhooks
	// slowSteps are likely to keep a request waiting, to judge by earlier passes.
	slowSteps
	// newWebhooks go only after everything else that can.
	newWebhooks
	// ownDefinition is the object that describes the app. A change to it ends the pass, and the next may need all the rest.
	ownDefinition
	batches
)

func (x *run) batchOf(s *step) batch {
	isWebhook := tierOf(s.ID.GroupKind) == webhooks
	switch {
	case x.config.StandIn != nil && s.ID == x.config.StandIn.Self:
		return ownDefinition
	case isWebhook && s.entry.UID == "":
		return newWebhooks
	case x.likelySlow(s):
		return slowSteps
	case isWebhook:
		return changedWebhooks
	}
	return ordinary
}

// likelySlow reports whether the same manifest was slow when it was last tried, or was queued behind slow ones.
func (x *run) likelySlow(s *step) bool {
	m, found := x.memory.recall(s.ID)
	if s.restores {
		m, found = x.reconciler.lastApplied.failures.recall(s.ID)
	}
	return found && m.of.digest == s.Digest && m.took >= slowRequest || x.carried.backlog[s.ID] == s.Digest
}

// applyAll runs the steps in order. It fails with ErrSuperseded if the work is left to the next pass.
func (x *run) applyAll(ctx context.Context, steps []*step) error {
	if len(steps)+len(x.carried.busy)+len(x.restorable) == 0 {
		return nil
	}
	if x.breaker.tripped() != nil {
		return nil // An earlier wave has found the server unreachable, and has reported that.
	}
	name := "applying"
	if x.pass.DryRun {
		name = "dry-running"
	}
	x.begin(name, len(steps)+len(x.carried.busy))

	// Requests end with ctx, unless the pass leaves them running.
	requests, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	unlink := context.AfterFunc(ctx, func() { cancel(context.Cause(ctx)) })
	defer unlink()
	if ctx.Err() != nil {
		cancel(context.Cause(ctx))
	}
	x.breaker.cancel = cancel
	left := x.applyBatches(requests, steps)
	if left != nil {
		x.carried.add(x, left, cancel)
		return ErrSuperseded
	}
	cancel(nil)
	if len(x.carried.busy) > 0 {
		return x.awaitStragglers(ctx)
	}
	err := x.breaker.tripped()
	if err != nil {
		x.fail(err)
	}
	return nil
}

// applyBatches returns the requests that it has left running, if it gave way.
func (x *run) applyBatches(ctx context.Context, steps []*step) *stragglers {
	var byBatch [batches][]*step
	for _, s := range slices.Concat(steps, x.restores(ctx)) {
		b := x.batchOf(s)
		byBatch[b] = append(byBatch[b], s)
	}
	due := byBatch[:]
	if len(x.carried.busy) > 0 {
		due = byBatch[:slowSteps] // More slow requests would only pile up on those of earlier passes.
	}
	var blocked []*step
	for _, members := range due {
		if len(members) == 0 {
			continue
		}
		var left *stragglers
		blocked, left = x.applyUntilBlocked(ctx, append(blocked, members...))
		if left != nil {
			return left
		}
	}
	// Now it is known which of the newest manifests have failed.
	_, left := x.applyUntilBlocked(ctx, x.restores(ctx))
	return left
}

// applyUntilBlocked runs steps, and again those that had to wait, for as long as that gets anywhere. It returns the rest.
func (x *run) applyUntilBlocked(ctx context.Context, steps []*step) ([]*step, *stragglers) {
	for {
		var mu sync.Mutex
		var blocked []*step
		giveWay, noteBlocked, stop := x.giveWayOrReplan()
		tasks := make([]task, len(steps))
		for i, s := range steps {
			tasks[i] = task{id: s.ID, tier: tierOf(s.ID.GroupKind), do: func() {
				if s.restores {
					x.restore(ctx, s)
					return
				}
				o, waits := x.blocker(ctx, s)
				if !waits {
					x.perform(ctx, s)
					return
				}
				x.set(s.ID, o)
				x.blockedAny.Store(true)
				noteBlocked()
				mu.Lock()
				defer mu.Unlock()
				blocked = append(blocked, s)
			}}
		}
		left := runTiers(ctx, x.client.ObjectSlots(), tasks, giveWay)
		stop()
		if left != nil {
			return nil, left
		}
		if len(blocked) == 0 || ctx.Err() != nil || len(blocked) == len(steps) && !x.outlookWorsened(ctx, blocked) {
			return blocked, nil
		}
		steps = blocked
	}
}

// outlookWorsened reports whether a step has just been found to wait, through others, for a failure.
func (x *run) outlookWorsened(ctx context.Context, blocked []*step) bool {
	return slices.ContainsFunc(blocked, func(s *step) bool {
		o, _ := x.blocker(ctx, s)
		return o.outlook > x.outcomeOf(s.ID).outlook
	})
}

func (x *run) perform(ctx context.Context, s *step) {
	if o, forbidden := x.forbidden(s); forbidden {
		x.set(s.ID, o)
		return
	}
	began := time.Now()
	s = s.clone() // The work keeps its state current.
	apply := x.apply
	if s.hook != nil {
		apply = x.startHook
	}
	o := apply(ctx, s)
	if o.err != nil && ctx.Err() != nil {
		return // the pass was cut short, which is no fault of the object
	}
	x.breaker.note(o.err)
	x.finish(s, o, time.Since(began))
}

// finish records a step's outcome, and tells of it if it is news.
func (x *run) finish(s *step, o outcome, took time.Duration) {
	x.conclude(s.ID, o, s.inputs(), took, status.Subject{ID: s.ID, Version: s.Version, UID: s.state.UID})
}

// conclude is finish for a step or a deletion.
func (x *run) conclude(id object.ID, o outcome, of inputs, took time.Duration, subject status.Subject) {
	news := x.pass.DryRun || x.memory.keep(id, o, of, took)
	x.mu.Lock()
	defer x.mu.Unlock()
	x.setLocked(id, o)
	x.concluded[id] = true
	if o.action.Changes() || o.action == status.Failed && news {
		change := x.change(id, o)
		change.Subject = subject
		x.pass.Observer(status.Event{Change: &change})
	}
	x.progress.Done++
	if !x.superseded {
		x.pass.Observer(status.Event{Step: new(x.progress)})
	}
}

func (x *run) begin(name string, total int) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.progress = status.Step{Name: name, Since: time.Now(), Total: total}
	x.pass.Observer(status.Event{Step: new(x.progress)})
}
