package expression

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/fluxcd/pkg/apis/kustomize"

	"github.com/weir-gitops/weir/internal/object"
)

// HealthRules judge the objects of some kinds. A rule with no kind is for its whole group.
type HealthRules map[object.GroupKind][]verdict

// verdict is an object's condition if a test holds.
type verdict struct {
	field     string
	test      *Expression
	condition object.Condition
}

// ParseHealthRules reads spec.healthCheckExprs.
func ParseHealthRules(checks []kustomize.CustomHealthCheck) (HealthRules, error) {
	rules := HealthRules{}
	for i, check := range checks {
		field, err := rules.add(check)
		if err != nil {
			where := strings.TrimSuffix(fmt.Sprintf("spec.healthCheckExprs[%d].%s", i, field), ".")
			return nil, fmt.Errorf("%s: %w", where, err)
		}
	}
	return rules, nil
}

// add parses one rule. With an error, it also returns the name of the field at fault, if there is one.
func (r HealthRules) add(check kustomize.CustomHealthCheck) (string, error) {
	group, _ := object.SplitAPIVersion(check.APIVersion)
	kind := object.GroupKind{Group: group, Kind: check.Kind}
	if r[kind] != nil {
		return "", errors.New("an earlier entry is for the same kind")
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
			return part.field, err
		}
		r[kind] = append(r[kind], verdict{part.field, test, part.condition})
	}
	return "", nil
}

// Over gives these rules, and for the kinds that they do not cover, those of others.
func (r HealthRules) Over(others HealthRules) HealthRules {
	all := HealthRules{}
	for kind, verdicts := range others {
		if !r.Covers(kind) {
			all[kind] = verdicts
		}
	}
	maps.Copy(all, r)
	return all
}

func (r HealthRules) of(kind object.GroupKind) []verdict {
	if own := r[kind]; own != nil {
		return own
	}
	return r[object.GroupKind{Group: kind.Group}]
}

// Covers reports whether a kind has a rule.
func (r HealthRules) Covers(kind object.GroupKind) bool { return r.of(kind) != nil }

// Judge returns the health of the first test that holds. If a test cannot be evaluated, as when the status is not there
// yet, the object is progressing.
func (r HealthRules) Judge(ctx context.Context, kind object.GroupKind, fields object.Fields) object.Health {
	observed, reported := fields.Get("status", "observedGeneration").(int64)
	if reported && observed != fields.Get("metadata", "generation") {
		return object.Health{Condition: object.Progressing, Reason: "its controller has not seen the newest spec"}
	}
	for _, v := range r.of(kind) {
		holds, err := v.test.Holds(ctx, fields)
		switch {
		case err != nil:
			reason := "its expression for " + v.field + " cannot be evaluated"
			if kind != object.Secret { // The cause may quote a value.
				reason += ": " + err.Error()
			}
			return object.Health{Condition: object.Progressing, Reason: reason}
		case holds && v.condition == object.Healthy:
			return object.Health{Condition: object.Healthy}
		case holds:
			return object.Health{Condition: v.condition, Reason: "its expression for " + v.field + " is true"}
		}
	}
	return object.Health{Condition: object.Progressing, Reason: "its expression for current is false"}
}
