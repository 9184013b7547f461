package notification

import (
	"context"
	"fmt"
	"strings"

	notificationv1 "github.com/fluxcd/notification-controller/api/v1"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
)

// reference is an entry of a Receiver's resources, or of an Alert's eventSources.
type reference = notificationv1.CrossNamespaceObjectReference

const anyName = "*"

// namespaceOf returns the namespace that a reference names, or an error if the settings forbid it.
func namespaceOf(settings toolkit.Settings, from *toolkit.Head, entry reference) (string, error) {
	if entry.Namespace == "" || entry.Namespace == from.Namespace {
		return from.Namespace, nil
	}
	if settings.NoCrossNamespaceRefs || !settings.WatchAllNamespaces {
		return "", fmt.Errorf("can't access '%s/%s/%s', cross-namespace references have been blocked",
			entry.Kind, entry.Namespace, entry.Name)
	}
	if !kube.IsSegment(entry.Namespace) {
		return "", fmt.Errorf("%q cannot be the name of a namespace", entry.Namespace)
	}
	return entry.Namespace, nil
}

// resourceOf takes only the kinds of Flux and its family, since weir reads and annotates them with its own rights.
func resourceOf(ctx context.Context, env *toolkit.Env, apiVersion, kind string) (kube.Resource, error) {
	group, version := object.SplitAPIVersion(apiVersion)
	for _, resource := range env.Resources {
		if resource.Kind == kind && (apiVersion == "" || resource.Group == group) {
			return resource, nil
		}
	}
	if apiVersion == "" {
		return kube.Resource{}, fmt.Errorf("the kind %s needs an apiVersion", kind)
	}
	if !kube.IsSegment(version) || !strings.HasSuffix(group, ".fluxcd.io") && group != toolkit.FluxInstance.Group {
		return kube.Resource{}, fmt.Errorf("%s of %s is not one of Flux's kinds", kind, apiVersion)
	}
	resource, err := env.Client.AnyVersion(ctx, object.GroupKind{Group: group, Kind: kind}, version)
	if err == nil && !resource.Namespaced {
		err = fmt.Errorf("the kind %s has no namespace", kind)
	}
	return resource, err
}

func get(ctx context.Context, env *toolkit.Env, ref kube.Ref) (*kube.Live, error) {
	if ref.Name == "" || !kube.IsSegment(ref.Name) {
		return nil, fmt.Errorf("%q cannot be the name of a %s", ref.Name, ref.Kind)
	}
	live, err := env.Client.Get(ctx, ref)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", toolkit.Name(ref.ID()), err)
	}
	return live, nil
}

func versionOf(live *kube.Live) string { return live.ResourceVersion }
