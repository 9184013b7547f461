package main

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/weir-gitops/weir/test/testbed"
)

// manyApps measures one daemon that runs 1,000 Kustomizations of five objects, all from one repo.
func manyApps(ctx context.Context, _ options) {
	const apps, rounds = 1000, 3
	var bare, first sample
	for round := 1; round <= rounds; round++ {
		withRig(ctx, fleet{apps: apps, apart: true}, func(r *rig) { bare = append(bare, timed(r.prepareBareClient())) })
		withRig(ctx, fleet{apps: apps, apart: true}, func(r *rig) {
			r.createNamespaces()
			f := r.declareApps(nil)
			first = append(first, timed(func() { f.start(r.Weir) }))
			if round == rounds {
				report("bare client, 32 applies in flight", "%s", bare)
				report("start until all are Ready", "%s", first)
				report("that / the bare client", "%.2f", first.median().Seconds()/bare.median().Seconds())
				f.measureRunning()
			}
			f.Daemon.Stop(syscall.SIGTERM)
		})
	}
}

func (f *fluxDaemon) measureRunning() {
	report("peak memory so far", "%d MiB", f.memory.mebibytes())
	f.measureCommits()
	f.timePage()
	f.measureSharedBase()
	report("peak memory", "%d MiB", f.memory.mebibytes())
	f.Daemon.Stop(syscall.SIGTERM)
	f.countRequests()
}

// measureCommits takes turns with a daemon that has one app, of the same repo and with no Flux.
func (f *fluxDaemon) measureCommits() {
	r, single := f.rig, f.fleet.apps
	must(r.repo.Commit("One more", r.fleet.ownFiles(single, 0)))
	alone := r.launchHooked(r.Weir, "--git-url", r.url, "--git-path", nameOf(single), "--prune", "--git-poll-interval", "1h")
	alone.awaitSettled()
	defer alone.Daemon.Stop(syscall.SIGTERM)

	var one, many, everyStatus, repairs sample
	for i := range samples {
		_, took := alone.timePush(single)
		one = append(one, took)
		began := time.Now()
		head, took := f.timePush(r.pick(i))
		many = append(many, took)
		f.awaitReady(head)
		everyStatus = append(everyStatus, time.Since(began))
		repairs = append(repairs, r.timeRepair(r.pick(i)))
	}
	report("one-line commit with one app, until it is live", "%s", one)
	report("the same with all the apps", "%s", many)
	report("all the apps / one app", "%.2f", many.median().Seconds()/one.median().Seconds())
	report("until every status has that commit", "%s", everyStatus)
	report("manual edit repaired", "%s", repairs)
}

// measureSharedBase changes the component that every app has, and with it every Deployment.
func (f *fluxDaemon) measureSharedBase() {
	f.version++
	head := must(f.repo.Commit("A change to all", testbed.Files{sharedFile: sharedComponent(f.version)}))
	took := timed(func() {
		f.push()
		f.awaitReady(head)
	})
	report("a change to the base of all, until all are Ready", "%.1f s", took.Seconds())
}

// countRequests goes through the proxy, which is kept out of the timings.
func (f *fluxDaemon) countRequests() {
	proxy := f.proxy()
	took := timed(func() { f.start(proxy.Access) })
	report("restart with no change", "%.1f s, %d writes or dry runs", took.Seconds(), takeWrites(proxy))

	head, _ := f.timePush(0)
	before := len(proxy.Take())
	f.awaitReady(head)
	after := proxy.Take()
	statuses := slices.DeleteFunc(slices.Clone(after), func(r testbed.Request) bool {
		return !strings.Contains(r.URL.Path, "/kustomizations/") || !strings.HasSuffix(r.URL.Path, "/status")
	})
	report("requests for a one-line commit", "%d until it is live, then %d status writes and %d others",
		before, len(statuses), len(after)-len(statuses))

	const span = time.Minute + time.Second
	proxy.TakeAll()
	used := cpuTime(f.PID())
	time.Sleep(span)
	used = cpuTime(f.PID()) - used
	report("idle, with Leases, watches and a fetch", "%.2f requests a second, %.1f%% of a core, %d watches",
		float64(len(proxy.TakeAll()))/span.Seconds(), 100*used.Seconds()/span.Seconds(), proxy.Watching(""))
}

// hub measures a daemon whose 200 Kustomizations are for five other API servers.
func hub(ctx context.Context, _ options) {
	const apps, spokes = 200, 5
	withRig(ctx, fleet{apps: apps, apart: true}, func(r *rig) {
		remotes := r.startSpokes(spokes)
		f := r.declareApps(remotes)
		report("start until all are Ready", "%.1f s", timed(func() { f.start(r.Weir) }).Seconds())

		measure := func(name string, first int) {
			var commits, repairs sample
			for i := range samples {
				app := first + i*spokes
				_, took := f.timePushTo(remotes[app%spokes], app)
				commits = append(commits, took)
				repairs = append(repairs, remotes[app%spokes].timeRepair(app))
				time.Sleep(time.Second) // The status writes of one commit would count towards the next.
			}
			report("one-line commit"+name, "%s", commits)
			report("manual edit repaired"+name, "%s", repairs)
		}
		measure("", 0)
		remotes[0].KillAPIServer()
		files := testbed.Files{}
		for app := 0; app < apps; app += spokes {
			maps.Copy(files, r.fleet.ownFiles(app, -1))
		}
		must(r.repo.Commit("A change that cannot be applied", files))
		measure(", with one server down", 1)
		report("peak memory", "%d MiB", f.memory.mebibytes())
	})
}

// startSpokes gives more clusters, each with the fleet's namespaces.
func (r *rig) startSpokes(count int) (remotes []*rig) {
	for i := range count {
		remote := &rig{
			ctx: r.ctx, fleet: r.fleet,
			Cluster: must(testbed.StartCluster(r.ctx, filepath.Join(r.dir, fmt.Sprint("spoke-", i)))),
		}
		r.closers, remotes = append(r.closers, remote.Stop), append(remotes, remote)
		remote.createNamespaces()
	}
	return remotes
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
