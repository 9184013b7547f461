package reconcile

import "github.com/weir-gitops/weir/internal/kube"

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
