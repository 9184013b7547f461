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

// accountOf returns the service account to impersonate. It has no name if the Kustomization acts with its cluster's own
// credential.
func (k *Kustomizations) accountOf(o *kustomization) object.ID {
	return k.env.AccountOf(&o.Head, o.Spec.ServiceAccountName)
}

// ownRights reports whether a Kustomization has weir's rights by its own spec. The answer is final unless a parent
// could vouch for it.
func (k *Kustomizations) ownRights(o *kustomization) (has, final bool) {
	if account := k.accountOf(o); account.Name != "" {
		// Under Flux's lockdown, the platform's own Kustomizations name the controller's account.
		isControllers := account.Namespace == k.env.Namespace && account.Name == toolkit.KustomizeController
		return isControllers && o.Spec.KubeConfig == nil, true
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

// warrantOf returns a warrant: a digest of an object's UID, parent and spec, which records that this spec was lent
// weir's rights. It ignores spec.suspend.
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
	if m.warrant == warrant {
		return true, nil
	}
	asked, errAsk := k.Ask(ctx, o.Labels, Question{Objects: []object.ID{m.id}})
	building := asked.Building() // Read this first, so that a build which ends in between is not missed.
	if asked.Vouches(&o.Head, hasSpecOf(o)) {
		return true, nil
	}
	stored, err := ledger.Load(ctx, k.env.Client, OwnerOf(k.env.Namespace, m.id))
	switch {
	case err != nil:
		return false, err
	case stored.Head().Warrant == warrant:
		return true, nil
	case errAsk != nil:
		return false, pendingError{errAsk}
	case building:
		return false, pendingError{fmt.Errorf("%s, which has applied it, has yet to be built", toolkit.Name(parent))}
	}
	return false, nil
}

// revoke drops a Kustomization's warrant, from the ledger too, so that it does not become valid again if the parent is
// deleted.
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

// recheckLentRights queues each app that runs with rights which its parent can no longer lend.
func (k *Kustomizations) recheckLentRights() {
	for _, m := range k.all() {
		if r := m.run.Load(); r != nil && r.warrant != "" && !k.mayLend(parentOf(r.Labels)) {
			k.markOutdated(m)
		}
	}
}

// mayLend is false if the specs of a Kustomization and of its ancestors show that it lacks weir's rights in this
// cluster. It is true for one that no longer exists.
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
	return localParent{k, parent}.Building() && k.mayLend(parent)
}

// parentOf gives the Kustomization that some labels name.
func parentOf(labels map[string]string) object.ID {
	return idOf(labels[namespaceLabel], labels[nameLabel])
}

// hasSpecOf returns a function that reports whether a manifest has the Kustomization's spec.
func hasSpecOf(o *kustomization) func(manifest []byte) bool {
	return func(manifest []byte) bool {
		var inGit kustomizev1.Kustomization
		return json.Unmarshal(manifest, &inGit) == nil && warrantOf(&o.Head, inGit.Spec) == warrantOf(&o.Head, o.Spec)
	}
}

// Vouches reports whether the parent of a source vouches for it. It waits for a parent that is about to be built, until
// ctx ends.
func (k *Kustomizations) Vouches(ctx context.Context, h *toolkit.Head, same func(manifest []byte) bool) bool {
	k.objects.Await(ctx)
	parent := k.ParentOf(h.Labels)
	for k.mayYetVouch(parent.ID) && !parent.Vouches(h, same) && pace.Sleep(ctx, 50*time.Millisecond) {
		continue
	}
	return parent.Vouches(h, same)
}
