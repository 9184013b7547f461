package kustomization

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
)

// Flux gives a Kustomization that names no account its own rights, which are mostly cluster-admin's. weir does so only
// in the namespaces of the settings, and where an app that has those rights has the very same spec in git. Labels and
// field managers prove nothing, since whoever may write the object can set them.

// lend decides whether a plan gets weir's own rights and keys, and fails if it needs them and does not.
func (k *Kustomizations) lend(ctx context.Context, m *member, p *plan) error {
	if p.account.Name != "" {
		// Under Flux's lockdown, the platform's own Kustomizations name the controller's account.
		isControllers := p.account.Namespace == k.env.Namespace && p.account.Name == toolkit.KustomizeController
		p.lentRights = isControllers && p.Spec.KubeConfig == nil
		return nil
	}
	if k.env.LendsTo(p.Namespace) {
		p.lentRights = true
		return nil
	}

	k.setGated(m, []object.ID{parentOf(&p.Head)})
	warrant := warrantOf(p.UID, p.Spec)
	vouched, err := k.isVouchedFor(ctx, m, p, warrant)
	switch {
	case vouched:
		m.warrant, p.warrant, p.lentRights = warrant, warrant, true
		return nil
	case err != nil:
		return err
	case p.Spec.KubeConfig != nil:
		return nil // It has a credential of its own.
	}
	return toolkit.Fail(toolkit.AccessDeniedReason, errors.New(
		"it has no spec.serviceAccountName, so it would use weir's own identity, "+k.env.NotLent(p.Namespace)))
}

// warrantOf is equal for one object with one spec, whether that is suspended or not.
func warrantOf(uid types.UID, spec kustomizev1.KustomizationSpec) string {
	spec.Suspend = false
	text, _ := json.Marshal(spec) // It was JSON before.
	return object.Digest(append(text, uid...))
}

// isVouchedFor asks the parent, and then the app's own ledger, which keeps the warrant for when the parent cannot be
// asked: it is suspended, does not build, or has gone.
func (k *Kustomizations) isVouchedFor(ctx context.Context, m *member, p *plan, warrant string) (bool, error) {
	same := func(manifest []byte) bool {
		var inGit kustomizev1.Kustomization
		return json.Unmarshal(manifest, &inGit) == nil && warrantOf(p.UID, inGit.Spec) == warrant
	}
	if m.warrant == warrant || k.Vouches(&p.Head, same) {
		return true, nil
	}
	stored, err := ledger.Load(ctx, k.env.Client, OwnerOf(k.env.Namespace, p.ID()))
	if err != nil {
		return false, err
	}
	if stored.Head().Warrant == warrant {
		return true, nil
	}
	if parent := parentOf(&p.Head); k.mayYetVouch(parent, m.id) {
		return false, pendingError{fmt.Errorf("%s, which has applied it, has yet to be built", toolkit.Name(parent))}
	}
	return false, nil
}

// mayYetVouch reports whether a parent is about to be built. It follows the labels up, since two may name each other.
func (k *Kustomizations) mayYetVouch(parent, child object.ID) bool {
	m := k.member(parent)
	o, exists := k.objects.Get(parent)
	if m == nil || !exists || !k.env.Selects(&o.Head) || !m.isBuilding(o) {
		return false
	}
	for seen := map[object.ID]bool{child: true}; exists && !k.env.LendsTo(o.Namespace); o, exists = k.objects.Get(parentOf(&o.Head)) {
		if seen[o.ID()] {
			return false
		}
		seen[o.ID()] = true
	}
	return true
}

func parentOf(h *toolkit.Head) object.ID { return idOf(h.Labels[namespaceLabel], h.Labels[nameLabel]) }

// Vouches reports whether the app that an object's labels name has weir's own rights in this cluster, and has a manifest
// for the object that passes a test.
func (k *Kustomizations) Vouches(h *toolkit.Head, same func(manifest []byte) bool) bool {
	parent := k.member(parentOf(h))
	if parent == nil {
		return false
	}
	r := parent.run.Load()
	if r == nil || !r.lentRights || !r.cluster.isHome {
		return false
	}
	manifest := r.built.Load().find(h.ID())
	return manifest != nil && same(manifest.JSON)
}
