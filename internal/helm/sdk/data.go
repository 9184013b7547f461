package sdk

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-gitops/weir/internal/kube"
	"github.com/weir-gitops/weir/internal/object"
)

// Find gives nil for an object that does not exist.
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

// Predates reports whether any of a revision's objects was there before it.
func (r *Release) Predates(ctx context.Context, record Record) (bool, error) {
	members, err := r.MembersOf(ctx, record)
	for _, m := range members {
		if live, err := r.Find(ctx, m.Ref); err != nil || live != nil && live.CreationTimestamp.Time.Before(record.Created) {
			return true, err
		}
	}
	return false, err
}

// DataAtRisk says what an uninstall would delete that cannot be made again, or is "".
func (r *Release) DataAtRisk(ctx context.Context, record Record) (string, error) {
	members, err := r.MembersOf(ctx, record)
	if err != nil {
		return "", err
	}
	for _, m := range members {
		if m.Stays() || !mayHoldData(m.GroupKind) {
			continue
		}
		live, err := r.Find(ctx, m.Ref)
		why := ""
		if live != nil && r.claims(live) {
			why, err = r.dataIn(ctx, m.Ref, live, members)
		}
		if why != "" || err != nil {
			return m.ID().String() + ", " + why, err
		}
	}
	return "", nil
}

func mayHoldData(kind object.GroupKind) bool {
	return strings.Contains(kind.Group, ".") && kind.Group != object.Role.Group ||
		slices.Contains([]object.GroupKind{object.Claim, object.Volume, object.Namespace, object.StatefulSet, object.Deployment, object.ServiceAccount}, kind)
}

// dataIn says what would be lost with an object. Going are those that go too.
func (r *Release) dataIn(ctx context.Context, ref kube.Ref, live *kube.Live, going []Member) (string, error) {
	switch {
	case live.DeletionTimestamp != nil, !mayHoldData(ref.GroupKind):
		return "", nil
	case ref.GroupKind == object.Claim, ref.GroupKind == object.Volume:
		return "which holds the data of a volume", nil
	case ref.GroupKind == object.Namespace:
		return "with all that is in it", nil
	case ref.GroupKind == object.StatefulSet && object.DeletesClaims(live.Fields()):
		return "with its volume claims", nil
	case ref.GroupKind == object.CRD:
		return r.instance(ctx, object.DefinitionOf(live.Fields()).GroupKind, going)
	case strings.Contains(ref.Group, "."):
		owned, err := r.cluster.Client.OwnedClaims(ctx, cmp.Or(ref.Namespace, r.Namespace))
		if claim, found := owned[live.UID]; found {
			return "which owns " + claim.String(), nil
		}
		return "", err
	}
	account, err := r.cluster.Client.ServiceAccount(ctx)
	if account.Name != "" && (ref.ID() == account || ref.Namespace == account.Namespace && object.PodSpec(live.Fields()).Text("serviceAccountName") == account.Name) {
		return "which is part of weir's own install", nil
	}
	return "", err
}

func (r *Release) instance(ctx context.Context, kind object.GroupKind, going []Member) (why string, err error) {
	resource, err := r.cluster.Client.AnyVersion(ctx, kind, "v1")
	if _, unserved := errors.AsType[*kube.NotServedError](err); unserved {
		return "with any objects that it has", nil
	} else if err != nil {
		return "", err
	}
	_, err = r.cluster.Client.List(ctx, kube.Query{Resource: resource, MetadataOnly: true}, func(live *kube.Live) bool {
		if id := resource.At(live.Namespace, live.Name).ID(); !slices.ContainsFunc(going, func(m Member) bool { return m.ID() == id }) {
			why = "and so " + id.String()
		}
		return why == ""
	})
	return why, err
}
