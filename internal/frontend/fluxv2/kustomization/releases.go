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
		if !exists || o.Deleted() {
			return false
		}
		app := Neighbour{App: m.id, Namespace: o.Namespace, Server: asker.Server, Lent: k.mayLend(m.id)}
		var built *build
		if r := m.run.Load(); r != nil {
			app, built = r.neighbour(), r.built.Load()
		}
		if !asker.Heeds(app) || built.isKnown() {
			return asker.Heeds(app) && built.find(id) != nil
		}
		_, listed := parseInventory(o.Status.Inventory)[id]
		return listed
	})
}

// Settling reports whether an app that a release heeds has yet to build its newest revision, or to apply a HelmRelease of it.
func (k *Kustomizations) Settling(asker Neighbour) bool {
	return !settled(k.positions, func() bool { return !k.anySettling(asker) })
}

func (k *Kustomizations) anySettling(asker Neighbour) bool {
	return slices.ContainsFunc(k.all(), func(m *member) bool {
		o, exists := k.objects.Get(m.id)
		if !exists || !k.env.Selects(&o.Head) {
			return false
		}
		r := m.run.Load()
		if r == nil {
			return k.mayLend(m.id) && m.isBuilding(o)
		}
		other := r.neighbour()
		other.Server = asker.Server // It may have a HelmRelease for any cluster.
		if !asker.Heeds(other) || m.isBuilding(o) {
			return asker.Heeds(other)
		}
		unapplied, stuck := Parent{k, m.id}.Unapplied(r.built.Load().releases())
		return unapplied.Name != "" && !stuck
	})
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

// Parent is the app that an object's labels name. It need not exist, and its ID has no name if they name none.
type Parent struct {
	k  *Kustomizations
	ID object.ID
}

// ParentOf finds that of some labels.
func (k *Kustomizations) ParentOf(labels map[string]string) Parent {
	return Parent{k, parentOf(labels)}
}

// run is nil unless the parent runs, and applies to weir's own cluster.
func (p Parent) run() *run {
	if m := p.k.member(p.ID); m != nil {
		if r := m.run.Load(); r != nil && r.cluster.isHome {
			return r
		}
	}
	return nil
}

// Manifest is that of an object in the parent's newest build, or nil.
func (p Parent) Manifest(id object.ID) *object.Object {
	if r := p.run(); r != nil {
		return r.built.Load().find(id)
	}
	return nil
}

// MayLend is false if the specs show that the parent lacks weir's rights. Nothing is known against one that has gone.
func (p Parent) MayLend() bool { return p.k.mayLend(p.ID) }

// Vouches reports whether it has those rights, and a manifest for an object that passes a test.
func (p Parent) Vouches(h *toolkit.Head, same func(manifest []byte) bool) bool {
	return p.k.parentHas(h, same)
}

// Building reports whether it has yet to build its newest revision.
func (p Parent) Building() bool {
	m := p.k.member(p.ID)
	o, exists := p.k.objects.Get(p.ID)
	return m != nil && exists && p.k.env.Selects(&o.Head) && m.isBuilding(o)
}

// Applying reports whether it has yet to end a pass over its newest build.
func (p Parent) Applying() bool {
	r := p.run()
	if r == nil || r.built.Load() == nil {
		return false
	}
	passed := r.passed.Load()
	return passed == nil || passed.Rendering != r.built.Load().Rendering
}

// FailsToBuild reports whether it is made from a source, and cannot be built at the newest revision of that.
func (p Parent) FailsToBuild(from object.ID) bool {
	r := p.run()
	return r != nil && r.source != nil && r.source.ID == from && r.built.Load() != nil && !r.built.Load().isKnown()
}

// HasDropped reports whether it would delete an object, but for a hold.
func (p Parent) HasDropped(id object.ID) bool {
	r := p.run()
	if r == nil || r.engine() == nil {
		return false
	}
	_, owned := r.engine().Ledger().Get(id)
	built := r.built.Load()
	return owned && (r.Deleted() || r.Spec.Prune && built.isKnown() && built.find(id) == nil)
}

// Unapplied finds one of some objects whose newest manifest the parent has built, and this process has yet to see in the
// cluster. It is stuck if a pass has already left it unapplied.
func (p Parent) Unapplied(ids []object.ID) (_ object.ID, stuck bool) {
	r := p.run()
	if r == nil || p.k.env.Preview {
		return object.ID{}, false
	}
	built := r.built.Load()
	for _, id := range ids {
		if manifest := built.find(id); manifest != nil {
			if unapplied, stuck := p.k.isUnapplied(r, built, manifest); unapplied {
				return id, stuck
			}
		}
	}
	return object.ID{}, false
}

// Forbids gives the suspension of the parent, or of all apps, that covers an object, or "".
func (p Parent) Forbids(id object.ID) string {
	if p.k.controller == nil {
		return ""
	}
	if r := p.run(); r != nil && r.app.Load() != nil {
		return r.app.Load().Suspends(id)
	}
	return p.k.controller.Suspends(id)
}
