package show

import (
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/weir-gitops/weir/internal/object"
)

func TestSecretWithAMistakeIsStillMasked(t *testing.T) {
	for _, text := range []string{
		"{apiVersion: v1, kind: Secret, stringdata: {p: hunter2}}",
		"{apiVersion: v1, kind: Secret, spec: {stringData: {p: hunter2}}}",
		"{apiVersion: v1, kind: Secret, metadata: {stringData: {p: hunter2}}}",
		"{apiVersion: v1, kind: secret, stringData: {p: hunter2}}",
		"{apiVersion: core/v1, kind: Secret, stringData: {p: hunter2}}",
		"{apiVersion: v1, kind: Secret, data: {p: aHVudGVyMg==}, metadata: {annotations: {original: 'p=hunter2'}}}",
	} {
		var masked, diffed map[string]any
		for _, fields := range []*map[string]any{&masked, &diffed} {
			if err := yaml.Unmarshal([]byte(text), fields); err != nil {
				t.Fatal(err)
			}
		}
		Mask(masked, nil)
		shown := YAML(masked) + Diff(Side{}, Side{Fields: object.Fields(diffed)}, Hidden{})
		if strings.Contains(shown, "hunter2") || strings.Count(shown, "p:") != 2 {
			t.Errorf("%s is shown as:\n%s", text, shown)
		}
	}
}
