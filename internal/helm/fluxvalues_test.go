package helm

import (
	"crypto/sha256"
	"fmt"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"sigs.k8s.io/yaml"

	"github.com/weir-gitops/weir/internal/helm/spec"
	"github.com/weir-gitops/weir/internal/object"
)

// Each result is the text that Flux takes the digest of. With any other, a takeover or a hand-back makes an upgrade.
func TestValuesOfFluxV2AreComposedAndDigestedAsByFlux(t *testing.T) {
	stored := &ValuesObject{Data: map[string][]byte{
		"values.yaml": []byte("a: {b: 1, c: 2}\nlist: [1, 2]"), "saved": []byte("\ufeffa:\r\n  b: 1\r\n"),
		"number": []byte("5"), "quoted": []byte(`"5"`), "commas": []byte("a,b"),
	}}
	from := func(more string) string { return "valuesFrom: [{kind: ConfigMap, name: a, " + more + "}]" }
	for given, want := range map[string]string{
		"":           "",
		"values: {}": "",
		"values: {b: 1, a10: null, a9: 'yes', B: 1.5, big: 10000000}":        "B: 1.5\na10: null\na9: \"yes\"\nb: 1\nbig: 10000000\n",
		from("") + ", values: {a: {c: 3}, list: [3]}":                        "a:\n  b: 1\n  c: 3\nlist:\n- 3\n",
		from("valuesKey: saved"):                                             "a:\n  b: 1\n",
		from("valuesKey: absent, optional: true"):                            "",
		from("valuesKey: number, targetPath: 'a.b[0]'"):                      "a:\n  b:\n  - 5\n",
		from("valuesKey: quoted, targetPath: a"):                             "a: \"5\"\n",
		from("valuesKey: commas, targetPath: a, literal: true"):              "a: a,b\n",
		from("valuesKey: number, targetPath: a") + ", values: {a: 1}":        "a: 1\n",
		from("valuesKey: number, targetPath: a.b") + ", values: {a: {b: 1}}": "a:\n  b: 5\n",
	} {
		hr := &helmv2.HelmRelease{}
		if err := yaml.UnmarshalStrict([]byte("{"+given+"}"), &hr.Spec); err != nil {
			t.Fatal(err)
		}
		values, _, err := FluxValues(spec.FluxV2{HelmRelease: hr}, func(object.ID) (*ValuesObject, error) { return stored, nil })
		if err != nil || FluxDigest(values) != fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(want))) {
			t.Errorf("%s: got %v and %v, want the digest of %q", given, values, err, want)
		}
	}
}
