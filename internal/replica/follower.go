package replica

import (
	"context"
	"errors"
	"time"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/pace"
)

// followerRun is a RunFunc that a follower has started. It has its own context, so that it can outlive the follower's
// Lease.
type followerRun struct {
	role *Role
	// leaseName is that of the follower's Lease, which the Leases of its clusters name.
	leaseName string
	cancel    context.CancelCauseFunc
	done      chan struct{}
}

func startFollowerRun(ctx context.Context, leaseName string, own *kube.Lease, run RunFunc) *followerRun {
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	r := &followerRun{
		role:      &Role{Lease: own, promoted: make(chan struct{})},
		leaseName: leaseName,
		cancel:    cancel,
		done:      make(chan struct{}),
	}
	go func() {
		defer close(r.done)
		run(ctx, r.role)
	}()
	return r
}

// stop ends the run, and waits for its last request.
func (r *followerRun) stop(cause error) {
	r.cancel(cause)
	<-r.done
}

// follow offers this replica to the leader, once there is one, until ctx ends. If that is because the replica has won the
// daemon's Lease, it returns the run that goes on under that Lease. Otherwise, or if there was no run, it returns nil.
func (g *Group) follow(ctx context.Context, daemonLease *kube.Lease, run RunFunc) (handedOver *followerRun) {
	for daemonLease.View().Holder == "" && pace.Sleep(ctx, 50*time.Millisecond) {
		continue
	}
	for ctx.Err() == nil {
		name, own, err := g.leases.newOwn()
		if err == nil {
			_, err = own.Hold(ctx, func(ctx context.Context) {
				started := g.serveLeader(ctx, name, own, run)
				handedOver = g.endFollowing(ctx, started, daemonLease)
			})
		}
		if err != nil {
			g.config.Log.Error("cannot follow the leader", "error", err.Error())
			return nil
		}
	}
	return handedOver
}

// serveLeader takes and gives back clusters until ctx ends. It starts the run with the first cluster, and returns that, or nil.
func (g *Group) serveLeader(ctx context.Context, name string, own *kube.Lease, run RunFunc) (started *followerRun) {
	g.holdings.reset()
	for more := true; more; more = g.awaitNews(ctx) {
		g.leases.forgetOld()
		if err := g.followLoans(ctx, name); err != nil && ctx.Err() == nil {
			g.config.Log.Warn("cannot give a cluster back", "error", err.Error())
			pace.Sleep(ctx, g.round())
		}
		if started == nil && len(g.holdings.list()) > 0 {
			started = startFollowerRun(ctx, name, own, run)
		}
	}
	return started
}

// endFollowing hands a run over to the daemon's Lease, with its clusters, if it can. If not, it stops the run and returns nil.
func (g *Group) endFollowing(ended context.Context, started *followerRun, daemonLease *kube.Lease) *followerRun {
	if started != nil {
		cause := context.Cause(ended)
		if errors.Is(cause, errElected) && started.role.Lease.HandOver(daemonLease) {
			return started
		}
		started.stop(cause)
	}
	g.holdings.reset()
	return nil
}

// followLoans takes the clusters that are lent to this follower, and gives back those that are recalled. The name is
// that of the follower's own Lease.
func (g *Group) followLoans(ctx context.Context, name string) error {
	_, loans := g.leases.all()
	for _, cluster := range g.holdings.list() {
		if loans[cluster].holder != name {
			g.holdings.drop(cluster)
		}
	}
	for cluster, loan := range loans {
		if loan.holder != name {
			continue
		}
		if !loan.recalled {
			g.holdings.take(cluster)
			continue
		}
		stopped := g.holdings.drain(cluster)
		if !stopped {
			continue
		}
		// A follower that has yet to work has no fence of its own. The UID keeps this from ending another's loan.
		if err := g.leases.delete(kube.WithoutLease(ctx), loan); err != nil {
			return err
		}
	}
	return nil
}
