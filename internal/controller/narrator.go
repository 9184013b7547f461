package controller

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/status"
)

// narrator tells the caller of a sync how that goes, and keeps the changes for its report. An app may make a pass before
// the sync can ask it for one, and more afterwards, so it listens to all passes.
type narrator struct {
	audience *audience
	listener *listener
	covers   func(app string) bool

	mu       sync.Mutex
	observer status.Observer
	step     status.Step
	changes  map[string][]status.Change
}

func newNarrator(a *audience, covers func(string) bool, observer status.Observer) *narrator {
	return &narrator{audience: a, listener: a.join(), covers: covers, observer: observer, changes: map[string][]status.Change{}}
}

// run repeats the current step until ctx ends, so that the caller knows that the daemon is alive.
func (n *narrator) run(ctx context.Context) {
	const every = 100 * time.Millisecond
	for pace.Sleep(ctx, every) {
		n.mu.Lock()
		n.flush()
		n.observer(status.Event{Step: new(n.step)})
		n.mu.Unlock()
	}
}

// flush passes on the changes that have been made. The caller holds mu.
func (n *narrator) flush() {
	for _, heard := range n.audience.take(n.listener) {
		if !n.covers(heard.app) {
			continue
		}
		heard.Change.App = heard.app
		n.observer(status.Event{Change: &heard.Change})
		if heard.Action.Changes() {
			n.changes[heard.app] = append(n.changes[heard.app], heard.Change)
		}
	}
}

// pass forwards an event, after the changes that came before it. It drops a change, since the listener gets that too.
func (n *narrator) pass(event status.Event) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.flush()
	if event.Change == nil {
		n.observer(event)
	}
}

// relay forwards the events of another replica, which keeps their changes for its own part of the report.
func (n *narrator) relay(events []status.Event) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, event := range events {
		n.observer(event)
	}
}

// currentStep returns the step, after it has forwarded the changes so far.
func (n *narrator) currentStep() status.Step {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.flush()
	return n.step
}

func (n *narrator) setStep(step status.Step) {
	n.mu.Lock()
	defer n.mu.Unlock()
	step.Since = time.Now()
	if step.Name == n.step.Name {
		step.Since = n.step.Since
	}
	n.step = step
}

// stop stops listening, and gives the changes of each app.
func (n *narrator) stop() map[string][]status.Change {
	n.audience.leave(n.listener)
	n.mu.Lock()
	defer n.mu.Unlock()
	n.flush()
	return n.changes
}

// conclude stops listening, and joins the last reports of the apps that still run with all the changes that were made.
func (n *narrator) conclude(report status.Sync, last map[string]status.Sync) status.Sync {
	changes := n.stop()
	for _, name := range slices.Sorted(maps.Keys(last)) {
		report.Join(name, last[name].WithChanges(changes[name]))
	}

	revision := report.Revision // An app that has gone has none to disagree with.
	for _, name := range slices.Sorted(maps.Keys(changes)) {
		if _, runs := last[name]; !runs {
			report.Join(name, status.NewSync().WithChanges(changes[name]))
		}
	}
	report.Revision = revision
	return report
}
