// Package helmrelease does the job of Flux's helm-controller. It decides each release's next action as Flux would, and
// keeps the status so that either can go on from the other with no new revision. The actions, the rules for data and the
// repair of drift are those of weir's other Helm releases.
package helmrelease

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/controller"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/kustomization"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/source"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/helm/sdk"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
)

type helmRelease = toolkit.Object[helmv2.HelmReleaseSpec, helmv2.HelmReleaseStatus]

func decode(resource kube.Resource, live *kube.Live) *helmRelease {
	return toolkit.Decode[helmv2.HelmReleaseSpec, helmv2.HelmReleaseStatus](resource, live)
}

// Releases are all the HelmReleases of a process.
type Releases struct {
	env *toolkit.Env
	// settings have helm-controller's flags.
	settings toolkit.Settings
	// controller is nil for a preview.
	controller *controller.Controller
	sources    *source.Sources
	apps       *kustomization.Kustomizations

	objects  *toolkit.Informer[helmv2.HelmReleaseSpec, helmv2.HelmReleaseStatus]
	clusters *toolkit.Clusters[cluster]
	warrants *warrants
	queue    *pace.Queue[*member]
	// bySpec indexes the HelmReleases by the release that the spec names, and byView by the one that was last
	// reconciled.
	bySpec, byView storageIndex

	mu      sync.Mutex
	members map[object.ID]*member
	// waiting has each member that waits for some apps or releases, with the IDs of those.
	waiting map[*member][]object.ID
}

// New returns the controller for HelmReleases. The sources' hook must call SourceChanged. The warrants are stored under
// the daemon's name.
func New(
	env *toolkit.Env, daemon object.Owner, c *controller.Controller, sources *source.Sources, apps *kustomization.Kustomizations,
) *Releases {
	// A release keeps its place while it waits for its objects, and one namespace leaves most of the room to others.
	const perNamespace = 64
	sdk.WriteAs(toolkit.HelmController)
	rs := &Releases{
		env: env, settings: env.For(toolkit.HelmController), controller: c, sources: sources, apps: apps,
		warrants: newWarrants(env, daemon),
		queue:    pace.NewQueue[*member](pace.Limits{Workers: 16, Slow: 256}),
		members:  map[object.ID]*member{},
		waiting:  map[*member][]object.ID{},
	}
	rs.queue.LimitGroups(func(m *member) string { return m.id.Namespace }, perNamespace)
	rs.objects = toolkit.NewInformer[helmv2.HelmReleaseSpec, helmv2.HelmReleaseStatus](env, toolkit.HelmRelease, rs.objectChanged)
	rs.clusters = toolkit.NewClusters(env, rs.settings, rs.newCluster)
	rs.clusters.Moved = apps.KubeconfigMoved
	return rs
}

// Run keeps the releases as their objects say until ctx ends.
func (rs *Releases) Run(ctx context.Context) {
	var loops sync.WaitGroup
	defer loops.Wait()
	loops.Go(func() { rs.Watch(ctx) })
	// No release is judged to be nobody's before all that may name it are known.
	toolkit.AwaitList(ctx, rs.objects)
	rs.sources.Await(ctx)
	rs.apps.Await(ctx)
	loops.Go(func() { rs.warrants.run(ctx, rs.uids) })
	rs.queue.Run(ctx, func(m *member) { rs.serve(ctx, m) })
	for _, m := range rs.all() {
		m.release()
	}
}

// Watch follows the HelmReleases until ctx ends, and acts on none.
func (rs *Releases) Watch(ctx context.Context) { rs.objects.Run(ctx) }

// Await waits for the first list of HelmReleases to end, in whatever way.
func (rs *Releases) Await(ctx context.Context) { rs.objects.Await(ctx) }

// Watches returns the status of the watches in weir's own cluster.
func (rs *Releases) Watches() []kube.WatchStatus {
	return append(rs.clusters.Home.watches(), rs.objects.Status())
}

func (rs *Releases) all() []*member {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	return slices.Collect(maps.Values(rs.members))
}

// member gives nil for a name that no HelmRelease has.
func (rs *Releases) member(id object.ID) *member {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	return rs.members[id]
}

// serverOf returns the address of a release's cluster, or "" until the release has its rights and has connected.
func (rs *Releases) serverOf(id object.ID) string {
	if _, v := rs.viewOf(id); v != nil {
		return v.Server
	}
	return ""
}

