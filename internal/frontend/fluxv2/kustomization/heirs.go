package kustomization

import (
	"cmp"
	"slices"
	"time"

	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
)

const (
	// buildPatience is how long a pass waits for the other apps' builds before it holds a deletion. Most take less.
	buildPatience = time.Second
	// tenantGrace is how long another tenant's app can keep an object from being deleted. That is enough for a move, and
	// keeps a tenant from holding on to rights that are being taken from it.
	tenantGrace = 30 * time.Second
)

// Heirs implements engine.Peers. An object's heir is the app or release that it has moved to, which keeps it from being
// pruned. The app makes another pass as soon as an answer changes.
func (p peers) Heirs() func(object.ID) engine.Heir {
	candidates, doubt := p.candidates()
	began := time.Now()
	for doubt.Hold == ledger.Moved && time.Since(began) < buildPatience {
		time.Sleep(10 * time.Millisecond)
		candidates, doubt = p.candidates()
	}
	if doubt.Why != "" {
		p.k.waiters.add(p.self, object.ID{}, func() bool {
			_, now := p.candidates()
			return now.Hold == doubt.Hold
		})
		return func(object.ID) engine.Heir { return doubt }
	}

	return func(id object.ID) engine.Heir {
		if heir := p.releaseHeir(id); heir.Why != "" {
			p.k.waiters.add(p.self, id, func() bool { return p.releaseHeir(id) == heir })
			return heir
		}
		for _, m := range candidates {
			if heir := p.appHeir(m, id); heir.Why != "" {
				p.k.waiters.add(p.self, id, func() bool { return p.appHeir(m, id) == heir })
				return heir
			}
		}
		return engine.Heir{}
	}
}

// candidates returns the Kustomizations that may take an object over from this app. The doubt is set if it is not yet
// known what one of them will apply, and then holds every deletion. A doubt that will not clear by itself takes
// precedence, so that it is reported.
func (p peers) candidates() (candidates []*member, doubt engine.Heir) {
	leader, err := p.k.fetchLeaderState()
	if err != nil {
		return nil, engine.Heir{
			Hold: ledger.Moved, Why: "may have moved to an app that is yet to be applied, and the leader cannot be asked",
		}
	}
	settled(p.k.positions, func() bool {
		candidates, doubt = p.scanCandidates(leader)
		return doubt.Why == ""
	})
	return candidates, doubt
}

func (p peers) scanCandidates(leader leaderState) (candidates []*member, doubt engine.Heir) {
	if release := p.k.releases.Awaiting(p.self.neighbour(), leader.Unsettled); release.Name != "" {
		why := "may have moved into the chart of HelmRelease " + nameOf(release) + ", which has yet to be fetched"
		doubt = engine.Heir{Hold: ledger.Moved, Why: why}
	}
	changes, server := slices.Clone(leader.Apps), p.self.cluster.client.Server()
	for _, m := range p.k.all() {
		o, exists := p.k.objects.Get(m.id)
		if !exists || m.id == p.self.ID() || !p.k.env.Selects(&o.Head) || p.k.isOnOtherReplica(o, server) {
			continue
		}
		// An app of weir's own cluster counts for every cluster, since it may add a Kustomization for any.
		shares := p.mayShareCluster(m, o)
		if !shares && o.Spec.KubeConfig != nil {
			continue
		}
		u := p.k.pendingChangeOf(m, o)
		u.Building = u.Building || p.k.awaitsArtifact(o, leader)
		if shares && p.counts(u.App, u.Platform) {
			candidates = append(candidates, m)
		}
		if u.Building || u.Child.Name != "" {
			changes = append(changes, u)
		}
	}

	for _, u := range changes {
		if own := p.doubtOf(u); own.Hold == ledger.ApplyFailed {
			return nil, own
		} else if own.Why != "" {
			doubt = own
		}
	}
	return candidates, doubt
}

// pendingChange is the work that a Kustomization has yet to do, as far as that may move objects.
type pendingChange struct {
	App, Source object.ID
	// Platform is set if every app trusts it.
	Platform bool
	// Building is set until it has built its newest revision. Commit is that revision's once it has.
	Building bool
	Commit   string
	// Child and Stuck are the results of pendingChild. Release is set in a leaderState if a HelmRelease is yet to be
	// applied.
	Child          object.ID
	Stuck, Release bool
}

func (k *Kustomizations) pendingChangeOf(m *member, o *kustomization) pendingChange {
	r := m.run.Load()
	u := pendingChange{App: m.id, Platform: k.isPlatform(m, o), Building: m.isBuilding(o)}
	u.Source, _ = k.sourceID(o)
	if u.Building || r == nil {
		return u
	}
	u.Child, u.Stuck = k.pendingChild(r)
	if built := r.built.Load(); built != nil {
		u.Commit = built.Head.Commit
	}
	return u
}

// doubtOf returns a hold if a pending change, or a resource that it adds, may take objects over from this app.
func (p peers) doubtOf(u pendingChange) engine.Heir {
	own, _ := p.k.sourceID(p.self.kustomization)
	why := "may have moved to " + u.Child.Kind + " " + nameOf(u.Child) + ", whose change Kustomization " + nameOf(u.App)
	switch {
	case !p.counts(u.App, u.Platform), !p.trusts(u.App, u.Platform) && u.Source != own:
		// Another tenant's builds are waited for only if one commit can have changed both apps.
	case u.Building:
		why = "may have moved to Kustomization " + nameOf(u.App) + ", which has yet to build its newest revision"
		return engine.Heir{Hold: ledger.Moved, Why: why}
	case u.Child.Name == "":
	case !u.Stuck:
		return engine.Heir{Hold: ledger.Moved, Why: why + " has yet to apply"}
	case p.mayShareCommit(own, u):
		return engine.Heir{Hold: ledger.ApplyFailed, Why: why + " has not applied"}
	}
	return engine.Heir{}
}

