// Package fluxv1 holds all that exists only for compatibility with Flux v1.
// It is handed to the core as configuration, and the core never imports it.
package fluxv1

import "github.com/weir-gitops/weir/internal/workload"

// Spelling is how Flux v1 writes policies.
var Spelling = workload.Spelling{
	Prefixes:     []workload.Prefix{{Key: "fluxcd.io/"}, {Key: "flux.weave.works/"}, {Key: "filter.fluxcd.io/", Policy: workload.Tag}},
	ValuesDomain: "fluxcd.io",
}