// viewOf reads a view once, since that becomes nil when the release is left to another replica. The member may be nil too.
func (rs *Releases) viewOf(id object.ID) (*member, *view) {
	m := rs.member(id)
	if m == nil {
		return nil, nil
	}
	return m, m.view.Load()
}

func (rs *Releases) uids() map[string]bool {
	uids := map[string]bool{}
	for _, o := range rs.objects.All() {
		uids[string(o.UID)] = true
	}
	return uids
}

// Head implements kustomization.Releases.
func (rs *Releases) Head(id object.ID) *toolkit.Head {
	if o, exists := rs.objects.Get(id); exists {
		return &o.Head
	}
	return nil
}

// Runs implements kustomization.Releases.
func (rs *Releases) Runs(id object.ID) bool {
	head := rs.Head(id)
	return head != nil && rs.settings.Selects(head)
}

func nameOf(id object.ID) string { return id.Namespace + "/" + id.Name }

func (rs *Releases) objectChanged(id object.ID) {
	rs.mu.Lock()
	if rs.members[id] == nil {
		rs.members[id] = &member{id: id}
	}
	m := rs.members[id]
	var key storageKey
	// Read it under the lock, so that an older version is never indexed last.
	if o, exists := rs.objects.Get(id); exists {
		key = targetOf(o).key()
	}
	rs.bySpec.set(id, key)
	rs.mu.Unlock()
	rs.enqueue(m, 0)
}

// naming gives the HelmReleases whose specs name a release, in whatever cluster.
func (rs *Releases) naming(t target) (found []*helmRelease) {
	for _, id := range rs.bySpec.find(t.key()) {
		if o, exists := rs.objects.Get(id); exists && targetOf(o).sharesRecords(t) {
			found = append(found, o)
		}
	}
	return found
}

// enqueue asks for a reconciliation. With no trigger, there is one only if the object has changed.
func (rs *Releases) enqueue(m *member, why triggers) {
	m.enqueuedAt.Store(new(time.Now()))
	m.triggers.Or(uint32(why))
	rs.queue.Add(m)
}

// SourceChanged has the releases of a chart look at it again.
func (rs *Releases) SourceChanged(changed *source.Source) {
	for _, m := range rs.all() {
		if m.source.Load() == changed {
			rs.enqueue(m, newInputs)
		}
	}
}

// ReferencesChanged implements kustomization.Releases.
func (rs *Releases) ReferencesChanged(ids []object.ID) {
	rs.clusters.Forget(ids)
	changed := func(own object.ID) bool { return slices.Contains(ids, own) }
	for id, o := range rs.objects.All() {
		if m := rs.member(id); m != nil && slices.ContainsFunc(referencesOf(o), changed) {
			rs.enqueue(m, newInputs)
		}
	}
}

// AppChanged implements kustomization.Releases. It is also called with the ID of a release that has changed.
func (rs *Releases) AppChanged(id object.ID) {
	var woken []*member
	rs.mu.Lock()
	for m, awaited := range rs.waiting {
		if slices.Contains(awaited, id) {
			woken = append(woken, m)
		}
	}
	rs.mu.Unlock()
	for _, m := range woken {
		rs.enqueue(m, awaitedChanged)
	}
}

// setWaiting has a member reconciled again whenever one of some apps or releases changes. With none, it ends that.
func (rs *Releases) setWaiting(m *member, on ...object.ID) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	delete(rs.waiting, m)
	if len(on) > 0 {
		rs.waiting[m] = on
	}
}

// Refresh has the releases of an app, or all releases if the name is empty, read their values again and retry what has
// failed. For one app it first fetches their charts. For all, the caller has just fetched every source.
func (rs *Releases) Refresh(ctx context.Context, app string) {
	var members []*member
	var charts []*source.Source
	for _, m := range rs.all() {
		if o, exists := rs.objects.Get(m.id); exists && (app == "" || nameOf(rs.apps.ParentOf(o.Labels).ID) == app) {
			members = append(members, m)
			if own := rs.chartOf(m, o); own != nil && app != "" {
				charts = append(charts, own)
			}
		}
	}
	if len(charts) > 0 {
		rs.sources.Refresh(ctx, charts...)
	}
	for _, m := range members {
		rs.enqueue(m, newInputs|retryNow)
	}
}
