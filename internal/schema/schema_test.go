package schema

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/weir-gitops/weir/internal/object"
)

func parse(t *testing.T, manifest string) *object.Object {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(manifest))
	if err != nil {
		t.Fatal(err)
	}
	fields, _ := object.Decode(data)
	o, err := object.New(fields, object.Origin{File: "a.yaml"})
	if err != nil {
		t.Fatal(err)
	}
	return o
}

const widgets = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: w}, spec: {
  group: example.com, scope: Namespaced, names: {kind: Widget, plural: widgets}, versions: [
  {name: v0, served: false},
  {name: v1, served: true, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, required: [size, mode], properties: {
    size: {type: integer, minimum: 1, maximum: 9}, mode: {type: string, default: a, enum: [a, b]}, ratio: {type: number},
    name: {type: string, pattern: '^[a-z]+$', maxLength: 3}, port: {x-kubernetes-int-or-string: true},
    tags: {type: array, minItems: 1, items: {type: string}}, limits: {type: object, additionalProperties: {type: integer}},
    free: {type: object, x-kubernetes-preserve-unknown-fields: true},
    inner: {type: object, x-kubernetes-embedded-resource: true, properties: {}}}}}}}}]}}`

func TestFindingsNameEachFieldAndNoValue(t *testing.T) {
	const (
		pod    = "{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, %s}]}}"
		widget = "{apiVersion: example.com/v1, kind: Widget, metadata: {name: a}, spec: {%s}}"
		bare   = "{metadata: {name: a}, %s}"
	)
	set := NewSet(34)
	set.Define(parse(t, widgets), false)
	for _, c := range []struct{ form, fields, want string }{
		{pod, "resources: {limits: {cpu: 0.5, memory: 1Gi, other: null}}, livenessProbe: {httpGet: {port: web}}, imagePullPolicy: ''", ""},
		{pod, "imagePullPolicy: " + object.Placeholder("x") + ", ports: [{containerPort: " + object.Placeholder("y") + "}]", ""},
		{pod, "Image: x, env: [{name: a, value: 1}]", "spec.containers[0].Image: unknown field; spec.containers[0].env[0].value: expected a string, got a whole number"},
		{pod, "resources: {limits: {memory: hunter2}}", "spec.containers[0].resources.limits.memory: expected a quantity such as 100m or 2Gi, got a string"},
		{pod, "ports: [{protocol: hunter2}]", `spec.containers[0].ports[0].protocol: must be one of "TCP", "UDP", "SCTP"; spec.containers[0].ports[0].containerPort: is required`},
		{pod, "args: {a: b}", "spec.containers[0].args: expected a list, got a mapping"},
		{widget, "size: 1, ratio: 1, port: http, free: {a: [1]}, limits: {a: 1}, inner: {kind: X, metadata: {name: a}}", ""},
		{widget, "name: Long", "spec.name: has too many characters: the most is 3; spec.name: must match ^[a-z]+$; spec.size: is required"},
		{widget, "size: 10, tags: [], port: true", "spec.port: expected a whole number or a string, got a boolean; spec.size: must be at most 9; spec.tags: has too few items: the least is 1"},
		{widget, "size: 1.5, limits: {a: b}, colour: red", "spec.colour: unknown field; spec.limits.a: expected a whole number, got a string; spec.size: expected a whole number, got a number"},
		{bare, "apiVersion: example.com/v0, kind: Widget", "example.com/v0 Widget is not served by its CRD, at a.yaml"},
		{bare, "apiVersion: extensions/v1beta1, kind: Ingress", "extensions/v1beta1 Ingress was removed in Kubernetes 1.22"},
		{bare, "apiVersion: autoscaling/v2beta2, kind: HorizontalPodAutoscaler", "autoscaling/v2beta2 HorizontalPodAutoscaler was removed in Kubernetes 1.26"},
		{bare, "apiVersion: policy/v1beta1, kind: PodSecurityPolicy", "policy/v1beta1 PodSecurityPolicy was removed in Kubernetes 1.25"},
		{bare, "apiVersion: v1, kind: Deployment", "Kubernetes has no v1 Deployment"},
		{bare, "apiVersion: other.example.com/v1, kind: Gadget", "no schema"},
		{"%s", widgets, ""},
	} {
		findings, hadSchema := set.Validate(parse(t, fmt.Sprintf(c.form, c.fields)))
		var got []string
		for _, f := range findings {
			got = append(got, f.Message)
		}
		if !hadSchema {
			got = append(got, "no schema")
		}
		if strings.Join(got, "; ") != c.want {
			t.Errorf("%s:\n got %s\nwant %s", c.fields, strings.Join(got, "; "), c.want)
		}
	}
}

func TestChartsSeeTheAPIsOfTheirVersion(t *testing.T) {
	for version, want := range map[Version]bool{24: true, 25: false} {
		served := Served(version)
		for _, removedIn25 := range []string{"policy/v1beta1/PodDisruptionBudget", "policy/v1beta1/PodSecurityPolicy"} {
			if slices.Contains(served, removedIn25) != want {
				t.Errorf("%s serves %s: want %t", version, removedIn25, want)
			}
		}
		if !slices.Contains(served, "apps/v1") || !slices.Contains(served, "apiregistration.k8s.io/v1/APIService") {
			t.Errorf("%s serves only %v", version, served)
		}
	}
}

func TestNewestIsTheVersionThatIsLinked(t *testing.T) {
	modules, err := os.ReadFile("../../go.mod")
	if err != nil || !strings.Contains(string(modules), fmt.Sprintf("k8s.io/api v0.%d.", int(Newest))) {
		t.Errorf("go.mod has another k8s.io/api than %s (%v)", Newest, err)
	}
}
