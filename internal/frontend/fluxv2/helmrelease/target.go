package helmrelease

import (
	"fmt"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"

	"github.com/weir-gitops/weir/internal/helm"
	"github.com/weir-gitops/weir/internal/helm/sdk"
	"github.com/weir-gitops/weir/internal/helm/spec"
	"github.com/weir-gitops/weir/internal/object"
)

// target is where a release and its records are.
type target struct {
	sdk.Name
	storage string
}

// targetOf returns the target that a spec names.
func targetOf(o *helmRelease) target {
	hr := spec.FluxV2{HelmRelease: &helmv2.HelmRelease{ObjectMeta: o.ObjectMeta, Spec: o.Spec}}
	return target{hr.Release(), hr.GetStorageNamespace()}
}

// recordedTarget returns the target of the last release in a status, and whether there is a valid one.
func recordedTarget(current helmv2.HelmReleaseStatus) (target, bool) {
	latest := latestOf(current.History)
	if latest == nil || current.StorageNamespace == "" {
		return target{}, false
	}
	t := target{sdk.Name{Namespace: latest.Namespace, Name: latest.Name}, current.StorageNamespace}
	return t, t.check() == nil
}

func (t target) check() error {
	if err := object.CheckName(t.storage); err != nil {
		return fmt.Errorf("storageNamespace %w", err)
	}
	return helm.CheckName(t.Name)
}

func (t target) in(c *sdk.Cluster) *sdk.Release {
	release := c.Release(t.Name)
	release.Storage = t.storage
	return release
}

func (t target) key() storageKey { return storageKey{t.storage, t.Name.Name} }

// sharesRecords reports whether Helm takes two targets in one cluster for the same release.
func (t target) sharesRecords(other target) bool { return t.key() == other.key() }
