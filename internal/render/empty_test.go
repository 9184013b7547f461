package render

import "testing"

func TestPathWithNothingToDeploySaysWhatItHolds(t *testing.T) {
	f := newFixture(t)
	f.renderer.options.Dormant = printer{}
	f.link("linked", "chart")
	f.render(files{
		"good/a.yaml": configMap("a"), "good/chart/Chart.yaml": "name: web", "broken/a.yaml": "kind: [",
		"chart/Chart.yaml": "name: web", "chart/templates/a.yaml": configMap("a"),
		"charts/one/Chart.yaml": "name: one", "charts/two/Chart.yaml": "name: two",
		"jsonnet/main.jsonnet": "{}", "jsonnet/lib/a.libsonnet": "{}", "settings/values.yaml": "replicas: 1\nimage: web",
		"hollow/kustomization.yaml": "resources: []", "blank/a.yaml": "# nothing yet", "placeholder/.gitkeep": "",
	}, "good")
	for path, want := range map[string][]string{
		"chart":       {"warning chart: has nothing to deploy: it is a Helm chart", "HelmRelease"},
		"linked":      {"warning chart: has nothing to deploy: it is a Helm chart"},
		"charts":      {"warning charts: has nothing to deploy", "charts/one (a Helm chart), charts/two (a Helm chart)", "HelmRelease"},
		"jsonnet":     {"warning jsonnet: has nothing to deploy", "lib/, main.jsonnet", ".yaml"},
		"settings":    {"settings/values.yaml (not a Kubernetes manifest)", "--show-skipped"},
		"hollow":      {"warning hollow: has nothing to deploy: its kustomization yields no object"},
		"blank":       {"warning blank: has nothing to deploy", "a.yaml"},
		"placeholder": {"warning placeholder: has nothing to deploy", ".gitkeep"},
	} {
		result := f.render(nil, "good", path)
		reports(t, result, want...)
		if len(result.Problems) != 1 {
			t.Errorf("%s:\n%s", path, problems(result))
		}
	}
	if result := f.render(nil, "broken", "missing"); len(result.Problems) != 2 {
		t.Errorf("a path that fails has a warning too:\n%s", problems(result))
	}
	reports(t, f.render(files{"print/1": configMap("a")}, "jsonnet"), "has nothing to deploy", "--manifest-generation")
}

func TestPathThatIsDeployedThroughALinkOrAnotherPathIsNotEmpty(t *testing.T) {
	f := newFixture(t)
	f.link("prod/apps", "../apps")
	f.render(files{
		"apps/a.yaml": configMap("a"), "bases/web/kustomization.yaml": "resources: [b.yaml]", "bases/web/b.yaml": configMap("b"),
		"shop/kustomization.yaml": "resources: [../bases/web]",
	})
	yields(t, f.render(nil, "prod"), "a@apps/a.yaml:1")
	yields(t, f.render(nil, "apps", "prod", "apps/a.yaml"), "a@apps/a.yaml:1")
	yields(t, f.render(nil, "shop/kustomization.yaml", "bases"), "b@bases/web/b.yaml:1")
}
