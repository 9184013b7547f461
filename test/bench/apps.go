package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/test/testbed"
)

// manyApps measures one process that runs many apps of five objects, all from one repo.
func manyApps(ctx context.Context, _ options) {
	for _, apps := range []int{10, 1000} {
		withRig(ctx, fleet{}, func(r *rig) {
			fmt.Printf("  %d apps\n", apps)
			measureApps(r, apps)
		})
	}
}

// ownFiles are those of an app that is synced on its own: the usual four objects, and a Secret.
func ownFiles(app, version int) testbed.Files {
	secret := fmt.Sprintf("apiVersion: v1\nkind: Secret\nmetadata: {name: %s, namespace: %s}\nstringData: {key: value}\n",
		nameOf(app), namespaceOf(app))
	return testbed.Files{nameOf(app) + "/app.yaml": appManifests(app, version), nameOf(app) + "/secret.yaml": secret}
}

func measureApps(r *rig, apps int) {
	r.install("manyapps")
	r.kubectlApply() // So far the repo has only the namespaces.
	files := testbed.Files{}
	for app := range apps {
		maps.Copy(files, ownFiles(app, 0))
	}
	head := must(r.repo.Commit("The apps", files))

	var m *manyDaemon
	took := timed(func() { m = r.startMany(r.Weir, apps, head) })
	report("start until all are applied and watched", "%.1f s", took.Seconds())
	var commits, everyApp, repairs sample
	for i := range samples {
		app := i * 59 % apps
		head = must(r.repo.Commit("A new image", ownFiles(app, i+1)))
		live := r.imageBecomes(app, func(image string) bool { return strings.HasSuffix(image, fmt.Sprint(":v", i+1)) })
		began := time.Now()
		m.call(http.MethodPost, "/fetch")
		live()
		commits = append(commits, time.Since(began))
		m.await(apps, head)
		everyApp = append(everyApp, time.Since(began))
		repairs = append(repairs, r.timeRepair(app))
	}
	report("one-line commit, from being told until it is live", "%s", commits)
	report("until every app has that commit", "%s", everyApp)
	report("manual edit repaired", "%s", repairs)
	report("peak memory", "%d MiB", m.memory.mebibytes())
	m.Stop(syscall.SIGTERM)

	proxy := r.proxy()
	took = timed(func() { m = r.startMany(proxy.Access, apps, head) })
	writes := slices.DeleteFunc(proxy.Take(), func(r testbed.Request) bool { return !r.Writes() })
	report("restart with no change", "%.1f s, %d writes or dry runs", took.Seconds(), len(writes))
	head = must(r.repo.Commit("A new image", ownFiles(0, samples+1)))
	m.call(http.MethodPost, "/fetch")
	m.await(apps, head)
	report("requests for a one-line commit", "%d", len(proxy.Take()))
	m.measureIdle(proxy)
}

// measureIdle lasts for one poll of git.
func (m *manyDaemon) measureIdle(proxy *testbed.Proxy) {
	const span = time.Minute + time.Second
	proxy.TakeAll()
	before := cpuTime(m.PID())
	time.Sleep(span)
	used := cpuTime(m.PID()) - before
	report("idle, with Leases, watches and a poll", "%.2f requests a second, %.1f%% of a core",
		float64(len(proxy.TakeAll()))/span.Seconds(), 100*used.Seconds()/span.Seconds())
	leases := must(m.rig.Client.CoordinationV1().Leases("").List(m.rig.ctx, metav1.ListOptions{
		LabelSelector: object.StateLabel,
	}))
	_, goroutines := m.counts("")
	report("watches, Leases and goroutines", "%d, %d and %d", proxy.Watching(""), len(leases.Items), goroutines)
}

// cpuTime is that of a process and of the children that it has waited for.
func cpuTime(pid int) time.Duration {
	const tick, firstTime = 10 * time.Millisecond, 11
	stat := must(os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)))
	afterName := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	ticks := 0
	for _, field := range afterName[firstTime : firstTime+4] {
		ticks += must(strconv.Atoi(field))
	}
	return time.Duration(ticks) * tick
}

type manyDaemon struct {
	*testbed.Process
	rig     *rig
	address string
	memory  *peakMemory
}

// startMany starts the daemon of package manyapps, and waits until every app has applied a commit.
func (r *rig) startMany(access testbed.Access, apps int, commit string) *manyDaemon {
	m := &manyDaemon{rig: r, address: must(testbed.FreeAddress())}
	command := exec.Command(filepath.Join(r.dir, "manyapps"), m.address, r.url, fmt.Sprint(apps))
	command.Env = append(os.Environ(), r.env(access)...)
	m.Process = must(testbed.Start(command, filepath.Join(r.dir, fmt.Sprint("manyapps-", len(r.closers), ".log"))))
	r.closers = append(r.closers, func() { m.Stop(syscall.SIGKILL) })
	m.memory = samplePeakMemory(m.PID())
	check(m.Await(r.ctx, func() bool { return m.call(http.MethodGet, "/counts") != "" }))
	r.until(time.Second/2, func() bool { return m.applied(commit) == apps })
	return m
}

func (m *manyDaemon) await(apps int, commit string) {
	m.rig.until(100*time.Millisecond, func() bool { return m.applied(commit) == apps })
}

func (m *manyDaemon) applied(commit string) int {
	applied, _ := m.counts(commit)
	return applied
}

func (m *manyDaemon) counts(commit string) (applied, goroutines int) {
	var troubled int
	must(fmt.Sscan(m.call(http.MethodGet, "/counts?commit="+commit), &applied, &troubled, &goroutines))
	if troubled > 0 {
		log := m.Log()
		check(fmt.Errorf("%d apps have a problem:\n%s", troubled, log[max(len(log)-2000, 0):]))
	}
	return applied, goroutines
}

// call gives "" if there is no answer.
func (m *manyDaemon) call(method, path string) string {
	response, err := http.DefaultClient.Do(must(http.NewRequestWithContext(m.rig.ctx, method, "http://"+m.address+path, nil)))
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	return string(must(io.ReadAll(response.Body)))
}
