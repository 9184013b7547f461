package engine

import (
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/weir-gitops/weir/internal/object"
)

func objectFromYAML(t *testing.T, text string) *object.Object {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	fields, _ := object.Decode(data)
	o, err := object.New(fields, object.Origin{})
	if err != nil {
		t.Fatal(err)
	}
	return o
}

func TestBetaVersionGetsItsSuccessorFromACRDInGit(t *testing.T) {
	var objects []*object.Object
	for _, text := range []string{
		`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: helmrepositories.source.toolkit.fluxcd.io},
		  spec: {group: source.toolkit.fluxcd.io, scope: Namespaced, names: {kind: HelmRepository, plural: helmrepositories},
		         versions: [{name: v1, served: true, storage: true}, {name: v1beta2, served: false}]}}`,
		`{apiVersion: source.toolkit.fluxcd.io/v1beta2, kind: HelmRepository, metadata: {name: charts}}`,
	} {
		objects = append(objects, objectFromYAML(t, text))
	}
	if got := (Resolver{DefaultNamespace: "shop"}).Resolve(t.Context(), objects).Items[1].Version; got != "v1" {
		t.Errorf("it is applied as %s", got)
	}
}
