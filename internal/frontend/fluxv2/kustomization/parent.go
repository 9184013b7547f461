package kustomization

import (
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
)

// Parent is the Kustomization that has applied an object, by the object's labels. It need not exist. Its ID has no name
// if the labels name none.
type Parent struct {
	ID object.ID
	Facts
	k *Kustomizations
}

// Facts are what a parent has built and applied. Only Forbids may block, for one request.
type Facts interface {
	// Manifest is that of an object in its newest build, or nil.
	Manifest(object.ID) *object.Object
	// UsesSecrets reports whether it decrypts files or reads variables, so that its objects may have secret values.
	UsesSecrets() bool
	// Vouches reports whether it has weir's own rights in this cluster, and has a manifest for the object that same
	// accepts.
	Vouches(h *toolkit.Head, same func(manifest []byte) bool) bool
	// Building reports whether it has yet to build its newest revision.
	Building() bool
	// FailsToBuild reports whether it is made from a source, and cannot be built at the newest revision of that.
	FailsToBuild(from object.ID) bool
	// HasDropped reports whether an object has left its build, and is still in its ledger because the deletion is held.
	HasDropped(object.ID) bool
	// Unapplied finds one of some objects whose newest manifest it has built, but which this process has yet to see in
	// the cluster. The object is stuck if a pass has already left it unapplied.
	Unapplied([]object.ID) (_ object.ID, stuck bool)
	// Forbids gives the suspension of the parent, or of all apps, that covers an object, or "".
	Forbids(object.ID) string
	// Expects reports whether the leader is about to publish a new artifact of a source. It is false on the leader
	// itself.
	Expects(source object.ID) bool
}

// ParentOf returns the parent that some labels name. Parents run on the leader, so a follower must use Ask to get their
// facts.
func (k *Kustomizations) ParentOf(labels map[string]string) Parent {
	id := parentOf(labels)
	return Parent{ID: id, Facts: localParent{k, id}, k: k}
}

// MayLend is false if the specs show that the parent lacks weir's rights. It is true for a parent that no longer
// exists.
func (p Parent) MayLend() bool { return p.k.mayLend(p.ID) }

// Applying reports whether it runs on this replica, and has yet to end a pass over its newest build.
func (p Parent) Applying() bool {
	r := localParent{p.k, p.ID}.run()
	if r == nil || r.built.Load() == nil {
		return false
	}
	passed := r.passed.Load()
	return passed == nil || passed.Rendering != r.built.Load().Rendering
}

// localParent implements Facts from the apps of this replica.
type localParent struct {
	k  *Kustomizations
	id object.ID
}

// run is nil unless the parent runs, and applies to weir's own cluster.
func (p localParent) run() *run {
	if m := p.k.member(p.id); m != nil {
		if r := m.run.Load(); r != nil && r.cluster.isHome {
			return r
		}
	}
	return nil
}

func (p localParent) Manifest(id object.ID) *object.Object {
	if r := p.run(); r != nil {
		return r.built.Load().find(id)
	}
	return nil
}

func (p localParent) lends() bool {
	r := p.run()
	return r != nil && r.lentRights
}

func (p localParent) Vouches(h *toolkit.Head, same func(manifest []byte) bool) bool {
	manifest := p.Manifest(h.ID())
	return p.lends() && manifest != nil && same(manifest.JSON)
}

func (p localParent) Building() bool {
	m := p.k.member(p.id)
	o, exists := p.k.objects.Get(p.id)
	return m != nil && exists && p.k.env.Selects(&o.Head) && !p.k.env.IsElsewhere(p.k.placeOf(o)) && m.isBuilding(o)
}

func (p localParent) FailsToBuild(from object.ID) bool {
	r := p.run()
	return r != nil && r.source != nil && r.source.ID == from && r.built.Load() != nil && !r.built.Load().isKnown()
}

func (p localParent) HasDropped(id object.ID) bool {
	r := p.run()
	if r == nil {
		return false
	}
	reconciler := r.engine()
	if reconciler == nil {
		return false
	}
	_, owned := reconciler.Ledger().Get(id)
	built := r.built.Load()
	return owned && (r.Deleted() || r.Spec.Prune && built.isKnown() && built.find(id) == nil)
}

func (p localParent) Unapplied(ids []object.ID) (_ object.ID, stuck bool) {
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

func (p localParent) UsesSecrets() bool {
	o, exists := p.k.objects.Get(p.id)
	return exists && (o.Spec.Decryption != nil || o.Spec.PostBuild != nil && len(o.Spec.PostBuild.SubstituteFrom) > 0)
}

func (p localParent) Forbids(id object.ID) string {
	suspensions, err := p.suspensions()
	if err != nil {
		return err.Error()
	}
	return p.k.suspensionOf(id, suspensions)
}

func (localParent) Expects(object.ID) bool { return false }
