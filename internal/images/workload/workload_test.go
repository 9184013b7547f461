package workload_test

import (
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/weir-gitops/weir/internal/frontend/fluxv1"
	"github.com/weir-gitops/weir/internal/images/workload"
	"github.com/weir-gitops/weir/internal/object"
)

func read(t *testing.T, kind, annotations, spec string) *workload.Workload {
	t.Helper()
	apiVersion, kind, _ := strings.Cut(kind, " ")
	const manifest = "{apiVersion: %s, kind: %s, metadata: {name: x, annotations: {%s}}, spec: {%s}}"
	data, err := yaml.YAMLToJSON(fmt.Appendf(nil, manifest, apiVersion, kind, annotations, spec))
	if err != nil {
		t.Fatal(err)
	}
	fields, _ := object.Decode(data)
	o, err := object.New(fields, object.Origin{})
	if err != nil || len(o.Notes) > 0 {
		t.Fatal(err, o.Notes)
	}
	return workload.Read(o, fluxv1.Spelling)
}

const (
	release = "helm.fluxcd.io/v1 HelmRelease"
	pod     = "template: {spec: {containers: [{name: web, image: 'web:1'}], initContainers: [{name: init, image: 'init:2'}]}}"
)

func TestContainersAreFound(t *testing.T) {
	for _, c := range []struct{ kind, annotations, spec, want string }{
		{"apps/v1 Deployment", "", pod, "web=web:1 init=init:2"},
		{"batch/v1 CronJob", "", "jobTemplate: {spec: {" + pod + "}}", "web=web:1 init=init:2"},
		{"batch/v1 Job", "", pod, ""},
		{"batch/v1 Job", "weir.dev/recreate: 'true'", pod, "web=web:1 init=init:2"},
		{"serving.knative.dev/v1 Service", "", "template: {spec: {containers: [{image: a}]}}", "container=a"},
		{"ray.io/v1 RayCluster", "", "groups: [{" + pod + "}, {" + pod + "}]", "web=web:1 init=init:2 web.2=web:1 init.2=init:2"},
		{"example.com/v1 Widget", "", "size: 1", ""},
		{
			release, "", "values: {image: a, registry: r.io, tag: 1.2, db: {image: {repository: pg, tag: '9'}}, x: {y: {image: deep}}}", "chart-image=r.io/a:1.2 db=pg:9",
		},
		{
			release, "repository.fluxcd.io/app: x.z.name, tag.fluxcd.io/app: x.version",
			"values: {x: {z: {name: a}, version: v1}}", "app=a:v1",
		},
		{release, "repository.weir.dev/app: db.image", "values: {db: {image: 'pg:9'}}", "app=pg:9"},
	} {
		var got []string
		if w := read(t, c.kind, c.annotations, c.spec); w != nil {
			for _, container := range w.Containers {
				got = append(got, container.Name+"="+container.Image)
			}
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s {%s}: got %v, want %s", c.kind, c.spec, got, c.want)
		}
	}
}

func TestAnInvalidPolicyIsReported(t *testing.T) {
	for annotations, want := range map[string]string{
		"weir.dev/automated: 'yes'":                                     `must be "true" or "false"`,
		"fluxcd.io/tag.web: 'semver:x.y'":                               "is not a version range",
		"weir.dev/min-age: soon":                                        "is not a time",
		"weir.dev/tag.wbe: 'glob:*'":                                    "a container that the workload does not have",
		"weir.dev/tag.wbe: 'v*', weir.dev/automated: 'true'":            "no image is chosen for container web",
		"flux.weave.works/locked: 'true', fluxcd.io/locked: 'false'":    "fluxcd.io/locked and flux.weave.works/locked disagree, and the first counts",
		"filter.fluxcd.io/web: 'v*', weir.dev/tag.web: 'natural:main*'": "weir.dev/tag.web and filter.fluxcd.io/web disagree",
	} {
		if got := fmt.Sprint(read(t, "apps/v1 Deployment", annotations, pod).Problems("")); !strings.Contains(got, want) {
			t.Errorf("%s: got %s", annotations, got)
		}
	}
	if w := read(t, "apps/v1 Deployment", "weir.dev/locked: 'True'", pod); !w.Locked {
		t.Error("a misspelt lock does not hold")
	}
	got := fmt.Sprint(read(t, release, "", "values: {image: a, tag: 1.10}").Problems(""))
	if !strings.Contains(got, "read it as 1.1") {
		t.Errorf("a tag that is a number: got %s", got)
	}
	got = fmt.Sprint(read(t, release, "repository.fluxcd.io/app: a.b", "values: {}").Problems(""))
	if !strings.Contains(got, "spec.values has no text at a.b") {
		t.Errorf("a path to nothing: got %s", got)
	}
}
