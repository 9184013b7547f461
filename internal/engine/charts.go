package engine

import (
	"context"
	"slices"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/status"
)

// HelmSourceMark names the source that runs a release: an annotation on the HelmRelease, and a label on the rest.
const HelmSourceMark = "weir.dev/helm-source"

// ChartClaim is what a Helm release of this source says of an object that has its marks.
type ChartClaim int

// The claims.
const (
	// ChartKeeps is also the answer for any release that the source does not run.
	ChartKeeps ChartClaim = iota
	// ChartUndecided means that the release has a change to make, which may drop the object.
	ChartUndecided
	// ChartDropped means that the object has left the chart, or the HelmRelease has left git.
	ChartDropped
)

// ChartClaims asks the source's Helm controller about an object. It makes no request.
type ChartClaims func(ref kube.Ref, live *kube.Live) ChartClaim

// SetChartClaims lets a file take over an object that has left a chart. It is called before the first pass.
func (r *Reconciler) SetChartClaims(claims ChartClaims) { r.chartClaims = claims }

// chartClaim is for an object of another owner, which may be one of the source's own releases.
func (a *application) chartClaim(other string) ChartClaim {
	ownRelease := a.live.Labels[HelmSourceMark] == a.run.config.Owner.Label()
	switch {
	case !ownRelease || other != helmRelease.claim(a.live):
		return ChartKeeps
	case a.run.pass.DryRun:
		return ChartUndecided // The charts are rendered after the files.
	case a.run.reconciler.chartClaims == nil:
		return ChartKeeps
	}
	claim := a.run.reconciler.chartClaims(a.ref, a.live)
	// Each commit has every release look at its chart. Only a real change is a reason to take an error back.
	last, found := a.run.memory.recall(a.ID)
	if claim == ChartUndecided && found && last.action == status.Failed && !a.run.releaseIsDue() {
		return ChartKeeps
	}
	return claim
}

// releaseIsDue reports whether any release has a change that it has yet to try.
func (x *run) releaseIsDue() bool {
	// It makes no request, and has its own deadline.
	releases := x.reconciler.pendingReleases(context.Background(), x.desired)
	return slices.ContainsFunc(releases, func(p pendingRelease) bool { return p.MayTake == nil })
}
