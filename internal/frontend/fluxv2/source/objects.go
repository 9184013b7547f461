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
	generator        = toolkit.Object[watcher.ArtifactGeneratorSpec, watcher.ArtifactGeneratorStatus]
)

// otherSpec and otherStatus are what weir reads of the kinds that it does not implement.
type otherSpec struct {
	Type    string `json:"type"`
	Suspend bool   `json:"suspend"`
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
	others     map[object.GroupKind]*toolkit.Informer[otherSpec, otherStatus]
}

// unimplemented are the kinds of source that only Flux's source-controller fetches.
var unimplemented = []object.GroupKind{toolkit.Bucket, toolkit.HelmChart, toolkit.HelmRepository}

func newObjects(env *toolkit.Env, changed func(object.ID)) objects {
	o := objects{
		git:        toolkit.NewInformer[sourcev1.GitRepositorySpec, sourcev1.GitRepositoryStatus](env, toolkit.GitRepository, changed),
		oci:        toolkit.NewInformer[sourcev1.OCIRepositorySpec, sourcev1.OCIRepositoryStatus](env, toolkit.OCIRepository, changed),
		external:   toolkit.NewInformer[sourcev1.ExternalArtifactSpec, sourcev1.ExternalArtifactStatus](env, toolkit.ExternalArtifact, changed),
		generators: toolkit.NewInformer[watcher.ArtifactGeneratorSpec, watcher.ArtifactGeneratorStatus](env, toolkit.ArtifactGenerator, changed),
		others:     map[object.GroupKind]*toolkit.Informer[otherSpec, otherStatus]{},
	}
	for _, kind := range unimplemented {
		o.others[kind] = toolkit.NewInformer[otherSpec, otherStatus](env, kind, changed)
	}
	return o
}

// informer is what is common to the watches of all kinds.
type informer interface {
	Run(context.Context)
	Await(context.Context)
	Status() kube.WatchStatus
}

func (o objects) informers() []informer {
	all := []informer{o.git, o.oci, o.external, o.generators}
	for _, kind := range unimplemented {
		all = append(all, o.others[kind])
	}
	return all
}

// sourceObject is one version of an object of any of the kinds.
type sourceObject struct {
	*toolkit.Head
	conditions []metav1.Condition
	// stored is the artifact that its status names, or nil.
	stored *meta.Artifact
	// handled is the request that its status echoes.
	handled   string
	suspended bool
	verifies  bool
	// interval is zero if it changes only with what it is made from.
	interval time.Duration
	// isData is set for a HelmRepository of type oci, which no controller acts on.
	isData bool

	// At most one of these is set.
	git       *gitRepository
	oci       *ociRepository
	external  *externalArtifact
	generator *generator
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
	if o.others[id.GroupKind] == nil {
		return nil
	}
	other, found := o.others[id.GroupKind].Get(id)
	if !found {
		return nil
	}
	return &sourceObject{
		Head: &other.Head, conditions: other.Status.Conditions, stored: other.Status.Artifact,
		handled: other.Status.LastHandledReconcileAt, suspended: other.Spec.Suspend,
		isData: id.GroupKind == toolkit.HelmRepository && other.Spec.Type == sourcev1.HelmRepositoryTypeOCI,
	}
}
