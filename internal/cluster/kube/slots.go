package kube

import (
	"time"

	"github.com/weir-gitops/weir/internal/pace"
)

// If many apps could send a server any number of requests, a Lease's renewal would wait behind those until it was lost.
const (
	// MaxStateRequests bounds the requests for weir's own state. It is low, since every replica has as many.
	MaxStateRequests = 16
	// MaxObjectRequests bounds the applies and deletions of all apps, though each app may send one more. A single pass
	// does not reach it.
	MaxObjectRequests = 96
	// slotTime is how long a request counts, so that some which a webhook holds up do not stop the rest.
	slotTime = 2 * time.Second
)

// StateSlots has a slot for each request for state that may be in flight. All identities on a connection share them.
func (c *Client) StateSlots() pace.TimedSlots { return c.connection.stateSlots }

// ObjectSlots is StateSlots for applies and deletions. Having slots of their own, they never delay a suspension.
func (c *Client) ObjectSlots() pace.TimedSlots { return c.connection.objectSlots }
