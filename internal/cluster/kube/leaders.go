package kube

import (
	"context"
	"encoding/json"
	"net"
	"regexp"
	"strings"
	"time"

	coordination "k8s.io/api/coordination/v1"

	"github.com/weir-gitops/weir/internal/object"
)

// DaemonIdentity is the same after a restart, and shared with no running process.
// It also tells a command where the daemon is.
func DaemonIdentity(host string, listening net.Addr) string {
	return host + " (" + listening.String() + ")"
}

var daemonIdentity = regexp.MustCompile(`^(\S+) \(.*:(\d+)\)$`)

// Leader is a source with a Lease, and the daemon that holds it.
type Leader struct {
	object.Owner
	// Host is its pod's name, if it runs in one. It is empty if no daemon holds the Lease.
	Host, Port string
	// Renewed is when it was last held, by the clock of its holder.
	Renewed time.Time
}

// Leaders lists the daemons' Leases in a namespace, or with none, in the whole cluster.
func (c *Client) Leaders(ctx context.Context, namespace string) (leaders []Leader, err error) {
	query := Query{Resource: Leases, Namespace: namespace, Labels: object.StateLabel + ",!" + object.LeaseOfLabel}
	_, err = c.List(ctx, query, func(live *Live) bool {
		leader := Leader{Owner: object.Owner{Namespace: live.Namespace, Name: live.Labels[object.StateLabel]}}
		leader.Renewed, _ = time.Parse(time.RFC3339, live.Fields().Text("spec", "renewTime")) // It may have none.
		if match := daemonIdentity.FindStringSubmatch(holderOf(live)); match != nil && IsSegment(match[1]) {
			leader.Host, leader.Port = match[1], match[2]
		}
		leaders = append(leaders, leader)
		return true
	})
	return leaders, err
}

// holderOf is "" for a Lease that has not been renewed for long.
func holderOf(live *Live) string {
	// Clocks differ, and a daemon that has just died is found out by the tunnel.
	const skew = 5 * time.Minute
	var lease coordination.Lease
	if json.Unmarshal(live.JSON, &lease) != nil || lease.Spec.HolderIdentity == nil ||
		lease.Spec.RenewTime == nil || time.Since(lease.Spec.RenewTime.Time) >= skew {
		return ""
	}
	return *lease.Spec.HolderIdentity
}

// LeaseIsHeld reports whether a Lease whose name has the prefix has a holder, in any namespace.
func (c *Client) LeaseIsHeld(ctx context.Context, prefix string) (held bool, err error) {
	visit := func(live *Live) bool {
		held = strings.HasPrefix(live.Name, prefix) && holderOf(live) != ""
		return !held
	}
	// The prefix is usually the whole name. Trying that first saves listing the Lease of every node.
	_, err = c.List(ctx, Query{Resource: Leases, Name: prefix}, visit)
	if !held && err == nil {
		_, err = c.List(ctx, Query{Resource: Leases}, visit)
	}
	return held, err
}
