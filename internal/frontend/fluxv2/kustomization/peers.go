package kustomization

import (
	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/object"
)

// peers are the other Kustomizations, as one app sees them. It implements engine.Peers.
type peers struct {
	k    *Kustomizations
	self *run
}

// Owner implements engine.Peers.
func (p peers) Owner(live *kube.Live) string {
	if owner := parentOf(live.Labels); owner.Name != "" && owner != p.self.ID() {
		return "Kustomization " + nameOf(owner)
	}
	return ""
}

// Claim implements engine.Peers. The app makes another pass as soon as the answer changes.
func (p peers) Claim(live *kube.Live, wanted *engine.Item) engine.PeerClaim {
	owner, id, digest := parentOf(live.Labels), wanted.ID, wanted.Object.Digest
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
	if (p.self.lentRights || p.k.env.LendsTo(p.self.Namespace)) && !p.trusts(owner, p.k.isPlatform(m, o)) {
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
	return (o.Spec.KubeConfig == nil) == p.self.cluster.isHome && !p.k.isOnOtherReplica(o, p.self.cluster.client.Server())
}

// trusts reports whether another Kustomization is of the same tenant, or of the platform.
func (p peers) trusts(app object.ID, platform bool) bool {
	return platform || app.Namespace == p.self.Namespace
}

// isPlatform reports whether a Kustomization is the platform's and not a tenant's: it has weir's rights, or may be
// about to get them.
func (k *Kustomizations) isPlatform(m *member, o *kustomization) bool {
	if k.env.LendsTo(o.Namespace) {
		return true
	}
	if r := m.run.Load(); r != nil {
		return r.lentRights
	}
	if _, final := k.ownRights(o); final || o.Spec.KubeConfig != nil {
		return false
	}
	parent := k.ParentOf(o.Labels)
	return k.isUntried(m, o) || k.mayYetVouch(parent.ID) || parent.Vouches(&o.Head, hasSpecOf(o))
}

// isUntried reports whether this replica has yet to try to start a Kustomization. A new leader has seen each one already,
// as a follower, and has left it to the last leader.
func (k *Kustomizations) isUntried(m *member, o *kustomization) bool {
	if m.seen.Load() == nil {
		return true
	}
	shouldRun := !o.Spec.Suspend && !o.Deleted() && k.env.Selects(&o.Head) && k.env.Holds(k.placeOf(o))
	return shouldRun && m.verdict.Load() == nil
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
	settling := r.source.Settling() // Read this first: it turns false once the artifact is there.
	newest := r.source.Current()
	return settling || newest != nil && newest.Head.Commit != built.Head.Commit
}
