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

// outlook is what the leader has on its way that may add an app or a release to a follower's cluster, or change one.
// A follower asks for it before it deletes anything. On the leader it is empty, since that sees it all by itself.
type outlook struct {
	Apps      []upcoming
	Unsettled []object.ID
	Versions  toolkit.Versions
}

// awaitsArtifact reports whether a Kustomization's source is to get one that the leader or another program has.
func (k *Kustomizations) awaitsArtifact(o *kustomization, leaders outlook) bool {
	own := k.findSource(o)
	return own != nil && !o.Spec.Suspend && !o.Deleted() && (own.Lags() || slices.Contains(leaders.Unsettled, own.ID))
}

// delays reports whether an app that a release heeds has yet to build its newest revision, or to apply a HelmRelease.
func (o outlook) delays(asker Neighbour) bool {
	return slices.ContainsFunc(o.Apps, func(u upcoming) bool {
		app := Neighbour{App: u.App, Namespace: u.App.Namespace, Server: asker.Server, Lent: u.Platform}
		return asker.Heeds(app) && (u.Building || u.Release)
	})
}

var askOutlook = replica.Method[struct{}, outlook]{Name: "outlook"}

// outlooks lets those who ask at the same time share one request.
type outlooks struct {
	mu sync.Mutex
	// serves is the time before which a question is answered by the last request.
	serves time.Time
	last   outlook
	err    error
}

// outlook returns once this replica has seen all that the leader has of Flux's objects.
func (k *Kustomizations) outlook() (outlook, error) {
	// rest keeps each of many apps from waiting for a leader that is away.
	const rest = time.Second
	if !k.env.Follows() {
		return outlook{}, nil
	}
	asked, shared := time.Now(), &k.outlooks
	shared.mu.Lock()
	defer shared.mu.Unlock()
	if asked.Before(shared.serves) {
		return shared.last, shared.err
	}

	ctx, cancel := context.WithTimeout(context.Background(), LeaderTimeout)
	defer cancel()
	shared.serves = time.Now()
	shared.last, shared.err = askOutlook.Ask(ctx, k.env.Replicas.Leader(), struct{}{})
	if shared.err == nil {
		shared.err = k.env.Informers.CatchUp(ctx, shared.last.Versions)
	}
	if shared.err != nil {
		shared.serves = time.Now().Add(rest)
	}
	return shared.last, shared.err
}

// describeOutlook joins the scans that settled makes, for the reason given there.
func (k *Kustomizations) describeOutlook(context.Context, struct{}) (outlook, error) {
	apps, unsettled := map[upcoming]bool{}, map[object.ID]bool{}
	settled(k.positions, func() bool {
		for _, id := range k.sources.Unsettled() {
			unsettled[id] = true
		}
		for _, m := range k.all() {
			if u := k.upcomingAtHome(m); u.Building || u.Release || u.Child.Name != "" {
				apps[u] = true
			}
		}
		return true
	})
	return outlook{
		Apps: slices.Collect(maps.Keys(apps)), Unsettled: slices.Collect(maps.Keys(unsettled)), Versions: k.env.Informers.Versions(),
	}, nil
}

// upcomingAtHome has nothing for a Kustomization of another cluster, which cannot add to this daemon's.
func (k *Kustomizations) upcomingAtHome(m *member) upcoming {
	o, exists := k.objects.Get(m.id)
	if !exists || o.Spec.KubeConfig != nil || !k.env.Selects(&o.Head) {
		return upcoming{}
	}
	u := k.upcomingOf(m, o)
	if r := m.run.Load(); r != nil && !u.Building {
		u.Release = k.hasReleaseToApply(r)
	}
	return u
}
