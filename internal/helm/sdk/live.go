package sdk

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
)

// Find gets a live object, or returns nil if it does not exist.
func (r *Release) Find(ctx context.Context, ref kube.Ref) (*kube.Live, error) {
	live, err := r.cluster.Client.Get(ctx, ref)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return live, err
}

// Owns reports whether a live object is the release's: no other release and no weir source has taken it.
func (r *Release) Owns(live *kube.Live) bool {
	return r.claims(live) && live.Labels[object.OwnerLabel] == ""
}

// Marks reports whether a live object has Helm's marks of this release. One that it owns may have lost them.
func (r *Release) Marks(live *kube.Live) bool {
	return live.Annotations[nameAnnotation] == r.Name.Name && live.Annotations[namespaceAnnotation] == r.Namespace
}

// Predates reports whether any of a revision's objects was there before some time.
func (r *Release) Predates(ctx context.Context, record Record, began time.Time) (bool, error) {
	members, err := r.MembersOf(ctx, record)
	for _, m := range members {
		live, err := r.Find(ctx, m.Ref)
		if err != nil || live != nil && live.CreationTimestamp.Time.Before(began) {
			return true, err
		}
	}
	return false, err
}
