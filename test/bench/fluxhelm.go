package main

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
	"github.com/weir-gitops/weir/test/testbed"
)

const fluxReleases = 500

// fluxRelease does not wait for its Deployment, and nor does helm install.
func fluxRelease(app, version int) testbed.Files {
	return testbed.Files{"releases/" + nameOf(app) + ".yaml": fmt.Sprintf(`apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: %s, namespace: %s}
spec:
  interval: 10m
  chartRef: {kind: OCIRepository, name: chart, namespace: %s}
  install: {disableWait: true}
  upgrade: {disableWait: true}
  values: {tag: v%d}
`, nameOf(app), namespaceOf(app), fluxNamespace, version)}
}

// manyReleases measures one daemon that runs 500 HelmReleases of Flux v2, all of one chart in a registry.
func manyReleases(ctx context.Context, _ options) {
	var program time.Duration
	withChart(ctx, func(r *rig) { program = r.helmInstall(fluxReleases) })
	report("helm install in a loop, 500 releases", "%.1f s", program.Seconds())

	var daemon sample
	var peaks []int
	for round := range helmRounds {
		withChart(ctx, func(r *rig) {
			r.declareReleases()
			var w *weir
			daemon = append(daemon, timed(func() { w = r.runReleases(r.Weir) }))
			peaks = append(peaks, w.memory.mebibytes())
			if round == helmRounds-1 {
				report("weir, from its start", "%s", daemon)
				report("the loop / weir", "%.1f", program.Seconds()/daemon.median().Seconds())
				report("peak memory", "%d to %d MiB", slices.Min(peaks), slices.Max(peaks))
				w.measureUpgrade(fluxRelease, func() bool { return allReleased(w.status()) })
			}
		})
	}
	withChart(ctx, func(r *rig) {
		r.declareReleases()
		r.measureIdle(r.runReleases)
	})
}

// declareReleases pushes the chart, and has one Kustomization apply the HelmReleases. It starts no daemon.
func (r *rig) declareReleases() {
	registry := testbed.StartMemoryRegistry()
	r.closers = append(r.closers, registry.Close)
	helm := filepath.Join(r.Tools, "helm")
	r.command(r.Weir, helm, "package", filepath.Join(r.repo.Work, "chart"), "--destination", r.dir)
	r.command(r.Weir, helm, "push", "--plain-http", filepath.Join(r.dir, "app-1.0.0.tgz"), "oci://"+registry.Host)
	for app := range fluxReleases {
		check(fluxRelease(app, 0).Write(r.repo.Work))
	}
	must(r.repo.Commit("The releases", nil))

	d := r.declareRepo()
	check(d.declare(toolkit.OCIRepository, "chart", object.Fields{
		"url": "oci://" + registry.Host + "/app", "ref": object.Fields{"tag": "1.0.0"}, "interval": "1m", "insecure": true,
	}))
	check(d.declare(toolkit.Kustomization, "releases", appSpec("releases")))
}

func (r *rig) runReleases(access testbed.Access) *weir {
	w := r.launchWith(access, "--flux-v2", "--storage-addr", must(testbed.FreeAddress()))
	r.until(250*time.Millisecond, func() bool { return allReleased(w.status()) })
	return w
}

func allReleased(s status.Source) bool {
	unready := func(r status.Resource) bool { return !r.IsReady() }
	return len(s.Releases) == fluxReleases && !slices.ContainsFunc(s.Releases, unready)
}
