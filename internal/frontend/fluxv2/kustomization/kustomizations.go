// Package kustomization does the job of Flux's kustomize-controller. Each Kustomization is an app of weir's controller,
// which renders, applies, repairs and prunes it. This package starts and stops those apps, decides when a dependency
// or a health check has passed, and says so as Flux does.
//
// One queue reconciles each Kustomization and keeps its verdict in memory, where the others read it at once. A second
// writes the status and the Events afterwards.
package kustomization

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/controller"
	"github.com/weir-gitops/weir/internal/delivery"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/expression"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/source"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/render"
)

type kustomization = toolkit.Object[kustomizev1.KustomizationSpec, kustomizev1.KustomizationStatus]

// Policy is what weir's own flags say of every app.
type Policy struct {
	PruneLimit int
	// ManualManagers are more field managers whose additions are undone.
	ManualManagers []string
	// Delivery applies to every app, on top of its own. HealthRules are for the kinds that an app has no rule for.
	Delivery    delivery.Policy
	HealthRules expression.HealthRules
	// Listen is called with each build and pass of each app, and must not block. It may be nil.
	Listen func(app string, news controller.News)
}

// Kustomizations are all those of a process.
type Kustomizations struct {
	env    *toolkit.Env
	policy Policy
	// controller is nil for a preview.
	controller *controller.Controller
	sources    *source.Sources
	releases   Releases
	// fluxStopped is added to each build for weir's own cluster, so that no app starts Flux's controllers again.
	fluxStopped render.Overlay

	objects *toolkit.Informer[kustomizev1.KustomizationSpec, kustomizev1.KustomizationStatus]
	// watched are the caches of the ConfigMaps and the Secrets that have the label reconcile.fluxcd.io/watch.
	watched  []*kube.Cache[string]
	clusters *clusters
	caches   renderCaches
	waiters  waiters
	leader   sharedLeaderState

	reconciles, reports *pace.Queue[*member]
	// concluded is when an app last got a verdict of a pass.
	concluded atomic.Pointer[time.Time]
	// requests are the syncs that people have asked for with the annotation.
	requests sync.WaitGroup

	mu      sync.Mutex
	members map[object.ID]*member
	// gated has each member that waits for a dependency or a parent, with the IDs of those.
	gated map[*member][]object.ID
	// dependencies has the name of each Kustomization that any other has been seen to depend on.
	dependencies map[string]bool
}

// member is what is known of one Kustomization.
type member struct {
	id object.ID
	// seen is the version that was last reconciled.
	seen atomic.Pointer[kustomization]
	// run is nil unless its app runs.
	run     atomic.Pointer[run]
	verdict atomic.Pointer[verdict]
	// outdated counts the changes to its ConfigMaps and Secrets that have yet to be handled.
	outdated atomic.Int64
	// pruned is the UID of the object if a parent has deleted it, which the watch may not show yet.
	pruned atomic.Pointer[types.UID]
	// elsewhere is set once it has been left to another replica.
	elsewhere atomic.Bool
	// storedControls are read for its releases while its app does not run.
	storedControls storedControls

	// These belong to the reconciliation that runs.
	source *source.Source
	hasRun bool
	// due is when its ConfigMaps and Secrets are read again.
	due time.Time
	// retryAt is the value that scheduleRetry last gave to due.
	retryAt  time.Time
	failures int
	// warrant is the digest of the last spec that was lent weir's rights.
	warrant string
	// finalised is the UID of the object once its deletion has nothing more to wait for.
	finalised types.UID

	report reportState
}

// New returns the controller for Kustomizations. The sources' hooks must call SourceChanged and Vouches, and the caller
// must call SetReleases before Run.
func New(env *toolkit.Env, policy Policy, c *controller.Controller, sources *source.Sources) *Kustomizations {
	// One namespace may have many that wait for a cluster, and still leave most of the room to others.
	const perNamespace, reportsPerNamespace = 64, 12
	k := &Kustomizations{
		env: env, policy: policy, controller: c, sources: sources, fluxStopped: keepFluxStopped(env.Settings),
		clusters:     newClusters(env, policy),
		waiters:      waiters{changed: pace.NewTrigger()},
		reconciles:   pace.NewQueue[*member](pace.Limits{Workers: 16, Slow: 256}),
		reports:      pace.NewQueue[*member](pace.Limits{Workers: 8, Slow: 16}),
		members:      map[object.ID]*member{},
		gated:        map[*member][]object.ID{},
		dependencies: map[string]bool{},
	}
	namespaceOf := func(m *member) string { return m.id.Namespace }
	k.reconciles.LimitGroups(namespaceOf, perNamespace)
	k.reports.LimitGroups(namespaceOf, reportsPerNamespace)
	k.clusters.Moved = k.KubeconfigMoved
	k.objects = toolkit.NewInformer[kustomizev1.KustomizationSpec, kustomizev1.KustomizationStatus](
		env, toolkit.Kustomization, k.objectChanged)
	for _, resource := range []kube.Resource{kube.ConfigMaps, kube.Secrets} {
		query := kube.Query{
			Resource: resource, Namespace: env.WatchedNamespace(),
			Labels: "reconcile.fluxcd.io/watch=Enabled", MetadataOnly: true,
		}
		version := func(live *kube.Live) string { return live.ResourceVersion }
		k.watched = append(k.watched, kube.NewCache(env.Client, query, version, func(id object.ID) { k.referencesChanged(id) }))
	}
	return k
}

