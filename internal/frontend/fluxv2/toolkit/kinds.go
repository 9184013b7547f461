// Package toolkit has what all of Flux v2's custom resources share: their kinds and definitions, the watches, conditions,
// status writes and Events, the Secrets that they name, and the settings of Flux's controllers.
package toolkit

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/yaml"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
)

// The API groups that have several kinds.
const (
	SourceGroup       = "source.toolkit.fluxcd.io"
	NotificationGroup = "notification.toolkit.fluxcd.io"
	ImageGroup        = "image.toolkit.fluxcd.io"
)

// The kinds that weir watches.
var (
	Kustomization     = object.Kustomization
	GitRepository     = object.GroupKind{Group: SourceGroup, Kind: "GitRepository"}
	OCIRepository     = object.GroupKind{Group: SourceGroup, Kind: "OCIRepository"}
	ExternalArtifact  = object.GroupKind{Group: SourceGroup, Kind: "ExternalArtifact"}
	Bucket            = object.GroupKind{Group: SourceGroup, Kind: "Bucket"}
	HelmRepository    = object.GroupKind{Group: SourceGroup, Kind: "HelmRepository"}
	HelmChart         = object.GroupKind{Group: SourceGroup, Kind: "HelmChart"}
	ArtifactGenerator = object.GroupKind{Group: "source.extensions.fluxcd.io", Kind: "ArtifactGenerator"}
	HelmRelease       = object.HelmReleaseV2

	Receiver = object.GroupKind{Group: NotificationGroup, Kind: "Receiver"}
	Alert    = object.GroupKind{Group: NotificationGroup, Kind: "Alert"}
	Provider = object.GroupKind{Group: NotificationGroup, Kind: "Provider"}

	ImageRepository       = object.GroupKind{Group: ImageGroup, Kind: "ImageRepository"}
	ImagePolicy           = object.GroupKind{Group: ImageGroup, Kind: "ImagePolicy"}
	ImageUpdateAutomation = object.GroupKind{Group: ImageGroup, Kind: "ImageUpdateAutomation"}
)

// versions has each of those kinds, with the version that weir's types are for.
var versions = map[object.GroupKind]string{
	Kustomization: "v1", GitRepository: "v1", OCIRepository: "v1", ExternalArtifact: "v1", Bucket: "v1",
	HelmRepository: "v1", HelmChart: "v1", ArtifactGenerator: "v1beta1", HelmRelease: "v2",
	Receiver: "v1", Alert: "v1beta3", Provider: "v1beta3",
	ImageRepository: "v1", ImagePolicy: "v1", ImageUpdateAutomation: "v1",
}

// The controllers of Flux that weir takes the place of. Each is the name of a Deployment, and of a field manager.
const (
	KustomizeController = "kustomize-controller"
	SourceController    = "source-controller"
	SourceWatcher       = "source-watcher"
	HelmController      = "helm-controller"

	NotificationController    = "notification-controller"
	ImageReflectorController  = "image-reflector-controller"
	ImageAutomationController = "image-automation-controller"
)

// Finalizer is on a Kustomization, and on the sources that Flux has had.
const Finalizer = "finalizers.fluxcd.io"

// FluxInstance is the kind of the Flux Operator, which restores the controllers unless OperatorAnnotation disables it.
var FluxInstance = object.GroupKind{Group: "fluxcd.controlplane.io", Kind: "FluxInstance"}

// OperatorAnnotation is on a FluxInstance.
const OperatorAnnotation = "fluxcd.controlplane.io/reconcile"

// The definitions are made from Flux's API types by make crds.
//
//go:embed crds/*.yaml
var definitions embed.FS

// Definitions gives the CRDs of those kinds.
func Definitions() ([]object.Fields, error) {
	files, err := definitions.ReadDir("crds")
	if err != nil {
		return nil, err
	}
	all := make([]object.Fields, len(files))
	for i, file := range files {
		text, err := definitions.ReadFile("crds/" + file.Name())
		if err == nil {
			err = yaml.Unmarshal(text, &all[i])
		}
		if err != nil {
			return nil, err
		}
		delete(all[i].Map("metadata"), "annotations")
	}
	return all, nil
}

// EnsureDefinitions creates the CRDs that the cluster lacks, and changes none that it has. It returns those that it made.
func EnsureDefinitions(ctx context.Context, client *kube.Client) (created []object.ID, err error) {
	all, err := Definitions()
	if err != nil {
		return nil, err
	}
	// Flux's own manager, so that the CRDs of a bootstrap directory replace these whole.
	writer := kube.Writer{Client: client, Manager: KustomizeController}
	for _, crd := range all {
		ref := kube.Definitions.At("", crd.Text("metadata", "name"))
		_, err := client.Get(ctx, ref)
		if apierrors.IsNotFound(err) {
			_, err = writer.Apply(ctx, ref, crd, kube.CreateOnly)
			if err == nil {
				created = append(created, ref.ID())
			}
		}
		if err != nil && !apierrors.IsConflict(err) {
			return nil, fmt.Errorf("cannot install the CRD %s: %w", ref.Name, err)
		}
	}
	return created, nil
}

// FindResources finds each kind in the version that weir's types are for, or else in the one that an older Flux serves.
func (e *Env) FindResources(ctx context.Context) (err error) {
	e.Resources = map[object.GroupKind]kube.Resource{}
	for kind := range versions {
		if e.Resources[kind], err = e.find(ctx, kind); err != nil {
			return err
		}
	}
	return nil
}

// find waits a little for a CRD that has just been made. A preview makes none, and finds no objects of such a kind.
func (e *Env) find(ctx context.Context, kind object.GroupKind) (kube.Resource, error) {
	const tries = 50
	for try := 1; ; try++ {
		resource, err := e.Client.AnyVersion(ctx, kind, versions[kind])
		if _, unserved := errors.AsType[*kube.NotServedError](err); unserved && e.Preview {
			plural := strings.ToLower(kind.Kind)
			return kube.Resource{GroupKind: kind, Version: versions[kind], Plural: plural, Namespaced: true}, nil
		}
		if err == nil || try == tries || !pace.Sleep(ctx, 100*time.Millisecond) {
			return resource, err
		}
		e.Client.ForgetGroup(kind.Group)
	}
}

// Name is how Flux writes an object in its messages.
func Name(id object.ID) string {
	if id.Namespace == "" {
		return id.Kind + "/" + id.Name
	}
	return id.Kind + "/" + id.Namespace + "/" + id.Name
}
