package e2e

import (
	"fmt"
	"testing"
)

func TestFilesThatANewKustomizationDoesNotListAreHeld(t *testing.T) {
	w := newWorld(t)
	all := files{}
	for _, name := range []string{"a", "b", "c", "d"} {
		all["app/"+name+".yaml"] = configMap(name, "1")
	}
	w.push(all)
	report := w.push(files{"app/kustomization.yaml": "resources: [a.yaml, b.yaml]"})
	equal(t, "holds", holds(report.Outstanding), "configmap/c render-failed, configmap/d render-failed")
	contains(t, fmt.Sprint(report.Held), "app/c.yaml is still there, but the kustomization in app does not list it")

	report = w.push(files{"app/kustomization.yaml": "resources: [a.yaml]", "app/c.yaml": deleted})
	equal(t, "holds once an entry and a file have gone", holds(report.Outstanding), "configmap/d render-failed")
	w.absent("configmap/b", "configmap/c")
	w.exist("configmap/a", "configmap/d")
}

func TestGeneratorThatFailsInAPipeOrFallsSilentDeletesNothing(t *testing.T) {
	w := newWorld(t)
	const flag = "--manifest-generation"
	w.push(files{
		".flux.yaml": generators("command: echo Prepared", "command: cat one", "command: cat two | cat"),
		"one":        configMap("a", "1") + configMap("b", "1"), "two": configMap("c", "1"),
	}, flag)
	w.commit(files{"two": deleted})
	w.try(flag).exits(1).says(".flux.yaml:6", "a pipe that failed")

	report := w.push(files{"two": "# nothing"}, flag)
	equal(t, "holds", holds(report.Outstanding), "configmap/c render-failed")
	contains(t, fmt.Sprint(report.Held), "the generator at .flux.yaml:6 now prints no object")
	w.settled(flag)

	d := w.start(flag)
	equal(t, "holds of a daemon", holds(d.push(files{"one": configMap("a", "1")}).Outstanding), "configmap/c render-failed")
	w.absent("configmap/b")
	w.exist("configmap/c")
	d.push(files{".flux.yaml": generators("command: echo Prepared", "command: cat one")})
	w.absent("configmap/c")
}

func TestPathThatHoldsOnlyAChartIsWarnedOfEverywhere(t *testing.T) {
	w := newWorld(t)
	w.commit(files{"web/Chart.yaml": "apiVersion: v2\nname: web\nversion: 1.0.0", "web/templates/a.yaml": configMap("a", "1")})
	warning := []string{"has nothing to deploy: it is a Helm chart", "commit a HelmRelease"}
	w.weir("render", "web").exits(0).says(warning...)
	w.weir("diff", "web").exits(0).says(warning...)
	w.try("--git-path", "web").exits(0).says(warning...)
	w.start("--git-path", "web").weir("status").exits(0).says(warning...)
}
