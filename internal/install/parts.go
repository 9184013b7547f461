package install

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// part is an object that weir has made for itself, as the cluster has it.
type part struct {
	kube.Ref
	live *kube.Live
}

// kinds are those of an install, in the order of their removal. The Namespace is never removed, since it may hold anything.
var kinds = []object.GroupKind{
	object.Deployment, object.Service, {Group: "networking.k8s.io", Kind: "NetworkPolicy"}, object.Secret,
	object.ClusterRoleBinding, object.RoleBinding, object.Role,
	object.ServiceAccount,
}

// find gives the objects of an install. Only its rights can be outside its own namespace.
func find(ctx context.Context, client *kube.Client, owner object.Owner, allowed []string) (parts []part, err error) {
	for _, kind := range kinds {
		query := kube.Query{Namespace: owner.Namespace, Labels: label + "=" + owner.Label()}
		query.Resource, err = client.Resource(ctx, kind, "v1")
		if err != nil {
			return nil, err
		}
		var more []part
		if kind.Group == object.Role.Group {
			more, err = listWidely(ctx, client, query, allowed)
		} else {
			more, err = list(ctx, client, query)
		}
		if err != nil {
			return nil, err
		}
		parts = append(parts, slices.DeleteFunc(more, func(p part) bool { return !p.belongsTo(owner) })...)
	}
	return parts, nil
}

// belongsTo does not go by the label alone, since an overlay that moves an install to another namespace keeps that.
func (p part) belongsTo(owner object.Owner) bool {
	for _, subject := range p.live.Fields().Maps("subjects") {
		if subject.Text("namespace") != owner.Namespace {
			return false
		}
	}
	named := p.live.Namespace == owner.Namespace ||
		strings.TrimSuffix(p.live.Name, ".admin") == Options{Owner: owner}.sharedName()
	return named && p.live.Labels[label] == owner.Label()
}

// listWidely lists the whole cluster, or without the right to, the query's namespace and some others.
func listWidely(ctx context.Context, client *kube.Client, query kube.Query, others []string) ([]part, error) {
	namespaces := sortedSet(append([]string{query.Namespace}, others...)...)
	query.Namespace = ""
	parts, err := list(ctx, client, query)
	if !apierrors.IsForbidden(err) {
		return parts, err
	}
	if !query.Namespaced {
		return nil, nil
	}
	for _, namespace := range namespaces {
		query.Namespace = namespace
		more, err := list(ctx, client, query)
		if err != nil {
			return nil, err
		}
		parts = append(parts, more...)
	}
	return parts, nil
}

func list(ctx context.Context, client *kube.Client, query kube.Query) (parts []part, err error) {
	query.MetadataOnly = query.Group != object.Role.Group
	_, err = client.List(ctx, query, func(live *kube.Live) bool {
		parts = append(parts, part{query.At(live.Namespace, live.Name), live})
		return true
	})
	return parts, err
}

func remove(ctx context.Context, client *kube.Client, parts []part, report func(status.Change)) error {
	for _, p := range parts {
		// The UID is enough of a precondition: a write since the list is no reason to keep the object.
		p.live.ResourceVersion = ""
		err := (kube.Writer{Client: client, Manager: manager}).Delete(ctx, p.Ref, p.live)
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("cannot delete %s: %w", p.ID(), err)
		}
		report(status.Change{ID: p.ID().String(), Action: status.Deleted})
	}
	return nil
}
