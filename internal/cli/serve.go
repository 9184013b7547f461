package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/artifact/registry"
	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/controller"
	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/frontend/fluxv1/fluxd"
	"github.com/weir-gitops/weir/internal/install"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/server/access"
	"github.com/weir-gitops/weir/internal/server/api"
	"github.com/weir-gitops/weir/internal/server/notify"
	"github.com/weir-gitops/weir/internal/server/webhook"
)

func listen(ctx context.Context, address, what, flag string) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, &object.HintedError{
			Err:  fmt.Errorf("cannot serve the %s: %w", what, err),
			Hint: "Choose another address with " + flag + ".",
		}
	}
	return listener, nil
}

// daemon is a controller with its servers, whatever gives it its apps.
type daemon struct {
	flags      *runFlags
	controller *controller.Controller
	cluster    *kube.Client
	gate       *access.Gate
	log        *slog.Logger
	// listener is that of the API, which the caller must close. Handlers are those of any others.
	listener net.Listener
	handlers map[net.Listener]http.Handler
}

// newDaemon completes a controller's configuration from the flags.
func (f *runFlags) newDaemon(ctx context.Context, config controller.Config) (*daemon, error) {
	host, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	listener, err := listen(ctx, f.listen, "API", "--listen")
	if err != nil {
		return nil, err
	}
	config.Identity = kube.DaemonIdentity(cmp.Or(podName(host), host), listener.Addr())
	config.Version = version()
	config.LeaseDuration = f.lease.Duration
	config.SyncInterval = f.interval.Duration
	config.Webhooks = f.hooks.secretFile != ""

	d := &daemon{
		flags: f, cluster: config.Client, log: config.Log, listener: listener, handlers: map[net.Listener]http.Handler{},
	}
	d.gate = access.NewGate(access.Mode(f.auth.value), config.Client, config.Name)
	d.gate.InPod(podName(host))
	d.controller, err = controller.New(config)
	if err == nil {
		err = logStderr(config.Log)
	}
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return d, nil
}

func (d *daemon) routes(metrics prometheus.Gatherer) api.Routes {
	return api.Routes{Gate: d.gate, Cluster: d.cluster, Metrics: metrics, MetricsApart: d.flags.listenMetrics != ""}
}

// openPorts gives the API its handler, and listens on the other ports that the flags ask for.
func (d *daemon) openPorts(ctx context.Context, apps controller.Daemon, routes api.Routes) error {
	f := d.flags
	d.handlers[d.listener] = routes.Handler(apps)
	if f.tls.on() {
		secure, err := f.tls.listen(ctx, d.log)
		if err != nil {
			return err
		}
		d.handlers[secure] = d.handlers[d.listener]
		d.gate.RequireTLS()
	}
	if routes.MetricsApart {
		metrics, err := listen(ctx, f.listenMetrics, "metrics", "--listen-metrics")
		if err != nil {
			return err
		}
		d.handlers[metrics] = routes.MetricsHandler()
	}
	if f.hooks.secretFile != "" {
		hooks, err := listen(ctx, f.hooks.listen, "webhooks", "--webhook-listen")
		if err != nil {
			return err
		}
		d.handlers[hooks] = webhook.Handler{SecretFile: f.hooks.secretFile, Pushed: d.controller.Pushed, Log: d.log}
	}
	return nil
}

// serve runs the daemon, and some loops beside it, until ctx ends.
func (d *daemon) serve(
	ctx context.Context, apps controller.Daemon, routes api.Routes, loops ...func(context.Context),
) error {
	if err := d.openPorts(ctx, apps, routes); err != nil {
		return err
	}
	err := runWith(ctx, d.handlers, d.log, func(ctx context.Context) error {
		var beside sync.WaitGroup
		defer beside.Wait()
		ctx, stop := context.WithCancel(ctx)
		defer stop()

		go prepareGate(ctx, d.gate, d.log) // it has a deadline of its own, which the exit need not wait for
		for _, loop := range loops {
			beside.Go(func() { loop(ctx) })
		}
		return d.controller.Run(ctx)
	})
	d.log.Info("stopped")
	return err
}

// serveSource runs a daemon for the one source of the flags until ctx ends.
func (f *runFlags) serveSource(ctx context.Context, s *app.Spec, compat *fluxd.Compat, log *slog.Logger) error {
	d, err := f.newDaemon(ctx, controller.Config{
		Client: s.State, Name: s.Owner, SingleApp: true, PollInterval: f.poll.Duration, Log: log,
	})
	if err != nil {
		return err
	}
	defer d.listener.Close()

	repo := s.Repo()
	commits, scanning := f.automation.config(repo.CacheDir)
	options := controller.Options{Commits: commits, AutomationInterval: f.automation.interval.Duration}
	options.Promotion = f.delivery.promotion(commits.Committer)
	s.Delivery = f.delivery.policy()
	s.Helm = f.helm.config(repo.Location, scanning)
	compat.Configure(s, &options, &scanning)
	notifier := notify.New(f.hooks.Config, s.Owner, log)
	attachNotifier(notifier, &options)
	options.Commits.Registry = registry.New(scanning)
	defer options.Commits.Registry.Close()

	only, err := d.controller.Add(s, options)
	if err != nil {
		return err
	}
	log.Info("started", "version", version(), "source", s.Owner.String(), "repo", repo.Remote.String(),
		"ref", repo.Ref.String(), "cluster", s.Client.Server(), "listen", d.listener.Addr().String())
	f.importKeys(ctx, log)

	routes := d.routes(only.Metrics())
	compat.Attach(only, &routes)
	return d.serve(ctx, only, routes, compat.Run, func(ctx context.Context) { notifier.Run(ctx, only.Known) })
}

func inPod() bool {
	return os.Getenv(install.PodNameVariable) != "" || os.Getenv("KUBERNETES_SERVICE_HOST") != ""
}

// podName gives "" outside a pod. Flux v1's Deployment does not set the variable, but a pod's host is named after it.
func podName(host string) string {
	if !inPod() {
		return ""
	}
	return cmp.Or(os.Getenv(install.PodNameVariable), host)
}

func prepareGate(ctx context.Context, gate *access.Gate, log *slog.Logger) {
	if reason := gate.Prepare(ctx); reason != "" {
		log.Info("local callers need the API key, which weir's commands read from the cluster", "reason", reason)
	}
}

// importKeys only logs a failure, since whatever needs the key will say so.
func (f *runFlags) importKeys(ctx context.Context, log *slog.Logger) {
	imported, err := git.ImportKeys(ctx, f.trust.imports, f.input.Trust.Verifies())
	if err != nil {
		log.Error(err.Error())
	}
	for _, file := range imported {
		log.Info("imported GPG keys", "file", file)
	}
}

// runWith serves the handlers for as long as work runs. It cancels the work if a server fails.
func runWith(
	ctx context.Context, handlers map[net.Listener]http.Handler, log *slog.Logger, work func(context.Context) error,
) error {
	running, stop := context.WithCancel(ctx)
	defer stop()
	var servers []*http.Server
	served := make(chan error, len(handlers))
	for listener, handler := range handlers {
		server := &http.Server{
			Handler: handler, ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute,
			IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
			ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
		}
		servers = append(servers, server)
		go func() {
			served <- server.Serve(listener)
			stop()
		}()
	}
	err := work(running)

	closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	for _, server := range servers {
		_ = server.Shutdown(closing) // a caller that is still there is cut off by the exit
	}
	for range servers {
		if serveErr := <-served; !errors.Is(serveErr, http.ErrServerClosed) {
			err = errors.Join(err, serveErr)
		}
	}
	return err
}
