package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/weir-gitops/weir/internal/status"
	"github.com/weir-gitops/weir/test/testbed"
)

// replicas measures a hub of 1,100 Kustomizations for eleven clusters, at several numbers of replicas.
// With weir's own cluster that makes twelve, which each of those numbers shares evenly.
func replicas(ctx context.Context, _ options) {
	const apps, spokes = 1100, 11
	for _, count := range []int{1, 2, 4} {
		withRig(ctx, fleet{apps: apps, apart: true}, func(r *rig) {
			remotes := r.startSpokes(spokes)
			h := &sharedHub{fluxDaemon: r.declareApps(remotes), remotes: remotes}
			h.measure(count)
		})
	}
}

// failover kills replicas of a smaller hub, whose apps do not keep both cores busy for long as they start again.
func failover(ctx context.Context, _ options) {
	const apps, spokes, count = 200, 5, 3
	withRig(ctx, fleet{apps: apps, apart: true}, func(r *rig) {
		remotes := r.startSpokes(spokes)
		h := &sharedHub{fluxDaemon: r.declareApps(remotes), remotes: remotes}
		for range 2 {
			h.fill(count)
			h.measureKill("follower", 1)
			h.fill(count)
			h.measureKill("leader", 0)
		}
	})
}

// sharedHub is a daemon of several replicas. The one of its fluxDaemon is told of pushes.
type sharedHub struct {
	*fluxDaemon
	remotes  []*rig
	replicas []*hooked
}

// fill starts replicas until there are so many, and waits until each has a cluster and all is applied.
func (h *sharedHub) fill(count int) {
	for len(h.replicas) < count {
		h.replicas = append(h.replicas, h.launchFlux(h.Weir))
	}
	h.hooked = h.replicas[0]
	h.until(time.Second/2, func() bool {
		all := h.status().Replicas
		return count == 1 || len(all) == count && !slices.ContainsFunc(all, func(r status.Replica) bool { return len(r.Clusters) == 0 })
	})
	h.awaitApplied()
}

func (h *sharedHub) measure(count int) {
	name := fmt.Sprint(count, " replicas: ")
	took := timed(func() { h.fill(count) })
	report(name+"start until all are Ready", "%.1f s", took.Seconds())
	first := h.cpuTimes()

	var commits, statuses sample
	for i := range samples {
		head, took := h.timePushTo(h.remotes[i%len(h.remotes)], i)
		h.awaitReady(head)
		commits, statuses = append(commits, took), append(statuses, timed(func() { h.status() }))
	}
	report(name+"one-line commit", "%s", commits)
	report(name+"the status of all", "%s", statuses)
	afterCommits := h.cpuTimes()
	const span = time.Minute
	time.Sleep(span)
	afterIdle := h.cpuTimes()

	for i, replica := range h.replicas {
		role, apps := h.shareOf(replica)
		report(name+role, "%d apps; peak %d MiB; CPU %.1f s to start, %.2f s a commit, %.1f%% of a core when idle",
			apps, replica.memory.mebibytes(), first[i].Seconds(), (afterCommits[i]-first[i]).Seconds()/samples,
			100*(afterIdle[i]-afterCommits[i]).Seconds()/span.Seconds())
	}
	if count < 4 {
		return
	}
	for range 3 {
		h.fill(count)
		h.measureKill("follower", 1)
		h.measureKill("leader", 0)
	}
}

func (h *sharedHub) cpuTimes() (times []time.Duration) {
	for _, replica := range h.replicas {
		times = append(times, cpuTime(replica.PID()))
	}
	return times
}

func (w *weir) is(replica status.Replica) bool {
	return strings.Contains(replica.Name, "("+w.Address+")")
}

func (h *sharedHub) shareOf(replica *hooked) (role string, apps int) {
	all := h.status().Replicas
	switch i := slices.IndexFunc(all, replica.is); i {
	case -1:
		return "the leader", h.fleet.apps
	case 0:
		return "the leader", all[i].Apps
	default:
		return "a follower", all[i].Apps
	}
}

// measureKill kills the replica at a place in the status, and then commits a change to one app of each cluster.
func (h *sharedHub) measureKill(role string, place int) {
	described := h.status().Replicas[place]
	i := slices.IndexFunc(h.replicas, func(replica *hooked) bool { return replica.is(described) })
	victim := h.replicas[i]
	h.replicas = slices.Delete(h.replicas, i, i+1)
	h.hooked = h.replicas[0]

	h.version++
	files := testbed.Files{}
	var waits []func()
	for app, remote := range h.remotes {
		maps.Copy(files, h.fleet.ownFiles(app, h.version))
		waits = append(waits, remote.imageBecomes(app, func(image string) bool { return strings.HasSuffix(image, fmt.Sprint(":v", h.version)) }))
	}
	began := time.Now()
	victim.Daemon.Stop(syscall.SIGKILL)
	must(h.repo.Commit("A change to each cluster", files))
	h.push()
	for _, live := range waits {
		live()
	}
	h.until(time.Second/4, h.hasAppliedAll)
	synced := time.Since(began)
	h.awaitApplied()
	report(fmt.Sprintf("the %s with %d apps is killed", role, described.Apps),
		"every app is synced, and a commit is live in every cluster, after %.1f s; every status has it after %.1f s",
		synced.Seconds(), time.Since(began).Seconds())
}
