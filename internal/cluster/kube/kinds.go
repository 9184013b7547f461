package kube

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-gitops/weir/internal/object"
)

// discoveryTimeout is short, since a group that is down may never answer.
const discoveryTimeout = 5 * time.Second

// NotServedError is the server's sure answer that it has no such kind in that version.
type NotServedError struct {
	Kind    object.GroupKind
	Version string
	// Versions are those in which it does serve the kind.
	Versions []string
}

func (e *NotServedError) Error() string {
	if len(e.Versions) == 0 {
		return fmt.Sprintf("the server has no kind %s in %s", e.Kind.Kind, e.Kind.APIVersion(e.Version))
	}
	return fmt.Sprintf("the server does not serve %s in %s; it serves %s", e.Kind.Kind, e.Kind.APIVersion(e.Version),
		strings.Join(e.Versions, ", "))
}

// kinds caches discovery. Each group is asked on its own, so one that is down costs only its own kinds.
type kinds struct {
	mu      sync.Mutex
	answers map[string]*answer
}

// answer is what one discovery path gave: a group's versions, or a version's resources.
type answer struct {
	// ready is closed once the next three fields are set.
	ready     chan struct{}
	versions  []string
	resources []Resource
	err       error
	// missed is set once it has failed to hold what was looked for.
	missed bool
}

// discover returns the cached answer, or waits for it. Callers share one request, so none of them can cancel it.
func (c *Client) discover(ctx context.Context, group, version string) *answer {
	path := strings.TrimSuffix(groupPath(group, version), "/")
	c.connection.kinds.mu.Lock()
	if c.connection.kinds.answers == nil {
		c.connection.kinds.answers = map[string]*answer{}
	}
	a := c.connection.kinds.answers[path]
	if a == nil {
		a = &answer{ready: make(chan struct{})}
		c.connection.kinds.answers[path] = a
		go a.fetch(context.WithoutCancel(ctx), c.connection.own, group, version)
	}
	c.connection.kinds.mu.Unlock()

	select {
	case <-a.ready:
		return a
	case <-ctx.Done():
		return &answer{err: context.Cause(ctx)}
	}
}

func (a *answer) fetch(ctx context.Context, c *Client, group, version string) {
	defer close(a.ready)
	r := request{path: strings.TrimSuffix(groupPath(group, version), "/"), timeout: discoveryTimeout}
	switch {
	case version != "":
		var list metav1.APIResourceList
		list, a.err = getJSON[metav1.APIResourceList](ctx, c, r)
		a.resources = resourcesOf(list, group, version)
	case group == "":
		a.versions = []string{"v1"}
	default:
		var found metav1.APIGroup
		found, a.err = getJSON[metav1.APIGroup](ctx, c, r)
		for _, v := range found.Versions {
			a.versions = append(a.versions, v.Version)
		}
	}
	if apierrors.IsNotFound(a.err) {
		a.err = nil
	} else if a.err != nil {
		name := strings.TrimSuffix(object.GroupKind{Group: group}.APIVersion(version), "/")
		a.err = fmt.Errorf("API group %s is unavailable: %w", name, a.err)
	}
}

// resourcesOf keeps the resources that hold objects.
func resourcesOf(list metav1.APIResourceList, group, version string) []Resource {
	var resources []Resource
	for _, r := range list.APIResources {
		if !strings.Contains(r.Name, "/") && slices.Contains(r.Verbs, "delete") {
			resources = append(resources, Resource{
				GroupKind: object.GroupKind{Group: group, Kind: r.Kind}, Version: version, Plural: r.Name,
				Namespaced: r.Namespaced,
				HasStatus: slices.ContainsFunc(list.APIResources, func(sub metav1.APIResource) bool {
					return sub.Name == r.Name+"/status"
				}),
			})
		}
	}
	return resources
}

