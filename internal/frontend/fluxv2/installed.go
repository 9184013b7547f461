package fluxv2

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

const (
	// manager is that of a takeover and a hand-back. It is not "weir", whose fields an app takes over and drops when it
	// applies the bootstrap directory.
	manager = "weir-takeover"
	// replicasAnnotation keeps the number that a controller had before weir stopped it.
	replicasAnnotation = "weir.dev/replicas"
	// pausedAnnotation says that it is weir that has disabled a FluxInstance.
	pausedAnnotation = "weir.dev/paused"
)

// installed is what a cluster has of Flux's own controllers.
type installed struct {
	client *kube.Client
	// Settings have the namespace, and the objects that weir acts on.
	toolkit.Settings
}

// as selects the objects of one controller.
func (i installed) as(controller string) installed { return installed{i.client, i.For(controller)} }

func (i installed) writer() kube.Writer { return kube.Writer{Client: i.client, Manager: manager} }

// deployment gives nil if there is none.
func (i installed) deployment(ctx context.Context, controller string) (live *kube.Live, replicas int64, err error) {
	live, err = i.client.Get(ctx, kube.Deployments.At(i.Namespace, controller))
	if apierrors.IsNotFound(err) {
		return nil, 0, nil
	} else if err != nil {
		return nil, 0, fmt.Errorf("cannot look for Flux's %s: %w", controller, err)
	}
	replicas, _ = live.Fields().Get("spec", "replicas").(int64)
	return live, replicas, nil
}

// leaseOf finds the Lease of a controller. One that has a label selector puts a hash of that in the name.
func (i installed) leaseOf(ctx context.Context, controller string) (kube.Ref, error) {
	name := controller + "-leader-election"
	live, _, err := i.deployment(ctx, controller)
	if live != nil && toolkit.SettingsOf(live).LabelSelector != "" {
		name += fmt.Sprintf("-%.4x", sha256.Sum256([]byte(toolkit.SettingsOf(live).LabelSelector)))
	}
	return kube.Leases.At(i.Namespace, name), err
}

// scale stops a controller, or starts it as it was, if it is there and is not so already.
func (i installed) scale(ctx context.Context, controller string, running bool, tell func(status.Change)) error {
	live, replicas, err := i.deployment(ctx, controller)
	if live == nil || running == (replicas > 0) {
		return err
	}
	patch, detail := object.Fields{}, "stopped"
	patch.Set(int64(0), "spec", "replicas")
	patch.Set(strconv.FormatInt(replicas, 10), "metadata", "annotations", replicasAnnotation)
	if running {
		before, _ := strconv.ParseInt(live.Annotations[replicasAnnotation], 10, 32) // With none, it gets one.
		patch.Set(max(before, 1), "spec", "replicas")
		patch.Set(nil, "metadata", "annotations", replicasAnnotation)
		detail = "started"
	}

	ref := kube.Deployments.At(i.Namespace, controller)
	_, err = i.writer().Merge(ctx, ref, patch, live.ResourceVersion)
	if apierrors.IsConflict(err) {
		return i.scale(ctx, controller, running, tell)
	} else if err == nil {
		tell(status.Change{ID: ref.ID().String(), Action: status.Configured, Detail: detail})
	}
	return err
}

// list gives the objects of a kind in a namespace, or with none in all. A kind that is not served has none.
func (i installed) list(ctx context.Context, kind object.GroupKind, namespace string) (kube.Resource, []*kube.Live, error) {
	resource, err := i.client.AnyVersion(ctx, kind, "v1")
	if _, unserved := errors.AsType[*kube.NotServedError](err); unserved {
		return resource, nil, nil
	} else if err != nil {
		return resource, nil, err
	}
	var all []*kube.Live
	_, err = i.client.List(ctx, kube.Query{Resource: resource, Namespace: namespace}, func(live *kube.Live) bool {
		all = append(all, live)
		return true
	})
	return resource, all, err
}

// selected lists the objects of a kind that weir acts on.
func (i installed) selected(ctx context.Context, kind object.GroupKind) (kube.Resource, []*kube.Live, error) {
	resource, all, err := i.list(ctx, kind, i.WatchedNamespace())
	unselected := func(live *kube.Live) bool { return !i.Selects(&toolkit.Head{ObjectMeta: live.ObjectMeta}) }
	return resource, slices.DeleteFunc(all, unselected), err
}

// controlledKinds are the kinds that act on the cluster or beyond it. Each may have a finalizer.
var controlledKinds = []object.GroupKind{
	toolkit.Kustomization, toolkit.ArtifactGenerator, toolkit.HelmRelease, toolkit.Receiver, toolkit.Alert, toolkit.Provider,
	toolkit.ImageRepository, toolkit.ImagePolicy, toolkit.ImageUpdateAutomation,
}

// unattended counts the objects of each kind whose controller is missing, as in "2 of HelmRelease".
func (i installed) unattended(ctx context.Context, missing func(deployment *kube.Live, replicas int64) bool) ([]string, error) {
	var counts []string
	for _, kind := range controlledKinds {
		controller := toolkit.ControllerOf(kind)
		deployment, replicas, err := i.deployment(ctx, controller)
		if err != nil {
			return nil, err
		}
		if !missing(deployment, replicas) {
			continue
		}
		_, all, err := i.as(controller).selected(ctx, kind)
		if err != nil {
			return nil, err
		}
		if len(all) > 0 {
			counts = append(counts, fmt.Sprint(len(all), " of ", kind.Kind))
		}
	}
	return counts, nil
}

// pauseOperator keeps the Flux Operator from starting the controllers again, or ends that.
func (i installed) pauseOperator(ctx context.Context, paused bool, tell func(status.Change)) error {
	resource, instances, err := i.list(ctx, toolkit.FluxInstance, i.Namespace)
	for _, live := range instances {
		annotations, detail := map[string]any{toolkit.OperatorAnnotation: "disabled", pausedAnnotation: "true"}, "paused"
		needed := live.Annotations[toolkit.OperatorAnnotation] != "disabled"
		if !paused {
			annotations, detail = map[string]any{toolkit.OperatorAnnotation: nil, pausedAnnotation: nil}, "resumed"
			needed = live.Annotations[pausedAnnotation] != ""
		}
		if !needed {
			continue
		}
		ref := resource.At(live.Namespace, live.Name)
		patch := object.Fields{"metadata": map[string]any{"annotations": annotations}}
		if _, err := i.writer().Merge(ctx, ref, patch, live.ResourceVersion); err != nil {
			return err
		}
		tell(status.Change{ID: ref.ID().String(), Action: status.Configured, Detail: detail})
	}
	return err
}
