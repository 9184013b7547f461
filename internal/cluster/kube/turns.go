package kube

import (
	"context"
	"time"
)

// The apps of all clusters keep their state on one API server, which has the Leases too. If they could send it any
// number of requests, a renewal would wait behind those until the Lease was lost.
const (
	// TurnsAtOnce bounds the requests for state that a process has in flight.
	TurnsAtOnce = 16
	// turnTime is how long one counts, so that some which a webhook holds up do not stop the rest.
	turnTime = 2 * time.Second
)

// TakeTurn waits until a request for weir's own state may be sent, or ctx has ended. The caller calls done after it.
func (c *Client) TakeTurn(ctx context.Context) (done func()) { return c.connection.turns.Acquire(ctx) }

// AwaitTurn waits behind the requests that are waiting for a turn. It comes before work that would add to them.
func (c *Client) AwaitTurn(ctx context.Context) { c.TakeTurn(ctx)() }
