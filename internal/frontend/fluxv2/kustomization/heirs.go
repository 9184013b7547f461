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

// Heirs implements engine.Peers. The app makes another pass as soon as an answer changes.
func (p peers) Heirs() func(object.ID) engine.Heir {
	candidates, doubt := p.candidates()
	for began := time.Now(); doubt.Hold == ledger.Moved && time.Since(began) < buildPatience; candidates, doubt = p.candidates() {
		time.Sleep(10 * time.Millisecond)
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
			if heir := p.inheritance(m, id); heir.Why != "" {
				p.k.waiters.add(p.self, id, func() bool { return p.inheritance(m, id) == heir })
				return heir
			}
		}
		return engine.Heir{}
	}
}

// candidates are the Kustomizations that may take an object over. If any has yet to say what it has, that is the doubt.
// One that will not pass by itself comes first, so that it is reported.
func (p peers) candidates() (candidates []*member, doubt engine.Heir) {
	settled(p.k.positions, func() bool {
		candidates, doubt = p.scanCandidates()
		return doubt.Why == ""
	})
	return candidates, doubt
}

func (p peers) scanCandidates() (candidates []*member, doubt engine.Heir) {
	for _, m := range p.k.all() {
		o, exists := p.k.objects.Get(m.id)
		if !exists || m.id == p.self.ID() || !p.k.env.Selects(&o.Head) || !p.counts(m, o) {
			continue
		}
		if own := p.doubtOf(m, o); own.Hold == ledger.ApplyFailed {
			return nil, own
		} else if own.Why != "" {
			doubt = own
		}
		if p.mayShareCluster(m, o) {
			candidates = append(candidates, m)
		}
	}
	return candidates, doubt
}

// doubtOf says why it is not known what a Kustomization, or one that it adds, will take over.
func (p peers) doubtOf(m *member, o *kustomization) engine.Heir {
	r := m.run.Load()
	switch {
	case !p.trusts(m, o) && !p.sharesSource(o):
		// Another tenant's builds are waited for only if one commit can have changed both apps.
	case m.isBuilding(o) && (p.mayShareCluster(m, o) || o.Spec.KubeConfig == nil):
		return engine.Heir{Hold: ledger.Moved, Why: "may have moved to Kustomization " + nameOf(m.id) + ", which has yet to build its newest revision"}
	case m.isBuilding(o), r == nil:
	default:
		child, stuck := p.k.pendingChild(r)
		why := "may have moved to " + child.Kind + " " + nameOf(child) + ", whose change Kustomization " + nameOf(m.id)
		if child.Name != "" && !stuck {
			return engine.Heir{Hold: ledger.Moved, Why: why + " has yet to apply"}
		} else if child.Name != "" && p.mayShareCommit(r) {
			return engine.Heir{Hold: ledger.ApplyFailed, Why: why + " has not applied"}
		}
	}
	return engine.Heir{}
}

func (p peers) counts(m *member, o *kustomization) bool {
	return p.trusts(m, o) || time.Since(p.self.built.Load().since) < tenantGrace
}

func (p peers) sharesSource(o *kustomization) bool {
	own, _ := p.k.sourceID(p.self.kustomization)
	theirs, _ := p.k.sourceID(o)
	return own == theirs
}

// mayShareCommit reports whether one commit can have changed this app and another, or deleted this one. A generated
// artifact may be made from any repo.
func (p peers) mayShareCommit(other *run) bool {
	generated := toolkit.ExternalArtifact.Kind
	return p.sharesSource(other.kustomization) || p.self.built.Load().Head.Commit == other.built.Load().Head.Commit ||
		p.self.Spec.SourceRef.Kind == generated || other.Spec.SourceRef.Kind == generated || parentOf(p.self.Labels) == other.ID()
}

// inheritance says how a Kustomization may have an object.
func (p peers) inheritance(m *member, id object.ID) engine.Heir {
	r := m.run.Load()
	if r == nil || !p.counts(m, r.kustomization) {
		return engine.Heir{}
	}
	built, name := r.built.Load(), "Kustomization "+nameOf(m.id)
	switch manifest := built.find(id); {
	case manifest != nil && (manifest.CreateOnly || manifest.Ignore) && p.trusts(m, r.kustomization):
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

// pendingChild finds a Kustomization, a HelmRelease or a source whose newest manifest an app has built, and this process has yet to
// see. It is stuck if a pass has already left it unapplied.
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
		// A release's own work says whether anything moves into it.
		if unapplied, stuck := k.isUnapplied(r, built, manifest); unapplied && (!stuck || !id.IsRelease()) {
			return id, stuck
		}
	}
	r.childrenSeen.Store(built)
	return object.ID{}, false
}

// isWatched reports whether an object is of a kind that says what is deployed.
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

// headOf gives that of a Kustomization, a HelmRelease or a source as the watches have it, or nil.
func (k *Kustomizations) headOf(id object.ID) *toolkit.Head {
	if o, exists := k.objects.Get(id); exists {
		return &o.Head
	}
	return cmp.Or(k.releases.Head(id), k.sources.Head(id))
}
