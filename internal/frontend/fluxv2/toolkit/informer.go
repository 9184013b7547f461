package toolkit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/json"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
)

// Object is one version of a custom resource. It does not change.
type Object[Spec, Status any] struct {
	Head
	Spec   Spec   `json:"spec"`
	Status Status `json:"status"`
}

// Head is what every kind has.
type Head struct {
	metav1.ObjectMeta `json:"metadata"`
	Ref               kube.Ref `json:"-"`
	// Unimplemented is set if the spec has a field that weir does not know, or cannot be read.
	Unimplemented error `json:"-"`
	// Fingerprint is that of the apply of a parent Kustomization. Edited is set if anyone else owns a field of the spec,
	// other than suspend.
	Fingerprint string `json:"-"`
	Edited      bool   `json:"-"`
}

// ID is the object's identity.
func (h *Head) ID() object.ID { return h.Ref.ID() }

// Request is the value of the annotation by which people ask for a reconciliation.
func (h *Head) Request() string { return h.Annotations[meta.ReconcileRequestAnnotation] }

// Deleted reports whether the object only waits for its finalizers.
func (h *Head) Deleted() bool { return h.DeletionTimestamp != nil }

// Decode reads an object as the server has given it.
func Decode[Spec, Status any](resource kube.Resource, live *kube.Live) *Object[Spec, Status] {
	o := &Object[Spec, Status]{}
	unknown, err := json.UnmarshalStrict(live.JSON, o, json.DisallowUnknownFields)
	o.ObjectMeta, o.Ref = live.ObjectMeta, resource.At(live.Namespace, live.Name)
	o.ManagedFields = nil
	o.Fingerprint, o.Edited = live.Fingerprint(KustomizeController), editsSpec(live)
	if err != nil {
		o.Unimplemented = fmt.Errorf("weir cannot read this object: %w", err)
	}
	for _, fault := range unknown {
		if field, ok := errors.AsType[json.FieldError](fault); ok && strings.HasPrefix(field.FieldPath(), "spec.") {
			o.Unimplemented = fmt.Errorf("weir does not implement %s", field.FieldPath())
		}
	}
	return o
}

func editsSpec(live *kube.Live) bool {
	others := live.Owned(func(entry kube.Entry) bool {
		applied := entry.Manager == KustomizeController && entry.Operation == metav1.ManagedFieldsOperationApply
		return !applied && entry.Subresource == ""
	})
	spec := others.WithPrefix(fieldpath.PathElement{FieldName: new("spec")})
	return !spec.Difference(fieldpath.NewSet(fieldpath.MakePathOrDie("suspend"))).Empty()
}

// Informer keeps every object of one kind.
type Informer[Spec, Status any] = kube.Cache[*Object[Spec, Status]]

// NewInformer prepares a watch. Changed is told of each new version and each deletion, and must not block.
func NewInformer[Spec, Status any](
	client *kube.Client, resource kube.Resource, settings Settings, changed func(object.ID),
) *Informer[Spec, Status] {
	query := kube.Query{Resource: resource, Namespace: settings.WatchedNamespace()}
	decode := func(live *kube.Live) *Object[Spec, Status] { return Decode[Spec, Status](resource, live) }
	return kube.NewCache(client, query, decode, changed)
}

// SetFinalizer adds a finalizer to the version of an object that was read, or takes it off. It reports whether the object
// was already as it should be. If not, the watch brings the next version.
func SetFinalizer(ctx context.Context, writer kube.Writer, h *Head, finalizer string, wanted bool) (bool, error) {
	if slices.Contains(h.Finalizers, finalizer) == wanted {
		return true, nil
	}
	finalizers := slices.DeleteFunc(slices.Clone(h.Finalizers), func(other string) bool { return other == finalizer })
	if wanted {
		finalizers = append(finalizers, finalizer)
	}
	patch := object.Fields{}
	patch.Set(finalizers, "metadata", "finalizers")
	_, err := writer.Merge(ctx, h.Ref, patch, h.ResourceVersion)
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return false, nil
	}
	return false, err
}
