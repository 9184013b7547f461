// Command manyapps is a daemon that makes an app of each of some directories of one repo, through the controller's own
// API. The benchmark runs it as: manyapps ADDRESS GIT-URL APPS
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"syscall"
	"time"

	"github.com/weir-gitops/weir/internal/artifact"
	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/cli"
	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/controller"
	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/memlimit"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/render"
)

func main() {
	if len(os.Args) != 4 {
		os.Exit(cli.Main()) // This links all of weir, so that the memory which is measured is the real program's.
	}
	err := run(os.Args[1], os.Args[2], os.Args[3])
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(address, url, count string) error {
	memlimit.Tighten()
	memlimit.ReleaseStartupPages()
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	apps, errCount := strconv.Atoi(count)
	remote, errRemote := git.ParseRemote(url)
	client, errClient := kube.Connect(kube.Config{})
	if err := errors.Join(errCount, errRemote, errClient); err != nil {
		return err
	}
	name := object.Owner{Namespace: client.HomeNamespace(), Name: "fleet"}
	c, err := controller.New(controller.Config{
		Client: client, Name: name, Identity: "bench", Log: slog.New(slog.NewTextHandler(os.Stderr, nil)),
		LeaseDuration: kube.DefaultLeaseDuration, PollInterval: time.Minute, SyncInterval: 5 * time.Minute,
	})
	if err != nil {
		return err
	}

	repo := new(artifact.Repos).Open(artifact.Location{Remote: &remote, Timeout: time.Minute})
	defer repo.Close()
	renders := render.NewCache(repo.Mirrors, render.Options{})
	policy := engine.Config{Prune: true, PruneLimit: 30, Drift: engine.Repair, ManualManagers: kube.DefaultManualManagers}
	live := kube.NewLiveCache(client, policy.Selection())
	for i := range apps {
		policy.Owner = object.Owner{Namespace: name.Namespace, Name: fmt.Sprintf("app-%05d", i)}
		spec := &app.Spec{
			Config: policy, Source: repo, Paths: []string{policy.Owner.Name}, Renders: renders, Client: client, Live: live,
		}
		if _, err := c.Add(spec, controller.Options{}); err != nil {
			return err
		}
	}
	server := &http.Server{Addr: address, Handler: routes(c), ReadHeaderTimeout: time.Second}
	go func() { _ = server.ListenAndServe() }() // The benchmark fails if it gets no answer.
	return c.Run(ctx)
}

func routes(c *controller.Controller) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /fetch", func(_ http.ResponseWriter, r *http.Request) { _ = c.Pushed(r.Context()) })
	// The answer is the apps that have applied a commit, those that have a problem, and the goroutines.
	mux.HandleFunc("GET /counts", func(w http.ResponseWriter, r *http.Request) {
		applied, troubled := 0, 0
		for _, a := range c.Apps() {
			s := a.Known(r.Context())
			if s.Leading && s.Synced.Commit == r.FormValue("commit") && s.Applied.Commit == s.Synced.Commit {
				applied++
			}
			if s.Leading && len(s.Problems) > 0 {
				troubled++
			}
		}
		_, _ = fmt.Fprintln(w, applied, troubled, runtime.NumGoroutine())
	})
	return mux
}
