package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"time"

	apps "k8s.io/api/apps/v1"
	core "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/weir-gitops/weir/internal/controller"
	"github.com/weir-gitops/weir/internal/server/api"
	"github.com/weir-gitops/weir/internal/status"
	"github.com/weir-gitops/weir/test/testbed"
)

const samples = 21

func plainDaemon(ctx context.Context, o options) {
	withRig(ctx, fleet{apps: o.apps}, func(r *rig) {
		measureDaemon(r)
		if o.against != "" {
			compareRestarts(r, o.against)
		}
	})
}

// compareRestarts starts two builds in turns, on a cluster that has nothing to change.
func compareRestarts(r *rig, other string) {
	programs := []string{other, r.program}
	times := make([]sample, len(programs))
	for range 3 {
		for i, program := range programs {
			r.program = program
			var w *weir
			times[i] = append(times[i], timed(func() { w = r.start(r.Weir) }))
			w.Daemon.Stop(syscall.SIGTERM)
		}
	}
	report("restart of the other build, in turns", "%s", times[0])
	report("restart of this build", "%s", times[1])
}

func kustomizeDaemon(ctx context.Context, o options) {
	withRig(ctx, fleet{apps: o.apps, kustomize: true}, measureDaemon)
}

func measureDaemon(r *rig) {
	var w *weir
	report("start until all is applied and watched", "%.1f s", timed(func() { w = r.start(r.Weir) }).Seconds())
	var commits, repairs, idle sample
	for i := range samples {
		commits = append(commits, w.timeCommit(r.pick(i)))
	}
	for i := range samples {
		repairs = append(repairs, w.timeRepair(r.pick(i)))
		w.awaitSettled()
	}
	for range samples {
		idle = append(idle, timed(func() { w.sync() }))
	}
	report("one-line commit, from being told until it is live", "%s", commits)
	report("manual edit repaired", "%s", repairs)
	report("sync with no change", "%s", idle)
	report("peak memory", "%d MiB", w.memory.mebibytes())
	report("resident now: the program's file, and the rest", "%d and %d MiB", w.mebibytes("RssFile"),
		w.mebibytes("RssAnon"))
	w.timePage()
	w.Daemon.Stop(syscall.SIGTERM)
	countRequests(r)
}

// timePage times what the web page asks for every few seconds, and a notifier too computes.
func (w *weir) timePage() {
	for _, route := range []string{"status?brief=true", "objects", "objects?q=deployment+app-001"} {
		var times sample
		for range samples {
			times = append(times,
				timed(func() { must(api.Call[json.RawMessage](w.ctx, w.client, http.MethodGet, route, struct{}{})) }))
		}
		report("GET "+route, "%s", times)
	}
}

// pick spreads the samples over the fleet.
func (r *rig) pick(i int) int { return i * 59 % r.fleet.apps }

// countRequests goes through the proxy, which is kept out of the timings.
func countRequests(r *rig) {
	proxy := r.proxy()
	var w *weir
	took := timed(func() { w = r.start(proxy.Access) })
	report("restart with no change", "%.1f s, %d writes or dry runs, peak %d MiB", took.Seconds(), takeWrites(proxy),
		w.memory.mebibytes())
	w.sync()
	report("requests for a sync with no change", "%d", len(proxy.Take()))
	r.bump(1)
	w.sync()
	report("requests for a one-line commit", "%d", len(proxy.Take()))
	w.Daemon.Stop(syscall.SIGTERM)
}

// takeWrites takes the proxy's requests, and counts the writes and dry runs among them.
func takeWrites(proxy *testbed.Proxy) int {
	return len(slices.DeleteFunc(proxy.Take(), func(r testbed.Request) bool { return !r.Writes() }))
}

// imageBecomes returns a wait for a watch of the benchmark's own to show an app's image.
func (r *rig) imageBecomes(app int, wanted func(image string) bool) func() {
	deployments := r.Client.AppsV1().Deployments(namespaceOf(app))
	version := must(deployments.Get(r.ctx, nameOf(app), metav1.GetOptions{})).ResourceVersion
	watch := must(deployments.Watch(r.ctx, metav1.ListOptions{
		FieldSelector: "metadata.name=" + nameOf(app), ResourceVersion: version,
	}))
	return func() {
		defer watch.Stop()
		for event := range watch.ResultChan() {
			if d, ok := event.Object.(*apps.Deployment); !ok {
				check(fmt.Errorf("the watch failed: %v", event.Object))
			} else if wanted(d.Spec.Template.Spec.Containers[0].Image) {
				return
			}
		}
		check(errors.New("the watch ended early"))
	}
}

func (w *weir) timeCommit(app int) time.Duration {
	w.bump(app)
	live := w.imageBecomes(app, func(image string) bool { return strings.HasSuffix(image, fmt.Sprint(":v", w.version)) })
	done := make(chan error, 1)
	took := timed(func() {
		go func() {
			_, err := w.client.Sync(w.ctx, controller.SyncRequest{}, func(status.Event) {})
			done <- err
		}()
		live()
	})
	check(<-done)
	return took
}

// timeRepair counts from before the edit is sent.
func (r *rig) timeRepair(app int) time.Duration {
	repaired := r.imageBecomes(app, func(image string) bool { return image != "edited" })
	const edit = `{"spec":{"template":{"spec":{"containers":[{"name":"app","image":"edited"}]}}}}`
	return timed(func() {
		must(r.Client.AppsV1().Deployments(namespaceOf(app)).Patch(r.ctx, nameOf(app), types.StrategicMergePatchType,
			[]byte(edit), metav1.PatchOptions{FieldManager: "kubectl-edit"}))
		repaired()
	})
}

// neighbours restarts the daemon before and after others fill the cluster, with a kind that it manages.
func neighbours(ctx context.Context, o options) {
	withRig(ctx, fleet{apps: o.apps}, func(r *rig) {
		r.weirApply(r.Weir)
		measure := func(name string) {
			w := r.start(r.Weir)
			w.timeCommit(0)
			report(name, "%d MiB", w.memory.mebibytes())
			w.Daemon.Stop(syscall.SIGTERM)
		}
		measure("peak memory, alone")
		for i := range 200 {
			must(r.Client.CoreV1().ConfigMaps(namespaceOf(i)).Create(ctx, &core.ConfigMap{
				ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("theirs-", i)},
				Data:       map[string]string{"blob": strings.Repeat("x", 1_000_000)},
			}, metav1.CreateOptions{}))
		}
		measure("beside 200 MB of others' ConfigMaps")
	})
}
