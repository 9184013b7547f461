// Package replica lets the replicas of one daemon share its target clusters, and ask each other questions.
//
// The replica that holds the daemon's Lease is the leader. Each of the others is a follower, and renews a Lease of its
// own. A cluster belongs to the leader unless it has a Lease too, which names the follower that it is lent to. That one
// is never renewed: it holds for as long as the follower's own does.
package replica

import (
	"context"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
)

// Config is what a replica knows of itself.
type Config struct {
	// Client reaches the cluster that has the Leases, and Name is the daemon's.
	Client *kube.Client
	Name   object.Owner
	// Identity is the replica's name, and Address the host and port at which the others reach it.
	Identity, Address string
	LeaseDuration     time.Duration
	Log               *slog.Logger
}

// Work is what a replica does in the clusters that it holds. A cluster is the address of its API server. No method blocks.
type Work interface {
	// Clusters lists those that anything is deployed to, apart from the daemon's own. It reports whether that is all.
	Clusters() (clusters []string, complete bool)
	// Follows reports whether it still runs as a follower's. After an election it does so for a while, during which the
	// replica keeps its clusters and takes no more.
	Follows() bool
	// HoldingsChanged says that Holds may now give other answers.
	HoldingsChanged()
	// Busy reports whether something is under way in a cluster that would take long to stop.
	Busy(cluster string) bool
	// Stopped reports whether all work for a cluster has ended, since Holds has said no.
	Stopped(cluster string) bool
}

// Group is the replicas of a daemon, as one of them sees them.
type Group struct {
	config Config
	leases *leases
	client *http.Client
	tls    *certificate
	// changed is fired on any news that may call for a cluster to move.
	changed  pace.Trigger
	holdings holdings
	// handlers has a handler by the name of each method.
	handlers sync.Map

	// leading is nil unless this replica leads.
	leading atomic.Pointer[leader]
	// leader is the last one that has greeted this replica, or nil.
	leader atomic.Pointer[Peer]
}

// New returns the Group of one replica, which holds no cluster yet. It sends no request.
func New(config Config) *Group {
	g := &Group{config: config, changed: pace.NewTrigger(), tls: &certificate{client: config.Client, daemon: config.Name}}
	g.leases = newLeases(config, g.changed.Fire)
	g.holdings.log = config.Log
	g.holdings.reset()
	g.client = g.tls.newClient()
	hello.Serve(context.Background(), g, g.greeted)
	ping.ServeAsLeader(context.Background(), g, func(context.Context, struct{}) (struct{}, error) { return struct{}{}, nil })
	return g
}

// Run watches the Leases until ctx ends. A follower does so too, so that as the next leader it knows who has been silent.
func (g *Group) Run(ctx context.Context) { g.leases.cache.Run(ctx) }

// Identity is this replica's name.
func (g *Group) Identity() string { return g.config.Identity }

// SetWork names the work that runs in this replica's clusters, until restore is called.
func (g *Group) SetWork(work Work) (restore func()) {
	earlier := g.holdings.currentWork()
	g.holdings.setWork(work)
	g.changed.Fire()
	return func() { g.holdings.setWork(earlier) }
}

// Holds reports whether this replica is to act on a cluster.
func (g *Group) Holds(cluster string) bool {
	held := g.holdings.holds(cluster)
	if l := g.leading.Load(); !held && l != nil && l.holderOf(cluster) == nil {
		g.changed.Fire() // It may be new.
	}
	return held
}

// CheckFence returns an error unless this replica may write to a cluster. It may until its work there has stopped.
func (g *Group) CheckFence(cluster string) error {
	if !g.holdings.mayWrite(cluster) {
		return kube.ErrLeaseLost
	}
	return nil
}

// HolderOf gives the follower that a cluster is lent to, or nil. Only the leader knows.
func (g *Group) HolderOf(cluster string) *Peer {
	if l := g.leading.Load(); l != nil {
		return l.holderOf(cluster)
	}
	return nil
}

// Followers are in order of name, and none unless this replica leads.
func (g *Group) Followers() []Follower {
	if l := g.leading.Load(); l != nil {
		return *l.followers.Load()
	}
	return nil
}

// Leader is nil on the leader itself, and until one has greeted this replica.
func (g *Group) Leader() *Peer {
	if g.leading.Load() != nil {
		return nil
	}
	return g.leader.Load()
}

// Clusters lists those that this replica holds, apart from the daemon's own.
func (g *Group) Clusters() []string { return g.holdings.list() }

// Trouble is why the leader cannot place the clusters, or nil.
func (g *Group) Trouble() error {
	l := g.leading.Load()
	if l == nil {
		return nil
	}
	if trouble := l.trouble.Load(); trouble != nil {
		return *trouble
	}
	return nil
}

// round is the time between two greetings, and two looks at the Leases.
func (g *Group) round() time.Duration { return g.config.LeaseDuration / 15 }

// awaitNews reports false once ctx has ended.
func (g *Group) awaitNews(ctx context.Context) bool {
	// rest merges a burst of news. Work does not tell when it has stopped, so it is asked often meanwhile.
	const rest = 20 * time.Millisecond
	if !pace.Sleep(ctx, rest) || g.holdings.isDraining() {
		return ctx.Err() == nil
	}
	select {
	case <-g.changed:
	case <-time.After(g.round()):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
