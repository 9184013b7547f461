package kustomization

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/replica"
)

// leaderState is the leader's pending work that may add an app or a release to a follower's cluster, or change one. A
// follower asks for it before it deletes anything. On the leader it is empty, since the leader sees that work directly.
type leaderState struct {
	Apps      []pendingChange
	Unsettled []object.ID
	Versions  toolkit.Versions
}

// awaitsArtifact reports whether a Kustomization's source is about to get an artifact that the leader or another
// program has.
func (k *Kustomizations) awaitsArtifact(o *kustomization, leader leaderState) bool {
	own := k.findSource(o)
	return own != nil && !o.Spec.Suspend && !o.Deleted() && (own.Lags() || slices.Contains(leader.Unsettled, own.ID))
}

// holdsUp reports whether an app that a release defers to has yet to build its newest revision, or to apply a
// HelmRelease.
func (o leaderState) holdsUp(asker Neighbour) bool {
	return slices.ContainsFunc(o.Apps, func(u pendingChange) bool {
		app := Neighbour{App: u.App, Namespace: u.App.Namespace, Server: asker.Server, Lent: u.Platform}
		return asker.DefersTo(app) && (u.Building || u.Release)
	})
}

var askLeaderState = replica.Method[struct{}, leaderState]{Name: "outlook"}

// sharedLeaderState lets callers that ask at the same time share one request.
type sharedLeaderState struct {
	mu sync.Mutex
	// serves is a cut-off: a caller that began to ask before it gets the result of the last request.
	serves time.Time
	last   leaderState
	err    error
}

// fetchLeaderState asks the leader, and waits until this replica's watches have caught up with the leader's.
func (k *Kustomizations) fetchLeaderState() (leaderState, error) {
	// A failure is reused for this long, so that many apps do not each wait in turn for a leader that is down.
	const keepFailure = time.Second
	if !k.env.Follows() {
		return leaderState{}, nil
	}
	asked, shared := time.Now(), &k.leader
	shared.mu.Lock()
	defer shared.mu.Unlock()
	if asked.Before(shared.serves) {
		return shared.last, shared.err
	}

	ctx, cancel := context.WithTimeout(context.Background(), LeaderTimeout)
	defer cancel()
	shared.serves = time.Now()
	shared.last, shared.err = askLeaderState.Ask(ctx, k.env.Replicas.Leader(), struct{}{})
	if shared.err == nil {
		shared.err = k.env.Informers.CatchUp(ctx, shared.last.Versions)
	}
	if shared.err != nil {
		shared.serves = time.Now().Add(keepFailure)
	}
	return shared.last, shared.err
}

// answerLeaderState runs on the leader. It returns the union of the scans that settled makes, since one scan may miss a
// change.
func (k *Kustomizations) answerLeaderState(context.Context, struct{}) (leaderState, error) {
	apps, unsettled := map[pendingChange]bool{}, map[object.ID]bool{}
	settled(k.positions, func() bool {
		for _, id := range k.sources.Unsettled() {
			unsettled[id] = true
		}
		for _, m := range k.all() {
			if u := k.pendingChangeAtHome(m); u.Building || u.Release || u.Child.Name != "" {
				apps[u] = true
			}
		}
		return true
	})
	return leaderState{
		Apps: slices.Collect(maps.Keys(apps)), Unsettled: slices.Collect(maps.Keys(unsettled)),
		Versions: k.env.Informers.Versions(),
	}, nil
}

// pendingChangeAtHome is pendingChangeOf for the Kustomizations of weir's own cluster. It is zero for the others, since
// they cannot create resources that this daemon acts on.
func (k *Kustomizations) pendingChangeAtHome(m *member) pendingChange {
	o, exists := k.objects.Get(m.id)
	if !exists || o.Spec.KubeConfig != nil || !k.env.Selects(&o.Head) {
		return pendingChange{}
	}
	u := k.pendingChangeOf(m, o)
	if r := m.run.Load(); r != nil && !u.Building {
		u.Release = k.hasReleaseToApply(r)
	}
	return u
}
