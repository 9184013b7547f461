package safety

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
)

// maxOwners bounds a chain of owners, which can be a cycle.
const maxOwners = 10

// node is an object's place among its owners. It has only the object's metadata.
type node struct {
	id   object.ID
	live *kube.Live
}

func nodeOf(resource kube.Resource, live *kube.Live) *node {
	metadata := live.ObjectMeta
	metadata.ManagedFields = nil
	return &node{resource.At(live.Namespace, live.Name).ID(), &kube.Live{ObjectMeta: metadata}}
}

// owner reads one owner of an object. It gives nil if that has gone.
func (c *Checker) owner(ctx context.Context, of *node, reference metav1.OwnerReference) (*node, error) {
	return c.owners.get(reference.UID, func() (*node, error) {
		group, version := object.SplitAPIVersion(reference.APIVersion)
		resource, err := c.Cluster.AnyVersion(ctx, object.GroupKind{Group: group, Kind: reference.Kind}, version)
		var live *kube.Live
		if err == nil && kube.IsSegment(reference.Name) {
			live, err = c.Cluster.Get(ctx, resource.At(of.id.Namespace, reference.Name))
		}
		if err != nil && !apierrors.IsNotFound(err) && !unserved(err) {
			return nil, fmt.Errorf("the owner of %s: %w", c.name(of.id), err)
		}
		if live == nil || live.UID != reference.UID {
			return nil, nil
		}
		return nodeOf(resource, live), nil
	})
}

func unserved(err error) bool {
	_, is := errors.AsType[*kube.NotServedError](err)
	return is
}

// fate is what is to become of an object. The lowest among its owners is its own, as for the garbage collector.
type fate int

const (
	staying fate = iota
	// terminating is an object that is being deleted, or whose owners all are.
	terminating
	gone
)

// fateOf follows an object's owners. It also gives the topmost, which is the workload of a pod.
// An owner that weir may not read is taken to stay.
func (c *Checker) fateOf(ctx context.Context, n *node, depth int) (fate, object.ID, error) {
	if c.Gone != nil && c.Gone(n.id, n.live) {
		return gone, n.id, nil
	}
	own := staying
	if n.live.DeletionTimestamp != nil {
		own = terminating
	}
	if len(n.live.OwnerReferences) == 0 || depth == maxOwners {
		return own, n.id, nil
	}
	inherited, top := gone, n.id
	for _, reference := range n.live.OwnerReferences {
		owner, err := c.owner(ctx, n, reference)
		if apierrors.IsForbidden(err) {
			return own, n.id, nil
		}
		theirs := terminating
		if owner != nil {
			theirs, top, err = c.fateOf(ctx, owner, depth+1)
		}
		if err != nil {
			return staying, n.id, err
		}
		inherited = min(inherited, theirs)
	}
	return max(own, inherited), top, nil
}
