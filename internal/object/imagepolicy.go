package object

import "regexp"

// The annotations that say what follows a rollout. They go on a workload, or on a Kustomization of Flux v2.
const (
	PromoteToAnnotation    = "weir.dev/promote-to"
	PromoteAfterAnnotation = "weir.dev/promote-after"
	AutoRollbackAnnotation = "weir.dev/auto-rollback"
)

// PushBranchAnnotation on a Kustomization names the branch that takes its app's commits for review.
const PushBranchAnnotation = "weir.dev/push-branch"

// IsDeliveryAnnotation reports whether a key is that of an annotation for promotion or rollback on a workload.
func IsDeliveryAnnotation(key string) bool {
	return key == PromoteToAnnotation || key == PromoteAfterAnnotation || key == AutoRollbackAnnotation
}

// imagePolicy matches the annotations of images and their commits.
var imagePolicy = regexp.MustCompile(
	`^weir\.dev/(automated|locked(_user|_msg)?|min-age|(tag|rolled-back)\..+|promote-(to|after)|auto-rollback|push-branch)$`)
