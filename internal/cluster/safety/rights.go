package safety

import (
	"cmp"
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
)

var (
	roleBindings = kube.Resource{
		GroupKind: object.RoleBinding, Version: "v1", Plural: "rolebindings", Namespaced: true,
	}
	clusterRoleBindings = kube.Resource{GroupKind: object.ClusterRoleBinding, Version: "v1", Plural: "clusterrolebindings"}
)

func isBinding(kind object.GroupKind) bool {
	return kind == object.RoleBinding || kind == object.ClusterRoleBinding
}

// accountsOf lists the accounts among a binding's subjects.
func accountsOf(binding object.ID, fields object.Fields) []object.ID {
	var accounts []object.ID
	for _, subject := range fields.Maps("subjects") {
		if subject.Text("kind") == object.ServiceAccount.Kind {
			account := object.Ref{GroupKind: object.ServiceAccount, Name: subject.Text("name")}
			accounts = append(accounts, account.In(cmp.Or(subject.Text("namespace"), binding.Namespace)))
		}
	}
	return accounts
}

// rightsInUse finds the bindings and roles that leave together with an account which is still in use. They stay
// for as long as it does. Rights that are taken from an account which stays are revoked at once.
func (c *Checker) rightsInUse(ctx context.Context) (map[object.ID]Risk, error) {
	accounts, err := c.accountsInUse(ctx)
	if len(accounts) == 0 || err != nil {
		return nil, err
	}
	rights := map[object.ID]Risk{}
	for _, id := range c.Leaving {
		if !isBinding(id.GroupKind) {
			continue
		}
		resource := roleBindings
		if id.Namespace == "" {
			resource = clusterRoleBindings
		}
		live, err := c.Cluster.Get(ctx, resource.At(id.Namespace, id.Name))
		if apierrors.IsNotFound(err) {
			continue
		} else if err != nil {
			return nil, err
		}
		fields := live.Fields()
		for _, account := range accountsOf(id, fields) {
			risk, used := accounts[account]
			if !used {
				continue
			}
			risk.Why = "gives rights to " + c.name(account) + ", which " + risk.Why
			rights[id] = risk
			for _, role := range object.References(fields) {
				rights[role.In(id.Namespace)] = risk
			}
		}
	}
	return rights, nil
}

func (c *Checker) accountsInUse(ctx context.Context) (map[object.ID]Risk, error) {
	accounts := map[object.ID]Risk{}
	for _, id := range c.Leaving {
		if id.GroupKind != object.ServiceAccount {
			continue
		}
		risk, err := c.inUse(ctx, id)
		if err != nil {
			return nil, err
		}
		if risk.Verdict != Safe {
			accounts[id] = risk
		}
	}
	return accounts, nil
}
