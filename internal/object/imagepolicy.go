package object

import "regexp"

// The annotations that say what follows a rollout. They go on a workload, or on a Kustomization of Flux v2.
const (
	PromoteToAnnotation    = "weir.dev/promote-to"
	PromoteAfterAnnotation = "weir.dev/promote-after"
	AutoRollbackAnnotation = "weir.dev/auto-rollback"
)

// IsDeliveryAnnotation reports whether a key is one of those.
func IsDeliveryAnnotation(key string) bool {
	return key == PromoteToAnnotation || key == PromoteAfterAnnotation || key == AutoRollbackAnnotation
}

// imagePolicy matches the annotations that package workload reads.
var imagePolicy = regexp.MustCompile(
	`^weir\.dev/(automated|locked(_user|_msg)?|min-age|(tag|rolled-back)\..+|promote-(to|after)|auto-rollback)$`)
