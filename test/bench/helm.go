package main

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-gitops/weir/internal/status"
	"github.com/weir-gitops/weir/test/testbed"
)

const releases, helmRounds = 100, 3

// chartFiles make the four objects of an app.
func chartFiles() testbed.Files {
	return testbed.Files{
		"chart/Chart.yaml":  "apiVersion: v2\nname: app\nversion: 1.0.0\n",
		"chart/values.yaml": "tag: v0\n",
		"chart/templates/app.yaml": strings.NewReplacer(nameOf(0), "{{ .Release.Name }}", namespaceOf(0),
			"{{ .Release.Namespace }}", ":v0", ":{{ .Values.tag }}").Replace(appManifests(0, 0)),
	}
}

func (r *rig) helmRelease(app, version int) testbed.Files {
	return testbed.Files{fileOf(app): fmt.Sprintf(`apiVersion: helm.fluxcd.io/v1
kind: HelmRelease
metadata: {name: %s, namespace: %s}
spec:
  releaseName: %[1]s
  chart: {git: %[3]q, ref: main, path: chart}
  values: {tag: v%d}
`, nameOf(app), namespaceOf(app), r.url, version)}
}

// withChart runs work on a rig that has the chart in git, and its namespaces in the cluster.
func withChart(ctx context.Context, work func(*rig)) {
	withRig(ctx, fleet{}, func(r *rig) {
		r.kubectlApply()
		must(r.repo.Commit("The chart", chartFiles()))
		work(r)
	})
}

func helmReleases(ctx context.Context, _ options) {
	var program, daemon sample
	var peaks []int
	for round := range helmRounds {
		withChart(ctx, func(r *rig) { program = append(program, r.helmInstall(releases)) })
		withChart(ctx, func(r *rig) {
			w, took := r.installReleases(r.Weir)
			daemon = append(daemon, took)
			peaks = append(peaks, w.memory.mebibytes())
			if round == helmRounds-1 {
				report("helm install in a loop, 100 releases", "%s", program)
				report("weir, from its start", "%s", daemon)
				report("peak memory", "%d to %d MiB, of which %d are the program's own pages", slices.Min(peaks),
					slices.Max(peaks), w.mebibytes("RssFile"))
				w.measureUpgrade(r.helmRelease, func() bool { return !slices.ContainsFunc(w.status().HelmReleases, unreleased) })
			}
		})
	}
	withChart(ctx, func(r *rig) {
		r.measureIdle(func(access testbed.Access) *weir {
			w, _ := r.installReleases(access)
			return w
		})
	})
}

// helmInstall times the helm command, run once for each release on the chart's directory.
func (r *rig) helmInstall(count int) time.Duration {
	return timed(func() {
		for app := range count {
			r.command(r.Weir, filepath.Join(r.Tools, "helm"), "install", nameOf(app),
				filepath.Join(r.repo.Work, "chart"), "--namespace", namespaceOf(app), "--set", "tag=v0")
		}
	})
}

func (r *rig) installReleases(access testbed.Access) (w *weir, took time.Duration) {
	files := testbed.Files{}
	for app := range releases {
		maps.Copy(files, r.helmRelease(app, 0))
	}
	must(r.repo.Commit("The releases", files))
	took = timed(func() {
		w = r.launch(access, "--helm")
		r.until(100*time.Millisecond, func() bool {
			all := w.status().HelmReleases
			return len(all) == releases && !slices.ContainsFunc(all, unreleased)
		})
	})
	return w, took
}

func unreleased(r status.HelmRelease) bool { return r.Phase != "Succeeded" }

// measureUpgrade times a commit to one release's values, until its Deployment has the new image.
func (w *weir) measureUpgrade(release func(app, version int) testbed.Files, released func() bool) {
	var times sample
	for app := range samples {
		must(w.repo.Commit("A new image", release(app, 1)))
		times = append(times, timed(func() {
			w.sync()
			w.until(5*time.Millisecond, func() bool {
				live := must(w.Client.AppsV1().Deployments(namespaceOf(app)).Get(w.ctx, nameOf(app), metav1.GetOptions{}))
				return strings.HasSuffix(live.Spec.Template.Spec.Containers[0].Image, ":v1")
			})
		}))
		w.until(20*time.Millisecond, released)
	}
	report("one-line commit to a release's values", "%s", times)
}

// measureIdle counts the requests of a daemon that has installed all its releases.
func (r *rig) measureIdle(install func(testbed.Access) *weir) {
	proxy := r.proxy()
	w := install(proxy.Access)
	time.Sleep(10 * time.Second) // Events are written after the fact
	var reads, writes, others atomic.Int32
	proxy.Set(func(out http.ResponseWriter, request *http.Request, next http.Handler) {
		if seen := testbed.Describe(request); seen.Writes() {
			writes.Add(1)
		} else if !seen.IsWatch() && !seen.IsLease() {
			reads.Add(1)
		} else {
			others.Add(1)
		}
		next.ServeHTTP(out, request)
	})
	time.Sleep(time.Minute)
	report("an idle minute", "%d writes, %d reads, %d for watches and Leases; %d MiB resident",
		writes.Load(), reads.Load(), others.Load(), w.mebibytes("VmRSS"))
}
