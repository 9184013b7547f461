package expression

import (
	"context"
	"fmt"

	"github.com/fluxcd/pkg/apis/kustomize"

	"github.com/weir-gitops/weir/internal/object"
)

// HealthRules judge the objects of some kinds. A rule with no kind is for its whole group.
type HealthRules map[object.GroupKind][]verdict

// verdict is an object's condition if a test holds.
type verdict struct {
	field     string
	test      *Test
	condition object.Condition
}

// ParseHealthRules reads spec.healthCheckExprs.
func ParseHealthRules(checks []kustomize.CustomHealthCheck) (HealthRules, error) {
	rules := HealthRules{}
	for i, check := range checks {
		group, _ := object.SplitAPIVersion(check.APIVersion)
		kind := object.GroupKind{Group: group, Kind: check.Kind}
		if rules[kind] != nil {
			return nil, fmt.Errorf("spec.healthCheckExprs[%d]: an earlier entry is for the same kind", i)
		}
		for _, part := range []struct {
			field, text string
			condition   object.Condition
		}{
			{"inProgress", check.InProgress, object.Progressing},
			{"failed", check.Failed, object.Failing},
			{"current", check.Current, object.Healthy},
		} {
			if part.text == "" && part.condition != object.Healthy {
				continue
			}
			test, err := Parse(part.text)
			if err != nil {
				return nil, fmt.Errorf("spec.healthCheckExprs[%d].%s: %w", i, part.field, err)
			}
			rules[kind] = append(rules[kind], verdict{part.field, test, part.condition})
		}
	}
	return rules, nil
}

func (r HealthRules) of(kind object.GroupKind) []verdict {
	if own := r[kind]; own != nil {
		return own
	}
	return r[object.GroupKind{Group: kind.Group}]
}

// Covers reports whether a kind has a rule.
func (r HealthRules) Covers(kind object.GroupKind) bool { return r.of(kind) != nil }

// Judge takes the first test that holds. One that cannot be evaluated, as when the status is not there yet, is waited out.
func (r HealthRules) Judge(ctx context.Context, kind object.GroupKind, fields object.Fields) object.Health {
	observed, reported := fields.Get("status", "observedGeneration").(int64)
	if reported && observed != fields.Get("metadata", "generation") {
		return object.Health{Condition: object.Progressing, Reason: "its controller has not seen the newest spec"}
	}
	for _, v := range r.of(kind) {
		holds, err := v.test.Holds(ctx, fields)
		switch {
		case err != nil && kind == object.Secret: // The cause may quote a value.
			return object.Health{Condition: object.Progressing, Reason: "its expression for " + v.field + " cannot be evaluated"}
		case err != nil:
			return object.Health{
				Condition: object.Progressing, Reason: "its expression for " + v.field + " cannot be evaluated: " + err.Error(),
			}
		case holds && v.condition == object.Healthy:
			return object.Health{Condition: object.Healthy}
		case holds:
			return object.Health{Condition: v.condition, Reason: "its expression for " + v.field + " is true"}
		}
	}
	return object.Health{Condition: object.Progressing, Reason: "its expression for current is false"}
}
