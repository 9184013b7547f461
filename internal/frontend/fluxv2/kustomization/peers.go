package kustomization

import (
	"cmp"
	"strings"
	"time"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine"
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

// peers are the other Kustomizations, as one app sees them. It implements engine.Peers.
type peers struct {
	k    *Kustomizations
	self *run
}

func ownerOf(live *kube.Live) object.ID {
	return idOf(live.Labels[namespaceLabel], live.Labels[nameLabel])
}

// Owner implements engine.Peers.
func (p peers) Owner(live *kube.Live) string {
	if owner := ownerOf(live); owner.Name != "" && owner != p.self.ID() {
		return "Kustomization " + nameOf(owner)
	}
	return ""
}

// Claim implements engine.Peers. The app makes another pass as soon as the answer changes.
func (p peers) Claim(live *kube.Live, wanted *engine.Item) engine.PeerClaim {
	owner, id, digest := ownerOf(live), wanted.ID, wanted.Object.Digest
	claim := p.claimOf(owner, id, digest)
	if claim != engine.PeerDropped {
		p.k.waiters.add(p.self, id, func() bool { return p.claimOf(owner, id, digest) == claim })
	}
	return claim
}

func (p peers) claimOf(owner, id object.ID, digest string) engine.PeerClaim {
	m := p.k.member(owner)
	o, exists := p.k.objects.Get(owner)
	if m == nil || !exists || o.Deleted() || !p.mayShareCluster(m, o) {
		return engine.PeerDropped
	}
	// A tenant cannot keep the platform from an object by getting there first.
	if (p.self.lentRights || p.k.env.LendsTo(p.self.Namespace)) && !p.trusts(m, o) {
		return engine.PeerDropped
	}
	if p.k.env.Selects(&o.Head) && m.isBuilding(o) {
		return engine.PeerUndecided
	}

	var built *build
	if r := m.run.Load(); r != nil {
		built = r.built.Load()
	}
	_, listed := parseInventory(o.Status.Inventory)[id]
	switch manifest := built.find(id); {
	case manifest != nil && manifest.Digest == digest:
		return engine.PeerShares
	case manifest != nil, !built.isKnown() && listed:
		return engine.PeerKeeps
	}
	return engine.PeerDropped
}

// mayShareCluster is true of a remote Kustomization that has yet to read its kubeconfig, if this one is remote too.
func (p peers) mayShareCluster(m *member, o *kustomization) bool {
	if r := m.run.Load(); r != nil {
		return r.cluster == p.self.cluster || r.cluster.client.Server() == p.self.cluster.client.Server()
	}
	return (o.Spec.KubeConfig == nil) == p.self.cluster.isHome
}

// trusts reports whether another Kustomization is of the same tenant, or of the platform.
func (p peers) trusts(m *member, o *kustomization) bool {
	if o.Namespace == p.self.Namespace || p.k.env.LendsTo(o.Namespace) {
		return true
	}
	if r := m.run.Load(); r != nil {
		return r.lentRights
	}
	// Unless it is lent them, such a one is refused at once.
	v := m.verdict.Load()
	denied := v != nil && v.failure != nil && v.failure.Reason == toolkit.AccessDeniedReason
	return !denied && o.Spec.KubeConfig == nil && cmp.Or(o.Spec.ServiceAccountName, p.k.env.DefaultServiceAccount) == ""
}

// isBuilding reports whether it is not yet known what a Kustomization has at the newest revision of its source.
func (m *member) isBuilding(o *kustomization) bool {
	if o.Spec.Suspend || o.Deleted() {
		return false
	}
	r, seen := m.run.Load(), m.seen.Load()
	if seen == nil || seen.UID != o.UID || seen.Generation != o.Generation {
		return true
	}
	if r == nil {
		v := m.verdict.Load()
		return v == nil || v.failure == nil
	}
	if r.source == nil {
		return false
	}
	built := r.built.Load()
	if built == nil {
		return r.passed.Load() == nil // If not, its state cannot be read.
	}
	settling := r.source.Settling() // First, since it ends as the artifact comes.
	newest := r.source.Current()
	return settling || newest != nil && newest.Head.Commit != built.Head.Commit
}

// Heirs implements engine.Peers. The app makes another pass as soon as an answer changes.
func (p peers) Heirs() func(object.ID) string {
	candidates, doubt := p.candidates()
	for began := time.Now(); doubt != "" && time.Since(began) < buildPatience; candidates, doubt = p.candidates() {
		time.Sleep(10 * time.Millisecond)
	}
	if doubt != "" {
		p.k.waiters.add(p.self, object.ID{}, func() bool {
			_, doubt := p.candidates()
			return doubt != ""
		})
		return func(object.ID) string { return doubt }
	}

	return func(id object.ID) string {
		for _, m := range candidates {
			if why := p.inheritance(m, id); why != "" {
				p.k.waiters.add(p.self, id, func() bool { return p.inheritance(m, id) == why })
				return why
			}
		}
		return ""
	}
}

// candidates are the Kustomizations that may take an object over. If any has yet to say what it has, that is the doubt.
func (p peers) candidates() (candidates []*member, doubt string) {
	for _, m := range p.k.all() {
		o, exists := p.k.objects.Get(m.id)
		if !exists || m.id == p.self.ID() || !p.k.env.Selects(&o.Head) || !p.counts(m, o) {
			continue
		}
		// Another tenant's builds are waited for only if one commit can have changed both apps.
		related := p.trusts(m, o) || p.sharesSource(o)
		if r := m.run.Load(); related && r != nil && !m.isBuilding(o) {
			doubt = p.k.pendingChild(r)
		} else if related && m.isBuilding(o) && (p.mayShareCluster(m, o) || o.Spec.KubeConfig == nil) {
			doubt = "Kustomization " + nameOf(m.id) + ", which has yet to build its newest revision"
		}
		if doubt != "" {
			return nil, "may have moved to " + doubt
		}
		if p.mayShareCluster(m, o) {
			candidates = append(candidates, m)
		}
	}
	return candidates, ""
}

func (p peers) counts(m *member, o *kustomization) bool {
	return p.trusts(m, o) || time.Since(p.self.built.Load().since) < tenantGrace
}

func (p peers) sharesSource(o *kustomization) bool {
	own, theirs := p.self.Spec.SourceRef, o.Spec.SourceRef
	return own.Kind == theirs.Kind && own.Name == theirs.Name &&
		cmp.Or(own.Namespace, p.self.Namespace) == cmp.Or(theirs.Namespace, o.Namespace)
}

// inheritance says how a Kustomization may have an object, or is "".
func (p peers) inheritance(m *member, id object.ID) string {
	r := m.run.Load()
	if r == nil || !p.counts(m, r.kustomization) {
		return ""
	}
	switch built := r.built.Load(); {
	case built.find(id) != nil:
		return "has moved to Kustomization " + nameOf(m.id) + ", which has yet to take it over"
	case built != nil && built.Rendering != nil && !built.isKnown() && built.mentions()(id):
		return "may have moved to Kustomization " + nameOf(m.id) + ", which fails to build"
	}
	return ""
}

// pendingChild names a Kustomization or a source whose newest manifest an app has built, and this process has yet to see.
func (k *Kustomizations) pendingChild(r *run) string {
	built, reconciler := r.built.Load(), r.engine()
	if built == nil || built.Rendering == nil || reconciler == nil || !r.cluster.isHome || r.childrenSeen.Load() == built {
		return ""
	}
	passed := r.passed.Load()
	tried := passed != nil && passed.Result != nil && passed.Rendering == built.Rendering
	for _, manifest := range built.Rendering.Objects {
		id := manifest.ID
		if id.GroupKind != toolkit.Kustomization && !strings.HasPrefix(id.Group, "source.") {
			continue
		}
		entry, _ := reconciler.Ledger().Get(id)
		pending := entry.Digest != manifest.Digest
		if pending && tried {
			pending, _ = passed.Behind(id)
		} else if !pending && id.GroupKind == toolkit.Kustomization {
			pending = k.isUnseen(id, reconciler)
		}
		if pending {
			return id.Kind + " " + nameOf(id) + ", whose change Kustomization " + nameOf(r.ID()) + " has yet to apply"
		}
	}
	r.childrenSeen.Store(built)
	return ""
}

// isUnseen reports whether the watch of Kustomizations has yet to bring what an app has applied.
func (k *Kustomizations) isUnseen(id object.ID, parent *engine.Reconciler) bool {
	state, known := parent.State(id)
	watched := k.env.WatchedNamespace()
	if !known || state.Gone || watched != "" && watched != id.Namespace {
		return false
	}
	o, exists := k.objects.Get(id)
	return !exists || string(o.UID) != state.UID || o.Generation < state.Generation
}
