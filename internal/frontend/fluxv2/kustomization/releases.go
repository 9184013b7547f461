package kustomization

import (
	"slices"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
)

// Releases are the HelmReleases of the process, as the apps see them. No method blocks.
type Releases interface {
	// Holds says what the deletion of a HelmRelease would uninstall, for an app with some client.
	Holds(client *kube.Client, isHome bool) engine.Releases
	// Head returns the metadata of a HelmRelease, or nil if the watch has not seen it.
	Head(object.ID) *toolkit.Head
	// Runs reports whether an object is a HelmRelease that this process has seen, and acts on.
	Runs(object.ID) bool
	// Heir says which release has an object that an app has dropped, or may be about to.
	Heir(asker Neighbour, id object.ID) engine.Heir
	// Awaiting finds a release that the asker defers to, and whose chart has yet to be downloaded or is one of the
	// given ones.
	Awaiting(asker Neighbour, charts []object.ID) (release object.ID)
	// ReferencesChanged is told of ConfigMaps and Secrets, and AppChanged of each build and pass.
	ReferencesChanged([]object.ID)
	AppChanged(object.ID)
}

// Neighbour describes an app or a release, to decide whether objects may move between it and another.
type Neighbour struct {
	// App is the Kustomization itself, or the one that has applied the HelmRelease.
	App               object.ID
	Namespace, Server string
	// Lent is set if it has weir's own rights.
	Lent bool
}

// DefersTo reports whether it waits for another before a deletion, and leaves the objects that the other wants. A
// tenant cannot keep another tenant's objects from being deleted.
func (n Neighbour) DefersTo(other Neighbour) bool {
	return n.Server == other.Server && (n.Namespace == other.Namespace || other.Lent || n.App.Name != "" && n.App == other.App)
}

func (r *run) neighbour() Neighbour {
	return Neighbour{App: r.ID(), Namespace: r.Namespace, Server: r.cluster.client.Server(), Lent: r.lentRights}
}

// presumedNeighbour describes a Kustomization whose app does not run, as if it applied to some server.
func (k *Kustomizations) presumedNeighbour(o *kustomization, server string) Neighbour {
	return Neighbour{App: o.ID(), Namespace: o.Namespace, Server: server, Lent: k.mayLend(o.ID())}
}

func (p peers) releaseHeir(id object.ID) engine.Heir {
	if id.IsRelease() {
		return engine.Heir{} // A release that is being renamed would wait for the one that waits for it.
	}
	return p.k.releases.Heir(p.self.neighbour(), id)
}

// SetReleases must be called before Run.
func (k *Kustomizations) SetReleases(releases Releases) { k.releases = releases }

// ReleaseChanged has the apps that wait for a release look again.
func (k *Kustomizations) ReleaseChanged() { k.waiters.changed.Fire() }

// Wants reports whether an app that a release defers to has an object in its newest build, or, if that is not known, in
// its inventory.
func (k *Kustomizations) Wants(asker Neighbour, id object.ID) bool {
	return slices.ContainsFunc(k.all(), func(m *member) bool {
		o, exists := k.objects.Get(m.id)
		if !exists || o.Deleted() || k.isOnOtherReplica(o, asker.Server) {
			return false
		}
		app := k.presumedNeighbour(o, asker.Server)
		var built *build
		if r := m.run.Load(); r != nil {
			app, built = r.neighbour(), r.built.Load()
		}
		if !asker.DefersTo(app) {
			return false
		}
		if built.isKnown() {
			return built.find(id) != nil
		}
		_, listed := parseInventory(o.Status.Inventory)[id]
		return listed
	})
}

// Settling reports whether an app that a release defers to has yet to build its newest revision, or to apply a
// HelmRelease. On a follower, an error means that the leader cannot be asked.
func (k *Kustomizations) Settling(asker Neighbour) (bool, error) {
	leader, err := k.fetchLeaderState()
	if err != nil || leader.holdsUp(asker) || k.releases.Awaiting(asker, leader.Unsettled).Name != "" {
		return true, err
	}
	return !settled(k.positions, func() bool { return !k.anySettling(asker, leader) }), nil
}

func (k *Kustomizations) anySettling(asker Neighbour, leader leaderState) bool {
	return slices.ContainsFunc(k.all(), func(m *member) bool {
		o, exists := k.objects.Get(m.id)
		if !exists || !k.env.Selects(&o.Head) || k.isOnOtherReplica(o, asker.Server) {
			return false
		}
		r := m.run.Load()
		if r == nil {
			return asker.DefersTo(k.presumedNeighbour(o, asker.Server)) && m.isBuilding(o)
		}
		other := r.neighbour()
		other.Server = asker.Server // It may have a HelmRelease for any cluster.
		return asker.DefersTo(other) && (m.isBuilding(o) || k.awaitsArtifact(o, leader) || k.hasReleaseToApply(r))
	})
}

func (k *Kustomizations) hasReleaseToApply(r *run) bool {
	unapplied, stuck := localParent{k, r.ID()}.Unapplied(r.built.Load().releases())
	return unapplied.Name != "" && !stuck
}

// releases lists the HelmReleases of a build, which may be nil.
func (b *build) releases() (ids []object.ID) {
	if b == nil || b.Rendering == nil {
		return nil
	}
	for _, manifest := range b.Rendering.Objects {
		if manifest.ID.GroupKind == toolkit.HelmRelease {
			ids = append(ids, manifest.ID)
		}
	}
	return ids
}
