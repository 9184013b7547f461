package reconcile

import (
	"context"
	"slices"

	"github.com/weir-gitops/weir/internal/kube"
	"github.com/weir-gitops/weir/internal/object"
)

// ownInstall says so if weir could not go on without an object. It is known by
// the account that weir acts as, whatever the install is called.
func (d *deletion) ownInstall(ctx context.Context, live *kube.Live) (string, error) {
	const why = "it is part of weir's own install"
	isRBAC := d.id.Group == rbacGroup
	isWorkload := object.PodSpec(live.Fields()) != nil
	if !isRBAC && !isWorkload && !slices.Contains([]object.GroupKind{object.Namespace, object.ServiceAccount, object.ConfigMap, object.Secret}, d.id.GroupKind) {
		return "", nil
	}
	account, err := d.client.ServiceAccount(ctx)
	if err != nil || account.Name == "" {
		return "", err
	}
	if d.id == account || d.id == namespaceOf(account) || usesAccount(d.id, live.Fields(), account) {
		return why, nil
	}
	// What is left is needed only through a binding or a workload of the account.
	var users []object.GroupKind
	switch {
	case d.id.GroupKind == object.Role, d.id.GroupKind == object.ClusterRole:
		users = []object.GroupKind{object.RoleBinding, object.ClusterRoleBinding}
	case d.id.Namespace == account.Namespace && (d.id.GroupKind == object.ConfigMap || d.id.GroupKind == object.Secret):
		users = []object.GroupKind{object.Deployment, object.StatefulSet}
	}
	for _, kind := range users {
		if used, err := d.usedThrough(ctx, kind, account); used || err != nil {
			return why, err
		}
	}
	return "", nil
}

func usesAccount(id object.ID, fields object.Fields, account object.ID) bool {
	if id.GroupKind == object.RoleBinding || id.GroupKind == object.ClusterRoleBinding {
		return slices.ContainsFunc(fields.Maps("subjects"), func(subject object.Fields) bool {
			namespace := subject.Text("namespace")
			return subject.Text("kind") == account.Kind && subject.Text("name") == account.Name &&
				(namespace == account.Namespace || namespace == "" && id.Namespace == account.Namespace)
		})
	}
	return id.Group == "apps" && id.Namespace == account.Namespace && object.PodSpec(fields).Text("serviceAccountName") == account.Name
}

// usedThrough looks among the source's own objects of a kind for one that uses the account and refers to the orphan.
func (d *deletion) usedThrough(ctx context.Context, kind object.GroupKind, account object.ID) (bool, error) {
	var candidates []object.ID
	for id := range d.ledger.All() {
		if id.GroupKind == kind && (d.id.Namespace == "" || id.Namespace == d.id.Namespace) {
			candidates = append(candidates, id)
		}
	}
	if len(candidates) == 0 {
		return false, nil
	}
	resource, err := d.resource(ctx, candidates[0])
	if err != nil {
		return false, err
	}
	used := false
	query := kube.Query{Resource: resource, Namespace: d.id.Namespace, Labels: object.OwnerLabel + "=" + d.config.Owner.Label()}
	_, err = d.client.List(ctx, query, func(live *kube.Live) bool {
		fields := live.Fields()
		used = usesAccount(resource.At(live.Namespace, live.Name).ID(), fields, account) &&
			slices.ContainsFunc(object.References(fields), func(ref object.Ref) bool { return ref.In(live.Namespace) == d.id })
		return !used
	})
	return used, err
}
