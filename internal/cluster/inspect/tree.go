// Package inspect reads what a person looks at to find the cause of a failure: the objects below an object, their
// Events, and the logs of their pods. It keeps nothing between requests, and watches nothing.
package inspect

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

const (
	requestsAtOnce = 16
	// mostDiagnoses bounds the objects whose pods and Events are read for a cause. The others have their own status.
	mostDiagnoses = 50
)

var (
	// madeByWorkloads are the kinds between a workload and its containers.
	madeByWorkloads = []kube.Resource{kube.ReplicaSets, kube.Jobs, kube.Pods}
	// madeByOperators are the other workloads that a custom resource may own.
	madeByOperators = []kube.Resource{kube.Deployments, kube.StatefulSets, kube.DaemonSets, kube.CronJobs}
)

// MayHavePods reports whether Expand looks below an object. It leaves out Flux's own kinds,
// whose objects are found by their inventories and not by owner references.
func MayHavePods(id object.ID) bool {
	isWorkload := id.Group == "apps" || id.Group == "batch"
	return id.Namespace != "" && (isWorkload || hasOperator(id))
}

// hasOperator reports whether an object is a custom resource of another controller than Flux's, and so than weir.
func hasOperator(id object.ID) bool {
	return !id.BuiltIn() && !strings.HasSuffix(id.Group, ".fluxcd.io")
}

// MayBeOwned reports whether a pattern is for a kind that Expand finds.
func MayBeOwned(pattern object.Pattern) bool {
	owned := slices.Concat(madeByWorkloads, madeByOperators)
	return slices.ContainsFunc(owned, func(r kube.Resource) bool { return pattern.IsOf(r.GroupKind) })
}

// Versioned is an object, with a version in which it was applied.
type Versioned struct {
	object.ID
	Version string
	// UID, if it is set, tells the object from another of its name.
	UID string
}

// Builder makes the trees of one request. It is for one goroutine.
type Builder struct {
	// Home is the address of weir's own cluster.
	Home string
	// Problems say what could not be read.
	Problems []object.Problem

	// owned has the objects of each list by the UIDs of their owners.
	owned     map[list]map[string][]*owned
	diagnoses int
}

// list identifies a list request, whose answer is shared by the apps that act as the same identity.
type list struct {
	server  string
	account object.ID
	query   kube.Query
}

// owned is a node with what its diagnosis needs.
type owned struct {
	node  *status.Node
	state kube.State
	// retired is set for a ReplicaSet that an earlier rollout has left behind.
	retired bool
}

// ClusterOf gives status.Node's Cluster for the objects that a client reaches.
func (b *Builder) ClusterOf(client *kube.Client) string {
	if client.Server() == b.Home {
		return ""
	}
	return client.Server()
}

// Read makes a node for each of some objects, as the cluster has it now.
func (b *Builder) Read(ctx context.Context, client *kube.Client, objects []Versioned) []*status.Node {
	read := make([]*owned, len(objects))
	var reads errgroup.Group
	reads.SetLimit(requestsAtOnce)
	for i, o := range objects {
		reads.Go(func() error {
			read[i] = b.read(ctx, client, o)
			return nil
		})
	}
	_ = reads.Wait() // A failure is in its node.

	nodes := make([]*status.Node, len(read))
	for i, o := range read {
		nodes[i] = b.diagnose(ctx, client, o)
	}
	return nodes
}

func (b *Builder) read(ctx context.Context, client *kube.Client, o Versioned) *owned {
	resource, live, err := get(ctx, client, o)
	node := &status.Node{ID: o.String(), Object: o.ID, Cluster: b.ClusterOf(client)}
	node.Health.Condition = object.Unknown
	switch {
	case apierrors.IsNotFound(err):
		node.Health.Reason = "it is not in the cluster"
	case err != nil:
		node.Health.Reason = "it cannot be read: " + kube.Explain(err, nil, false)
	case o.UID != "" && o.UID != string(live.UID):
		node.Health.Reason = "another object of its name has replaced it"
	default:
		return b.reduce(client, resource, live)
	}
	return &owned{node: node}
}

func get(ctx context.Context, client *kube.Client, o Versioned) (kube.Resource, *kube.Live, error) {
	resource, err := client.AnyVersion(ctx, o.GroupKind, o.Version)
	if err != nil {
		return resource, nil, err
	}
	live, err := client.Get(ctx, resource.At(o.Namespace, o.Name))
	return resource, live, err
}

func (b *Builder) reduce(client *kube.Client, resource kube.Resource, live *kube.Live) *owned {
	id, state := resource.At(live.Namespace, live.Name).ID(), kube.StateOf(resource, live)
	node := &status.Node{ID: id.String(), Object: id, UID: state.UID, Cluster: b.ClusterOf(client), Health: state.Health}
	if id.GroupKind == object.Pod {
		node.Containers = ContainersOf(live.Fields())
	}
	return &owned{node: node, state: state, retired: id.GroupKind == kube.ReplicaSets.GroupKind && state.Replicas == 0}
}

