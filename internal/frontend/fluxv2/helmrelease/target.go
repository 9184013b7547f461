package helmrelease

import (
	"cmp"
	"fmt"
	"reflect"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"

	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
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

// targetOf is the one that a spec names.
func targetOf(o *helmRelease) target {
	hr := spec.FluxV2{HelmRelease: &helmv2.HelmRelease{ObjectMeta: o.ObjectMeta, Spec: o.Spec}}
	return target{hr.Release(), hr.GetStorageNamespace()}
}

// recordedTarget is the one that a status says was last released, if it does.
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

// sharesRecords reports whether Helm takes two targets in one cluster for the same release.
func (t target) sharesRecords(other target) bool {
	return t.Name.Name == other.Name.Name && t.storage == other.storage
}

// names reports whether another HelmRelease stands for a release of one, and is not being deleted. One of another tenant
// does not count, or it could keep any release from being uninstalled.
func (rs *Releases) names(other, own *helmRelease, t target) bool {
	if other.UID == own.UID || other.Deleted() || !targetOf(other).sharesRecords(t) {
		return false
	}
	if other.Namespace == own.Namespace {
		return reflect.DeepEqual(other.Spec.KubeConfig, own.Spec.KubeConfig)
	}
	return other.Spec.KubeConfig == nil && own.Spec.KubeConfig == nil && rs.mayHaveRights(other)
}

// heirOf finds another HelmRelease that keeps a release installed, or gives nil.
func (rs *Releases) heirOf(own *helmRelease, t target) *helmRelease {
	for _, other := range rs.objects.All() {
		if rs.names(other, own, t) {
			return other
		}
	}
	return nil
}

// refuseShared leaves a release to the HelmRelease that has it, or of two that claim it, to the older. Flux has them
// upgrade it in turn for ever.
func (r *reconciliation) refuseShared() error {
	own := targetOf(r.o)
	recorded, _ := recordedTarget(r.hr.Status)
	for id, other := range r.rs.objects.All() {
		m := r.rs.member(id)
		if m == nil || !r.rs.names(other, r.o, own) {
			continue
		}
		theirs, _ := recordedTarget(m.statusOf(other))
		first := theirs.sharesRecords(own)
		if first == recorded.sharesRecords(own) {
			first = cmp.Or(other.CreationTimestamp.Compare(r.o.CreationTimestamp.Time), id.Compare(r.m.id)) < 0
		}
		if first {
			r.rs.setWaiting(r.m, id)
			return toolkit.Fail("ReleaseConflict", &object.HintedError{
				Err:  fmt.Errorf("release %s belongs to %s", own.Name, toolkit.Name(id)),
				Hint: "Give one of them another releaseName, or remove one.",
			})
		}
	}
	return nil
}
