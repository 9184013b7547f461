package main

import (
	"context"
	"fmt"
	"syscall"
	"time"

	"github.com/weir-gitops/weir/internal/controller"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
	"github.com/weir-gitops/weir/test/testbed"
)

// faults times what the end-to-end tests only show to work.
func faults(ctx context.Context, o options) {
	withRig(ctx, fleet{apps: o.apps}, func(r *rig) {
		proxy := r.proxy()
		proxy.Set(testbed.Latency(150 * time.Millisecond))
		report("first sync across 150 ms of latency", "%.1f s", timed(func() { r.weirApply(proxy.Access) }).Seconds())
		proxy.Set(nil)

		w := r.start(proxy.Access)
		w.timeBadCommit()
		proxy.SilenceWatches(true)
		var repairs sample
		for i := range 3 { // each edit but the first comes just as a watch has begun, which is the worst case
			repairs = append(repairs, w.timeRepair(i))
		}
		report("manual edit repaired with every watch silenced", "%s", repairs)
		proxy.SilenceWatches(false)

		standby := r.launch(proxy.Access)
		r.until(100*time.Millisecond, func() bool { return standby.status().Leader != "" })
		killed := time.Now()
		w.Daemon.Stop(syscall.SIGKILL)
		r.until(20*time.Millisecond, func() bool { return standby.status().Leading })
		leads := time.Since(killed)
		standby.awaitSettled()
		report("standby, after the leader is killed", "leads in %.1f s, has synced in %.1f s", leads.Seconds(),
			time.Since(killed).Seconds())
	})
}

func (w *weir) timeBadCommit() {
	must(w.repo.Commit("Two mistakes", testbed.Files{"twin.yaml": appManifests(0, -1), "broken.yaml": "kind: [broken"}))
	var result status.Sync
	took := timed(func() { result = must(w.client.Sync(w.ctx, controller.SyncRequest{}, func(status.Event) {})) })
	if n := object.Errors(result.Problems); n != 2 {
		check(fmt.Errorf("a duplicate and a broken file gave %d errors", n))
	}
	report("a duplicate and a broken file are named", "%.3f s", took.Seconds())
	must(w.repo.Commit("Undo them", testbed.Files{"twin.yaml": testbed.Deleted, "broken.yaml": testbed.Deleted}))
	w.sync()
}