// ContainersOf names those of a pod, in the order in which they start.
func ContainersOf(pod object.Fields) (names []string) {
	for _, container := range slices.Concat(pod.Maps("spec", "initContainers"), pod.Maps("spec", "containers")) {
		names = append(names, container.Text("name"))
	}
	return names
}

// diagnose gives the node, with the cause of any trouble.
func (b *Builder) diagnose(ctx context.Context, client *kube.Client, o *owned) *status.Node {
	if o.node.UID != "" && o.node.Health.Condition != object.Healthy && b.diagnoses < mostDiagnoses {
		b.diagnoses++
		o.node.Health = client.Health(ctx, client.Diagnose(ctx, o.state))
	}
	return o.node
}

// Expand gives some nodes their children, and those theirs, by owner references. It lists each kind once in each
// namespace, and for a single workload only what that selects.
func (b *Builder) Expand(ctx context.Context, client *kube.Client, nodes []*status.Node) {
	owners := slices.DeleteFunc(slices.Clone(nodes), func(n *status.Node) bool {
		return n.UID == "" || !MayHavePods(n.Object)
	})
	labels := ""
	if len(owners) == 1 {
		labels = selectorOf(ctx, client, owners[0].Object)
	}
	for _, owner := range owners {
		b.addChildren(ctx, client, owner, labels, map[string]bool{owner.UID: true})
	}
}

// selectorOf gives "" unless the object is a workload of Kubernetes' own that selects its pods.
func selectorOf(ctx context.Context, client *kube.Client, id object.ID) string {
	if !id.BuiltIn() {
		return ""
	}
	live, err := client.Get(ctx, kube.Workload(id.Group, id.Kind).At(id.Namespace, id.Name))
	if err != nil {
		return ""
	}
	pods, _ := kube.PodsOf(live)
	return pods.Labels
}

// addChildren adds all that is below an owner. Seen has the UIDs in the tree, since owner references may form a cycle.
func (b *Builder) addChildren(
	ctx context.Context, client *kube.Client, owner *status.Node, labels string, seen map[string]bool,
) {
	resources := madeByWorkloads
	if !owner.Object.BuiltIn() {
		resources = slices.Concat(madeByOperators, madeByWorkloads)
	}
	for _, resource := range resources {
		query := kube.Query{Resource: resource, Namespace: owner.Object.Namespace, Labels: labels}
		for _, child := range b.list(ctx, client, query)[owner.UID] {
			if seen[child.node.UID] {
				continue
			}
			seen[child.node.UID] = true
			own := *child
			own.node = new(*child.node)
			if MayHavePods(own.node.Object) {
				b.addChildren(ctx, client, own.node, labels, seen)
			}
			if !own.retired || len(own.node.Children) > 0 {
				owner.Children = append(owner.Children, b.diagnose(ctx, client, &own))
			}
		}
	}
}

func (b *Builder) list(ctx context.Context, client *kube.Client, query kube.Query) map[string][]*owned {
	key := list{client.Server(), client.Account(), query}
	if known, listed := b.owned[key]; listed {
		return known
	}
	byOwner := map[string][]*owned{}
	_, err := client.List(ctx, query, func(live *kube.Live) bool {
		for _, owner := range live.OwnerReferences {
			byOwner[string(owner.UID)] = append(byOwner[string(owner.UID)], b.reduce(client, query.Resource, live))
		}
		return true
	})
	if err != nil {
		b.Warn("the "+query.Plural+" of namespace "+query.Namespace+" are left out", err)
	}
	if b.owned == nil {
		b.owned = map[list]map[string][]*owned{}
	}
	b.owned[key] = byOwner
	return byOwner
}

// Warn notes what could not be read, and why.
func (b *Builder) Warn(what string, err error) { b.Problems = append(b.Problems, warning(what, err)) }

func warning(what string, err error) object.Problem {
	return object.Problem{Severity: object.Warning, Message: what + ": " + kube.Explain(err, nil, false)}
}

// CheckCluster returns an error if a client's cluster lacks the objects that a tree has in weir's own. It is for a
// kubeconfig that may be for another cluster. Objects that the client may not read prove nothing.
func CheckCluster(ctx context.Context, client *kube.Client, tree status.Tree) (err error) {
	const tries = 3 // One object may just have been replaced.
	tried := 0
	for node := range status.Walk(tree.Nodes) {
		if node.Cluster != "" || node.UID == "" {
			continue
		}
		_, live, failure := get(ctx, client, Versioned{ID: node.Object})
		if failure == nil && string(live.UID) == node.UID {
			return nil
		}
		if failure == nil || apierrors.IsNotFound(failure) {
			err = fmt.Errorf("your kubeconfig is for %s, which does not have the daemon's %s", client.Server(), node.ID)
		}
		tried++
		if tried == tries {
			break
		}
	}
	return err
}
