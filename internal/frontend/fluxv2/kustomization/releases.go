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
	// Head is nil unless the watch has brought the object.
	Head(object.ID) *toolkit.Head
	// Runs reports whether an object is a HelmRelease that this process has seen, and acts on.
	Runs(object.ID) bool
	// Heir says which release has an object that an app has dropped, or may be about to.
	Heir(asker Neighbour, id object.ID) engine.Heir
	// Awaiting finds a release that an asker heeds, and whose chart lags or is among some sources.
	Awaiting(asker Neighbour, charts []object.ID) (release object.ID)
	// ReferencesChanged is told of ConfigMaps and Secrets, and AppChanged of each build and pass.
	ReferencesChanged([]object.ID)
	AppChanged(object.ID)
}

// Neighbour is an app or a release, as far as that decides whether objects move between it and another.
type Neighbour struct {
	// App is the Kustomization itself, or the one that has applied the HelmRelease.
	App               object.ID
	Namespace, Server string
	// Lent is set if it has weir's own rights.
	Lent bool
}

// Heeds reports whether it waits for another, and leaves objects to it. No tenant can keep another's from being deleted.
func (n Neighbour) Heeds(other Neighbour) bool {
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

// SetReleases must come before they are run.
func (k *Kustomizations) SetReleases(releases Releases) { k.releases = releases }

// ReleaseChanged has the apps that wait for a release look again.
func (k *Kustomizations) ReleaseChanged() { k.waiters.changed.Fire() }

// Wants reports whether an app that a release heeds has an object, in its newest build or else in its inventory.
func (k *Kustomizations) Wants(asker Neighbour, id object.ID) bool {
	return slices.ContainsFunc(k.all(), func(m *member) bool {
		o, exists := k.objects.Get(m.id)
		if !exists || o.Deleted() || k.isApart(o, asker.Server) {
			return false
		}
		app := k.presumedNeighbour(o, asker.Server)
		var built *build
		if r := m.run.Load(); r != nil {
			app, built = r.neighbour(), r.built.Load()
		}
		if !asker.Heeds(app) {
			return false
		}
		if built.isKnown() {
			return built.find(id) != nil
		}
		_, listed := parseInventory(o.Status.Inventory)[id]
		return listed
	})
}

// Settling reports whether an app that a release heeds has yet to build its newest revision, or to apply a HelmRelease of it.
// On a follower, an error is that the leader cannot be asked.
func (k *Kustomizations) Settling(asker Neighbour) (bool, error) {
	leaders, err := k.outlook()
	if err != nil || leaders.delays(asker) || k.releases.Awaiting(asker, leaders.Unsettled).Name != "" {
		return true, err
	}
	return !settled(k.positions, func() bool { return !k.anySettling(asker, leaders) }), nil
}

func (k *Kustomizations) anySettling(asker Neighbour, leaders outlook) bool {
	return slices.ContainsFunc(k.all(), func(m *member) bool {
		o, exists := k.objects.Get(m.id)
		if !exists || !k.env.Selects(&o.Head) || k.isApart(o, asker.Server) {
			return false
		}
		r := m.run.Load()
		if r == nil {
			return asker.Heeds(k.presumedNeighbour(o, asker.Server)) && m.isBuilding(o)
		}
		other := r.neighbour()
		other.Server = asker.Server // It may have a HelmRelease for any cluster.
		return asker.Heeds(other) && (m.isBuilding(o) || k.awaitsArtifact(o, leaders) || k.hasReleaseToApply(r))
	})
}

func (k *Kustomizations) hasReleaseToApply(r *run) bool {
	unapplied, stuck := ownParent{k, r.ID()}.Unapplied(r.built.Load().releases())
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