// counts reports whether another app can keep this one from deleting an object. Another tenant's can only for
// tenantGrace.
func (p peers) counts(app object.ID, platform bool) bool {
	return p.trusts(app, platform) || time.Since(p.self.built.Load().since) < tenantGrace
}

// mayShareCommit reports whether one commit can have changed this app and another, or deleted this one. A generated
// artifact may be made from any repo.
func (p peers) mayShareCommit(own object.ID, other pendingChange) bool {
	return own == other.Source || p.self.built.Load().Head.Commit == other.Commit || parentOf(p.self.Labels) == other.App ||
		own.GroupKind == toolkit.ExternalArtifact || other.Source.GroupKind == toolkit.ExternalArtifact
}

// appHeir says whether an object has moved to another Kustomization, or may have.
func (p peers) appHeir(m *member, id object.ID) engine.Heir {
	r := m.run.Load()
	if r == nil {
		return engine.Heir{}
	}
	platform := p.k.isPlatform(m, r.kustomization)
	if !p.counts(m.id, platform) {
		return engine.Heir{}
	}
	built, name := r.built.Load(), "Kustomization "+nameOf(m.id)
	switch manifest := built.find(id); {
	case manifest != nil && (manifest.CreateOnly || manifest.Ignore) && p.trusts(m.id, platform):
		return engine.Heir{Why: "has moved to " + name + ", where it is marked not to be changed"}
	case manifest != nil:
		return engine.Heir{Hold: ledger.Moved, Why: "has moved to " + name + ", which has yet to take it over"}
	case built.holdsBack(id):
		return engine.Heir{Hold: ledger.Moved, Why: "has moved to " + name + ", whose newest commit is held back"}
	case built != nil && built.Rendering != nil && !built.isKnown() && built.mentions()(id):
		return engine.Heir{Hold: ledger.RenderFailed, Why: "may have moved to " + name + ", which fails to build"}
	}
	return engine.Heir{}
}

// holdsBack reports whether an object is in the commit that waits for approval or a window. The build may be nil.
func (b *build) holdsBack(id object.ID) bool {
	if b == nil || b.Rendering == nil || b.Rendering.Held == nil {
		return false
	}
	return slices.ContainsFunc(b.Rendering.Held.Objects, func(o *object.Object) bool {
		return o.ID.GroupKind == id.GroupKind && o.ID.Name == id.Name && (o.ID.Namespace == id.Namespace || id.Namespace == "")
	})
}

// pendingChild finds a Kustomization, a HelmRelease or a source whose newest manifest an app has built, but which this
// process has yet to see in the cluster. It is stuck if a pass has already left it unapplied.
func (k *Kustomizations) pendingChild(r *run) (child object.ID, stuck bool) {
	built, reconciler := r.built.Load(), r.engine()
	if built == nil || built.Rendering == nil || reconciler == nil || !r.cluster.isHome || r.childrenSeen.Load() == built {
		return object.ID{}, false
	}
	for _, manifest := range built.Rendering.Objects {
		id := manifest.ID
		if !isWatched(id) {
			continue
		}
		// A HelmRelease that is stuck does not count, since Releases.Heir says whether anything moves into its chart.
		if unapplied, stuck := k.isUnapplied(r, built, manifest); unapplied && (!stuck || !id.IsRelease()) {
			return id, stuck
		}
	}
	r.childrenSeen.Store(built)
	return object.ID{}, false
}

// isWatched reports whether an object is of one of Flux's kinds that decide what is deployed.
func isWatched(id object.ID) bool {
	return id.GroupKind == toolkit.Kustomization || id.GroupKind == toolkit.HelmRelease || id.Group == toolkit.SourceGroup ||
		id.GroupKind == toolkit.ArtifactGenerator
}

// isUnapplied reports whether this process has yet to see a manifest of a build in the cluster, and if so, whether a pass
// has already left it unapplied.
func (k *Kustomizations) isUnapplied(r *run, built *build, manifest *object.Object) (unapplied, stuck bool) {
	id, reconciler := manifest.ID, r.engine()
	if reconciler == nil {
		return r.passed.Load() == nil, false
	}
	entry, _ := reconciler.Ledger().Get(id)
	if entry.Digest == manifest.Digest {
		return isWatched(id) && k.isUnseen(id, reconciler), false
	}
	if passed := r.passed.Load(); passed != nil && passed.Rendering == built.Rendering {
		if passed.Result == nil {
			return true, true
		}
		unapplied, _ = passed.Behind(id)
		return unapplied, true
	}
	return true, false
}

// isUnseen reports whether a watch has yet to bring what an app has applied.
func (k *Kustomizations) isUnseen(id object.ID, parent *engine.Reconciler) bool {
	state, known := parent.State(id)
	watched := k.env.WatchedNamespace()
	if !known || state.Gone || watched != "" && watched != id.Namespace {
		return false
	}
	h := k.headOf(id)
	return h == nil || string(h.UID) != state.UID || h.Generation < state.Generation
}

// headOf returns the metadata of a Kustomization, a HelmRelease or a source as the watches have it, or nil.
func (k *Kustomizations) headOf(id object.ID) *toolkit.Head {
	if o, exists := k.objects.Get(id); exists {
		return &o.Head
	}
	return cmp.Or(k.releases.Head(id), k.sources.Head(id))
}