// Run keeps the apps running until ctx ends, and then removes them.
func (k *Kustomizations) Run(ctx context.Context) {
	var loops sync.WaitGroup
	loops.Go(func() { k.objects.Run(ctx) })
	for _, watched := range k.watched {
		loops.Go(func() { watched.Run(ctx) })
	}
	// No object is judged to be nobody's before all that may own it are known.
	toolkit.AwaitList(ctx, k.objects)
	k.sources.Await(ctx)
	loops.Go(func() { k.reconciles.Run(ctx, func(m *member) { k.reconcile(ctx, m) }) })
	loops.Go(func() { k.reports.Run(ctx, func(m *member) { k.write(ctx, m) }) })
	loops.Go(func() { k.waiters.run(ctx) })
	loops.Wait()

	for _, m := range k.all() {
		loops.Go(func() { k.stop(m) })
	}
	loops.Wait()
	k.requests.Wait()
	k.caches.close()
}

// Await waits for the first list of Kustomizations to end, in whatever way.
func (k *Kustomizations) Await(ctx context.Context) { k.objects.Await(ctx) }

// Problems returns an error for the status while the Kustomizations have never been listed.
func (k *Kustomizations) Problems() []object.Problem { return toolkit.ListProblems(k.objects) }

// Watches gives the status of the package's own watches.
func (k *Kustomizations) Watches() []kube.WatchStatus {
	return []kube.WatchStatus{k.objects.Status(), k.watched[0].Status(), k.watched[1].Status()}
}

func (k *Kustomizations) all() []*member {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Collect(maps.Values(k.members))
}

// member gives nil for a name that no Kustomization has.
func (k *Kustomizations) member(id object.ID) *member {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.members[id]
}

func idOf(namespace, name string) object.ID {
	return object.ID{GroupKind: toolkit.Kustomization, Namespace: namespace, Name: name}
}

func nameOf(id object.ID) string { return id.Namespace + "/" + id.Name }

func (k *Kustomizations) objectChanged(id object.ID) {
	k.noteDependencies(id)
	k.mu.Lock()
	if k.members[id] == nil {
		k.members[id] = &member{id: id}
	}
	m := k.members[id]
	k.mu.Unlock()
	k.reconciles.Add(m)
	k.wakeGated(id)
}

// setGated has a member reconciled again whenever one of some Kustomizations changes. With none, it ends that.
func (k *Kustomizations) setGated(m *member, by []object.ID) {
	k.mu.Lock()
	defer k.mu.Unlock()
	delete(k.gated, m)
	if len(by) > 0 {
		k.gated[m] = by
	}
}

func (k *Kustomizations) wakeGated(changed object.ID) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for m, by := range k.gated {
		if slices.Contains(by, changed) {
			k.reconciles.Add(m)
		}
	}
}

// SourceChanged has the apps of a source build its newest artifact, and starts those that have waited for one.
func (k *Kustomizations) SourceChanged(changed *source.Source) {
	if k.controller == nil {
		return
	}
	k.controller.SourceChanged(changed)
	for _, m := range k.all() {
		o := m.seen.Load()
		if m.run.Load() == nil && !m.elsewhere.Load() && (o == nil || o.Spec.SourceRef.Name == changed.ID.Name) {
			k.reconciles.Add(m)
		}
	}
	k.waiters.changed.Fire()
}

// referencesChanged has the Kustomizations and releases that name any of some ConfigMaps and Secrets read them again.
func (k *Kustomizations) referencesChanged(ids ...object.ID) {
	if len(ids) == 0 {
		return
	}
	changed := map[object.ID]bool{}
	for _, id := range ids {
		changed[id] = true
	}
	var users []*member
	for _, m := range k.all() {
		if o := m.seen.Load(); o != nil && slices.ContainsFunc(referencesOf(o), func(id object.ID) bool { return changed[id] }) {
			users = append(users, m)
		}
	}
	k.env.References.Forget(ids...)
	k.clusters.Forget(ids)
	k.releases.ReferencesChanged(ids)
	for _, m := range users {
		k.markOutdated(m)
	}
}

func (k *Kustomizations) markOutdated(m *member) {
	m.outdated.Add(1)
	k.reconciles.Add(m)
}

// Refresh fetches the source of an app, or every source if the name is empty, and waits for that. The apps then read
// their ConfigMaps and Secrets again.
func (k *Kustomizations) Refresh(ctx context.Context, app string) {
	k.env.References.Expire()
	members := slices.DeleteFunc(k.all(), func(m *member) bool { return app != "" && nameOf(m.id) != app })
	// An app that does not run may be waiting for something from any source. The list then stays empty, which means all.
	var sources []*source.Source
	if app != "" && len(members) == 1 {
		if r := members[0].run.Load(); r != nil && r.source != nil {
			sources = append(sources, r.source)
		}
	}
	if app != "" && len(members) == 1 && members[0].elsewhere.Load() {
		sources = k.sourcesOf(members[0])
	}
	k.sources.Refresh(ctx, sources...)

	for _, m := range members {
		// A build reads the variables and the keys, but only a new plan reads a kubeconfig.
		if r := m.run.Load(); r == nil && !m.elsewhere.Load() || r != nil && r.Spec.KubeConfig != nil {
			k.markOutdated(m)
		}
	}
}
