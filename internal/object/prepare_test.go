package object

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"
)

func TestPrepare(t *testing.T) {
	pod := func(spec string) string { return "{apiVersion: v1, spec: {" + spec + "}}" }
	env := func(list string) string { return pod("containers: [{env: [" + list + "]}]") }
	custom := func(spec string) string { return "{apiVersion: example.com/v1, spec: {" + spec + "}}" }
	for name, c := range map[string]struct{ given, want string }{
		"a null":                      {pod("a: null, l: [{b: null}], values: {c: null}"), pod("l: [{}], values: {}")},
		"a null in a custom resource": {custom("a: {b: null}, values: null"), custom("a: {}")},
		"a null that may be a value":  {given: custom("values: {a: {b: null}}, helm: {valuesObject: {a: null}}, rules: [{a: null}]")},
		"an account":                  {pod("containers: [], serviceAccount: a"), pod("containers: [], serviceAccount: a, serviceAccountName: a")},
		"a custom resource's account": {given: custom("containers: [], serviceAccountName: a")},
		"an overridden variable":      {env("{name: A, value: x}, {name: B}, {name: A}"), env("{name: B}, {name: A}")},
		"one that is expanded":        {env("{name: A, value: x}, {name: A, value: $(A) z}"), env("{name: A, value: x z}")},
		"one from elsewhere":          {given: env("{name: A, valueFrom: {}}, {name: B, value: $(A)}, {name: A}")},
		"a pull secret twice":         {pod("containers: [], imagePullSecrets: [{name: a}, {name: a}]"), pod("containers: [], imagePullSecrets: [{name: a}]")},
		"an account beside an empty name": {
			pod("containers: [], serviceAccount: a, serviceAccountName: ''"),
			pod("containers: [], serviceAccount: a, serviceAccountName: a"),
		},
		"an empty account": {
			pod("containers: [], serviceAccountName: ''"),
			pod("containers: [], serviceAccount: '', serviceAccountName: ''"),
		},
		"an address twice": {
			pod("containers: [], hostAliases: [{ip: a, hostnames: [b]}, {ip: a, hostnames: [c]}]"),
			pod("containers: [], hostAliases: [{ip: a, hostnames: [b, c]}]"),
		},
		"one that is expanded too late": {env("{name: A, value: x}, {name: A}, {name: B, value: $(A)}"), env("{name: A}, {name: B, value: $(A)}")},
	} {
		var got, want Fields
		if c.want == "" {
			c.want = c.given
		}
		if yaml.Unmarshal([]byte(c.given), &got) != nil || yaml.Unmarshal([]byte(c.want), &want) != nil {
			t.Fatalf("%s: the case is not YAML", name)
		}
		Prepare(got)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}
