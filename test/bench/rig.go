package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/weir-gitops/weir/internal/controller"
	"github.com/weir-gitops/weir/internal/server/api"
	"github.com/weir-gitops/weir/internal/status"
	"github.com/weir-gitops/weir/test/testbed"
)

// rig is a fresh cluster with no controllers, and a fleet served over HTTP.
type rig struct {
	*testbed.Cluster
	ctx   context.Context
	dir   string
	fleet fleet
	repo  *testbed.Repo
	url   string
	// program is the rig's copy of weir.
	program string
	version int
	closers []func()
}

// withRig runs work on a new rig, and leaves nothing behind.
func withRig(ctx context.Context, f fleet, work func(*rig)) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	r := &rig{ctx: ctx, dir: must(os.MkdirTemp("", "weir-bench-")), fleet: f}
	defer func() {
		for _, stop := range slices.Backward(r.closers) {
			stop()
		}
		_ = os.RemoveAll(r.dir)
	}()
	r.program = r.install("weir")
	r.repo = must(testbed.NewRepo(r.dir))
	must(r.repo.Commit("The fleet", f.files()))
	server := must(r.repo.ServeOverHTTP())
	r.url, r.closers = server.URL, append(r.closers, server.Close)
	r.Cluster = must(testbed.StartCluster(ctx, filepath.Join(r.dir, "cluster")))
	r.closers = append(r.closers, r.Stop)
	work(r)
}

func (r *rig) env(access testbed.Access) []string {
	path := filepath.Join(r.dir, "kubeconfig")
	check(access.WriteKubeconfig(path))
	return append([]string{"KUBECONFIG=" + path, "TMPDIR=" + r.dir, "KUBECACHEDIR=" + r.dir}, testbed.GitEnv...)
}

func (r *rig) command(access testbed.Access, program string, args ...string) {
	command := exec.CommandContext(r.ctx, program, args...)
	command.Env = append(os.Environ(), r.env(access)...)
	if out, err := command.CombinedOutput(); err != nil {
		check(fmt.Errorf("%s: %w: %s", filepath.Base(program), err, out[max(len(out)-2000, 0):]))
	}
}

// install copies a program from bin in small writes, as a container runtime unpacks one. The linker leaves its output in
// huge pages of the page cache, each of which would count whole towards the memory of a process that touches it.
func (r *rig) install(name string) string {
	target := filepath.Join(r.dir, name)
	from := must(os.Open(filepath.Join(must(testbed.Root()), "bin", name)))
	defer from.Close()
	to := must(os.OpenFile(target, os.O_CREATE|os.O_WRONLY, 0o700))
	must(io.Copy(struct{ io.Writer }{to}, struct{ io.Reader }{from})) // The wrappers keep the kernel from doing the copy.
	check(to.Close())
	return target
}

func (r *rig) kubectlApply() {
	r.command(r.Weir, filepath.Join(r.Tools, "kubectl"), "apply", "--server-side", "-R", "-f", r.repo.Work)
}

func (r *rig) weirApply(access testbed.Access) {
	r.command(access, r.program, "apply", "--name", "default", "--prune", "--git-url", r.url)
}

func (r *rig) proxy() *testbed.Proxy {
	proxy := must(r.StartProxy())
	r.closers = append(r.closers, proxy.Close)
	return proxy
}

// bump pushes a one-line commit, which gives an app a new image.
func (r *rig) bump(app int) {
	r.version++
	must(r.repo.Commit("A new image", testbed.Files{fileOf(app): appManifests(app, r.version)}))
}

type weir struct {
	*testbed.Daemon
	*rig
	client *api.Client
	memory *peakMemory
}

// launch starts a daemon that fetches only when it is told to.
func (r *rig) launch(access testbed.Access, args ...string) *weir {
	return r.launchWith(access, append([]string{"--git-url", r.url, "--prune", "--git-poll-interval", "1h"}, args...)...)
}

func (r *rig) launchWith(access testbed.Access, args ...string) *weir {
	log := filepath.Join(r.dir, fmt.Sprint("weir-", len(r.closers), ".log"))
	cache := filepath.Join(r.dir, fmt.Sprint("cache-", len(r.closers)))
	d := must(testbed.StartDaemon(r.ctx, r.program, "", log, r.env(access), append([]string{"--cache-dir", cache}, args...)...))
	r.closers = append(r.closers, func() { d.Stop(syscall.SIGKILL) })
	return &weir{d, r, must(api.NewClient(d.URL)), samplePeakMemory(d.PID())}
}

// start launches a daemon, and waits until it has applied the head and watches all of it.
func (r *rig) start(access testbed.Access, args ...string) *weir {
	w := r.launch(access, args...)
	w.awaitSettled()
	return w
}

func (w *weir) status() status.Source { return must(w.client.Status(w.ctx)) }

func (w *weir) awaitSettled() {
	w.until(100*time.Millisecond, func() bool {
		s := w.status()
		if len(s.Problems) > 0 && s.Leading {
			check(fmt.Errorf("the daemon has a problem: %s", s.Problems[0]))
		}
		return s.Leading && s.Synced.Commit != "" && s.Synced.Commit == s.Applied.Commit && len(s.Running) == 0
	})
}

func (r *rig) until(every time.Duration, holds func() bool) {
	for !holds() {
		check(r.ctx.Err())
		time.Sleep(every)
	}
}

func (w *weir) sync() {
	result := must(w.client.Sync(w.ctx, controller.SyncRequest{}, func(status.Event) {}))
	if result.Failed() {
		check(fmt.Errorf("the sync failed: %s", result.Problems[0]))
	}
}
