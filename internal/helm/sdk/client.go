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

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/object"
)

// client wraps Helm's Kubernetes client. It changes how kinds are found, what an update may delete, and what happens
// when an apply is refused.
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

	// admit is called once, and reviewed is set after that. Its result goes in taken, and its error in notAdmitted.
	admit       Admit
	reviewed    bool
	taken       []Member
	notAdmitted error
	// clientSide is set if Helm patches or replaces objects, and does not apply them.
	clientSide bool
	// undoing is the revision that a rollback is for.
	undoing Record
}

// IsReachable makes no request, since the release's records have just been read.
func (*client) IsReachable() error { return nil }

// Build implements helmkube.Interface. Helm asks for validation only of a new manifest, so that parameter tells whether
// it is one. The server does the validating.
func (c *client) Build(reader io.Reader, isNew bool) (helmkube.ResourceList, error) {
	manifest, err := io.ReadAll(reader)
	if err != nil {
		return nil, err
	}
	members, err := c.release.place(c.ctx, string(manifest), !isNew || c.dry)
	if err == nil && isNew {
		err = c.review(members)
	}
	if err != nil {
		return nil, err
	}
	return c.infos(members)
}

func (c *client) infos(members []Member) (list helmkube.ResourceList, err error) {
	for _, m := range members {
		if c.clientSide {
			object.SetBothAccountFields(m.Fields)
		} else {
			object.Prepare(m.Fields)
		}
		if !m.isHook() {
			c.release.Mark(m.Fields)
		}
		version := schema.GroupVersion{Group: m.Group, Version: m.Version}
		config := rest.CopyConfig(c.config)
		config.ContentConfig, config.APIPath = resource.UnstructuredPlusDefaultContentConfig(), "/apis"
		config.GroupVersion = &version
		if m.Group == "" {
			config.APIPath = "/api"
		}
		info := &resource.Info{
			Namespace: m.Namespace, Name: m.Name, Object: &unstructured.Unstructured{Object: m.Fields},
			Mapping: &meta.RESTMapping{
				Resource:         version.WithResource(m.Plural),
				GroupVersionKind: version.WithKind(m.Kind),
				Scope:            meta.RESTScopeRoot,
			},
		}
		if m.Namespaced {
			info.Mapping.Scope = meta.RESTScopeNamespace
		}
		info.Client, err = rest.RESTClientFor(config)
		if err != nil {
			return nil, err
		}
		list.Append(info)
	}
	return list, nil
}

func idOf(info *resource.Info) object.ID {
	kind := info.Mapping.GroupVersionKind
	return object.ID{
		GroupKind: object.GroupKind{Group: kind.Group, Kind: kind.Kind},
		Namespace: info.Namespace,
		Name:      info.Name,
	}
}

// fieldsOf gives the manifest, or the server's answer once Helm has written the object.
func fieldsOf(info *resource.Info) object.Fields {
	if decoded, ok := info.Object.(*unstructured.Unstructured); ok {
		return decoded.Object
	}
	return nil
}

func (c *client) refOf(info *resource.Info) (kube.Ref, error) {
	found, err := c.release.resource(c.ctx, idOf(info).GroupKind, info.Mapping.GroupVersionKind.Version)
	return found.At(info.Namespace, info.Name), err
}

// find gives nil for an object that does not exist.
func (c *client) find(info *resource.Info) (*kube.Live, error) {
	ref, err := c.refOf(info)
	if err != nil {
		return nil, err
	}
	return c.release.Find(c.ctx, ref)
}

// Update also deletes what a failed revision left, which Helm would forget, and never what holds data or is now another's.
func (c *client) Update(
	originals, targets helmkube.ResourceList, options ...helmkube.ClientUpdateOption,
) (*helmkube.Result, error) {
	originals, targets, err := c.prepare(originals, targets)
	if err != nil {
		return &helmkube.Result{}, err
	}
	if c.lenient {
		options = append(options,
			helmkube.ClientUpdateOptionFieldValidationDirective(helmkube.FieldValidationDirectiveIgnore))
	}
	result, err := c.update(originals, targets, options)
	for _, m := range c.taken {
		if err == nil && c.clientSide {
			err = c.release.finishTakeOver(c.ctx, m)
		}
	}
	return result, err
}

