package helm

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/helm/sdk"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
)

// members watches the objects of all releases, and Helm's records, with one watch for each kind.
type members struct {
	controller *Controller
	store      *kube.Store
	watches    *kube.Watches
	news       pace.Trigger

	mu          sync.Mutex
	workers     map[object.ID]*worker
	inventories map[*worker][]kube.Ref
}

func newMembers(c *Controller) *members {
	m := &members{
		controller:  c,
		news:        pace.NewTrigger(),
		workers:     map[object.ID]*worker{},
		inventories: map[*worker][]kube.Ref{},
	}
	m.store = kube.NewStore(kube.Selection{Label: sourceMark, Value: c.host.Owner.Label(), Fingerprint: fingerprint},
		nil, c.host.Aliases, m.changed)
	m.watches = c.host.Client.Watches(m.store, c.host.Namespaces)
	return m
}

// fingerprint changes with all but an object's status.
// It cannot go by managedFields, since Helm 3 does not apply on the server's side.
func fingerprint(live *kube.Live) string {
	if live.Generation == 0 {
		return live.ResourceVersion
	}
	return object.Digest(fmt.Append(nil, live.UID, live.Generation, live.Labels, live.Annotations))
}

func (m *members) changed(id object.ID, _ kube.Change) {
	if release, isRecord := sdk.ReleaseOf(id); isRecord {
		m.controller.enqueueByRelease(release)
		return
	}
	m.mu.Lock()
	f := m.workers[id]
	m.mu.Unlock()
	if f != nil { // controllers copy labels to their children
		f.enqueue(checkObjects, time.Now())
	}
}

// track has a worker called for exactly these objects.
func (m *members) track(f *worker, refs []kube.Ref) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, old := range m.inventories[f] {
		if m.workers[old.ID()] == f {
			delete(m.workers, old.ID())
		}
	}
	m.inventories[f] = refs
	if refs == nil {
		delete(m.inventories, f)
	}
	for _, ref := range refs {
		m.workers[ref.ID()] = f
	}
	m.news.Fire()
}

// lacks reports whether a worker's deployed revision is known, and does not have an object.
func (m *members) lacks(f *worker, id object.ID) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	refs, known := m.inventories[f]
	return known && !slices.ContainsFunc(refs, func(ref kube.Ref) bool { return ref.ID() == id })
}

func (m *members) kinds() []kube.Resource {
	m.mu.Lock()
	defer m.mu.Unlock()
	kinds := map[object.GroupKind]kube.Resource{object.Secret: kube.Secrets}
	for _, refs := range m.inventories {
		for _, ref := range refs {
			// Charts may differ on the version, and the choice must be the same each time.
			if ref.Version > kinds[ref.GroupKind].Version {
				kinds[ref.GroupKind] = ref.Resource
			}
		}
	}
	return slices.Collect(maps.Values(kinds))
}

func (m *members) run(ctx context.Context) {
	defer m.watches.Close()
	for {
		m.watches.Ensure(ctx, m.kinds(), true)
		select {
		case <-ctx.Done():
			return
		case <-m.news:
		}
	}
}
