package kustomization

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"

	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
)

// Flux gives a Kustomization that names no account its own rights, which are mostly cluster-admin's. weir does so only
// in the namespaces of the settings, and where an app that has those rights has the very same spec in git. Labels and
// field managers prove nothing, since whoever may write the object can set them.

// accountOf has no name if the Kustomization acts with its cluster's own credential.
func (k *Kustomizations) accountOf(o *kustomization) object.ID {
	return k.env.AccountOf(&o.Head, o.Spec.ServiceAccountName)
}

// ownRights reports whether a Kustomization has weir's rights by its own spec, and whether a parent could change that.
func (k *Kustomizations) ownRights(o *kustomization) (has, final bool) {
	if account := k.accountOf(o); account.Name != "" {
		// Under Flux's lockdown, the platform's own Kustomizations name the controller's account.
		return account.Namespace == k.env.Namespace && account.Name == toolkit.KustomizeController && o.Spec.KubeConfig == nil, true
	}
	has = k.env.LendsTo(o.Namespace)
	return has, has
}

// lend decides whether a plan gets weir's own rights, and fails if it needs them and does not.
func (k *Kustomizations) lend(ctx context.Context, m *member, p *plan) error {
	if has, final := k.ownRights(p.kustomization); final {
		p.lentRights = has
		return nil
	}

	k.setGated(m, []object.ID{parentOf(p.Labels)})
	warrant := warrantOf(&p.Head, p.Spec)
	vouched, err := k.isVouchedFor(ctx, m, p.kustomization, warrant)
	switch {
	case vouched:
		m.warrant, p.warrant, p.lentRights = warrant, warrant, true
		return nil
	case err != nil:
		return err
	case p.Spec.KubeConfig != nil:
		return nil // It has a credential of its own.
	}
	denied := k.env.NeedsAccount(&p.Head)
	denied.Stalls = parentOf(p.Labels).Name == "" // A parent may yet vouch for it.
	return denied
}

// warrantOf is equal for one object with one parent and one spec, whether that is suspended or not.
func warrantOf(h *toolkit.Head, spec kustomizev1.KustomizationSpec) string {
	spec.Suspend = false
	text, _ := json.Marshal(spec) // It was JSON before.
	return object.Digest(fmt.Append(text, h.UID, " ", parentOf(h.Labels)))
}

// isVouchedFor asks the parent, and then the app's own ledger, which keeps the warrant for when the parent cannot be
// asked: it is suspended, does not build, or has gone.
func (k *Kustomizations) isVouchedFor(ctx context.Context, m *member, o *kustomization, warrant string) (bool, error) {
	parent := parentOf(o.Labels)
	if !k.mayLend(parent) {
		return false, k.revoke(ctx, m)
	}
	if m.warrant == warrant || k.parentHasSpec(o) {
		return true, nil
	}
	stored, err := ledger.Load(ctx, k.env.Client, OwnerOf(k.env.Namespace, m.id))
	switch {
	case err != nil:
		return false, err
	case stored.Head().Warrant == warrant:
		return true, nil
	case k.mayYetVouch(parent):
		return false, pendingError{fmt.Errorf("%s, which has applied it, has yet to be built", toolkit.Name(parent))}
	}
	return false, nil
}

// revoke takes a warrant out of the ledger too, so that it does not hold again if the parent goes.
func (k *Kustomizations) revoke(ctx context.Context, m *member) error {
	m.warrant = ""
	if k.env.Preview {
		return nil
	}
	if r := m.run.Load(); r != nil && r.warrant == "" {
		return nil
	}
	k.stop(m)
	stored, err := ledger.Load(ctx, k.env.Client, OwnerOf(k.env.Namespace, m.id))
	if err != nil || stored.Head().Warrant == "" {
		return err
	}
	head := stored.Head()
	head.Warrant = ""
	stored.SetHead(head)
	return stored.Save(ctx, k.env.Client)
}

// reviewLoans has each app looked at again whose parent can no longer lend it anything.
func (k *Kustomizations) reviewLoans() {
	for _, m := range k.all() {
		if r := m.run.Load(); r != nil && r.warrant != "" && !k.mayLend(parentOf(r.Labels)) {
			k.outdate(m)
		}
	}
}

// mayLend is false if the specs of a Kustomization and of those above it show that it lacks weir's rights in this
// cluster. Nothing is known against one that has gone.
func (k *Kustomizations) mayLend(id object.ID) bool {
	for seen := map[object.ID]bool{}; id.Name != "" && !seen[id]; {
		seen[id] = true
		o, exists := k.objects.Get(id)
		if !exists {
			return true
		}
		if has, final := k.ownRights(o); final || o.Spec.KubeConfig != nil {
			return has && o.Spec.KubeConfig == nil
		}
		id = parentOf(o.Labels)
	}
	return false
}

// mayYetVouch reports whether a parent that may have weir's rights is about to be built.
func (k *Kustomizations) mayYetVouch(parent object.ID) bool {
	m := k.member(parent)
	o, exists := k.objects.Get(parent)
	return m != nil && exists && k.env.Selects(&o.Head) && m.isBuilding(o) && k.mayLend(parent)
}

// parentOf gives the Kustomization that some labels name.
func parentOf(labels map[string]string) object.ID {
	return idOf(labels[namespaceLabel], labels[nameLabel])
}

func (k *Kustomizations) parentHasSpec(o *kustomization) bool {
	return k.parentHas(&o.Head, func(manifest []byte) bool {
		var inGit kustomizev1.Kustomization
		return json.Unmarshal(manifest, &inGit) == nil && warrantOf(&o.Head, inGit.Spec) == warrantOf(&o.Head, o.Spec)
	})
}

// parentHas reports whether the app that an object's labels name has weir's own rights in this cluster, and has a
// manifest for the object that passes a test.
func (k *Kustomizations) parentHas(h *toolkit.Head, same func(manifest []byte) bool) bool {
	parent := k.member(parentOf(h.Labels))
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

// Vouches is parentHas for a source. It waits for a parent that is about to be built, until ctx ends.
func (k *Kustomizations) Vouches(ctx context.Context, h *toolkit.Head, same func(manifest []byte) bool) bool {
	k.objects.Await(ctx)
	for k.mayYetVouch(parentOf(h.Labels)) && !k.parentHas(h, same) && pace.Sleep(ctx, 50*time.Millisecond) {
		continue
	}
	return k.parentHas(h, same)
}
