package reconcile

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/weir-gitops/weir/internal/kube"
	"github.com/weir-gitops/weir/internal/object"
)

// predecessor reports whether an entry is that of a tool that deployed the
// object before this source. Its fields must become ours, or those that are not
// in git would stay for ever.
func (a *application) predecessor(entry kube.Entry) bool {
	switch {
	case entry.Subresource != "":
		return false
	case entry.Manager == a.writer.Manager:
		return entry.Operation == metav1.ManagedFieldsOperationUpdate
	case object.IsWeirManager(entry.Manager):
		return true
	case clientSide(entry):
		// Once the object is ours, these are edits by hand, unless the forerunner has had it back meanwhile.
		return a.live.Applied(a.writer.Manager) == nil || a.config.Forerunner.wrote(entry)
	}
	return slices.ContainsFunc(rivals, func(r rival) bool { return slices.Contains(r.managers, entry.Manager) })
}

// clientSide reports whether an entry may be that of kubectl apply, which older versions did not mark as such.
func clientSide(entry kube.Entry) bool {
	return entry.Subresource == "" && (entry.Manager == "kubectl-client-side-apply" || entry.Manager == "kubectl")
}

// takeOver returns the object once its predecessors' fields are ours. A dry run cannot do that: see preview.
func (a *application) takeOver(ctx context.Context) (*kube.Live, error) {
	if a.writer.DryRun || !slices.ContainsFunc(a.live.ManagedFields, a.predecessor) {
		return a.live, nil
	}
	// The manifest must be good before anything is taken from the old owner.
	trial := a.writer
	trial.DryRun = true
	if _, err := trial.Apply(ctx, a.ref, a.manifest(), a.live.ResourceVersion); err != nil && !a.remediable(err) {
		return nil, err
	}
	if a.handedBack(a.live) {
		a.searchAgain()
	}
	return a.takeFrom(ctx, a.live)
}

func (a *application) takeFrom(ctx context.Context, live *kube.Live) (*kube.Live, error) {
	return a.writer.TakeFields(ctx, a.ref, live, func(entry kube.Entry) *fieldpath.Set {
		if a.predecessor(entry) {
			return kube.FieldsOf(entry)
		}
		return nil
	})
}

// shed ends the shared ownership that is left where the object was created by
// hand or its managedFields were cleared, so that a field can still leave git.
func (a *application) shed(ctx context.Context, live *kube.Live) *kube.Live {
	creators := []string{"kubectl-create", "kubectl-replace", "before-first-apply"}
	own := live.Applied(a.writer.Manager)
	if own == nil || !managedBy(live, creators...) {
		return live
	}
	ours := kube.FieldsOf(*own)
	shed, err := a.writer.TakeFields(ctx, a.ref, live, func(entry kube.Entry) *fieldpath.Set {
		if slices.Contains(creators, entry.Manager) {
			return kube.FieldsOf(entry).Intersection(ours)
		}
		return nil
	})
	if apierrors.IsConflict(err) { // a controller has written the status
		if fresh, err := a.client.Get(ctx, a.ref); err == nil && fresh.Fingerprint(a.writer.Manager) == live.Fingerprint(a.writer.Manager) {
			return a.shed(ctx, fresh)
		}
	}
	if err != nil {
		return live // the apply stands, and the next one tries again
	}
	return shed
}
