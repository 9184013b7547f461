package engine

import (
	"testing"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
)

func TestClaimant(t *testing.T) {
	type marks = map[string]string
	release := marks{"meta.helm.sh/release-namespace": "shop", "meta.helm.sh/release-name": "web"}
	flux := marks{"helm.toolkit.fluxcd.io/namespace": "flux-system", "helm.toolkit.fluxcd.io/name": "web"}
	const ownRelease, fluxClaim = "Helm release shop/web", "Flux HelmRelease flux-system/web"
	for name, c := range map[string]struct {
		labels, annotations marks
		manager, own        string
		applied             bool
		want                string
	}{
		"nobody's":                   {manager: "kubectl-create"},
		"another source's":           {labels: marks{object.OwnerLabel: "weir.a"}, own: SourceClaim("weir.b"), want: "weir source weir/a"},
		"the source's own":           {labels: marks{object.OwnerLabel: "weir.a"}, own: SourceClaim("weir.a")},
		"a release's":                {annotations: release, manager: "helm", applied: true, want: ownRelease},
		"the release's own":          {annotations: release, manager: "helm", own: ownRelease},
		"Flux has the release":       {labels: flux, annotations: release, manager: "helm-controller", own: ownRelease, want: fluxClaim},
		"Flux has taken it back":     {labels: flux, manager: "helm-controller", applied: true, want: fluxClaim},
		"a mark with no manager":     {labels: flux, manager: "helm", want: fluxClaim},
		"the same, once weir has it": {labels: flux, manager: "helm", applied: true},
	} {
		live := &kube.Live{}
		live.Labels, live.Annotations, live.ManagedFields = c.labels, c.annotations, []kube.Entry{{Manager: c.manager}}
		if got := Claimant(live, c.applied, c.own); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
