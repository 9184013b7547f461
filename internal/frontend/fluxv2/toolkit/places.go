package toolkit

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/fluxcd/pkg/apis/meta"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
)

// All that is deployed to one cluster is the work of one replica, since a deletion must see all that may take the object
// over. So each replica reads every kubeconfig, for the address of its server.

// Place is the cluster of a Kustomization or a HelmRelease.
type Place struct {
	// Cluster is the server's address. It is empty for weir's own, and if the kubeconfig cannot be used, which the
	// leader reports.
	Cluster string
	// Known is false until the kubeconfig has been read.
	Known bool
}

// kubeconfigName is all that decides which kubeconfig an object has.
type kubeconfigName struct {
	secret object.ID
	key    string
}

// located is what the last read of a kubeconfig has shown.
type located struct {
	cluster string
	// read is zero if it must be read again.
	read time.Time
}

// nameOf reports false for a reference that names no Secret.
func nameOf(from *Head, ref *meta.KubeConfigReference) (kubeconfigName, bool) {
	if ref == nil || ref.SecretRef == nil || ref.ConfigMapRef != nil {
		return kubeconfigName{}, false
	}
	secret := object.ID{GroupKind: object.Secret, Namespace: from.Namespace, Name: ref.SecretRef.Name}
	return kubeconfigName{secret, ref.SecretRef.Key}, true
}

// PlaceOf gives the cluster that an object's kubeconfig led to when it was last read. It makes no request.
func (c *Clusters[T]) PlaceOf(from *Head, ref *meta.KubeConfigReference) Place {
	name, remote := nameOf(from, ref)
	if !remote {
		return Place{Known: true}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	last, known := c.places[name]
	return Place{Cluster: last.cluster, Known: known}
}

// Locate reads the kubeconfig first, unless that was done within some time. It gives the time at which to call it again.
func (c *Clusters[T]) Locate(ctx context.Context, from *Head, ref *meta.KubeConfigReference, within time.Duration) time.Time {
	const retry = 5 * time.Second
	name, remote := nameOf(from, ref)
	if !remote {
		return time.Time{}
	}
	due := func() time.Time {
		c.mu.Lock()
		defer c.mu.Unlock()
		return c.places[name].read.Add(max(within, MinInterval))
	}
	if !time.Now().Before(due()) {
		_, _ = c.Of(ctx, from, ref) // The replica that gets the object reports an error.
	}
	again := due()
	if again.Before(time.Now()) {
		return time.Now().Add(retry)
	}
	return again
}

// notePlace keeps the outcome of a read. A request that has failed says nothing of where the cluster is.
func (c *Clusters[T]) notePlace(name kubeconfigName, server string, err error) {
	next := located{read: time.Now()}
	if err == nil && server != c.env.Client.Server() {
		next.cluster = server
	}
	c.mu.Lock()
	last, known := c.places[name]
	if kube.Undecided(err) {
		next = located{cluster: last.cluster}
	}
	if known || !kube.Undecided(err) {
		c.places[name] = next
	}
	c.mu.Unlock()

	if known && last.cluster != next.cluster && c.Moved != nil {
		c.Moved(name.secret)
	}
}

// Forget has the kubeconfigs in some Secrets read again by the next Locate.
func (c *Clusters[T]) Forget(secrets []object.ID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for name, last := range c.places {
		if slices.Contains(secrets, name.secret) {
			c.places[name] = located{cluster: last.cluster}
		}
	}
}

// Holds reports whether this replica acts on what is deployed to a place.
func (e *Env) Holds(place Place) bool {
	switch {
	case e.Replicas == nil:
		return true
	case place.Cluster == "":
		return place.Known && !e.Follows()
	}
	return e.Replicas.Holds(place.Cluster)
}

// ErrNotHeld is for an object whose kubeconfig has just been found to lead to another replica's cluster.
var ErrNotHeld = errors.New("its cluster is another replica's")

// IsElsewhere reports whether a place is known, and is not this replica's.
func (e *Env) IsElsewhere(place Place) bool { return place.Known && !e.Holds(place) }

// IsOnOtherReplica is IsElsewhere as an app of some server sees it. That server's own place is never apart, even while this
// replica is giving it up.
func (e *Env) IsOnOtherReplica(place Place, server string) bool {
	return place.Cluster != server && e.IsElsewhere(place)
}

// FollowerAt names the follower that a place is lent to, or gives "". Only the leader knows.
func (e *Env) FollowerAt(place Place) string {
	if e.Replicas == nil {
		return ""
	}
	if peer := e.Replicas.HolderOf(place.Cluster); peer != nil {
		return peer.Name
	}
	return ""
}
