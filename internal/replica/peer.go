package replica

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/weir-gitops/weir/internal/pace"
)

// greetingTimeout is for a request that is answered at once, on a machine that may be busy.
const greetingTimeout = 3 * time.Second

// Peer is another replica.
type Peer struct {
	// Name is its identity.
	Name    string
	address string
	client  *http.Client

	// These are set for a follower. Contact is nil until it has been greeted, and forget ends the greetings.
	contact atomic.Pointer[contact]
	forget  context.CancelFunc
}

// contact is the result of the last greeting, and the time since which they have all succeeded or all failed.
type contact struct {
	err   error
	since time.Time
}

// Err is why a follower and the leader cannot reach each other, or nil.
func (p *Peer) Err() error {
	if last := p.contact.Load(); last != nil {
		return last.err
	}
	return nil
}

func (p *Peer) failingFor() time.Duration { return time.Since(p.contact.Load().since) }

// greeting is how a follower learns where the leader is.
type greeting struct{ Name, Address string }

var (
	hello = Method[greeting, struct{}]{Name: "hello"}
	ping  = Method[struct{}, struct{}]{Name: "ping"}
)

// keepGreeting finds out, until ctx ends, whether the leader and a follower can each reach the other.
func (g *Group) keepGreeting(ctx context.Context, peer *Peer) {
	for more := true; more; more = pace.Sleep(ctx, g.round()) {
		bounded, cancel := context.WithTimeout(ctx, greetingTimeout)
		_, err := hello.Ask(bounded, peer, greeting{g.config.Identity, g.config.Address})
		cancel()
		if ctx.Err() == nil {
			g.noteContact(peer, err)
		}
	}
}

func (g *Group) noteContact(peer *Peer, err error) {
	if last := peer.contact.Load(); last != nil && (last.err == nil) == (err == nil) {
		peer.contact.Store(&contact{err: err, since: last.since})
		return
	}
	peer.contact.Store(&contact{err: err, since: time.Now()})
	g.changed.Fire()
	if err != nil {
		g.config.Log.Warn(err.Error())
	} else {
		g.config.Log.Info("found a follower", "replica", peer.Name)
	}
}

// greeted takes the caller for the leader, if that answers as one.
func (g *Group) greeted(ctx context.Context, from greeting) (struct{}, error) {
	leader := &Peer{Name: from.Name, address: from.Address, client: g.client}
	if _, err := ping.Ask(ctx, leader, struct{}{}); err != nil {
		return struct{}{}, fmt.Errorf("replica %s cannot reach the leader: %w", g.config.Identity, err)
	}
	if last := g.leader.Swap(leader); last == nil || last.Name != leader.Name {
		g.config.Log.Info("following", "leader", leader.Name)
	}
	return struct{}{}, nil
}
