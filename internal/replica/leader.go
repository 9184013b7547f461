package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/pace"
)

// Follower is another replica as the leader knows it.
type Follower struct {
	*Peer
	// Clusters are those that are lent to it.
	Clusters []string
}

// leader is a replica's state while it holds the daemon's Lease. Its loop owns all but the atomic fields.
type leader struct {
	group *Group
	lease *kube.Lease
	// formerLease names the Lease that this replica had as a follower, if it has kept that one's clusters.
	formerLease string
	// peers has each live follower by the name of its Lease, and greetings are their loops.
	peers     map[string]*Peer
	greetings sync.WaitGroup
	// awaited is the resource version that the watch of the Leases must reach before the next step.
	awaited kube.Version
	// unsure has, by cluster, when the creation of its Lease last failed. That request may yet arrive.
	unsure map[string]time.Time

	followers atomic.Pointer[[]Follower]
	holders   atomic.Pointer[map[string]*Peer]
	trouble   atomic.Pointer[error]
}

func newLeader(g *Group, lease *kube.Lease) *leader {
	l := &leader{group: g, lease: lease, peers: map[string]*Peer{}, unsure: map[string]time.Time{}}
	l.publish(nil)
	return l
}

// lead places the clusters while the apps run. The caller holds the daemon's Lease, and ctx ends when it no longer does.
// If the replica has handed over a run as a follower, that goes on. Otherwise a new one begins.
func (g *Group) lead(ctx context.Context, lease *kube.Lease, handedOver *followerRun, run RunFunc) {
	g.config.Client.Fence(lease)
	l := newLeader(g, lease)
	if handedOver != nil {
		l.formerLease = handedOver.leaseName
	}
	g.leader.Store(nil)
	g.leading.Store(l)

	var loop sync.WaitGroup
	loop.Go(func() { l.run(ctx) })
	if handedOver == nil {
		run(ctx, Leading(lease))
	} else {
		close(handedOver.role.promoted)
		<-ctx.Done()
		handedOver.stop(context.Cause(ctx))
	}
	loop.Wait()
	g.leading.Store(nil)
	g.holdings.reset()
}

func (l *leader) run(ctx context.Context) {
	defer l.greetings.Wait()
	g := l.group
	// The last leader may have lent a cluster a moment ago.
	for listed := false; !listed && ctx.Err() == nil; {
		var err error
		l.awaited, err = g.leases.newest(ctx)
		listed = err == nil
		l.note(ctx, err)
	}
	for more := ctx.Err() == nil; more; more = g.awaitNews(ctx) {
		if g.leases.cache.Reached(l.awaited) {
			l.note(ctx, l.step(ctx))
		} else if err := g.leases.cache.Status().Err; err != nil {
			l.note(ctx, err)
		}
	}
}

// note keeps the outcome of a step for the status, and rests after a failure.
func (l *leader) note(ctx context.Context, err error) {
	if err == nil || ctx.Err() != nil {
		l.trouble.Store(nil)
		return
	}
	err = fmt.Errorf("cannot share the clusters among the replicas: %w", err)
	if l.trouble.Swap(&err) == nil {
		l.group.config.Log.Warn(err.Error())
	}
	pace.Sleep(ctx, l.group.round())
}

// step takes each cluster one step towards the replica that is to have it.
func (l *leader) step(ctx context.Context) error {
	g := l.group
	followers, loans := g.leases.all()
	g.leases.forgetOld()
	errOwn := l.deleteFormerLeases(ctx, followers, loans)
	maps.DeleteFunc(l.unsure, func(cluster string, at time.Time) bool {
		return loans[cluster].name != "" || time.Since(at) > g.config.LeaseDuration
	})
	for cluster := range loans {
		g.holdings.drop(cluster)
	}
	alone := len(followers)+len(loans)+len(l.unsure) == 0
	work := g.holdings.currentWork()
	mayPlace := work == nil || !work.Follows()
	g.holdings.setOpen(alone && mayPlace)

	err := cmp.Or(errOwn, l.removeDead(ctx, followers, loans))
	l.greet(ctx, followers)
	l.publish(loans)
	switch {
	case !mayPlace:
	case alone:
		for _, cluster := range g.holdings.list() {
			g.holdings.take(cluster) // It may have been on its way to a follower that has gone.
		}
	case work != nil && l.hasGreetedAll():
		err = errors.Join(err, l.move(ctx, work, loans))
	}
	return err
}

// deleteFormerLeases deletes those that this replica had as a follower, since a cluster with no Lease is the leader's.
// It takes them out of followers and loans.
func (l *leader) deleteFormerLeases(ctx context.Context, followers, loans map[string]lease) error {
	if l.formerLease == "" {
		return nil
	}
	own := followers[l.formerLease]
	own.name = l.formerLease
	err := l.remove(ctx, own, loans)
	delete(followers, own.name)
	maps.DeleteFunc(loans, func(_ string, loan lease) bool { return loan.holder == own.name })
	return err
}

// removeDead deletes the Leases of each follower that has stopped, or has surely ceased to write. It takes those
// out of followers.
func (l *leader) removeDead(ctx context.Context, followers, loans map[string]lease) (err error) {
	leases := l.group.leases
	named := maps.Clone(followers)
	for _, loan := range loans {
		if _, exists := named[loan.holder]; !exists {
			// Someone has deleted it, which the follower may not know.
			named[loan.holder] = lease{name: loan.holder, holder: "unknown", duration: l.group.config.LeaseDuration}
		}
	}

	for name, follower := range named {
		if left := follower.duration - leases.silence(name); follower.holder != "" && left > 0 {
			if left <= l.group.round() {
				time.AfterFunc(left, l.group.changed.Fire)
			}
			continue
		}
		// The silence may be the watch's.
		dead, failure := leases.isUnchanged(ctx, name, follower.version)
		if dead {
			delete(followers, name)
			failure = l.remove(ctx, follower, loans)
		}
		err = cmp.Or(err, failure)
	}
	return err
}

