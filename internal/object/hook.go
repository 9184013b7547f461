package object

import "fmt"

// Hook is the moment that an object's hook annotation names, as far as a sync knows of moments.
type Hook uint8

// The moments of a hook.
const (
	NoHook Hook = iota
	// SyncHook is for the start or the course of a sync, or of an install.
	SyncHook
	// PostSyncHook is for when the workloads are healthy.
	PostSyncHook
	// OtherHook is for a deletion, a failure, a test, a rollback, only upgrades, or never.
	OtherHook
)

// readHook lets Argo CD's annotation overrule Helm's, as Argo CD does.
func (o *Object) readHook(annotations map[string]string) {
	key := "argocd.argoproj.io/hook"
	if annotations[key] == "" {
		key = "helm.sh/hook"
	}
	moments := annotations[key]
	runs := o.ID.GroupKind == Job || o.ID.GroupKind == Pod
	o.Once = runs && lists(moments, "pre-install", "post-install") && !lists(moments, "pre-upgrade", "post-upgrade")
	switch {
	case moments == "":
	case lists(moments, "Skip"):
		o.Hook = OtherHook
	case lists(moments, "PreSync", "Sync", "pre-install", "crd-install"):
		o.Hook = SyncHook
		o.note(Warning, fmt.Sprintf("is a hook (%s: %q), and is applied, but nothing waits for it", key, moments),
			"To have a workload wait for it, use "+DependsOnAnnotation+".")
	case lists(moments, "PostSync", "post-install"):
		o.Hook = PostSyncHook
	default:
		o.Hook = OtherHook
		o.note(Warning, fmt.Sprintf("is not applied: it is a hook (%s: %q) for a moment at which weir runs none", key,
			moments),
			"To have it applied like any other object, remove that annotation.")
	}
}
