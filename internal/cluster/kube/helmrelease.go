package kube

import "github.com/weir-gitops/weir/internal/object"

// HelmReleases is in the one version that there has been.
var HelmReleases = Resource{
	GroupKind:  object.HelmRelease,
	Version:    "v1",
	Plural:     "helmreleases",
	Namespaced: true,
	HasStatus:  true,
}
