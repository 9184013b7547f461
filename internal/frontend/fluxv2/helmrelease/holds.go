package helmrelease

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/cluster/safety"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/helm"
	"github.com/weir-gitops/weir/internal/helm/sdk"
	"github.com/weir-gitops/weir/internal/object"
)

// holds tells an app's pruning what a HelmRelease would take with it. Flux v1's are left to helm.Holds.
type holds struct {
	helm.Holds
	rs *Releases
	// isHome is set if the app applies to weir's own cluster.
	isHome bool
}

// Holds implements kustomization.Releases.
func (rs *Releases) Holds(client *kube.Client, isHome bool) engine.Releases {
	return holds{helm.Holds{Client: client}, rs, isHome}
}

// uninstallScope is a HelmRelease, with the release that its deletion would uninstall.
type uninstallScope struct {
	*helmRelease
	target  target
	release *sdk.Release
	// last has no revision if nothing would be uninstalled.
	last sdk.Record
}

func (h holds) find(ctx context.Context, live *kube.Live) (d uninstallScope, err error) {
	d.helmRelease = decode(h.rs.env.Resources[toolkit.HelmRelease], live)
	var recorded bool
	d.target, recorded = recordedTarget(d.Status)
	given, _ := helm.AnswerIn(d.Annotations) // An invalid value counts as unset, so that a typo never confirms an uninstall.
	// A HelmRelease in another cluster is run by Flux there, which ignores weir's annotation. Its kubeconfig is there too.
	if !recorded || d.Spec.Suspend || h.isHome && given == helm.Declined || !h.isHome && d.Spec.KubeConfig != nil {
		return d, nil
	}

	// Read the release as the app, so that a tenant learns nothing that it may not read. A release in another cluster
	// is read with its own kubeconfig and account.
	in := &sdk.Cluster{Client: h.Client, Allows: anywhere, Shares: true}
	if d.Spec.KubeConfig != nil {
		remote, err := h.rs.clusters.Of(ctx, &d.Head, d.Spec.KubeConfig)
		if apierrors.IsNotFound(err) {
			return d, nil
		} else if err != nil {
			return d, err
		}
		in = remote.as(h.rs.settings.AccountOf(&d.Head, d.Spec.ServiceAccountName))
	}
	d.release = d.target.in(in)
	records, err := d.release.Records(ctx)
	if records.Installed() {
		d.last = records.Back(0)
	}
	return d, err
}

// AtRisk implements engine.Releases.
func (h holds) AtRisk(ctx context.Context, live *kube.Live, leaving []object.ID) (safety.Risk, error) {
	if !helm.IsFluxV2(live) {
		return h.Holds.AtRisk(ctx, live, leaving)
	}
	d, err := h.find(ctx, live)
	if d.last.Revision == 0 {
		return safety.Risk{}, err
	}
	given, _ := helm.AnswerIn(d.Annotations)
	if h.isHome && (given == helm.Confirmed || h.rs.heirOf(d.helmRelease, d.target, h.rs.serverOf(d.ID())) != nil) {
		return safety.Risk{}, nil
	}
	if m, v := h.rs.viewOf(d.ID()); v != nil && h.isHome {
		asker := v.Neighbour
		d.release.Wanted = func(id object.ID) bool { return h.rs.isWanted(m, asker, id) }
	}
	d.release.Going = h.rs.going(leaving)
	risk, err := d.release.UninstallRisk(ctx, d.last)
	if risk.Verdict == safety.Safe || err != nil {
		return safety.Risk{}, err
	}
	if heir, err := h.HasHeir(ctx, live); heir || err != nil {
		return safety.Risk{}, err
	}
	risk.Why = "uninstalling it would delete " + risk.Why
	return risk, nil
}

// Members implements engine.Releases.
func (h holds) Members(ctx context.Context, live *kube.Live) ([]object.ID, error) {
	if !helm.IsFluxV2(live) {
		return h.Holds.Members(ctx, live)
	}
	d, err := h.find(ctx, live)
	if d.last.Revision == 0 || d.Spec.KubeConfig != nil {
		return nil, err
	}
	return helm.UninstallTargets(ctx, d.release, d.last)
}

// HasHeir implements engine.Releases. It lists the HelmReleases anew, since the watch may not show one that the app has
// only just applied.
func (h holds) HasHeir(ctx context.Context, live *kube.Live) (found bool, err error) {
	if !helm.IsFluxV2(live) {
		return h.Holds.HasHeir(ctx, live)
	}
	resource := h.rs.env.Resources[toolkit.HelmRelease]
	own := decode(resource, live)
	t, recorded := recordedTarget(own.Status)
	if !recorded || !h.isHome {
		return false, nil
	}
	query := kube.Query{Resource: resource, Namespace: h.rs.env.WatchedNamespace()}
	_, err = h.rs.env.Client.List(ctx, query, func(live *kube.Live) bool {
		other := decode(resource, live)
		found = h.rs.claims(other, own, t, h.rs.serverOf(own.ID()))
		return !found
	})
	return found, err
}

// Confirm implements engine.Releases.
func (h holds) Confirm(ctx context.Context, live *kube.Live) (*kube.Live, error) {
	if !helm.IsFluxV2(live) || !h.isHome {
		return h.Holds.Confirm(ctx, live)
	}
	return helm.Confirm(ctx, h.Client, h.rs.env.Resources[toolkit.HelmRelease], live)
}
