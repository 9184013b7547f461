package source

import (
	"context"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	watcher "github.com/fluxcd/source-watcher/api/v2/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
)

type (
	gitRepository    = toolkit.Object[sourcev1.GitRepositorySpec, sourcev1.GitRepositoryStatus]
	ociRepository    = toolkit.Object[sourcev1.OCIRepositorySpec, sourcev1.OCIRepositoryStatus]
	externalArtifact = toolkit.Object[sourcev1.ExternalArtifactSpec, sourcev1.ExternalArtifactStatus]
	helmRepository   = toolkit.Object[sourcev1.HelmRepositorySpec, sourcev1.HelmRepositoryStatus]
	helmChart        = toolkit.Object[sourcev1.HelmChartSpec, sourcev1.HelmChartStatus]
	generator        = toolkit.Object[watcher.ArtifactGeneratorSpec, watcher.ArtifactGeneratorStatus]
)

// otherSpec and otherStatus are the fields that all kinds of source share. They are all that weir reads of a Bucket.
type otherSpec struct {
	Suspend bool `json:"suspend"`
}

type otherStatus struct {
	meta.ReconcileRequestStatus
	Conditions []metav1.Condition `json:"conditions"`
	Artifact   *meta.Artifact     `json:"artifact"`
}

// objects has a watch of each kind.
type objects struct {
	git        *toolkit.Informer[sourcev1.GitRepositorySpec, sourcev1.GitRepositoryStatus]
	oci        *toolkit.Informer[sourcev1.OCIRepositorySpec, sourcev1.OCIRepositoryStatus]
	external   *toolkit.Informer[sourcev1.ExternalArtifactSpec, sourcev1.ExternalArtifactStatus]
	generators *toolkit.Informer[watcher.ArtifactGeneratorSpec, watcher.ArtifactGeneratorStatus]
	indexes    *toolkit.Informer[sourcev1.HelmRepositorySpec, sourcev1.HelmRepositoryStatus]
	charts     *toolkit.Informer[sourcev1.HelmChartSpec, sourcev1.HelmChartStatus]
	// buckets are fetched only by Flux's source-controller.
	buckets *toolkit.Informer[otherSpec, otherStatus]
}

func newObjects(env *toolkit.Env, changed func(object.ID)) objects {
	return objects{
		git: toolkit.NewInformer[sourcev1.GitRepositorySpec, sourcev1.GitRepositoryStatus](env, toolkit.GitRepository, changed),
		oci: toolkit.NewInformer[sourcev1.OCIRepositorySpec, sourcev1.OCIRepositoryStatus](env, toolkit.OCIRepository, changed),
		external: toolkit.NewInformer[sourcev1.ExternalArtifactSpec, sourcev1.ExternalArtifactStatus](
			env, toolkit.ExternalArtifact, changed),
		generators: toolkit.NewInformer[watcher.ArtifactGeneratorSpec, watcher.ArtifactGeneratorStatus](
			env, toolkit.ArtifactGenerator, changed),
		indexes: toolkit.NewInformer[sourcev1.HelmRepositorySpec, sourcev1.HelmRepositoryStatus](
			env, toolkit.HelmRepository, changed),
		charts:  toolkit.NewInformer[sourcev1.HelmChartSpec, sourcev1.HelmChartStatus](env, toolkit.HelmChart, changed),
		buckets: toolkit.NewInformer[otherSpec, otherStatus](env, toolkit.Bucket, changed),
	}
}

// informer is what is common to the watches of all kinds.
type informer interface {
	Run(context.Context)
	Await(context.Context)
	Status() kube.WatchStatus
}

func (o objects) informers() []informer {
	return []informer{o.git, o.oci, o.external, o.generators, o.indexes, o.charts, o.buckets}
}

// sourceObject is one version of an object of any of the kinds.
type sourceObject struct {
	*toolkit.Head
	conditions []metav1.Condition
	// stored is the artifact that its status names, or nil.
	stored *meta.Artifact
	// observed is status.observedGeneration. It is set only for the kinds that a release can take its chart from.
	observed int64
	// handled is status.lastHandledReconcileAt.
	handled   string
	suspended bool
	verifies  bool
	// interval is zero for a kind that changes only when its inputs do.
	interval time.Duration
	// isOCIHelmRepository is set for a HelmRepository of type oci, which no controller acts on.
	isOCIHelmRepository bool

	// At most one of these is set.
	git       *gitRepository
	oci       *ociRepository
	external  *externalArtifact
	generator *generator
	index     *helmRepository
	chart     *helmChart
}

// get gives nil if there is no such object.
func (o objects) get(id object.ID) *sourceObject {
	if g, found := o.git.Get(id); found {
		return &sourceObject{
			Head: &g.Head, conditions: g.Status.Conditions, stored: g.Status.Artifact, handled: g.Status.LastHandledReconcileAt,
			suspended: g.Spec.Suspend, interval: g.Spec.Interval.Duration, verifies: g.Spec.Verification != nil, git: g,
		}
	}
	if r, found := o.oci.Get(id); found {
		return &sourceObject{
			Head: &r.Head, conditions: r.Status.Conditions, stored: r.Status.Artifact, handled: r.Status.LastHandledReconcileAt,
			suspended: r.Spec.Suspend, interval: r.Spec.Interval.Duration, verifies: r.Spec.Verify != nil, oci: r,
			observed: r.Status.ObservedGeneration,
		}
	}
	if e, found := o.external.Get(id); found {
		return &sourceObject{Head: &e.Head, conditions: e.Status.Conditions, stored: e.Status.Artifact, external: e}
	}
	if g, found := o.generators.Get(id); found {
		return &sourceObject{
			Head: &g.Head, conditions: g.Status.Conditions, handled: g.Status.LastHandledReconcileAt,
			suspended: g.Annotations[watcher.ReconcileAnnotation] == watcher.DisabledValue, generator: g,
		}
	}
	return o.getOther(id)
}

func (o objects) getOther(id object.ID) *sourceObject {
	if r, found := o.indexes.Get(id); found {
		return &sourceObject{
			Head: &r.Head, conditions: r.Status.Conditions, stored: r.Status.Artifact, handled: r.Status.LastHandledReconcileAt,
			suspended: r.Spec.Suspend, interval: sourcev1.HelmRepository{Spec: r.Spec}.GetRequeueAfter(),
			isOCIHelmRepository: r.Spec.Type == sourcev1.HelmRepositoryTypeOCI, index: r,
		}
	}
	if c, found := o.charts.Get(id); found {
		return &sourceObject{
			Head: &c.Head, conditions: c.Status.Conditions, stored: c.Status.Artifact, handled: c.Status.LastHandledReconcileAt,
			suspended: c.Spec.Suspend, interval: c.Spec.Interval.Duration, verifies: c.Spec.Verify != nil, chart: c,
			observed: c.Status.ObservedGeneration,
		}
	}
	if b, found := o.buckets.Get(id); found {
		return &sourceObject{
			Head: &b.Head, conditions: b.Status.Conditions, stored: b.Status.Artifact, handled: b.Status.LastHandledReconcileAt,
			suspended: b.Spec.Suspend,
		}
	}
	return nil
}
