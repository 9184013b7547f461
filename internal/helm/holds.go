package helm

import (
	"cmp"
	"context"
	"slices"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/cluster/safety"
	"github.com/weir-gitops/weir/internal/helm/sdk"
	"github.com/weir-gitops/weir/internal/object"
)

// uninstallDecision is what becomes of a release when its HelmRelease is deleted, or names another release.
type uninstallDecision struct {
	// last is the release's last record, or none if it is to be left as it is.
	last sdk.Record
	// heir, if it has a name, takes the release over.
	heir object.ID
	// risk is the harm that an unconfirmed uninstall would do, and unchecked is the error that kept it from being
	// known.
	risk      safety.Risk
	unchecked error
}

// decideUninstall decides on an uninstall. The release must surely be this HelmRelease's, no other HelmRelease may want it, and
// only a person may allow the loss of data.
func decideUninstall(
	ctx context.Context, release *sdk.Release, id object.ID, given Answer, heirs []object.ID,
) (f uninstallDecision, err error) {
	if given == Declined || CheckName(release.Name) != nil {
		return uninstallDecision{}, nil //nolint:nilerr // no release can have a bad name
	}
	f.last, err = ownRecord(ctx, release, id)
	if err != nil || f.last.Revision == 0 {
		return uninstallDecision{}, err
	}
	if len(heirs) > 0 {
		return uninstallDecision{heir: heirs[0]}, nil
	}
	if given != Confirmed {
		f.risk, f.unchecked = release.UninstallRisk(ctx, f.last)
	}
	return f, nil
}

// Holds tells a source's pruning what the deletion of a HelmRelease would delete with it, whoever runs its release.
type Holds struct {
	Client *kube.Client
	// Namespaces, if any, are the only ones that may be read.
	Namespaces []string
}

// AtRisk implements engine.ReleaseController.
func (h Holds) AtRisk(ctx context.Context, live *kube.Live, leaving []object.ID) (safety.Risk, error) {
	if IsFluxV2(live) {
		return safety.Risk{}, nil
	}
	hr, _ := parseLive(live) // the names are enough
	release := h.releaseOf(hr)
	release.Going = fromRelease(func(id object.ID) bool { return slices.Contains(leaving, id) })
	// Without the finalizer it may be helm-operator's, which ignores both the answer and another HelmRelease.
	given, heeded := Unasked, slices.Contains(live.Finalizers, finalizer)
	if heeded {
		given, _ = hr.answer() // An invalid value counts as unset, so that a typo never confirms an uninstall.
	}
	f, err := decideUninstall(ctx, release, hr.id, given, nil)
	if heeded && f.risk.Verdict != safety.Safe && f.unchecked == nil { // only then is it worth listing all HelmReleases
		var heirs []object.ID
		heirs, err = h.naming(ctx, release.Name, hr.id)
		if len(heirs) > 0 {
			f, err = decideUninstall(ctx, release, hr.id, given, heirs)
		}
	}
	err = cmp.Or(err, f.unchecked)
	if err != nil || f.risk.Verdict == safety.Safe {
		return safety.Risk{}, err
	}
	f.risk.Why = "uninstalling it would delete " + f.risk.Why
	return f.risk, nil
}

func (h Holds) releaseOf(hr *helmRelease) *sdk.Release {
	return sdk.ReadOnly(h.Client, func(object.ID) bool { return true }).Release(hr.recorded())
}

// fromRelease recognises the objects that an uninstall of some HelmReleases would delete.
func fromRelease(among func(object.ID) bool) func(*kube.Live) bool {
	return func(live *kube.Live) bool {
		holder, marked := antecedentOf(live)
		return marked && among(holder) && !sdk.Stays(live)
	}
}

// Members implements engine.ReleaseController.
func (h Holds) Members(ctx context.Context, live *kube.Live) ([]object.ID, error) {
	hr, _ := parseLive(live) // the names are enough
	release := h.releaseOf(hr)
	if given, _ := hr.answer(); given == Declined || CheckName(release.Name) != nil || IsFluxV2(live) {
		return nil, nil //nolint:nilerr // no release can have a bad name
	}
	record, err := ownRecord(ctx, release, hr.id)
	if record.Revision == 0 {
		return nil, err
	}
	return UninstallTargets(ctx, release, record)
}

// UninstallTargets lists the objects that the uninstall of a revision would delete.
func UninstallTargets(ctx context.Context, release *sdk.Release, record sdk.Record) ([]object.ID, error) {
	members, err := release.MembersOf(ctx, record)
	var ids []object.ID
	for _, m := range members {
		live, err := release.Find(ctx, m.Ref)
		if err != nil {
			return nil, err
		}
		if live != nil && release.Owns(live) && !m.Stays() {
			ids = append(ids, m.ID())
		}
	}
	return ids, err
}

// HasHeir implements engine.ReleaseController.
func (h Holds) HasHeir(ctx context.Context, live *kube.Live) (bool, error) {
	if IsFluxV2(live) {
		return false, nil
	}
	hr, _ := parseLive(live) // the names are enough
	heirs, err := h.naming(ctx, hr.recorded(), hr.id)
	return len(heirs) > 0, err
}

// naming asks the server what Controller.naming asks its watch.
func (h Holds) naming(ctx context.Context, release sdk.Name, but object.ID) (ids []object.ID, err error) {
	for _, namespace := range queryNamespaces(h.Namespaces) {
		query := kube.Query{Resource: kube.HelmReleases, Namespace: namespace}
		_, err := h.Client.List(ctx, query, func(live *kube.Live) bool {
			other, _ := parseLive(live) // The names are enough.
			if other.id != but && live.DeletionTimestamp == nil && other.Spec.Name == release {
				ids = append(ids, other.id)
			}
			return true
		})
		if err != nil {
			return nil, err
		}
	}
	return ids, nil
}

// Confirm implements engine.ReleaseController.
func (h Holds) Confirm(ctx context.Context, live *kube.Live) (*kube.Live, error) {
	if IsFluxV2(live) {
		return live, nil
	}
	return Confirm(ctx, h.Client, kube.HelmReleases, live)
}

// Confirm gives a HelmRelease of either Flux the answer that allows its uninstall.
// It leaves any answer that is there, since even a mistyped one may have been meant to keep the release.
func Confirm(ctx context.Context, client *kube.Client, resource kube.Resource, live *kube.Live) (*kube.Live, error) {
	if Answer(live.Annotations[object.UninstallAnnotation]) != Unasked {
		return live, nil
	}
	patch := object.Fields{}
	patch.Set(string(Confirmed), "metadata", "annotations", object.UninstallAnnotation)
	written, err := Writer(client).Merge(ctx, resource.At(live.Namespace, live.Name), patch, live.ResourceVersion)
	return written.Live, err
}

// IsFluxV2 reports whether a HelmRelease is one of Flux v2. Holds knows nothing of such a release.
func IsFluxV2(live *kube.Live) bool {
	group, _ := object.SplitAPIVersion(live.Fields().Text("apiVersion"))
	return group == object.HelmReleaseV2.Group
}
