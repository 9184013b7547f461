package safety

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
)

// contents names what a Namespace or CRD holds that is not going anyway, or gives "".
func (c *Checker) contents(ctx context.Context, container object.ID, live *kube.Live) (string, error) {
	queries, err := c.contentQueries(ctx, container, live)
	if err != nil {
		return "", err
	}
	samples := make([][]object.ID, len(queries))
	var lists errgroup.Group
	lists.SetLimit(8)
	for i, query := range queries {
		lists.Go(func() (err error) {
			samples[i], err = c.sample(ctx, container, query)
			return err
		})
	}
	err = lists.Wait()
	found := slices.Concat(samples...)
	if len(found) == 0 {
		return "", err
	}
	return "holds objects that are not being deleted, such as " + c.examples(found), nil
}

// sample finds up to two contents of one kind.
func (c *Checker) sample(ctx context.Context, container object.ID, query kube.Query) ([]object.ID, error) {
	var found []object.ID
	var failure error
	_, err := c.Cluster.List(ctx, query, func(live *kube.Live) bool {
		member := nodeOf(query.Resource, live)
		if container.GroupKind == object.Namespace && !countsInNamespace(member) {
			return true
		}
		var f fate
		f, _, failure = c.fateOf(ctx, member, 0)
		// Only its own deletion excuses a claim, since it may outlive an owner that is being deleted.
		if f == staying || f == terminating && member.id.GroupKind == object.Claim && live.DeletionTimestamp == nil {
			found = append(found, member.id)
		}
		return failure == nil && len(found) < 2
	})
	vanished := container.GroupKind == object.Namespace && apierrors.IsNotFound(err) // its CRD has just gone
	if err != nil && !vanished && !apierrors.IsMethodNotSupported(err) {
		return found, fmt.Errorf("%s: %w", query.GroupKind, err)
	}
	if failure != nil {
		return nil, failure
	}
	return found, nil
}

// countsInNamespace leaves out what controllers put in every namespace, and what they make for other objects.
// Claims and pods count whoever made them, since their owner may be outside the namespace.
func countsInNamespace(member *node) bool {
	switch member.id.GroupKind {
	case object.Claim, object.Pod:
		return true
	case object.ConfigMap:
		if slices.Contains([]string{"kube-root-ca.crt", "openshift-service-ca.crt", "istio-ca-root-cert"}, member.id.Name) {
			return false
		}
	case object.ServiceAccount:
		if member.id.Name == "default" {
			return false
		}
	}
	return len(member.live.OwnerReferences) == 0
}

// examples names a few objects, those with data first and pods last.
func (c *Checker) examples(ids []object.ID) string {
	const shown = 4
	rank := map[object.GroupKind]int{object.Claim: -2, object.Secret: -1, object.Pod: 1}
	slices.SortFunc(ids, func(a, b object.ID) int { return cmp.Or(rank[a.GroupKind]-rank[b.GroupKind], a.Compare(b)) })
	var names []string
	for _, id := range ids[:min(len(ids), shown)] {
		names = append(names, c.name(id))
	}
	last := len(names) - 1
	if last == 0 {
		return names[0]
	}
	return strings.Join(names[:last], ", ") + " and " + names[last]
}

func (c *Checker) contentQueries(ctx context.Context, container object.ID, live *kube.Live) ([]kube.Query, error) {
	if container.GroupKind == object.CRD {
		crd := live.Fields()
		kind := object.DefinitionOf(crd).GroupKind
		c.Cluster.ForgetGroup(kind.Group)
		resource, err := c.Cluster.AnyVersion(ctx, kind, "v1")
		if unserved(err) && neverServed(crd) {
			return nil, nil
		}
		return []kube.Query{{Resource: resource, MetadataOnly: true}}, err
	}
	resources, err := c.Cluster.NamespacedResources(ctx)
	var queries []kube.Query
	for _, resource := range resources {
		if !slices.Contains([]string{"Event", "Endpoints", "EndpointSlice", "Lease"}, resource.Kind) {
			queries = append(queries, kube.Query{Resource: resource, Namespace: container.Name, MetadataOnly: true})
		}
	}
	return queries, err
}

// neverServed reports whether the server has looked at a CRD, and has not established it.
func neverServed(crd object.Fields) bool {
	conditions := crd.Maps("status", "conditions")
	return len(conditions) > 0 && !slices.ContainsFunc(conditions, func(condition object.Fields) bool {
		return condition.Text("type") == "Established" && condition.Text("status") == "True"
	})
}
