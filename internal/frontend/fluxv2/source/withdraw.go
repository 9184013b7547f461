package source

import (
	"context"
	"fmt"
	"path"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	watcher "github.com/fluxcd/source-watcher/api/v2/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
)

// Withdraw takes an artifact that weir has served out of a source's status. Flux's controllers would go on trying its URL for
// minutes, while with no artifact they wait for the next, and start as soon as it comes.
// A suspended source keeps it, since the revision is recorded nowhere else.
func Withdraw(ctx context.Context, writer kube.Writer, resource kube.Resource, live *kube.Live) error {
	o := toolkit.Decode[otherSpec, otherStatus](resource, live)
	if o.Spec.Suspend || !isServed(resource, o.Status.Artifact) {
		return nil
	}
	if resource.GroupKind == toolkit.ExternalArtifact && o.Labels[watcher.ArtifactGeneratorLabel] == "" {
		return nil
	}
	c := toolkit.Conditions{Generation: o.Generation}
	c.Set(meta.ReadyCondition, metav1.ConditionUnknown, meta.ProgressingReason, "weir no longer serves its artifact")
	next := live.Fields().Map("status")
	next["conditions"] = c.New
	delete(next, "artifact")
	if err := toolkit.WriteStatus(ctx, new(toolkit.StatusWriter), writer, &o.Head, nil, next); err != nil {
		return fmt.Errorf("cannot write the status of %s: %w", toolkit.Name(o.ID()), err)
	}
	return nil
}

// IsStranded reports whether a source has an artifact of weir's that Withdraw leaves.
func IsStranded(resource kube.Resource, live *kube.Live) bool {
	o := toolkit.Decode[otherSpec, otherStatus](resource, live)
	return o.Spec.Suspend && isServed(resource, o.Status.Artifact)
}

// isServed reports whether weir has made an artifact, which it tells by the file's name. The artifact may be nil.
func isServed(resource kube.Resource, stored *meta.Artifact) bool {
	return stored != nil && path.Base(stored.Path) == strings.TrimPrefix(stored.Digest, "sha256:")+suffixes[resource.GroupKind]
}