func (c *Client) findInGroup(ctx context.Context, kind object.GroupKind, version string) (Resource, bool, error) {
	a := c.discover(ctx, kind.Group, version)
	if i := slices.IndexFunc(a.resources, func(r Resource) bool { return r.GroupKind == kind }); i >= 0 {
		return a.resources[i], true, nil
	}
	c.connection.kinds.mu.Lock()
	defer c.connection.kinds.mu.Unlock()
	a.missed = true
	return Resource{}, false, a.err
}

// Resource finds a kind in one version. If the error is a NotServedError with
// other versions, the Resource is that of the first of them.
func (c *Client) Resource(ctx context.Context, kind object.GroupKind, version string) (Resource, error) {
	resource, found, err := c.findInGroup(ctx, kind, version)
	if found || err != nil {
		return resource, err
	}
	group := c.discover(ctx, kind.Group, "")
	if group.err != nil {
		return Resource{}, group.err
	}
	unserved := &NotServedError{Kind: kind, Version: version}
	for _, v := range slices.Backward(group.versions) {
		other, found, err := c.findInGroup(ctx, kind, v)
		if err != nil {
			return Resource{}, err
		}
		if found {
			resource = other
			unserved.Versions = slices.Insert(unserved.Versions, 0, kind.APIVersion(v))
		}
	}
	return resource, unserved
}

// AnyVersion finds a kind in the given version, or else in the one that the server prefers.
func (c *Client) AnyVersion(ctx context.Context, kind object.GroupKind, version string) (Resource, error) {
	resource, err := c.Resource(ctx, kind, version)
	if unserved, ok := errors.AsType[*NotServedError](err); ok && len(unserved.Versions) > 0 {
		return resource, nil
	}
	return resource, err
}

// ForgetMisses makes the next lookup of each kind that was not found ask the server again.
func (c *Client) ForgetMisses() {
	c.connection.kinds.mu.Lock()
	defer c.connection.kinds.mu.Unlock()
	for path, a := range c.connection.kinds.answers {
		listsVersions := strings.Count(path, "/") < 3 && path != "/api/v1"
		if a.missed || listsVersions {
			delete(c.connection.kinds.answers, path)
		}
	}
}

// ForgetGroup drops what is known of a group, whose kinds have changed.
func (c *Client) ForgetGroup(group string) {
	c.connection.kinds.mu.Lock()
	defer c.connection.kinds.mu.Unlock()
	for path := range c.connection.kinds.answers {
		if strings.HasPrefix(path+"/", groupPath(group, "")) {
			delete(c.connection.kinds.answers, path)
		}
	}
}

// Groups names every API group that stores objects. The core group has no name.
func (c *Client) Groups(ctx context.Context) ([]string, error) {
	list, err := getJSON[metav1.APIGroupList](ctx, c, request{path: "/apis"})
	groups := []string{""}
	for _, group := range list.Groups {
		if !strings.HasSuffix(group.Name, "metrics.k8s.io") { // they store nothing, and are often down
			groups = append(groups, group.Name)
		}
	}
	return groups, err
}

// ResourcesOf asks a group afresh for its kinds, each in the first version that serves it.
func (c *Client) ResourcesOf(ctx context.Context, group string) (resources []Resource, err error) {
	c.ForgetGroup(group)
	found := c.discover(ctx, group, "")
	for _, version := range found.versions {
		a := c.discover(ctx, group, version)
		if a.err != nil {
			return nil, a.err
		}
		for _, r := range a.resources {
			if !slices.ContainsFunc(resources, func(seen Resource) bool { return seen.GroupKind == r.GroupKind }) {
				resources = append(resources, r)
			}
		}
	}
	return resources, found.err
}

// NamespacedResources asks every group for the kinds that a namespace can hold, and fails if any group does.
func (c *Client) NamespacedResources(ctx context.Context) (resources []Resource, err error) {
	groups, err := c.Groups(ctx)
	if err != nil {
		return nil, err
	}
	for _, group := range groups {
		more, err := c.ResourcesOf(ctx, group)
		if err != nil {
			return nil, err
		}
		resources = append(resources, slices.DeleteFunc(more, func(r Resource) bool { return !r.Namespaced })...)
	}
	return resources, nil
}
