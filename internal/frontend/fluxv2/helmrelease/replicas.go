package helmrelease

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/weir-gitops/weir/internal/frontend/fluxv2/dependency"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/kustomization"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/source"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/replica"
)

func (rs *Releases) placeOf(o *helmRelease) toolkit.Place {
	return rs.clusters.PlaceOf(&o.Head, o.Spec.KubeConfig)
}

// isOnOtherReplica reports whether a HelmRelease is run by another replica, and is for another cluster than the server's.
func (rs *Releases) isOnOtherReplica(o *helmRelease, server string) bool {
	return rs.env.IsOnOtherReplica(rs.placeOf(o), server)
}

// isForAnotherReplica finds out which cluster a HelmRelease is for, and whether this replica holds that.
func (rs *Releases) isForAnotherReplica(ctx context.Context, m *member, o *helmRelease) bool {
	m.elsewhere.Store(false) // Clear this first, so that HasStopped is false while the answer may change.
	if !rs.settings.Selects(&o.Head) {
		return false
	}
	again := rs.clusters.Locate(ctx, &o.Head, o.Spec.KubeConfig, o.Spec.Interval.Duration)
	if rs.env.Holds(rs.placeOf(o)) {
		return false
	}
	rs.queue.AddAt(m, again)
	return true
}

// leave forgets what is known of a release, as a restart would, since another replica resumes from its status.
func (rs *Releases) leave(m *member) {
	m.release()
	m.memory = memory{}
	m.view.Store(nil)
	m.triggers.Store(0)
	rs.setWaiting(m)
	rs.byView.set(m.id, storageKey{})
	m.elsewhere.Store(true)
	rs.notifyWaiters(m)
}

// Places returns the cluster of each HelmRelease that has a kubeconfig.
func (rs *Releases) Places() (places []toolkit.Place) {
	for _, o := range rs.objects.All() {
		if o.Spec.KubeConfig != nil && rs.settings.Selects(&o.Head) {
			places = append(places, rs.placeOf(o))
		}
	}
	return places
}

// HoldingsChanged has each release check again which replica is to run it.
func (rs *Releases) HoldingsChanged() {
	for _, m := range rs.all() {
		rs.queue.Add(m)
	}
}

// anyIn reports whether a HelmRelease for a cluster passes a test.
func (rs *Releases) anyIn(cluster string, test func(*member) bool) bool {
	return slices.ContainsFunc(rs.all(), func(m *member) bool {
		o, exists := rs.objects.Get(m.id)
		return exists && rs.placeOf(o).Cluster == cluster && rs.settings.Selects(&o.Head) && test(m)
	})
}

// IsActing reports whether one of Helm's actions is under way in a cluster.
func (rs *Releases) IsActing(cluster string) bool {
	return rs.anyIn(cluster, func(m *member) bool {
		v := m.view.Load()
		return v != nil && v.acting
	})
}

// HasStopped reports whether each HelmRelease for a cluster has been left to another replica.
func (rs *Releases) HasStopped(cluster string) bool {
	return !rs.anyIn(cluster, func(m *member) bool { return !m.elsewhere.Load() })
}

// chartOf is the source that a release has open, here or on another replica. It may be nil.
func (rs *Releases) chartOf(m *member, o *helmRelease) *source.Source {
	if id, failure := rs.chartSource(o); failure == nil && m.elsewhere.Load() {
		return rs.sources.Find(id)
	}
	return m.source.Load()
}

// askLeader gives a reconciliation on a follower the leader's snapshot of its parent.
func (r *reconciliation) askLeader(ctx context.Context) (err error) {
	if !r.rs.env.Follows() {
		return nil
	}
	// A fault of the spec is reported later.
	named, _ := NamedSource(r.rs.settings, &r.o.Head, r.o.Spec)
	chart, _ := r.rs.chartSource(r.o)
	dependencies, _ := dependency.Read(r.rs.settings, &r.o.Head, r.o.Spec.DependsOn)
	question := kustomization.Question{Objects: append(referencesOf(r.o), r.m.id, named), Sources: []object.ID{named, chart}}
	for _, d := range dependencies {
		question.Objects = append(question.Objects, d.ID)
	}
	r.rs.setWaiting(r.m, r.parent.ID) // Before the check, so that no change is missed.
	r.parent, err = r.rs.apps.Ask(ctx, r.o.Labels, question)
	if err != nil {
		return pending{err}
	}
	if newest, exists := r.rs.objects.Get(r.m.id); !exists || newest.Generation != r.o.Generation {
		return errSuperseded
	}
	return nil
}

// rightsQuestion asks whether one spec is lent weir's rights. Only the leader has the parents' builds and keeps the
// warrants.
type rightsQuestion struct {
	ID         object.ID
	UID        string
	Generation int64
}

type rightsAnswer struct {
	Vouched bool
	// Undecided says why that is not known yet.
	Undecided string
}

var askRights = replica.Method[rightsQuestion, rightsAnswer]{Name: "loan"}

// ServeFollowers answers the followers' questions about rights until ctx ends.
func (rs *Releases) ServeFollowers(ctx context.Context) {
	askRights.ServeAsLeader(ctx, rs.env.Replicas, func(ctx context.Context, q rightsQuestion) (rightsAnswer, error) {
		o, exists := rs.objects.Get(q.ID)
		if !exists || string(o.UID) != q.UID || o.Generation != q.Generation {
			return rightsAnswer{Undecided: fmt.Sprintf("the leader has another version of %s", toolkit.Name(q.ID))}, nil
		}
		vouched, err := rs.isVouchedFor(ctx, o)
		if err != nil {
			return rightsAnswer{Undecided: err.Error()}, nil //nolint:nilerr // the follower gets it in the answer
		}
		return rightsAnswer{Vouched: vouched}, nil
	})
}

func (rs *Releases) leaderVouches(ctx context.Context, o *helmRelease) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, kustomization.LeaderTimeout)
	defer cancel()
	answer, err := askRights.Ask(ctx, rs.env.Replicas.Leader(), rightsQuestion{o.ID(), string(o.UID), o.Generation})
	if err == nil && answer.Undecided != "" {
		err = errors.New(answer.Undecided)
	}
	if err != nil {
		return false, pending{err}
	}
	return answer.Vouched, nil
}
