package engine

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// renderTimeout bounds the rendering of old commits in one pass, since a remote base may hang.
const renderTimeout = 10 * time.Second

// lastApplied has the manifests that were last applied, of the objects whose newest one cannot be:
// it fails, or waits, or its file is broken. Their drift is repaired with these.
type lastApplied struct {
	mu    sync.Mutex
	items map[object.ID]oldItem
	// rendered are the units that have been rendered again, so that none is twice unless a person asks.
	rendered map[oldUnit]bool
	// failures are those of the restores, apart from those of the newest manifests.
	failures memory
}

type oldItem struct {
	Item
	// renderedAgain is set if this process did not see it applied. A newer one may then have been applied just before
	// a crash, and look like an edit. So only a deletion is repaired.
	renderedAgain bool
}

type oldUnit struct{ commit, name string }

func newLastApplied() *lastApplied {
	return &lastApplied{items: map[object.ID]oldItem{}, rendered: map[oldUnit]bool{}, failures: newMemory()}
}

// keep takes an item, which may be nil, if it has the digest that the ledger has.
func (l *lastApplied) keep(item *Item, digest string, renderedAgain bool) {
	if item == nil || item.Digest != digest {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.items[item.ID] = oldItem{*item, renderedAgain}
}

// get checks an item against the ledger's digest. That is empty while a write is about to be tried.
func (l *lastApplied) get(id object.ID, digest string) (oldItem, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	item, found := l.items[id]
	return item, found && (digest == "" || digest == item.Digest)
}

func (l *lastApplied) forget(id object.ID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.items, id)
}

// sweep forgets the objects that are no longer stuck, and returns when a restore is to be tried again.
func (l *lastApplied) sweep(stuck func(object.ID) bool) time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.items, func(id object.ID, _ oldItem) bool { return !stuck(id) })
	return l.failures.sweep(func(id object.ID, _ outcome) bool { return stuck(id) })
}

// stuck reports whether a pass has left an object as an older manifest had it.
func (x *run) stuck(id object.ID) bool {
	if x.desired.Get(id) == nil {
		entry, listed := x.ledger.Get(id)
		return listed && x.inBrokenUnit(entry) || x.wasWaiting(entry)
	}
	o := x.outcomeOf(id)
	return !o.settled() || o.behind
}

// prepareRestores keeps the manifests that the plan may fail to replace, and notes which of their objects have drifted.
// Drift that comes later is left to the next pass, so that the newest manifest is always tried first.
func (x *run) prepareRestores(p plan, previous *Desired) {
	if x.pass.DryRun || x.config.Drift == Report || !x.config.Owner.Named() {
		return
	}
	if x.pass.Asked {
		clear(x.reconciler.lastApplied.rendered)
	}
	prepare := func(id object.ID, k known) {
		if previous != nil {
			x.reconciler.lastApplied.keep(previous.Get(id), k.entry.Digest, false)
		}
		if x.unrepaired(id, k) != nil {
			x.restorable = append(x.restorable, id)
		}
	}
	for _, s := range p.steps {
		if s.why == changed {
			prepare(s.ID, *s.known)
		}
	}
	for id := range p.outcomes {
		k, item := x.known(id), x.desired.Get(id)
		if len(item.Faults) > 0 || item.Digest != k.entry.Digest {
			prepare(id, k)
		}
	}
	for _, o := range p.orphans {
		if x.pass.Render.Unknown(o.entry.Unit) || x.desired.waves != nil {
			prepare(o.id, o.known)
		}
	}
}

// known is what the ledger and the watches say of an object now.
func (x *run) known(id object.ID) known { return knownOf(id, x.ledger, x.store) }

// noteApplied drops an object's old manifest. After a superseded pass's write, git may have moved on already,
// and no later pass would come across the manifest, so it is kept at once.
func (x *run) noteApplied(item *Item) {
	x.mu.Lock()
	superseded := x.superseded
	x.mu.Unlock()
	x.reconciler.lastApplied.forget(item.ID)
	if superseded {
		x.reconciler.lastApplied.keep(item, item.Digest, false)
	}
}

