package helmrelease

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
)

// HandBack is a HelmRelease whose release weir has kept for its data, and Flux would uninstall at once.
type HandBack struct{ *helmRelease }

// FindReturn reports whether a HelmRelease has an uninstall that is held.
func FindReturn(resource kube.Resource, live *kube.Live) (HandBack, bool) {
	o := decode(resource, live)
	held := slices.ContainsFunc(o.Status.Conditions, func(c metav1.Condition) bool { return c.Reason == heldReason })
	return HandBack{o}, held && slices.Contains(o.Finalizers, toolkit.Finalizer)
}

// Note says what a person should know first.
func (r HandBack) Note() string {
	t, _ := recordedTarget(r.Status)
	return fmt.Sprintf("its held uninstall is dropped, and release %s stays installed", t.Name)
}

// Write leaves Flux nothing to uninstall. No daemon may be running.
func (r HandBack) Write(ctx context.Context, writer kube.Writer) error {
	if r.Deleted() {
		return toolkit.RemoveFinalizer(ctx, writer, &r.Head, toolkit.Finalizer)
	}
	forgotten := map[string]any{"history": nil, "inventory": nil, "conditions": nil}
	_, err := writer.MergeStatus(ctx, r.Ref, object.Fields{"status": forgotten}, r.UID)
	return err
}
