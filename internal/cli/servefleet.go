package cli

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/weir-gitops/weir/internal/controller"
	"github.com/weir-gitops/weir/internal/frontend/fluxv1/fluxapi"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2"
	"github.com/weir-gitops/weir/internal/install"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/server/api"
	"github.com/weir-gitops/weir/internal/server/notify"
)

var errNoFluxV1 = &object.HintedError{
	Err:  errors.New("this daemon runs with --flux-v2, which has no fluxctl, weir export or weir identity"),
	Hint: "For Flux's resources, use flux export. A source's key is in the Secret that it names.",
}

// serveFleet runs a daemon for Flux's resources until ctx ends.
func (f *runFlags) serveFleet(ctx context.Context, log *slog.Logger) error {
	config, err := f.fluxConfig(log)
	if err != nil {
		return err
	}
	storage, err := f.fluxV2.listenForArtifacts(ctx, &config)
	if err != nil {
		return err
	}
	defer storage.Close()
	hooks, events, err := f.fluxV2.listenForNotifications(ctx, &config)
	if err != nil {
		return err
	}
	replicaAddress := cmp.Or(f.fluxV2.replicaListen, defaultAddress(":9093", "127.0.0.1:0"))
	replicas, err := listen(ctx, replicaAddress, "port for other replicas", "--replica-listen")
	if err != nil {
		return err
	}
	defer replicas.Close()
	// Each source keeps to its own interval, and tells the controller.
	const never = 1000 * time.Hour
	d, err := f.newDaemon(ctx, controller.Config{
		Client: config.Client, Name: config.Name, PollInterval: never, ReplicaAddress: advertisedAddress(replicas), Log: log,
	})
	if err != nil {
		return err
	}
	defer d.listener.Close()
	config.Replicas = d.controller.Replicas()
	d.handlers[config.Replicas.Secure(replicas)] = config.Replicas

	notifier := notify.New(f.hooks.Config, config.Name, log)
	config.Listen = func(app string, news controller.News) { publish(notifier, app, news) }
	frontend := fluxv2.New(config, d.controller)
	fleet := d.controller.Attach(frontend, notifier.Problems)
	log.Info("started", "version", version(), "source", config.Name.String(), "cluster", config.Client.Server(),
		"listen", d.listener.Addr().String(), "artifacts", config.Address)

	d.handlers[storage] = frontend
	if hooks != nil {
		d.handlers[hooks] = frontend.Receivers()
	}
	if events != nil {
		d.handlers[events] = frontend.Events()
	}
	routes := d.routes(fleet.Metrics())
	routes.More = map[string]http.Handler{fluxapi.Prefix + "/": api.Refuse(errNoFluxV1)}
	return d.serve(ctx, fleet, routes, func(ctx context.Context) { notifier.Run(ctx, fleet.Status) })
}

// listenForArtifacts also sets the address at which others reach them. That is the pod's own and not a Service's,
// since only the replica that leads has any.
func (f *fluxV2Flags) listenForArtifacts(ctx context.Context, config *fluxv2.Config) (net.Listener, error) {
	address := cmp.Or(f.listen, defaultAddress(":9090", "127.0.0.1:9090"))
	listener, err := listen(ctx, address, "artifacts", "--storage-addr")
	if err != nil {
		return nil, err
	}
	config.Address = cmp.Or(f.advertise, advertisedAddress(listener))
	return listener, nil
}

// defaultAddress picks the first in a pod that knows its own IP.
func defaultAddress(withPodIP, otherwise string) string {
	if os.Getenv(install.PodIPVariable) != "" {
		return withPodIP
	}
	return otherwise
}

// advertisedAddress is where other pods reach a listener.
func advertisedAddress(listener net.Listener) string {
	host, port, _ := net.SplitHostPort(listener.Addr().String()) // It has both.
	if net.ParseIP(host).IsUnspecified() {
		host = cmp.Or(os.Getenv(install.PodIPVariable), "127.0.0.1")
	}
	return net.JoinHostPort(host, port)
}

// listenForNotifications opens the two ports that notification-controller has. One that is not wanted is nil.
func (f *fluxV2Flags) listenForNotifications(
	ctx context.Context, config *fluxv2.Config,
) (hooks, events net.Listener, err error) {
	if f.KeepNotificationController {
		return nil, nil, nil
	}
	hooksAt, eventsAt := f.receiverListen, f.eventsListen
	config.Endpoint.Pod = os.Getenv(install.PodNameVariable)
	if config.Endpoint.Pod != "" {
		hooksAt, eventsAt = cmp.Or(hooksAt, ":9292"), cmp.Or(eventsAt, ":9091")
	}
	hooks, config.Endpoint.HookPort, err = listenIfWanted(ctx, hooksAt, "webhooks of Receivers", "--receiver-listen")
	if err != nil {
		return nil, nil, err
	}
	events, config.Endpoint.EventPort, err = listenIfWanted(ctx, eventsAt, "port for events", "--events-listen")
	return hooks, events, err
}

func listenIfWanted(ctx context.Context, address, what, flag string) (listener net.Listener, port int, err error) {
	if address == "" {
		return nil, 0, nil
	}
	listener, err = listen(ctx, address, what, flag)
	if err != nil {
		return nil, 0, err
	}
	return listener, listener.Addr().(*net.TCPAddr).Port, nil
}
