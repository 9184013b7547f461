package kube

import (
	"github.com/weir-gitops/weir/internal/health"
	"github.com/weir-gitops/weir/internal/object"
)

// HelmReleases is in the one version that there has been.
var HelmReleases = Resource{GroupKind: object.HelmRelease, Version: "v1", Plural: "helmreleases", Namespaced: true, HasStatus: true}

// The reasons that a HelmRelease's Deployed condition has while its objects are not healthy.
// helm-operator's CRD allows no condition of our own.
const (
	ObjectsProgressing = "ObjectsProgressing"
	ObjectsFailed      = "ObjectsFailed"
)

// ReleaseCause is health.ReleaseCause.
func ReleaseCause(message string) string { return health.ReleaseCause(message) }

// ReleaseHealth is health.OfRelease.
func ReleaseHealth(release object.Fields) object.Health { return health.OfRelease(release) }