// restores gives the steps that repair the objects which have drifted and are by now known to be stuck, each once.
func (x *run) restores(ctx context.Context) (steps []*step) {
	var ids []object.ID
	x.restorable = slices.DeleteFunc(x.restorable, func(id object.ID) bool {
		due := x.mayRestore(id)
		if due {
			ids = append(ids, id)
		}
		return due
	})
	if len(ids) == 0 || ctx.Err() != nil {
		return nil
	}
	err := x.refreshed()
	if err != nil {
		x.fail(err)
		return nil
	}
	x.renderAgain(ctx, ids)
	for _, id := range ids {
		k := x.known(id)
		old, found := x.reconciler.lastApplied.get(id, k.entry.Digest)
		if found && restorable(&old.Item) && (k.state.Gone || !old.renderedAgain) {
			steps = append(steps, &step{Item: &old.Item, known: &k, why: drifted, restores: true})
		}
	}
	return steps
}

func (x *run) mayRestore(id object.ID) bool {
	item, k := x.desired.Get(id), x.known(id)
	paused := k.state.Ignored && !k.state.Gone
	if paused || x.carried.busy[id] || item != nil && !restorable(item) {
		return false
	}
	return x.stuck(id) && x.config.Allows(id) && x.unrepaired(id, k) != nil
}

// restorable must hold of both the old manifest and the newest.
func restorable(item *Item) bool {
	switch item.ID.GroupKind {
	case object.Job, object.Pod: // To create one is to run it, and an outdated one must not run.
		return false
	case object.HelmRelease: // Only the spec that git has is released.
		return false
	}
	// One that is marked to be recreated may have been deleted by weir itself, to make way for the newest manifest.
	return !item.Recreate && !item.Ignore && item.Hook == nil
}

// renderAgain looks in git's history for the manifests of deleted objects that this process has not seen.
func (x *run) renderAgain(ctx context.Context, ids []object.ID) {
	if x.pass.RenderAt == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, renderTimeout)
	defer cancel()
	for _, id := range ids {
		k := x.known(id)
		// If the object has moved to another file since, only a render of everything finds it.
		for _, unit := range []string{k.entry.Unit, ""} {
			_, found := x.reconciler.lastApplied.get(id, k.entry.Digest)
			if !found && k.state.Gone && k.entry.Revision != "" {
				x.renderOld(ctx, oldUnit{k.entry.Revision, unit})
			}
		}
	}
}

func (x *run) renderOld(ctx context.Context, unit oldUnit) {
	last := x.reconciler.lastApplied
	if last.rendered[unit] {
		return
	}
	last.rendered[unit] = true
	old := x.reconciler.resolveObjects(ctx, x.pass.RenderAt(ctx, unit.commit, unit.name))
	for _, item := range old.Items {
		entry, _ := x.ledger.Get(item.ID)
		if _, found := last.get(item.ID, entry.Digest); !found {
			last.keep(item, entry.Digest, true)
		}
	}
}

// restore applies an old manifest. The object's outcome stays that of the newest one.
func (x *run) restore(ctx context.Context, s *step) {
	if x.pass.Guard.Forbids(s.ID) != "" {
		return
	}
	failures := x.reconciler.lastApplied.failures
	m, found := failures.recall(s.ID)
	o := m.outcome
	if !found || !m.stillValid(s.inputs(), x.pass.Retry, time.Now()) {
		began := time.Now()
		o = x.apply(ctx, s)
		if o.err != nil && ctx.Err() != nil {
			return
		}
		failures.keep(s.ID, o, s.inputs(), time.Since(began))
	}

	x.mu.Lock()
	defer x.mu.Unlock()
	switch {
	case o.action.Changes():
		o.addDetail("this is the version that was last applied")
		change := x.change(s.ID, o)
		change.Subject = status.Subject{ID: s.ID, Version: s.Version, UID: s.state.UID}
		x.restored = append(x.restored, change)
		x.pass.Observer(status.Event{Change: &change})
		x.reconciler.wake(true) // Others may have waited for it.
	case o.action == status.Failed:
		x.problems = append(x.problems, object.Problem{
			Severity: object.Warning, ID: x.name(s.ID), Message: "cannot be restored as it was last applied: " + o.detail,
		})
	}
}
