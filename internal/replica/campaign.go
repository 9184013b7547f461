package replica

import (
	"context"
	"errors"

	"github.com/weir-gitops/weir/internal/cluster/kube"
)

// Role is what a replica is during one run of its apps. A follower may become the leader, but never the reverse.
type Role struct {
	// Lease must be held for each write.
	Lease    *kube.Lease
	promoted chan struct{}
}

// Leading is the role of a process that holds the daemon's Lease from the start.
func Leading(lease *kube.Lease) *Role {
	role := &Role{Lease: lease, promoted: make(chan struct{})}
	close(role.promoted)
	return role
}

// Promoted is closed once the replica leads.
func (r *Role) Promoted() <-chan struct{} { return r.promoted }

// Leads reports whether Promoted is closed.
func (r *Role) Leads() bool {
	select {
	case <-r.promoted:
		return true
	default:
		return false
	}
}

// RunFunc runs a replica's apps until ctx ends, which it does when the role's Lease is lost.
type RunFunc func(ctx context.Context, role *Role)

// errElected ends the following of a replica that has won the daemon's Lease.
var errElected = errors.New("this replica has become the leader")

// Campaign follows while another replica holds the daemon's Lease, and leads once it has won that. It returns when the
// Lease is lost or ctx has ended. A follower's run goes on through the promotion, so its own apps are not disturbed.
func (g *Group) Campaign(ctx context.Context, lease *kube.Lease, run RunFunc) error {
	following, stopFollowing := context.WithCancelCause(ctx)
	defer stopFollowing(nil)
	handedOver := make(chan *followerRun, 1)
	go func() { handedOver <- g.follow(following, lease, run) }()

	won, err := lease.Hold(ctx, func(ctx context.Context) {
		stopFollowing(errElected)
		g.lead(ctx, lease, <-handedOver, run)
	})
	if !won {
		stopFollowing(nil)
		<-handedOver
	}
	return err
}
