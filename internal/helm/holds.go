package helm

import (
	"context"
	"slices"

	"github.com/weir-gitops/weir/internal/helm/sdk"
	"github.com/weir-gitops/weir/internal/kube"
	"github.com/weir-gitops/weir/internal/object"
)

// Holds tells a source's pruning what a HelmRelease would take with it, whoever runs its release.
type Holds struct {
	Client *kube.Client
	// Namespaces, if any, are the only ones that may be read.
	Namespaces []string
}

// AtRisk implements reconcile.Releases.
func (h Holds) AtRisk(ctx context.Context, live *kube.Live) (string, error) {
	hr, _ := parseLive(live) // the names are enough
	if answer, _ := hr.answer(); (answer == confirmed || answer == declined) && slices.Contains(live.Finalizers, finalizer) || checkName(hr.recorded()) != nil {
		return "", nil //nolint:nilerr // no release can have a bad name
	}
	release := (&sdk.Cluster{Client: h.Client, Allows: func(object.ID) bool { return true }, Leads: func() bool { return false }}).Release(hr.recorded())
	last, err := ownRecord(ctx, release, hr.id)
	if err != nil || last.Revision == 0 {
		return "", err
	}
	why, err := release.DataAtRisk(ctx, last)
	if why == "" || err != nil {
		return "", err
	}
	// helm-operator would uninstall it even so.
	if wanted, err := h.wanted(ctx, release.Name, hr.id); err != nil || wanted && slices.Contains(live.Finalizers, finalizer) {
		return "", err
	}
	return "uninstalling it would delete " + why, nil
}

func (h Holds) wanted(ctx context.Context, release sdk.Name, but object.ID) (wanted bool, err error) {
	for _, namespace := range spanned(h.Namespaces) {
		if _, err := h.Client.List(ctx, kube.Query{Resource: kube.HelmReleases, Namespace: namespace}, func(live *kube.Live) bool {
			other, _ := parseLive(live) // the names are enough
			wanted = wanted || other.id != but && live.DeletionTimestamp == nil && other.release() == release
			return !wanted
		}); err != nil {
			return false, err
		}
	}
	return wanted, nil
}

// Confirm implements reconcile.Releases.
func (h Holds) Confirm(ctx context.Context, live *kube.Live) (*kube.Live, error) {
	if given := answer(live.Annotations[object.UninstallAnnotation]); given == confirmed || given == declined {
		return live, nil
	}
	return writeMarks(ctx, h.Client, live, live.Finalizers, map[string]*string{object.UninstallAnnotation: new(string(confirmed))})
}
