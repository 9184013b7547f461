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
	// rendered are the units that have been rendered again, so that none is twice.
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
	o := x.outcomeOf(id)
	if x.desired.byID[id] == nil {
		return o.action == left && o.detail == ""
	}
	return !o.settled() || o.behind
}

// prepareRestores keeps the manifests that the plan may fail to replace, and notes which of their objects have drifted.
// Drift that comes later is left to the next pass, so that the newest manifest is always tried first.
func (x *run) prepareRestores(p plan, previous *Desired) {
	if x.pass.DryRun || x.config.Drift == Report || !x.config.Owner.Named() {
		return
	}
	prepare := func(id object.ID, k known) {
		if previous != nil {
			x.reconciler.lastApplied.keep(previous.byID[id], k.entry.Digest, false)
		}
		if x.unrepaired(id, k) != nil {
			x.restorable = append(x.restorable, id)
		}
	}
	for _, s := range p.steps {
		if s.why == changed {
			prepare(s.ID, s.known)
		}
	}
	for id := range p.outcomes {
		k, item := x.known(id), x.desired.byID[id]
		if len(item.Faults) > 0 || item.Digest != k.entry.Digest {
			prepare(id, k)
		}
	}
	for _, o := range p.orphans {
		if x.pass.Render.Unknown(o.entry.Unit) {
			prepare(o.id, o.known)
		}
	}
}

// known is what the ledger and the watches say of an object now.
func (x *run) known(id object.ID) (k known) {
	k.entry, _ = x.ledger.Get(id)
	k.state, k.seen = x.store.Get(id)
	return k
}

// restoreAll repairs the stuck objects that have drifted.
func (x *run) restoreAll(ctx context.Context) {
	if x.pass.Retry == RetryAll {
		clear(x.reconciler.lastApplied.rendered)
	}
	ids := slices.DeleteFunc(x.restorable, func(id object.ID) bool { return !x.mayRestore(id) })
	if len(ids) == 0 || ctx.Err() != nil || x.breaker.tripped() != nil {
		return
	}
	err := x.refreshed()
	if err != nil {
		x.fail(err)
		return
	}
	x.renderAgain(ctx, ids)
	var tasks []task
	for _, id := range ids {
		k := x.known(id)
		old, found := x.reconciler.lastApplied.get(id, k.entry.Digest)
		if found && (k.state.Gone || !old.renderedAgain) {
			s := &step{Item: &old.Item, known: k, why: drifted, restores: true}
			tasks = append(tasks, task{id: id, tier: tierOf(id.GroupKind), do: func() { x.restore(ctx, s) }})
		}
	}
	runTiers(ctx, tasks, nil)
}

func (x *run) mayRestore(id object.ID) bool {
	// To create a Job or a bare Pod is to run it, and an outdated one must not run. An object that is marked
	// to be recreated may have been deleted by weir itself, to make way for the newest manifest.
	item := x.desired.byID[id]
	if id.GroupKind == object.Job || id.GroupKind == object.Pod || item != nil && (item.Recreate || item.Ignore) {
		return false
	}
	k := x.known(id)
	paused := k.state.Ignored && !k.state.Gone
	return x.stuck(id) && !paused && x.config.Allows(id) && x.unrepaired(id, k) != nil
}

// renderAgain looks in git's history for the manifests of deleted objects that this process has not seen.
func (x *run) renderAgain(ctx context.Context, ids []object.ID) {
	if x.pass.RenderAt == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, renderTimeout)
	defer cancel()
	last := x.reconciler.lastApplied
	for _, id := range ids {
		k := x.known(id)
		unit := oldUnit{k.entry.Revision, k.entry.Unit}
		_, found := last.get(id, k.entry.Digest)
		if found || !k.state.Gone || unit.commit == "" || last.rendered[unit] {
			continue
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
}

// restore applies an old manifest. The object's outcome stays that of the newest one.
func (x *run) restore(ctx context.Context, s *step) {
	if s.Ignore || s.Hook == object.OtherHook || x.pass.Guard.Forbids(s.ID) != "" {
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
		x.report.Changes = append(x.report.Changes, change)
		x.pass.Observer(status.Event{Change: &change})
		newest := x.outcomes[s.ID]
		newest.drift = nil
		x.outcomes[s.ID] = newest
		x.reconciler.wake(false) // Others may have waited for it.
	case o.action == status.Failed:
		x.problems = append(x.problems, object.Problem{
			Severity: object.Warning, ID: x.name(s.ID), Message: "cannot be restored as it was last applied: " + o.detail,
		})
	}
}
