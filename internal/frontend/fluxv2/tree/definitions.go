package tree

import (
	"slices"

	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
)

// fluxDefinitions are the CRDs of Flux's own kinds.
func fluxDefinitions() (crds []*object.Object) {
	definitions, _ := toolkit.Definitions() // They are part of the program, and every daemon reads them.
	for _, fields := range definitions {
		if fields.Text("spec", "group") == toolkit.NotificationGroup {
			allowOperatorKinds(map[string]any(fields))
		}
		crds = append(crds, manifestOf(fields, object.Origin{}).Object)
	}
	return crds
}

// allowOperatorKinds adds to each list of kinds in a CRD what the Flux Operator adds, wherever it installs Flux.
func allowOperatorKinds(value any) {
	switch value := value.(type) {
	case map[string]any:
		if kinds, _ := value["enum"].([]any); slices.Contains(kinds, any(toolkit.Kustomization.Kind)) {
			value["enum"] = append(kinds, toolkit.FluxInstance.Kind, resourceSet.Kind, "ResourceSetInputProvider")
		}
		for _, member := range value {
			allowOperatorKinds(member)
		}
	case []any:
		for _, item := range value {
			allowOperatorKinds(item)
		}
	}
}

var resourceSet = object.GroupKind{Group: toolkit.FluxInstance.Group, Kind: "ResourceSet"}
