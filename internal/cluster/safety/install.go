package safety

import (
	"context"
	"slices"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
)

// ownInstall reports whether weir could not go on without an object. The install is
// known by the account that weir acts as, whatever it is called.
func (c *Checker) ownInstall(ctx context.Context, id object.ID, live *kube.Live) (bool, error) {
	core := []object.GroupKind{object.Namespace, object.ServiceAccount, object.ConfigMap, object.Secret}
	if id.Group != object.Role.Group && id.Group != "apps" && !slices.Contains(core, id.GroupKind) {
		return false, nil
	}
	account, err := c.Cluster.ServiceAccount(ctx)
	if err != nil || account.Name == "" {
		return false, err
	}
	home := object.ID{GroupKind: object.Namespace, Name: account.Namespace}
	if id == account || id == home || usesAccount(id, live.Fields(), account) {
		return true, nil
	}
	// What is left is needed only through a binding or a workload of the account.
	var users []kube.Resource
	switch {
	case id.GroupKind == object.Role, id.GroupKind == object.ClusterRole:
		users = []kube.Resource{roleBindings, clusterRoleBindings}
	case id.Namespace == account.Namespace && (id.GroupKind == object.ConfigMap || id.GroupKind == object.Secret):
		users = []kube.Resource{kube.Deployments, kube.StatefulSets}
	}
	for _, resource := range users {
		used, err := c.usedThrough(ctx, id, resource, account)
		if used || err != nil {
			return used, err
		}
	}
	return false, nil
}

// usesAccount reports whether an object is a binding or a workload of an account.
func usesAccount(id object.ID, fields object.Fields, account object.ID) bool {
	if isBinding(id.GroupKind) {
		return slices.Contains(accountsOf(id, fields), account)
	}
	runsAs := object.PodSpec(fields).Text("serviceAccountName")
	return id.Group == "apps" && id.Namespace == account.Namespace && runsAs == account.Name
}

// usedThrough looks among the peers of a kind for one that uses the account and refers to an object.
func (c *Checker) usedThrough(ctx context.Context, id object.ID, resource kube.Resource, account object.ID) (bool, error) {
	candidate := func(peer object.ID) bool {
		return peer.GroupKind == resource.GroupKind && (id.Namespace == "" || peer.Namespace == id.Namespace)
	}
	if c.Peers == nil || !slices.ContainsFunc(c.Peers(), candidate) {
		return false, nil
	}
	used := false
	query := kube.Query{Resource: resource, Namespace: id.Namespace, Labels: c.PeerLabels}
	_, err := c.Cluster.List(ctx, query, func(live *kube.Live) bool {
		fields := live.Fields()
		refers := slices.ContainsFunc(object.References(fields), func(ref object.Ref) bool {
			return ref.In(live.Namespace) == id
		})
		used = refers && usesAccount(resource.At(live.Namespace, live.Name).ID(), fields, account)
		return !used
	})
	return used, err
}
