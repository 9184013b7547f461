// Package dependency has the rules of spec.dependsOn, which are the same for Kustomizations and for HelmReleases.
package dependency

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/fluxcd/pkg/apis/meta"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-gitops/weir/internal/frontend/fluxv2/expression"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
)

// The reasons to wait for a dependency. Failure puts each after the dependency's name.
const (
	NotFound = "is not found"
	NotReady = "is not ready"
	Cyclic   = "depends on this one in turn"
)

// Dependency is one entry of spec.dependsOn.
type Dependency struct {
	ID object.ID
	// ready is nil unless the entry has an expression.
	ready *expression.Expression
}

func idOf(from object.ID, given meta.DependencyReference) object.ID {
	return object.ID{GroupKind: from.GroupKind, Namespace: cmp.Or(given.Namespace, from.Namespace), Name: given.Name}
}

// Names gives each entry as NAMESPACE/NAME.
func Names(from object.ID, entries []meta.DependencyReference) (names []string) {
	for _, given := range entries {
		id := idOf(from, given)
		names = append(names, id.Namespace+"/"+id.Name)
	}
	return names
}

// Read parses an object's spec.dependsOn.
func Read(
	settings toolkit.Settings, from *toolkit.Head, entries []meta.DependencyReference,
) ([]Dependency, *toolkit.Failure) {
	all := make([]Dependency, len(entries))
	for i, given := range entries {
		all[i].ID = idOf(from.ID(), given)
		if given.ReadyExpr == "" {
			continue
		}
		// An expression could spell out another tenant's spec and status, a bit at a time.
		if settings.NoCrossNamespaceRefs && all[i].ID.Namespace != from.Namespace {
			return nil, toolkit.Stall(toolkit.AccessDeniedReason, fmt.Errorf(
				"spec.dependsOn[%d].readyExpr would read another namespace, "+
					"and cross-namespace references have been blocked", i))
		}
		var err error
		all[i].ready, err = expression.Parse(given.ReadyExpr)
		if err != nil {
			return nil, toolkit.Stall(meta.InvalidCELExpressionReason,
				fmt.Errorf("spec.dependsOn[%d].readyExpr: %w", i, err))
		}
	}
	return all, nil
}

// HasExpression reports whether the entry has a readyExpr. WhyNot then takes the place of IsReady.
func (d Dependency) HasExpression() bool { return d.ready != nil }

// WhyNot evaluates the readyExpr, and returns the reason to wait, or "" if it holds.
func (d Dependency) WhyNot(ctx context.Context, self, dep map[string]any) string {
	holds, err := d.ready.Holds(ctx, object.Fields{"self": self, "dep": dep})
	if err != nil {
		return "cannot be judged by readyExpr: " + err.Error()
	}
	if !holds {
		return "is not ready according to readyExpr"
	}
	return ""
}

// IsReady reports whether a status is for the object's current generation, and has the condition Ready.
func IsReady(h *toolkit.Head, observed int64, conditions []metav1.Condition) bool {
	return observed == h.Generation && apimeta.IsStatusConditionTrue(conditions, meta.ReadyCondition)
}

// DependsOn reports whether an object is another, or depends on it through any others.
func DependsOn(from, to object.ID, entriesOf func(object.ID) []meta.DependencyReference) bool {
	reached := []object.ID{from}
	for i := 0; i < len(reached) && !slices.Contains(reached, to); i++ {
		for _, given := range entriesOf(reached[i]) {
			if id := idOf(reached[i], given); !slices.Contains(reached, id) {
				reached = append(reached, id)
			}
		}
	}
	return slices.Contains(reached, to)
}

// Failure returns the failure of an object that waits for a dependency.
func Failure(id object.ID, why string) *toolkit.Failure {
	return toolkit.Fail(meta.DependencyNotReadyReason, fmt.Errorf("dependency '%s/%s' %s", id.Namespace, id.Name, why))
}
