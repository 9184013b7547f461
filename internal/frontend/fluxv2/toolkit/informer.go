package toolkit

import (
	"context"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/json"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
)

// Object is one version of a custom resource. It does not change.
type Object[Spec, Status any] struct {
	Head
	Spec   Spec   `json:"spec"`
	Status Status `json:"status"`
}

// FieldsWith is the object with some status, as an expression sees it.
func (o Object[Spec, Status]) FieldsWith(status Status) map[string]any {
	o.Status = status
	text, _ := stdjson.Marshal(o) // It was JSON before.
	fields, _ := object.Decode(text)
	fields["apiVersion"], fields["kind"] = o.Ref.APIVersion(o.Ref.Version), o.Ref.Kind
	return fields
}

// Head is what every kind has.
type Head struct {
	metav1.ObjectMeta `json:"metadata"`
	Ref               kube.Ref `json:"-"`
	// Unimplemented is set if the spec has a field that weir does not know, or cannot be read.
	Unimplemented error `json:"-"`
}

// ID is the object's identity.
func (h *Head) ID() object.ID { return h.Ref.ID() }

// Request is the value of the annotation by which people ask for a reconciliation.
func (h *Head) Request() string { return h.Annotations[meta.ReconcileRequestAnnotation] }

// Refusal is nil unless the spec has what weir does not implement.
func (h *Head) Refusal() *Failure {
	if h.Unimplemented == nil {
		return nil
	}
	return Stall(UnsupportedReason, h.Unimplemented)
}

// Deleted reports whether the object only waits for its finalizers.
func (h *Head) Deleted() bool { return h.DeletionTimestamp != nil }

// Decode reads an object as the server has given it.
func Decode[Spec, Status any](resource kube.Resource, live *kube.Live) *Object[Spec, Status] {
	o := &Object[Spec, Status]{}
	unknown, err := json.UnmarshalStrict(live.JSON, o, json.DisallowUnknownFields)
	o.ObjectMeta, o.Ref = live.ObjectMeta, resource.At(live.Namespace, live.Name)
	o.ManagedFields = nil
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

// Informer keeps every object of one kind.
type Informer[Spec, Status any] = kube.Cache[*Object[Spec, Status]]

// NewInformer prepares a watch. Changed is told of each new version and each deletion, and must not block.
func NewInformer[Spec, Status any](env *Env, kind object.GroupKind, changed func(object.ID)) *Informer[Spec, Status] {
	query := kube.Query{Resource: env.Resources[kind], Namespace: env.WatchedNamespace()}
	decode := func(live *kube.Live) *Object[Spec, Status] { return Decode[Spec, Status](query.Resource, live) }
	informer := kube.NewCache(env.Client, query, decode, changed)
	env.Informers.add(kind, informer.Watch)
	return informer
}

// AwaitList waits until an informer has listed its kind, or ctx ends.
func AwaitList[Spec, Status any](ctx context.Context, informer *Informer[Spec, Status]) {
	informer.Await(ctx)
	for informer.Status().Heard.IsZero() && pace.Sleep(ctx, 100*time.Millisecond) {
		continue
	}
}

// ListProblems reports an informer whose lists have all failed so far.
func ListProblems[Spec, Status any](informer *Informer[Spec, Status]) []object.Problem {
	watch := informer.Status()
	if watch.Err == nil || !watch.Heard.IsZero() {
		return nil
	}
	return []object.Problem{{
		Severity: object.Error,
		Message:  "cannot list the " + watch.Query.Kind + "s: " + watch.Err.Error(),
		Hint:     kube.Hint(watch.Err),
	}}
}

// RemoveFinalizer is SetFinalizer for an object that is being deleted.
func RemoveFinalizer(ctx context.Context, writer kube.Writer, h *Head, finalizer string) error {
	_, err := SetFinalizer(ctx, writer, h, finalizer, false)
	return err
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
