// Package fluxv1 holds all that exists only for compatibility with Flux v1.
// It is handed to the core as configuration, and the core never imports it.
package fluxv1

import (
	"github.com/weir-gitops/weir/internal/images/workload"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/render"
)

const prefix, oldPrefix = "fluxcd.io/", "flux.weave.works/"

// Spelling is how Flux v1 writes policies.
var Spelling = workload.Spelling{
	Prefixes:     []workload.Prefix{{Key: prefix}, {Key: oldPrefix}, {Key: "filter.fluxcd.io/", Policy: workload.Tag}},
	ValuesDomain: "fluxcd.io",
}

// Aliases are Flux v1's annotations that pause an object, or keep one from being pruned.
var Aliases = object.Aliases{
	{Key: prefix + "ignore", Value: "true", Pauses: true}, {Key: prefix + "ignore", Value: "sync_only"},
	{Key: oldPrefix + "ignore", Value: "true", Pauses: true}, {Key: oldPrefix + "ignore", Value: "sync_only"},
}

// Loading says which files Flux v1 reads.
var Loading = &render.Plain{Extensions: []string{".yaml", ".yml"}, ChartFiles: []string{"Chart.yaml", "values.yaml"}}
