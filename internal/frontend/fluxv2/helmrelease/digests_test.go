package helmrelease

import (
	"testing"

	"github.com/weir-gitops/weir/internal/artifact/chart"
	"github.com/weir-gitops/weir/internal/helm"
)

func TestASpecInGitEqualsOnlyWhatTheServerMakesOfIt(t *testing.T) {
	const inGit = "spec: {chart: {spec: {chart: a}}, uninstall: {}, values: {a: 1}}"
	for live, same := range map[string]bool{
		"spec: {chart: {spec: {chart: a, version: '*', reconcileStrategy: ChartVersion}}, uninstall: {deletionPropagation: background}, " +
			"values: {a: 1}, suspend: true}": true,
		"spec: {chart: {spec: {chart: b}}, uninstall: {}, values: {a: 1}}":                      false,
		"spec: {chart: {spec: {chart: a}}, uninstall: {}, values: {a: 2}}":                      false,
		"spec: {chart: {spec: {chart: a}}, uninstall: {}, values: {a: 1, b: false}}":            false,
		"spec: {chart: {spec: {chart: a}}, uninstall: {}, values: {a: 1, b: null}}":             false,
		"spec: {chart: {spec: {chart: a}}, uninstall: {}, values: {a: 1}, targetNamespace: b}":  false,
		"spec: {chart: {spec: {chart: a}}, uninstall: {}, values: {a: 1}, storageNamespace: b}": false,
	} {
		if got := digestOf(parse(t, live).Spec) == digestOf(parse(t, inGit).Spec); got != same {
			t.Errorf("%s: got %t, want %t", live, got, same)
		}
	}
}

// These are stored. With another stamp every release would be upgraded, and with another digest a warrant would lapse.
func TestStoredDigestsNeverChange(t *testing.T) {
	hr := parse(t, "metadata: {uid: abcdef0123}, spec: {interval: 1h, chartRef: {kind: OCIRepository, name: a}, values: {a: 1}, "+
		"commonMetadata: {labels: {a: b}}, postRenderers: [{kustomize: {images: [{name: a, newTag: b}]}}]}")
	r := &reconciliation{o: &helmRelease{Spec: hr.Spec}}
	r.o.ObjectMeta = hr.ObjectMeta
	r.inputs = inputs{chart: chart.Chart{Name: "app", Version: "1.0.0"}, valuesDigest: helm.FluxDigest(hr.GetValues())}
	if got, want := r.stampPrefix(3)+r.inputsDigest(), "3.abcdef01.502a5fba10aef10592fefe35"; got != want {
		t.Errorf("the stamp: got %s, want %s", got, want)
	}
	if got, want := digestOf(hr.Spec), "kaqoIkTvz1SdPXmCyFubDw"; got != want {
		t.Errorf("the spec's digest: got %s, want %s", got, want)
	}
}
