package replica

import (
	"context"
	"sync"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/pace"
)

// Follow offers this replica to the leader until ctx ends. Work runs once a cluster has been lent to it, until the
// follower's Lease is lost, and must make no write without that.
func (g *Group) Follow(ctx context.Context, work func(context.Context, *kube.Lease)) error {
	for ctx.Err() == nil {
		name, own, err := g.leases.newOwn()
		if err != nil {
			return err
		}
		_, err = own.Hold(ctx, func(ctx context.Context) { g.follow(ctx, name, func() { work(ctx, own) }) })
		if err != nil {
			return err
		}
	}
	return nil
}

func (g *Group) follow(ctx context.Context, name string, work func()) {
	g.holdings.reset()
	defer g.holdings.reset()
	var working sync.WaitGroup
	defer working.Wait()
	start := sync.OnceFunc(func() { working.Go(work) })

	for more := true; more; more = g.awaitNews(ctx) {
		g.leases.forgetOld()
		if err := g.obey(ctx, name); err != nil && ctx.Err() == nil {
			g.config.Log.Warn("cannot give a cluster back", "error", err.Error())
			pace.Sleep(ctx, g.round())
		}
		if len(g.holdings.list()) > 0 {
			start()
		}
	}
}

// obey takes the clusters that are lent to the follower whose Lease has a name, and gives back those that are recalled.
func (g *Group) obey(ctx context.Context, name string) error {
	_, loans := g.leases.all()
	for _, cluster := range g.holdings.list() {
		if loans[cluster].holder != name {
			g.holdings.drop(cluster)
		}
	}
	for cluster, loan := range loans {
		switch {
		case loan.holder != name:
		case !loan.recalled:
			g.holdings.take(cluster)
		case g.holdings.drain(cluster):
			// A follower that has yet to work has no fence of its own. The UID keeps this from ending another's loan.
			if err := g.leases.delete(kube.WithoutLease(ctx), loan); err != nil {
				return err
			}
		}
	}
	return nil
}