// prepare takes over what was admitted, and gives the lists that Helm is to go by.
func (c *client) prepare(originals, targets helmkube.ResourceList) (_, _ helmkube.ResourceList, err error) {
	for _, m := range c.taken {
		if err := c.release.takeFields(c.ctx, m.Ref, engine.Deployed); err != nil {
			return nil, nil, err
		}
	}
	if c.undoing.Revision > 0 {
		targets, err = c.rollbackTargets(originals, targets)
	}
	if err == nil {
		originals, err = c.withLeftovers(originals, targets)
	}
	if err != nil {
		return nil, nil, err
	}
	protected := helmkube.ResourceList{}
	for _, target := range targets {
		isProtected, err := c.beforeUpdate(originals.Get(target), target)
		if err != nil {
			return nil, nil, err
		}
		if isProtected {
			protected.Append(target)
		}
	}
	return originals.Difference(protected), targets.Difference(protected), nil
}

// withLeftovers adds the objects of failed revisions to the originals. It then takes out each that is not among the
// targets and must not be deleted, so that Helm leaves it.
func (c *client) withLeftovers(originals, targets helmkube.ResourceList) (helmkube.ResourceList, error) {
	for _, manifest := range c.leftovers {
		left, err := c.Build(strings.NewReader(manifest), false)
		if err != nil {
			return nil, err
		}
		originals = slices.Concat(originals, left.Difference(originals))
	}
	originals, err := c.withoutSpared(originals, targets)
	if err == nil {
		originals, err = c.withoutUnsafe(originals, targets)
	}
	if err != nil {
		return nil, err
	}
	// Another release may have taken one of them while the risks were checked.
	return c.withoutSpared(originals, targets)
}

func (c *client) withoutSpared(originals, targets helmkube.ResourceList) (helmkube.ResourceList, error) {
	spared := helmkube.ResourceList{}
	for _, info := range originals.Difference(targets) {
		spare, err := c.spares(info)
		if err != nil {
			return nil, err
		}
		if spare {
			spared.Append(info)
		}
	}
	return originals.Difference(spared), nil
}

func (c *client) spares(info *resource.Info) (bool, error) {
	if c.release.Wanted(idOf(info)) || slices.Contains(c.release.crds, idOf(info)) {
		return true, nil
	}
	live, err := c.find(info)
	if live == nil || !c.release.Owns(live) || Stays(live) || Paused(live) {
		return true, err
	}
	return c.tookOver(idOf(info), live), nil
}

// Delete skips the objects that have another owner, or soon will. The list is empty for a hook whose kind has gone.
func (c *client) Delete(list helmkube.ResourceList, policy metav1.DeletionPropagation) (*helmkube.Result, []error) {
	list, err := c.withoutTaken(list.Filter(func(info *resource.Info) bool { return !c.release.Wanted(idOf(info)) }))
	if err != nil {
		c.refusal = err
		return nil, []error{err}
	}
	if len(list) == 0 {
		return &helmkube.Result{}, nil
	}
	result, errs := c.deleteInStages(list, policy)
	c.refusal = errors.Join(errs...)
	return result, errs
}

// GetWaiter implements helmkube.Interface.
func (c *client) GetWaiter(strategy helmkube.WaitStrategy) (helmkube.Waiter, error) {
	return waiter{c, strategy != helmkube.HookOnlyStrategy}, nil
}

// GetPodList finds no pods, so that Helm reads no hook's log, which may hold secrets.
func (*client) GetPodList(string, metav1.ListOptions) (*core.PodList, error) {
	return &core.PodList{}, nil
}
