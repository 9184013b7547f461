package fluxv2

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/kustomization"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/replica"
)

// Clusters implements replica.Work.
func (c *controllers) Clusters() (clusters []string, complete bool) {
	complete = c.hasListed()
	for _, place := range slices.Concat(c.kustomizations.Places(), c.releases.Places()) {
		complete = complete && place.Known
		if place.Cluster != "" && !slices.Contains(clusters, place.Cluster) {
			clusters = append(clusters, place.Cluster)
		}
	}
	return clusters, complete
}

// Follows implements replica.Work. It is true until an elected follower has the Leases of Flux's controllers.
func (c *controllers) Follows() bool { return c.env.Follows() }

// HoldingsChanged implements replica.Work.
func (c *controllers) HoldingsChanged() {
	c.kustomizations.HoldingsChanged()
	c.releases.HoldingsChanged()
}

// Busy implements replica.Work. An action of Helm's is let finish, since one that is cut short leaves a failed revision.
func (c *controllers) Busy(cluster string) bool { return c.releases.IsActing(cluster) }

// Stopped implements replica.Work.
func (c *controllers) Stopped(cluster string) bool {
	return c.kustomizations.HasStopped(cluster) && c.releases.HasStopped(cluster)
}

// awaitingLeases is the replica.Work of a leader whose controllers do not run. While one of Flux's own has its Lease, no
// cluster is in use, so the followers stop too.
type awaitingLeases struct{ leases *leases }

func (a awaitingLeases) Clusters() (clusters []string, complete bool) {
	return nil, slices.ContainsFunc(a.leases.held, func(lease *kube.Lease) bool { return lease.View().Holder != "" })
}

func (awaitingLeases) Follows() bool { return false }

func (awaitingLeases) HoldingsChanged() {}

func (awaitingLeases) Busy(string) bool { return false }

func (awaitingLeases) Stopped(string) bool { return true }

// Versions implements controller.Frontend.
func (f *Frontend) Versions() map[string]kube.Version {
	if c := f.current(); c != nil {
		return c.env.Informers.Versions()
	}
	return nil
}

// CatchUp implements controller.Frontend.
func (f *Frontend) CatchUp(ctx context.Context, leaders map[string]kube.Version) error {
	if c := f.current(); c != nil {
		return c.env.Informers.CatchUp(ctx, leaders)
	}
	return errors.New("it is starting")
}

// forwardedEvent has what JSON would leave out of the event.
type forwardedEvent struct {
	Event toolkit.Event
	Ref   kube.Ref
}

var tellEvent = replica.Method[forwardedEvent, struct{}]{Name: "event"}

// serveFollowers has the leader answer them until ctx ends. It first waits for its lists to succeed, since a follower
// deletes objects on the leader's word that no app has a change on its way.
func (c *controllers) serveFollowers(ctx context.Context) {
	for !c.hasListed() {
		if !pace.Sleep(ctx, 100*time.Millisecond) {
			return
		}
	}
	c.sources.ServeFollowers(ctx)
	c.kustomizations.ServeFollowers(ctx)
	c.releases.ServeFollowers(ctx)
	tellEvent.Serve(ctx, c.env.Replicas, func(_ context.Context, forwarded forwardedEvent) (struct{}, error) {
		forwarded.Event.Of.Ref = forwarded.Ref
		c.env.Events.Alert(forwarded.Event)
		return struct{}{}, nil
	})
}

// forwardEvents gives a follower's events to the leader's Alerts, in order. They wait through a change of leader.
func (c *controllers) forwardEvents(ctx context.Context, diverted <-chan *toolkit.Event) {
	send := func(event *toolkit.Event) bool {
		if !c.env.Follows() {
			c.env.Events.Alert(*event)
			return true
		}
		ctx, cancel := context.WithTimeout(ctx, kustomization.LeaderTimeout)
		defer cancel()
		_, err := tellEvent.Ask(ctx, c.env.Replicas.Leader(), forwardedEvent{*event, event.Of.Ref})
		return err == nil
	}
	for {
		select {
		case <-ctx.Done():
			return
		case event := <-diverted:
			for !send(event) && pace.Sleep(ctx, time.Second) {
				continue
			}
		}
	}
}
