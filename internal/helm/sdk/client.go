package sdk

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	helmkube "helm.sh/helm/v4/pkg/kube"
	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/cli-runtime/pkg/resource"
	"k8s.io/client-go/rest"

	"github.com/weir-gitops/weir/internal/kube"
	"github.com/weir-gitops/weir/internal/object"
)

// client is Helm's own, but for how it finds kinds, and for what an update may delete.
type client struct {
	helmkube.Interface
	ctx     context.Context
	release *Release
	config  *rest.Config

	// dry lets a manifest have kinds that are not served yet.
	dry bool
	// lenient has the server drop unknown fields.
	lenient bool
	// leftovers are the manifests of the revisions that failed since the last that was deployed.
	leftovers []string
	// refusal is why a deletion failed, which Helm does not say.
	refusal error
}

// IsReachable makes no request, since the release's records have just been read.
func (*client) IsReachable() error { return nil }

// Build is told to validate only a manifest that is new. The server does that.
func (c *client) Build(reader io.Reader, isNew bool) (helmkube.ResourceList, error) {
	manifest, err := io.ReadAll(reader)
	if err != nil {
		return nil, err
	}
	members, err := c.release.place(c.ctx, string(manifest), !isNew || c.dry)
	if err != nil {
		return nil, err
	}
	return c.infos(members)
}

func (c *client) infos(members []Member) (list helmkube.ResourceList, err error) {
	for _, m := range members {
		if !m.isHook() {
			c.release.Mark(m.Fields)
		}
		version := schema.GroupVersion{Group: m.Group, Version: m.Version}
		config := rest.CopyConfig(c.config)
		config.ContentConfig, config.APIPath = resource.UnstructuredPlusDefaultContentConfig(), "/apis"
		if config.GroupVersion = &version; m.Group == "" {
			config.APIPath = "/api"
		}
		info := &resource.Info{
			Namespace: m.Namespace, Name: m.Name, Object: &unstructured.Unstructured{Object: m.Fields},
			Mapping: &meta.RESTMapping{Resource: version.WithResource(m.Plural), GroupVersionKind: version.WithKind(m.Kind), Scope: meta.RESTScopeRoot},
		}
		if m.Namespaced {
			info.Mapping.Scope = meta.RESTScopeNamespace
		}
		if info.Client, err = rest.RESTClientFor(config); err != nil {
			return nil, err
		}
		list.Append(info)
	}
	return list, nil
}

func idOf(info *resource.Info) object.ID {
	kind := info.Mapping.GroupVersionKind
	return object.ID{GroupKind: object.GroupKind{Group: kind.Group, Kind: kind.Kind}, Namespace: info.Namespace, Name: info.Name}
}

func (c *client) refOf(info *resource.Info) (kube.Ref, error) {
	found, err := c.release.resource(c.ctx, idOf(info).GroupKind, info.Mapping.GroupVersionKind.Version)
	return found.At(info.Namespace, info.Name), err
}

// Update also deletes what a failed revision left, which Helm would forget, and never what holds data or is now another's.
func (c *client) Update(originals, targets helmkube.ResourceList, options ...helmkube.ClientUpdateOption) (*helmkube.Result, error) {
	originals, err := c.withLeftovers(originals, targets)
	if err != nil {
		return &helmkube.Result{}, err
	}
	if c.lenient {
		options = append(options, helmkube.ClientUpdateOptionFieldValidationDirective(helmkube.FieldValidationDirectiveIgnore))
	}
	return c.Interface.Update(originals, targets, options...)
}

// withLeftovers adds them to the originals, and takes out all that is not among the targets and must not be deleted.
func (c *client) withLeftovers(originals, targets helmkube.ResourceList) (helmkube.ResourceList, error) {
	for _, manifest := range c.leftovers {
		left, err := c.Build(strings.NewReader(manifest), false)
		if err != nil {
			return nil, err
		}
		originals = slices.Concat(originals, left.Difference(originals))
	}
	spared := helmkube.ResourceList{}
	for _, info := range originals.Difference(targets) {
		if spare, err := c.spares(info); err != nil {
			return nil, err
		} else if spare {
			spared.Append(info)
		}
	}
	return c.withoutUnsafe(originals.Difference(spared), targets)
}

func (c *client) spares(info *resource.Info) (bool, error) {
	ref, err := c.refOf(info)
	if err != nil {
		return false, err
	}
	live, err := c.release.Find(c.ctx, ref)
	if live == nil || !c.release.Owns(live) || (Member{Fields: live.Fields()}).Stays() {
		return true, err
	}
	return false, nil
}

// Delete has nothing to do for a hook whose kind has gone.
func (c *client) Delete(list helmkube.ResourceList, policy metav1.DeletionPropagation) (*helmkube.Result, []error) {
	if len(list) == 0 {
		return &helmkube.Result{}, nil
	}
	result, errs := c.Interface.Delete(list, policy)
	c.refusal = errors.Join(errs...)
	return result, errs
}

// GetWaiter implements helmkube.Interface.
func (c *client) GetWaiter(strategy helmkube.WaitStrategy) (helmkube.Waiter, error) {
	return waiter{c, strategy != helmkube.HookOnlyStrategy}, nil
}

// GetPodList finds none, so that no hook's log is read: it may hold anything.
func (*client) GetPodList(string, metav1.ListOptions) (*core.PodList, error) {
	return &core.PodList{}, nil
}
