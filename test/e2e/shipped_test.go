package e2e

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/weir-gitops/weir/test/testbed"
)

// inTree is the path of one of the project's own files.
func inTree(t *testing.T, path string) string {
	t.Helper()
	root, err := testbed.Root()
	check(t, err)
	return filepath.Join(root, path)
}

func TestGeneratedFilesAreCurrent(t *testing.T) {
	w := newWorld(t)
	w.run(w.command(t.Context(), inTree(t, "tools/generate.sh"), w.dir)).exits(0)
	for _, file := range []string{"deploy/weir.yaml", "docs/reference/cli.md"} {
		if contentOf(t, filepath.Join(w.dir, file)) != contentOf(t, inTree(t, file)) {
			t.Errorf("%s is out of date; run: make generate", file)
		}
	}
	contains(t, w.kubectl("kustomize", inTree(t, "deploy")), "kind: Deployment")
	contains(t, w.kubectl("kustomize", inTree(t, "deploy/monitoring")), "kind: PrometheusRule", "kind: PodMonitor",
		"grafana_dashboard")
}

func TestAlertsAndTheDashboardUseMetricsThatExist(t *testing.T) {
	w := newWorld(t)
	w.useRegistry("web:1")
	w.commit(with(chartIn("charts/app", "1.0.0", nil), w.app(""), files{"web.yaml": app("web", "web:1", automated)}))
	d := w.withHelm("--automation-interval", "200ms")
	w.pushImages("web:2")
	d.awaitAllStages()
	w.awaitPhase("app", "Succeeded")

	used := contentOf(t, inTree(t, "deploy/monitoring/alerts.yaml")) + contentOf(t, inTree(t, "deploy/monitoring/dashboard.json"))
	selectors := regexp.MustCompile(`\b((?:weir|process|go)_\w+)(?:\{(\w+=\\?"\w+\\?"))?`).FindAllStringSubmatch(used, -1)
	equal(t, "there are some", len(selectors) > 20, true)
	for _, selector := range selectors {
		series := regexp.MustCompile(`(?m)^` + selector[1] + `[ {].*` + strings.ReplaceAll(selector[2], `\`, ""))
		eventually(t, selector[0]+" is served", func() bool { return series.MatchString(d.metrics()) })
	}
}

func TestTheFluxctlLinkTakesFluxctlsCommands(t *testing.T) {
	w := newWorld(t)
	w.useRegistry("web:1")
	w.commit(files{"web.yaml": app("web", "web:1")})
	d := w.start()
	w.env = []string{"FLUX_URL=" + d.URL + "/api/flux"}
	w.fluxctl("list-workloads", "-a").exits(0).says("deployment/web")
	w.fluxctl("lock", "--controller=$NS:deployment/web").exits(0)
	contains(t, w.pulled("web.yaml"), "locked")
	w.fluxctl("sync").exits(0)
}
