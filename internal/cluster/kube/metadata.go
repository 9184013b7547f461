package kube

import (
	"context"

	"k8s.io/apimachinery/pkg/types"

	"github.com/weir-gitops/weir/internal/object"
)

// Annotate sets annotations of the object that has this UID, whatever else has been written to it since it was read.
// Nil removes one.
func (w Writer) Annotate(ctx context.Context, ref Ref, uid types.UID, annotations map[string]*string) error {
	values := object.Fields{}
	for key, value := range annotations {
		values[key] = value
	}
	return w.mergeMetadata(ctx, ref, uid, "annotations", values)
}

// Label is Annotate for labels.
func (w Writer) Label(ctx context.Context, ref Ref, uid types.UID, labels object.Fields) error {
	return w.mergeMetadata(ctx, ref, uid, "labels", labels)
}

func (w Writer) mergeMetadata(ctx context.Context, ref Ref, uid types.UID, field string, values object.Fields) error {
	patch := object.Fields{"metadata": map[string]any{"uid": uid, field: values}}
	_, err := w.write(ctx, patchRequest(ref.url(), types.MergePatchType), patch)
	return err
}
