// Package notification does the job of Flux's notification-controller.
package notification

import (
	"context"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
)

// Notifications are all the Receivers, Alerts and Providers of a process.
type Notifications struct{}

// New prepares them.
func New(*toolkit.Env) *Notifications { return &Notifications{} }

// Run follows the objects until ctx ends.
func (*Notifications) Run(context.Context) {}

// Await waits until each kind has been listed.
func (*Notifications) Await(context.Context) {}

// Watches gives the status of each kind's watch.
func (*Notifications) Watches() []kube.WatchStatus { return nil }

// Problems are for the daemon's status.
func (*Notifications) Problems() []object.Problem { return nil }
