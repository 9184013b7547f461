package engine

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/cluster/ssa"
	"github.com/weir-gitops/weir/internal/object"
)

// isPreviousOwner reports whether an entry is that of a tool that deployed the
// object before this source. Its fields must become ours, or those that are not
// in git would stay for ever.
func (a *application) isPreviousOwner(entry kube.Entry) bool {
	switch {
	case entry.Subresource != "":
		return false
	case entry.Manager == a.writer.Manager:
		return entry.Operation == metav1.ManagedFieldsOperationUpdate
	case object.IsWeirManager(entry.Manager):
		return true
	case clientSide(entry) && a.Merge:
		return false
	case clientSide(entry):
		// Once the object is ours, these are edits by hand, unless the previous tool has had it back meanwhile.
		return a.live.Applied(a.writer.Manager) == nil || a.run.config.Migration.wrote(entry)
	}
	// A stand-in shares objects with other tools, whose fields stay theirs.
	return a.run.config.StandIn == nil && isForeign(entry)
}

// ours reports whether an entry's fields are the source's, or are about to be.
func (a *application) ours(entry kube.Entry) bool {
	return entry.Manager == a.writer.Manager || a.isPreviousOwner(entry)
}

// clientSide reports whether an entry may be that of kubectl apply, which older versions did not mark as such.
func clientSide(entry kube.Entry) bool {
	return entry.Subresource == "" && (entry.Manager == "kubectl-client-side-apply" || entry.Manager == "kubectl")
}

// takeOver returns the object once its predecessors' fields are ours. A dry run cannot do that: see preview.
func (a *application) takeOver(ctx context.Context, fields object.Fields) (*kube.Live, error) {
	if a.writer.DryRun || !slices.ContainsFunc(a.live.ManagedFields, a.isPreviousOwner) {
		return a.live, nil
	}
	// The manifest must be good before anything is taken from the old owner.
	trial := a.writer
	trial.DryRun = true
	_, err := ssa.Apply(ctx, trial, a.ref, fields, a.live.ResourceVersion)
	if a.handedBack(a.live) && (err == nil || a.canRecreateOrPatch(err)) {
		a.run.searchAgain()
	}
	if err != nil {
		return nil, err
	}
	return a.writer.TakeFields(ctx, a.ref, a.live, func(entry kube.Entry) *fieldpath.Set {
		if a.isPreviousOwner(entry) {
			return kube.FieldsOf(entry)
		}
		return nil
	})
}

// ownSharedFields ends the ownership that is shared where a person had already set a field as git does,
// or the object's managedFields were cleared, so that the field can still leave git.
func (a *application) ownSharedFields(ctx context.Context, live *kube.Live) (*kube.Live, error) {
	byPerson := func(entry kube.Entry) bool {
		return a.run.config.ManualManagers.Made(entry) ||
			slices.Contains([]string{"kubectl-create", "before-first-apply"}, entry.Manager)
	}
	own := live.Applied(a.writer.Manager)
	if own == nil || a.Merge || a.writer.DryRun || !slices.ContainsFunc(live.ManagedFields, byPerson) {
		return live, nil
	}
	ours := kube.FieldsOf(*own)
	return a.writer.TakeFields(ctx, a.ref, live, func(entry kube.Entry) *fieldpath.Set {
		if byPerson(entry) {
			return kube.FieldsOf(entry).Intersection(ours)
		}
		return nil
	})
}

// ownSharedFieldsAfterApply is ownSharedFields for an object that is as git has it. If that fails, it returns the
// object as it was last read, and the next apply tries again.
func (a *application) ownSharedFieldsAfterApply(ctx context.Context, live *kube.Live) *kube.Live {
	for try := 1; ; try++ {
		owned, err := a.ownSharedFields(ctx, live)
		if err == nil {
			return owned
		}
		if !apierrors.IsConflict(err) || try == conflictRetries {
			return live
		}
		// A controller may only have written the status, which leaves the fingerprint as it is.
		fresh, err := a.run.client.Get(ctx, a.ref)
		if err != nil || fresh.Fingerprint(a.writer.Manager) != live.Fingerprint(a.writer.Manager) {
			return live
		}
		live = fresh
	}
}
