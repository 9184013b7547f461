package kustomization

import (
	"context"
	"slices"

	"github.com/weir-gitops/weir/internal/frontend/fluxv2/source"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/replica"
)

func (k *Kustomizations) placeOf(o *kustomization) toolkit.Place {
	return k.clusters.PlaceOf(&o.Head, o.Spec.KubeConfig)
}

// isOnOtherReplica reports whether a Kustomization runs on another replica, and applies to another cluster than the server's.
func (k *Kustomizations) isOnOtherReplica(o *kustomization, server string) bool {
	return k.env.IsOnOtherReplica(k.placeOf(o), server)
}

// isForAnotherReplica finds out which cluster a Kustomization is for, and whether this replica holds that.
func (k *Kustomizations) isForAnotherReplica(ctx context.Context, m *member, o *kustomization) bool {
	m.elsewhere.Store(false) // Clear this first, so that HasStopped is false while the answer may change.
	if m.run.Load() != nil && m.seen.Load() != nil && m.seen.Load().Generation == o.Generation {
		return !k.env.Holds(k.placeOf(o)) // Each new plan reads the kubeconfig.
	}
	again := k.clusters.Locate(ctx, &o.Head, o.Spec.KubeConfig, o.Spec.Interval.Duration)
	if k.env.Holds(k.placeOf(o)) {
		return false
	}
	k.reconciles.AddAt(m, again)
	return true
}

// leave stops an app whose cluster another replica holds. From then on, this replica knows only its status.
func (k *Kustomizations) leave(m *member, o *kustomization) {
	k.idle(m)
	m.elsewhere.Store(true)
	m.hasRun = true // That replica will write state, which this one's watch may be slow to show.
	k.releases.AppChanged(m.id)
	if k.env.Holds(k.placeOf(o)) {
		k.reconciles.Add(m) // The cluster has come back while the app was stopping.
	}
}

// Places returns the cluster of each Kustomization that has a kubeconfig.
func (k *Kustomizations) Places() (places []toolkit.Place) {
	for _, o := range k.objects.All() {
		if o.Spec.KubeConfig != nil && k.env.Selects(&o.Head) {
			places = append(places, k.placeOf(o))
		}
	}
	return places
}

// HoldingsChanged starts and stops the apps of the clusters that have come to this replica, or are to leave it.
func (k *Kustomizations) HoldingsChanged() {
	for id, o := range k.objects.All() {
		m := k.member(id)
		if m == nil {
			continue
		}
		held := k.env.Holds(k.placeOf(o))
		asItShouldBe := held && m.run.Load() != nil || !held && m.elsewhere.Load()
		if !asItShouldBe {
			k.reconciles.Add(m)
		}
	}
}

// HasStopped reports whether each Kustomization for a cluster has been left to another replica.
func (k *Kustomizations) HasStopped(cluster string) bool {
	return !slices.ContainsFunc(k.all(), func(m *member) bool {
		if r := m.run.Load(); r != nil {
			return r.cluster.client.Server() == cluster
		}
		o, exists := k.objects.Get(m.id)
		return exists && k.placeOf(o).Cluster == cluster && k.env.Selects(&o.Head) && !m.elsewhere.Load()
	})
}

// sourcesOf returns the source of a Kustomization whose app runs on another replica, or none.
func (k *Kustomizations) sourcesOf(m *member) []*source.Source {
	o, exists := k.objects.Get(m.id)
	if !exists {
		return nil
	}
	if own := k.findSource(o); own != nil {
		return []*source.Source{own}
	}
	return nil
}

var tellReferences = replica.Method[[]object.ID, struct{}]{Name: "references"}

// ServeReplicas takes the other replicas' notices of changed ConfigMaps and Secrets until ctx ends.
func (k *Kustomizations) ServeReplicas(ctx context.Context) {
	tellReferences.Serve(ctx, k.env.Replicas, func(_ context.Context, ids []object.ID) (struct{}, error) {
		k.referencesChanged(ids...)
		return struct{}{}, nil
	})
}

// ServeFollowers answers what only the leader knows, until ctx ends.
func (k *Kustomizations) ServeFollowers(ctx context.Context) {
	askParent.ServeAsLeader(ctx, k.env.Replicas, k.answerParent)
	askLeaderState.ServeAsLeader(ctx, k.env.Replicas, k.answerLeaderState)
}

// KubeconfigMoved is for a kubeconfig that now names another server. It has all that use it reconciled on every
// replica, since they may have to move.
func (k *Kustomizations) KubeconfigMoved(secret object.ID) { k.announceReferences(secret) }

// announceReferences is referencesChanged on every replica. A replica that misses the notice finds the change at the
// next interval.
func (k *Kustomizations) announceReferences(ids ...object.ID) {
	k.referencesChanged(ids...)
	if k.env.Replicas == nil || len(ids) == 0 {
		return
	}
	var peers []*replica.Peer
	if k.env.Follows() {
		peers = append(peers, k.env.Replicas.Leader())
	}
	for _, follower := range k.env.Replicas.Followers() {
		peers = append(peers, follower.Peer)
	}
	for _, peer := range peers {
		go func() {
			ctx, cancel := context.WithTimeout(context.Background(), LeaderTimeout)
			defer cancel()
			_, _ = tellReferences.Ask(ctx, peer, ids)
		}()
	}
}