func (l *leader) remove(ctx context.Context, follower lease, loans map[string]lease) error {
	if peer := l.peers[follower.name]; peer != nil && follower.holder != "" {
		l.group.config.Log.Warn("a follower has not renewed its Lease; its clusters go to others", "replica", peer.Name)
	}
	for _, loan := range loans {
		if loan.holder != follower.name {
			continue
		}
		if err := l.group.leases.delete(ctx, loan); err != nil {
			return err
		}
	}
	if follower.uid == "" {
		return nil
	}
	return l.group.leases.delete(ctx, follower)
}

// greet keeps a loop of greetings for each follower.
func (l *leader) greet(ctx context.Context, followers map[string]lease) {
	for name, peer := range l.peers {
		if followers[name].holder == "" {
			l.group.config.Log.Info("a follower has gone", "replica", peer.Name)
			peer.forget()
			delete(l.peers, name)
		}
	}
	for name, follower := range followers {
		identity, address, valid := strings.Cut(follower.holder, addressMark)
		if l.peers[name] != nil || !valid {
			continue
		}
		greeting, forget := context.WithCancel(ctx)
		peer := &Peer{Name: identity, address: address, client: l.group.client, forget: forget}
		l.peers[name] = peer
		l.greetings.Go(func() { l.group.keepGreeting(greeting, peer) })
	}
}

func (l *leader) hasGreetedAll() bool {
	for _, peer := range l.peers {
		if peer.contact.Load() == nil {
			return false
		}
	}
	return true
}

// publish lets other goroutines see who has which cluster.
func (l *leader) publish(loans map[string]lease) {
	followers, holders := []Follower{}, map[string]*Peer{}
	clusters := slices.Sorted(maps.Keys(loans))
	for name, peer := range l.peers {
		follower := Follower{Peer: peer, Clusters: []string{}}
		for _, cluster := range clusters {
			if loans[cluster].holder == name {
				follower.Clusters = append(follower.Clusters, cluster)
				holders[cluster] = peer
			}
		}
		followers = append(followers, follower)
	}
	slices.SortFunc(followers, func(a, b Follower) int { return strings.Compare(a.Name, b.Name) })
	l.followers.Store(&followers)
	l.holders.Store(&holders)
}

func (l *leader) holderOf(cluster string) *Peer { return (*l.holders.Load())[cluster] }

// move gives up the clusters that nothing is deployed to, and places the others.
func (l *leader) move(ctx context.Context, work Work, loans map[string]lease) (err error) {
	used, complete := work.Clusters()
	holders := l.movable(used, loans)
	for cluster := range holders {
		if complete && !slices.Contains(used, cluster) {
			delete(holders, cluster)
			_, failure := l.free(ctx, cluster, loans)
			err = cmp.Or(err, failure)
		}
	}

	var reachable []string
	for name, peer := range l.peers {
		if peer.Err() == nil {
			reachable = append(reachable, name)
		}
	}
	for cluster, replica := range place(holders, reachable) {
		// The loads are not even while some clusters are yet to be found, as after a change of leader.
		canStay := holders[cluster] == theLeader || slices.Contains(reachable, holders[cluster])
		if replica != holders[cluster] && (complete || !canStay) {
			err = cmp.Or(err, l.moveTo(ctx, cluster, replica, loans))
		}
	}
	return err
}

// movable gives the holder of each cluster, or nobody for one that is free or on its way to be. It leaves out those of a
// follower that has lately ceased to answer, which has most likely died.
func (l *leader) movable(used []string, loans map[string]lease) map[string]string {
	g, holders := l.group, map[string]string{}
	for _, cluster := range slices.Concat(used, g.holdings.list()) {
		holders[cluster] = nobody
		if g.holdings.holds(cluster) {
			holders[cluster] = theLeader
		}
	}
	for cluster, loan := range loans {
		switch peer := l.peers[loan.holder]; {
		case peer == nil, peer.Err() != nil && peer.failingFor() < g.config.LeaseDuration:
			delete(holders, cluster)
		case loan.recalled:
			holders[cluster] = nobody
		default:
			holders[cluster] = loan.holder
		}
	}
	return holders
}

// free recalls a cluster from its follower, or drains it here. It reports whether no replica has the cluster any more.
func (l *leader) free(ctx context.Context, cluster string, loans map[string]lease) (bool, error) {
	loan, lent := loans[cluster]
	if lent && !loan.recalled {
		return false, l.group.leases.recall(ctx, loan)
	}
	return !lent && l.group.holdings.drain(cluster), nil
}

func (l *leader) moveTo(ctx context.Context, cluster, replica string, loans map[string]lease) error {
	g := l.group
	_, lent := loans[cluster]
	if replica == theLeader && !lent {
		if _, unsure := l.unsure[cluster]; !unsure {
			g.holdings.take(cluster)
		}
		return nil
	}
	free, err := l.free(ctx, cluster, loans)
	if !free {
		return err
	}

	version, err := g.leases.lend(ctx, cluster, replica)
	if err != nil {
		l.unsure[cluster] = time.Now()
		return err
	}
	l.awaited = max(l.awaited, version)
	g.config.Log.Info("lent a cluster", "cluster", cluster, "replica", l.peers[replica].Name)
	return nil
}
