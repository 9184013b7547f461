package engine

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/redact"
	"github.com/weir-gitops/weir/internal/render"
	"github.com/weir-gitops/weir/internal/status"
)

// Inventory is a set of objects that another writer creates, upgrades and deletes, as Helm does those of a release.
// In between, the engine watches, repairs and judges them as it does an app's own. Its ledger is only in memory.
//
// Track, Revision, Due, Run and Close must not overlap. The other methods may be called at any time.
type Inventory struct {
	reconciler *Reconciler
	// revision names the deployment whose objects these are.
	revision string
	last     atomic.Pointer[inventoryPass]
}

type inventoryPass struct {
	result  *Result
	secrets redact.Secrets
}

// OpenInventory makes an empty inventory, whose objects have a route in a live cache. Wake hears of each change to one
// of them, and must not block.
func OpenInventory(clients Clients, config Config, route string, wake func()) *Inventory {
	config.Migration, config.inventory = nil, true
	r := newReconciler(clients, config)
	r.Follow(func(bool) {})
	r.desired.Store(&Desired{})
	r.store = clients.Live.Open(route, func(id object.ID, change kube.Change) {
		// Controllers copy labels and annotations to their children.
		if change != kube.Touched && r.desired.Load().Get(id) != nil {
			wake()
		}
	})
	return &Inventory{reconciler: r}
}

// Close gives up the watches.
func (i *Inventory) Close() { i.reconciler.Close() }

// Revision is what Track was last given.
func (i *Inventory) Revision() string { return i.revision }

// Track replaces the objects, each of which must have its namespace, if its kind has one. It takes them to be deployed
// as they are, which the next run checks.
func (i *Inventory) Track(revision string, objects []*object.Object) {
	r := i.reconciler
	same := func(item *Item, o *object.Object) bool { return item.ID == o.ID && item.Digest == o.Digest }
	if revision == i.revision && slices.EqualFunc(r.desired.Load().Items, objects, same) {
		return
	}
	entries := ledger.New(r.config.Owner)
	for _, o := range objects {
		// The deployer has decided on their order, and has had the server check them.
		o.Notes, o.DependsOn, o.Needs = nil, nil, nil
		o.Hook, o.Phase, o.Wave = nil, "", 0
		entries.Edit(o.ID, func(e *ledger.Entry) { e.Version, e.Digest = o.Version, o.Digest })
	}
	i.revision = revision
	r.ledger.Store(entries)
	r.desired.Store(Resolver{}.Resolve(context.Background(), objects)) // With no client, it makes no request.
	r.memory, r.planAll = newMemory(), true
}

// Has reports whether an object is one of them.
func (i *Inventory) Has(id object.ID) bool { return i.reconciler.desired.Load().Get(id) != nil }

// Due reports whether a run would make a request.
func (i *Inventory) Due(retry Retry) bool { return len(i.newRun(Pass{Retry: retry}).plan().steps) > 0 }

func (i *Inventory) newRun(pass Pass) *run {
	pass.Render = &render.Result{}
	x := i.reconciler.newRun(pass)
	x.desired = i.reconciler.desired.Load()
	return x
}

// Run looks at the objects that are new or have changed, and repairs them. The pass needs a deployer, and no render.
func (i *Inventory) Run(ctx context.Context, pass Pass) *Result {
	i.reconciler.EnsureWatches(ctx)
	x := i.newRun(pass)
	p := x.plan()
	x.outcomes = p.outcomes
	_ = x.applyAll(ctx, x.admit(p.steps)) // It fails only if it gives way, and it is told of no newer work.
	result := x.result()
	i.last.Store(&inventoryPass{result, pass.Secrets})
	return result
}

// Edits gives the objects that the watches show to have been deleted, or edited by a person, since the last run.
func (i *Inventory) Edits() []status.Drift {
	var edits []status.Drift
	desired := i.reconciler.desired.Load()
	for _, item := range desired.Items {
		k := i.known(item.ID)
		switch {
		case item.Ignore, k.state.Ignored:
		case k.deleted(item):
			edits = append(edits, status.Drift{ID: desired.Names.Of(item.ID), Kind: "deleted"})
		case !k.state.Gone && k.state.ByHand != "" && k.state.Fingerprint != k.entry.Fingerprint:
			edits = append(edits, status.Drift{ID: desired.Names.Of(item.ID), Kind: "changed"})
		}
	}
	return edits
}

func (i *Inventory) known(id object.ID) known {
	return knownOf(id, i.reconciler.Ledger(), i.reconciler.store)
}

// deleted reports whether an object of an inventory has gone, and should not have.
func (k known) deleted(item *Item) bool {
	return k.state.Gone && (k.entry.Pending || k.seen && k.entry.UID != "" && !item.Expires && !item.Ignore)
}

// Member is an object of an inventory, as it may be shown.
type Member struct {
	*Item
	// Name is its ID as people read it.
	Name string
	// UID is empty unless the object is known to exist.
	UID    string
	Action status.Action
	Detail string
	// Health is zero if the object is not watched, or need not exist.
	Health object.Health
	// HasStatus is set if a controller is expected to report on it, and Diagnosed if its pods have a known trouble.
	HasStatus, Diagnosed bool
	Problems             []object.Problem
	Drift                []status.Drift
	// Secrets must be taken out of whatever else is shown of its manifest.
	Secrets redact.Secrets
}

// Members gives the objects that match, as the last run left them and with their health as it is now.
// Those that have been taken are no longer members.
func (i *Inventory) Members(ctx context.Context, matches func(*Item) bool) []Member {
	last := i.last.Load()
	if last == nil {
		return nil
	}
	var members []Member
	for _, item := range last.result.Desired.Items {
		if matches(item) && last.result.outcomes[item.ID].reason != takenByAnother {
			members = append(members, i.member(ctx, last, item))
		}
	}
	return members
}

func (i *Inventory) member(ctx context.Context, last *inventoryPass, item *Item) Member {
	r := i.reconciler
	m := Member{Item: item, Name: last.result.Desired.Names.Of(item.ID), Secrets: last.secrets}
	m.Action, m.Detail = last.result.ActionOf(item.ID)
	m.Problems, m.Drift = last.result.TroublesOf(item.ID)
	switch k := i.known(item.ID); {
	case !k.state.Gone:
		m.UID = k.state.UID
		m.Health, m.Diagnosed = r.Health(ctx, item.ID, k.state), k.state.Trouble().Reason != ""
		m.Health.Reason = last.secrets.Redact(m.Health.Reason)
		resource, _ := r.resource(ctx, item.ID) // A kind that cannot be found has no status.
		m.HasStatus = resource.HasStatus
	case k.deleted(item):
		m.Health = object.Health{Condition: object.Progressing, Reason: "it does not exist"}
	}
	return m
}
