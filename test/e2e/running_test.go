package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/weir-gitops/weir/internal/controller"
	"github.com/weir-gitops/weir/internal/server/api"
	"github.com/weir-gitops/weir/internal/status"
	"github.com/weir-gitops/weir/test/testbed"
)

// running is a daemon of a world.
type running struct {
	*testbed.Daemon
	w      *world
	args   []string
	client *api.Client
}

var daemons atomic.Int32

// launch starts a daemon that prunes, and fetches only when it is told to.
func (w *world) launch(address string, args ...string) *running {
	w.t.Helper()
	log := filepath.Join(w.dir, fmt.Sprint("daemon-", daemons.Add(1), ".log"))
	all := append([]string{"--git-url", w.url, "--prune", "--git-poll-interval", "1h"}, w.expandAll(args)...)
	d, err := testbed.StartDaemon(w.t.Context(), "weir", address, log, w.environment(), all...)
	check(w.t, err)
	return w.watch(d, args)
}

// watch stops a daemon when the test ends, and fails the test if its log has a panic or a data race.
func (w *world) watch(d *testbed.Daemon, args []string) *running {
	w.t.Helper()
	w.t.Cleanup(func() {
		d.Signal(syscall.SIGCONT)
		d.Stop(syscall.SIGTERM) // so that no git outlives it, and writes to a directory that is being removed
		if log := d.Log(); w.t.Failed() || strings.Contains(log, "DATA RACE") || strings.Contains(log, "panic") {
			w.t.Errorf("the daemon's log ends:\n%s", log[max(len(log)-8000, 0):])
		}
	})
	client, err := api.NewClient(d.URL)
	check(w.t, err)
	return &running{Daemon: d, w: w, args: args, client: client}
}

// start launches a daemon and waits for its first pass, and for its watches.
func (w *world) start(args ...string) *running {
	w.t.Helper()
	return w.launch("", args...).awaitPass()
}

func (d *running) awaitPass() *running {
	d.w.t.Helper()
	d.await("it has made a pass", func(s status.Source) bool { return s.Leading && s.Synced.Commit != "" && len(s.Running) == 0 })
	return d
}

// restart ends the daemon with a signal, and starts it again as a pod would be.
func (d *running) restart(signal syscall.Signal) *running {
	d.w.t.Helper()
	d.Stop(signal)
	return d.w.launch(d.Address, d.args...)
}

func (d *running) weir(args ...string) ran {
	d.w.t.Helper()
	return d.w.weir(append(args, "--url", d.URL)...)
}

func (d *running) status() status.Source {
	d.w.t.Helper()
	s, err := d.client.Status(d.w.t.Context())
	check(d.w.t, err)
	return s
}

func (d *running) await(what string, holds func(status.Source) bool) (s status.Source) {
	d.w.t.Helper()
	defer func() {
		if d.w.t.Failed() {
			text, _ := json.Marshal(s)
			d.w.t.Logf("last status: %s", text)
		}
	}()
	eventually(d.w.t, what, func() bool {
		s = d.status()
		return holds(s)
	})
	return s
}

func (d *running) awaitApplied(commit string) {
	d.w.t.Helper()
	d.await(commit+" is applied", func(s status.Source) bool { return s.Applied.Commit == commit })
}

func (d *running) awaitProblem(text string) {
	d.w.t.Helper()
	d.await("a problem says "+text, func(s status.Source) bool { return strings.Contains(fmt.Sprint(s.Problems), text) })
}

// awaitOutput repeats a command until it prints a text.
func (d *running) awaitOutput(text string, args ...string) {
	d.w.t.Helper()
	eventuallyHas(d.w.t, "weir "+strings.Join(args, " "), text, func() string { return d.weir(args...).stdout })
}

func (d *running) awaitHistory(text string) {
	d.w.t.Helper()
	d.awaitOutput(text, "history")
}

func (d *running) awaitLog(text string) {
	d.w.t.Helper()
	eventually(d.w.t, "the log has "+text, func() bool { return strings.Contains(d.Log(), text) })
}

func (d *running) trySync() status.Sync {
	d.w.t.Helper()
	report, err := d.client.Sync(d.w.t.Context(), controller.SyncRequest{}, func(status.Event) {})
	check(d.w.t, err)
	return report
}

// sync must succeed.
func (d *running) sync() status.Sync {
	d.w.t.Helper()
	report := d.trySync()
	if report.Failed() {
		d.w.t.Fatalf("the sync failed: %+v", report.Problems)
	}
	return report
}

func (d *running) push(changes files) status.Sync {
	d.w.t.Helper()
	d.w.commit(changes)
	return d.sync()
}

func (d *running) metrics() string {
	d.w.t.Helper()
	response, err := http.Get(d.URL + "/metrics")
	check(d.w.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	check(d.w.t, err)
	return string(body)
}
