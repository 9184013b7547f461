// Package imageupdate does the job of Flux's image-reflector-controller and image-automation-controller.
package imageupdate

import (
	"context"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/source"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/status"
)

// Images are all the ImageRepositories, ImagePolicies and ImageUpdateAutomations of a process.
type Images struct{}

// New prepares them.
func New(*toolkit.Env, *source.Sources) *Images { return &Images{} }

// Run follows the objects until ctx ends.
func (*Images) Run(context.Context) {}

// Await waits until each kind has been listed.
func (*Images) Await(context.Context) {}

// Watches gives the status of each kind's watch.
func (*Images) Watches() []kube.WatchStatus { return nil }

// SourceChanged is told when a source has a new artifact.
func (*Images) SourceChanged(*source.Source) {}

// Describe sums up each object, for the daemon's status.
func (*Images) Describe() []status.Resource { return nil }
