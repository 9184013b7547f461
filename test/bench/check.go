package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/weir-gitops/weir/test/testbed"
)

// checkedApp is a Kustomization with one release, whose chart has a version of its own.
func checkedApp(app int, registry string, version int) testbed.Files {
	head := func(apiVersion, kind string) string {
		return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: %s, namespace: %s}\nspec:\n  interval: 1h\n",
			apiVersion, kind, nameOf(app), namespaceOf(app))
	}
	dir := "apps/" + nameOf(app)
	return testbed.Files{
		"cluster/" + nameOf(app) + ".yaml": head("kustomize.toolkit.fluxcd.io/v1", "Kustomization") +
			"  path: " + dir + "\n  prune: true\n  sourceRef: {kind: GitRepository, name: flux-system, namespace: flux-system}\n",
		dir + "/chart.yaml": head("source.toolkit.fluxcd.io/v1", "OCIRepository") +
			fmt.Sprintf("  url: oci://%s/app\n  ref: {tag: 1.0.%d}\n", registry, app),
		dir + "/release.yaml": head("helm.toolkit.fluxcd.io/v2", "HelmRelease") +
			fmt.Sprintf("  chartRef: {kind: OCIRepository, name: %s}\n  values: {tag: v%d}\n", nameOf(app), version),
	}
}

// pullRequestCheck times weir check on a one-line change to a repo of 100 releases, in turns with helm template.
func pullRequestCheck(ctx context.Context, o options) {
	const templates = 10
	r := &rig{ctx: ctx, dir: must(os.MkdirTemp("", "weir-bench-"))}
	defer func() { _ = os.RemoveAll(r.dir) }()
	r.program, r.repo = r.install("weir"), must(testbed.NewRepo(r.dir))
	registry := testbed.StartMemoryRegistry()
	defer registry.Close()
	helm, cache := filepath.Join(must(testbed.Root()), ".tools", "bin", "helm"), filepath.Join(r.dir, "cache")
	run := func(program string, args ...string) string {
		command := exec.CommandContext(ctx, program, args...)
		command.Dir = r.repo.Work
		command.Env = append(os.Environ(), "HOME="+r.dir, "XDG_CACHE_HOME="+cache, "KUBECONFIG="+os.DevNull)
		out, err := command.CombinedOutput()
		if err != nil {
			check(fmt.Errorf("%s: %w: %s", filepath.Base(program), err, out))
		}
		return string(out)
	}
	archive := func(app int) string { return filepath.Join(r.dir, fmt.Sprintf("app-1.0.%d.tgz", app)) }

	check(chartFiles().Write(r.dir))
	for app := range releases {
		run(helm, "package", filepath.Join(r.dir, "chart"), "--version", fmt.Sprint("1.0.", app), "--destination", r.dir)
		run(helm, "push", "--plain-http", archive(app), "oci://"+registry.Host)
		check(checkedApp(app, registry.Host, 0).Write(r.repo.Work))
	}
	must(r.repo.Commit("The releases", nil))
	checkArgs := []string{"check", "--strict", "--flux-v2", "cluster"}
	report("all 100 releases, with no chart cached", "%.3f s", timed(func() { run(r.program, checkArgs...) }).Seconds())

	registry.Close() // A chart that is not cached then fails the strict check.
	var program, all, changed sample
	for round := range o.rounds {
		check(checkedApp(0, registry.Host, round+1).Write(r.repo.Work))
		program = append(program, timed(func() {
			for app := range templates {
				run(helm, "template", nameOf(app), archive(app), "--set", "tag=v0")
			}
		}))
		all = append(all, timed(func() { run(r.program, checkArgs...) }))
		changed = append(changed, timed(func() {
			out := run(r.program, append(checkArgs, "--base", "main")...)
			if !strings.Contains(out, "2 to change") {
				check(fmt.Errorf("the check does not show the release and its Deployment as changed: %s", out))
			}
		}))
	}
	report("all 100 releases, with charts cached", "%s", all)
	report("a one-line change, with charts cached", "%s", changed)
	report("helm template, 10 times", "%s", program)
}
