package app

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// need is a set of rights to a resource in a namespace, or with none, everywhere.
type need struct {
	// ofState is set if it is needed in the cluster that has the state, and not in the target.
	ofState   bool
	resource  kube.Resource
	namespace string
	verbs     []string
	// without says what is lost, if weir can do without it.
	without string
}

func (d *doctor) stateNeeds() []need {
	needs := []need{
		{
			resource:  kube.Secrets,
			namespace: d.spec.Owner.Namespace,
			verbs:     []string{"get", "list", "watch", "create", "update"},
		},
		{resource: kube.Leases, namespace: d.spec.Owner.Namespace, verbs: []string{"get", "create", "update"}},
		{
			resource:  kube.Events,
			namespace: d.spec.Owner.Namespace,
			verbs:     []string{"create"},
			without:   "no Events are recorded",
		},
	}
	for i := range needs {
		needs[i].ofState = true
	}
	return needs
}

func (d *doctor) kindNeeds(resource kube.Resource, namespaces []string) []need {
	writes := []string{"get", "create", "patch"}
	if d.spec.Prune {
		writes = append(writes, "delete")
	}
	watched := []string{""}
	if resource.Namespaced && len(d.spec.Namespaces) > 0 {
		watched = d.spec.Namespaces
	}
	if d.spec.Live != nil && d.spec.Live.Client() != d.spec.Client {
		watched = nil // The watches are not made as the app's identity.
	}
	var needs []need
	for _, namespace := range watched {
		needs = append(needs, need{resource: resource, namespace: namespace, verbs: []string{"list", "watch"}})
	}
	for _, namespace := range namespaces {
		needs = append(needs, need{resource: resource, namespace: namespace, verbs: writes})
	}
	return needs
}

// clientFor gives the client that has to have a need's rights.
func (d *doctor) clientFor(n need) *kube.Client {
	if n.ofState {
		return d.spec.State
	}
	return d.spec.Client
}

type right struct {
	client   *kube.Client
	verb     string
	resource kube.Resource
}

// askOnce prepares to ask whether each right holds in all namespaces, which settles it for every need.
func (d *doctor) askOnce(ctx context.Context, needs []need) map[right]func() (bool, error) {
	asks := map[right]func() (bool, error){}
	for _, n := range needs {
		for _, verb := range n.verbs {
			asks[right{d.clientFor(n), verb, n.resource}] = sync.OnceValues(func() (bool, error) {
				return d.clientFor(n).May(ctx, verb, n.resource, "")
			})
		}
	}
	return asks
}

func (d *doctor) checkRights(ctx context.Context, needs []need) {
	lacking, everywhere := make([][]string, len(needs)), d.askOnce(ctx, needs)
	var reviews errgroup.Group
	reviews.SetLimit(16)
	for i, n := range needs {
		reviews.Go(func() error {
			for _, verb := range n.verbs {
				allowed, err := everywhere[right{d.clientFor(n), verb, n.resource}]()
				if !allowed && err == nil && n.namespace != "" {
					allowed, err = d.clientFor(n).May(ctx, verb, n.resource, n.namespace)
				}
				if err != nil {
					return fmt.Errorf("cannot ask for weir's rights: %w", err)
				}
				if !allowed {
					lacking[i] = append(lacking[i], verb)
				}
			}
			return nil
		})
	}
	faults := len(d.checks)
	if err := reviews.Wait(); err != nil {
		d.fail("rbac", err, "")
	}
	for i, n := range needs {
		if len(lacking[i]) > 0 {
			d.checks = append(d.checks, n.lack(d.clientFor(n).Account(), lacking[i]))
		}
	}
	if len(d.checks) == faults {
		message := "weir has the rights for its state"
		if d.spec.Source != nil {
			message += ", and for every kind in the repo"
		}
		d.add("rbac", status.Pass, message, "")
	}
}

// lack returns the check that says which of a need's verbs are not allowed. With no account, it is about weir's own.
func (n need) lack(account object.ID, verbs []string) status.Check {
	who, whose := "weir", "weir's account"
	if account.Name != "" {
		who, whose = account.String(), "that account"
	}
	check := status.Check{Name: "rbac", Verdict: status.Fail, Hint: "Grant that to " + whose + " with a Role."}
	where := "in namespace " + n.namespace
	if n.namespace == "" {
		where, check.Hint = "across the cluster", "Grant that to "+whose+" with a ClusterRole."
	}
	if n.namespace == "" && n.resource.Namespaced && account.Name == "" {
		check.Hint += " Or name weir's namespaces with --k8s-allow-namespace."
	}
	check.Message = fmt.Sprintf("%s may not %s %s %s", who, strings.Join(verbs, ", "),
		strings.TrimSuffix(n.resource.Plural+"."+n.resource.Group, "."), where)
	if n.without != "" {
		check.Verdict, check.Message = status.Warn, check.Message+", so "+n.without
	}
	return check
}
