package engine

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

const (
	// inFlight keeps the server busy across 150 ms of latency, and is under the 100 streams of an HTTP/2 connection.
	inFlight = 64
	// stragglerWait is how long a tier's slowest requests may hold the next tier up.
	stragglerWait = 2 * time.Second
)

// applyAll runs the steps in order. Hooks go only after everything else that can.
func (x *run) applyAll(ctx context.Context, steps []*step) {
	if len(steps) == 0 {
		return
	}
	name := "applying"
	if x.pass.DryRun {
		name = "dry-running"
	}
	x.begin(name, len(steps))
	ctx, stop := x.breaker.arm(ctx)
	defer stop()

	var early, late []*step
	for _, s := range steps {
		if tierOf(s.ID.GroupKind) == hooks {
			late = append(late, s)
		} else {
			early = append(early, s)
		}
	}
	if blocked := x.applyUntilBlocked(ctx, early); len(late) > 0 {
		x.applyUntilBlocked(ctx, append(blocked, late...))
	}
	if err := x.breaker.tripped(); err != nil {
		x.fail(err)
	}
}

// applyUntilBlocked runs steps, and again those that had to wait, for as long as that gets anywhere. It returns the rest.
func (x *run) applyUntilBlocked(ctx context.Context, steps []*step) []*step {
	for {
		var mu sync.Mutex
		var blocked []*step
		inTiers(ctx, steps, func(s *step) tier { return tierOf(s.ID.GroupKind) }, func(s *step) {
			if o, waits := x.blocker(ctx, s); waits {
				x.set(s.ID, o)
				mu.Lock()
				defer mu.Unlock()
				blocked = append(blocked, s)
				return
			}
			x.perform(ctx, s)
		})
		if len(blocked) == 0 || ctx.Err() != nil || len(blocked) == len(steps) && !x.outlookWorsened(ctx, blocked) {
			return blocked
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

// inTiers does many things at once, but begins a tier only when the one before has ended or stalled.
// It returns only when all that it began has ended, even if ctx ends first.
func inTiers[T any](ctx context.Context, things []T, tierOf func(T) tier, do func(T)) {
	var sorted [tiers][]T
	for _, thing := range things {
		t := tierOf(thing)
		sorted[t] = append(sorted[t], thing)
	}
	slots := make(chan struct{}, inFlight)
	var all sync.WaitGroup
	defer all.Wait()
	for _, members := range slices.DeleteFunc(sorted[:], func(members []T) bool { return len(members) == 0 }) {
		var running sync.WaitGroup
		for _, thing := range members {
			slots <- struct{}{}
			if ctx.Err() != nil {
				break
			}
			running.Go(func() {
				defer func() { <-slots }()
				do(thing)
			})
		}
		ended := make(chan struct{})
		all.Go(func() {
			running.Wait()
			close(ended)
		})
		if ctx.Err() != nil {
			return
		}
		select {
		case <-ended:
		case <-time.After(stragglerWait):
		}
	}
}

func (x *run) perform(ctx context.Context, s *step) {
	if o, forbidden := x.forbidden(s); forbidden {
		x.set(s.ID, o)
		return
	}
	began := time.Now()
	o := x.apply(ctx, s)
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

func (x *run) conclude(id object.ID, o outcome, of inputs, took time.Duration, subject status.Subject) {
	news := x.pass.DryRun || x.memory.keep(id, o, of, took)
	x.mu.Lock()
	defer x.mu.Unlock()
	x.outcomes[id] = o
	if o.action.Changes() || o.action == status.Failed && news {
		change := x.change(id, o)
		change.Subject = subject
		x.pass.Observer(status.Event{Change: &change})
	}
	x.progress.Done++
	x.pass.Observer(status.Event{Step: new(x.progress)})
}

func (x *run) begin(name string, total int) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.progress = status.Step{Name: name, Since: time.Now(), Total: total}
	x.pass.Observer(status.Event{Step: new(x.progress)})
}
