package kustomization

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"

	"github.com/weir-gitops/weir/internal/artifact"
	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/status"
)

// errFinalised ends the work on a Kustomization that is about to go.
var errFinalised = errors.New("it has been deleted")

// finalise deletes the objects of a Kustomization that is being deleted, as its policy says. They go as if they had left
// git, so under the same holds, and the finalizer stays for as long as any of those lasts.
func (k *Kustomizations) finalise(ctx context.Context, m *member, o *kustomization) error {
	if !slices.Contains(o.Finalizers, toolkit.Finalizer) {
		k.idle(m)
		return errFinalised
	}
	uninstalling, err := k.env.CRDIsBeingDeleted(ctx, &o.Head)
	if err != nil {
		return err
	}
	if deletesObjects(o) && !uninstalling {
		done, err := k.deleteObjects(ctx, m, o)
		if !done {
			return err
		}
	}

	r := m.run.Load()
	k.idle(m)
	if r != nil {
		k.recordChanges(m, o, &verdict{})
	}
	if err := ledger.Delete(ctx, k.env.Client, OwnerOf(k.env.Namespace, m.id)); err != nil {
		return err
	}
	if err := toolkit.RemoveFinalizer(ctx, k.writer(), &o.Head, toolkit.Finalizer); err != nil {
		return err
	}
	return errFinalised
}

func deletesObjects(o *kustomization) bool {
	policy := typed(o).GetDeletionPolicy()
	return !o.Spec.Suspend && policy != kustomizev1.DeletionPolicyOrphan &&
		(policy != kustomizev1.DeletionPolicyMirrorPrune || o.Spec.Prune)
}

// deleteObjects runs the app with no manifests, so that it prunes its objects. It reports whether that has finished.
func (k *Kustomizations) deleteObjects(ctx context.Context, m *member, o *kustomization) (bool, error) {
	if m.finalised == o.UID {
		return true, nil
	}
	if o.Status.Inventory == nil && m.run.Load() == nil && !k.controller.HasState(OwnerOf(k.env.Namespace, m.id)) {
		return true, nil // It has never been applied.
	}
	if k.hasLostAccount(ctx, m, o) {
		k.env.Log.Warn("its objects are left as they are, since its service account has gone", "app", nameOf(m.id))
		m.finalised = o.UID
		return true, nil
	}
	if err := k.keepRunning(ctx, m, o); err != nil {
		const hint = ". To leave its objects as they are, set spec.deletionPolicy to Orphan"
		return false, toolkit.Fail(meta.PruneFailedReason, errors.New(err.Error()+hint))
	}
	r := m.run.Load()
	passed := r.passed.Load()
	if passed == nil {
		return false, nil
	}

	r.awaitsHealth.Store(true)
	done := passed.Result != nil && r.deletionsAreDone(passed.Sync)
	if done {
		m.finalised = o.UID
	}
	return done, nil
}

// deletionsAreDone reports whether a pass has left nothing to wait for. As in Flux, an object that is marked not to be
// pruned stays, and does not keep the finalizer.
func (r *run) deletionsAreDone(last status.Sync) bool {
	mayEnd := func(hold status.Hold) bool { return !hold.Blocked }
	if last.Failed() || len(last.Skipped)+len(last.Waiting) > 0 || slices.ContainsFunc(last.Held, mayEnd) {
		return false
	}
	reconciler := r.engine()
	if reconciler == nil || r.Spec.DeletionPolicy != kustomizev1.DeletionPolicyWaitForTermination {
		return reconciler != nil
	}
	return reconciler.Ledger().Len() == len(last.Held) || time.Since(r.started) > typed(r.kustomization).GetTimeout()
}

// hasLostAccount reports whether a Kustomization's service account has gone. It checks only before the deletions begin,
// and after they have failed.
func (k *Kustomizations) hasLostAccount(ctx context.Context, m *member, o *kustomization) bool {
	if r := m.run.Load(); r != nil && r.Deleted() {
		if passed := r.passed.Load(); passed == nil || passed.Result != nil && !passed.Failed() {
			return false
		}
	}
	target, err := k.clusters.of(ctx, o)
	return err == nil && toolkit.HasGone(ctx, target.client, k.accountOf(o))
}

// emptySource is the source of an app that is being deleted, whose real source may have gone first. It has no files.
type emptySource struct{}

func (emptySource) Fetch(context.Context) (status.Revision, error) {
	return status.Revision{Commit: strings.Repeat("0", 40), Subject: "the Kustomization is being deleted"}, nil
}

func (emptySource) Open(context.Context, string) (artifact.Tree, error) {
	return artifact.Tree{}, errFinalised
}

func (emptySource) OpenNamed(context.Context, string) (artifact.Tree, error) {
	return artifact.Tree{}, errFinalised
}

func (emptySource) Identity(context.Context) (string, error) { return "none", nil }

func (emptySource) Repo() *artifact.Repo { return nil }

func (emptySource) Close() {}
