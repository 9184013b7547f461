package expression

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/fluxcd/pkg/apis/kustomize"
	"go.yaml.in/yaml/v3"
	kyaml "sigs.k8s.io/yaml"

	"github.com/weir-gitops/weir/internal/document"
)

// ReadHealthRules reads a YAML file that has a list in the form of spec.healthCheckExprs, bare or under that key.
func ReadHealthRules(file string) (HealthRules, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	rules := HealthRules{}
	for doc, bad := range document.All(data) {
		if bad == nil && doc.Root != nil {
			bad = rules.addAll(doc)
		}
		if bad != nil {
			return nil, errors.New(bad.Problem(file).String())
		}
	}
	if len(rules) == 0 {
		return nil, fmt.Errorf("%s has no rules", file)
	}
	return rules, nil
}

func (r HealthRules) addAll(doc *document.Document) *document.Fault {
	if bad := doc.CheckLimits(); bad != nil {
		return bad
	}
	list := cmp.Or(document.Lookup(doc.Root, "healthCheckExprs"), doc.Root)
	if list.Kind != yaml.SequenceNode {
		return &document.Fault{
			Line: doc.Line(list), Message: "expected a list of rules, each with apiVersion, kind and current",
		}
	}
	for _, entry := range document.Items(list) {
		var check kustomize.CustomHealthCheck
		text, err := yaml.Marshal(entry)
		if err == nil {
			err = kyaml.UnmarshalStrict(text, &check)
		}
		if err == nil && (check.APIVersion == "" || check.Current == "") {
			err = errors.New("a rule needs apiVersion and current")
		}
		if err != nil {
			return &document.Fault{Line: doc.Line(entry), Message: err.Error()}
		}
		if field, err := r.add(check); err != nil {
			return &document.Fault{Line: doc.Line(cmp.Or(document.Lookup(entry, field), entry)), Message: err.Error()}
		}
	}
	return nil
}
