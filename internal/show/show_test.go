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

func TestDiffShowsThatASecretChangedAndNotItsValue(t *testing.T) {
	const secret, pod = "{apiVersion: v1, kind: Secret, data: ", "{apiVersion: v1, kind: Pod, args: "
	inArgs := []object.Path{{"args", "0"}}
	for name, c := range map[string]struct {
		before, after string
		hidden        Hidden
		changed       bool
	}{
		"a Secret's value":            {secret + "{p: hunter1}}", secret + "{p: hunter2}}", Hidden{}, true},
		"an equal value":              {secret + "{p: hunter1}}", secret + "{p: hunter1}}", Hidden{}, false},
		"a path, in any item":         {pod + "[a, hunter1]}", pod + "[a, hunter2]}", Hidden{Paths: inArgs}, true},
		"the value before a variable": {pod + "[p=hunter1]}", pod + "[p=hunter2]}", Hidden{Values: []string{"hunter2"}}, true},
	} {
		var before, after Side
		if yaml.Unmarshal([]byte(c.before), &before.Fields) != nil || yaml.Unmarshal([]byte(c.after), &after.Fields) != nil {
			t.Fatalf("%s: the case is not YAML", name)
		}
		if diff := Diff(before, after, c.hidden); strings.Contains(diff, "hunter") || (diff != "") != c.changed {
			t.Errorf("%s is shown as:\n%s", name, diff)
		}
	}
}
