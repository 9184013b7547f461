package inspect

import (
	"github.com/weir-gitops/weir/internal/redact"
	"github.com/weir-gitops/weir/internal/status"
)

// Mask takes secrets out of the causes of some nodes, and of all below them. A pod's may quote its owner's spec.
func Mask(nodes []*status.Node, secrets redact.Secrets) {
	for node := range status.Walk(nodes) {
		node.Health.Reason = secrets.Redact(node.Health.Reason)
	}
}

// HideCauses is Mask for nodes whose secrets are not known.
func HideCauses(nodes []*status.Node) {
	for node := range status.Walk(nodes) {
		hideCause(node)
	}
}

// HideOperatorsCauses is for custom resources, whose operator may quote a Secret that is not known. The messages of
// Flux's resources are weir's own, and have been masked.
func HideOperatorsCauses(nodes []*status.Node) {
	for _, node := range nodes {
		if hasOperator(node.Object) {
			hideCause(node)
		}
	}
}

// hideCause keeps the reason that an object could not be read, which is not the object's own.
func hideCause(node *status.Node) {
	if node.UID != "" {
		node.Health = node.Health.WithoutReason()
	}
}
