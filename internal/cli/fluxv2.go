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
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weir-gitops/weir/internal/controller"
	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/frontend/fluxv1/fluxapi"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/kustomization"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/install"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/server/api"
	"github.com/weir-gitops/weir/internal/server/notify"
)

// fluxNamespace is where Flux v2 is installed, and so weir in its place.
const fluxNamespace = "flux-system"

// fluxV2Flags are those of weir run --flux-v2.
type fluxV2Flags struct {
	on bool
	toolkit.Settings
	listen, advertise            string
	receiverListen, eventsListen string
	replicaListen                string
	// own has the flags that need --flux-v2.
	own *pflag.FlagSet
}

func (f *fluxV2Flags) bind(command *cobra.Command) {
	command.Flags().BoolVar(&f.on, "flux-v2", false,
		"run the resources of Flux v2 that the cluster has, in place of its controllers")
	f.own = pflag.NewFlagSet("", pflag.ContinueOnError)
	f.own.SortFlags = false
	f.Bind(f.own)
	f.own.StringVar(&f.listen, "storage-addr", "", "`address` that serves artifacts (default: port 9090, outside a pod on loopback)")
	f.own.StringVar(&f.advertise, "storage-adv-addr", "", "`host:port` in the URL of each artifact (default: the pod's, or that address)")
	f.own.StringVar(&f.receiverListen, "receiver-listen", "",
		"`address` for the webhooks of Receivers (default: port 9292, outside a pod none)")
	f.own.StringVar(&f.eventsListen, "events-listen", "", "`address` for other programs' events (default: port 9091, outside a pod none)")
	f.own.StringVar(&f.replicaListen, "replica-listen", "",
		"`address` at which the other replicas reach this one (default: port 9093, outside a pod a free one on loopback)")
	command.Flags().AddFlagSet(f.own)
}

// addressFlags are those of --flux-v2 that are no settings of its controllers.
var addressFlags = []string{"storage-addr", "storage-adv-addr", "receiver-listen", "events-listen", "replica-listen"}

// fleetFlags are the other flags of weir run that apply with --flux-v2. The rest describe one source.
var fleetFlags = []string{
	"flux-v2", "kubeconfig", "context", "state-namespace", "name", "cache-dir", "prune-limit", "drift-manager",
	"sync-interval", "lease-duration", "listen", "listen-metrics", "api-auth", "log-format", "log-level",
	"webhook-secret-file", "webhook-listen", "notify-slack-file", "notify-json-file", "notify-on", "notify-after", "cluster-name",
	"approval", "allow-window", "deny-window", "health-rules", "tls-cert-file", "tls-key-file", "listen-tls",
}

// check refuses a flag that would have no effect. Others are those that the command has besides weir run's.
func (f *fluxV2Flags) check(command *cobra.Command, others ...string) (err error) {
	command.Flags().Visit(func(flag *pflag.Flag) {
		switch own := f.own.Lookup(flag.Name) != nil; {
		case own && !f.on:
			err = fmt.Errorf("--%s needs --flux-v2", flag.Name)
		case f.on && !own && !slices.Contains(fleetFlags, flag.Name) && !slices.Contains(others, flag.Name):
			err = fmt.Errorf("--%s cannot be used with --flux-v2, where Flux's own resources describe each app", flag.Name)
		}
	})
	if f.KeepNotificationController && f.receiverListen+f.eventsListen != "" {
		return errors.New("--receiver-listen and --events-listen cannot be used with --keep-notification-controller")
	}
	if _, _, bad := net.SplitHostPort(f.advertise); f.advertise != "" && (bad != nil || strings.Contains(f.advertise, "/")) {
		return errors.New("--storage-adv-addr must be like weir.flux-system.svc:9090")
	}
	return cmp.Or(err, f.Check())
}

// fluxConfig connects to the cluster.
func (f *runFlags) fluxConfig(log *slog.Logger) (fluxv2.Config, error) {
	policy, err := f.policy.config()
	if err != nil {
		return fluxv2.Config{}, err
	}
	// The context's namespace would be lent weir's rights by accident.
	if podName("a pod") == "" {
		f.cluster.stateNamespace = cmp.Or(f.cluster.stateNamespace, fluxNamespace)
	}
	s := &app.Spec{}
	err = f.cluster.connect(s)
	config := fluxv2.Config{
		Settings: f.fluxV2.Settings,
		Policy: kustomization.Policy{
			PruneLimit: policy.PruneLimit, ManualManagers: f.policy.hands, Delivery: f.delivery.policy(), HealthRules: f.policy.rules,
		},
		Client: s.Client, Name: s.Owner, CacheDir: f.input.CacheDir, UserAgent: userAgent(), Log: log,
	}
	config.Namespace = s.Owner.Namespace
	return config, err
}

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
	replicas, address, err := listenInPod(ctx, f.fluxV2.replicaListen, ":9093", "127.0.0.1:0", "port for other replicas", "--replica-listen")
	if err != nil {
		return err
	}
	defer replicas.Close()
	// Each source keeps to its own interval, and tells the controller.
	const never = 1000 * time.Hour
	d, err := f.newDaemon(ctx, controller.Config{
		Client: config.Client, Name: config.Name, PollInterval: never, ReplicaAddress: address, Log: log,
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
	routes := f.routes(d, fleet.Metrics())
	routes.More = map[string]http.Handler{fluxapi.Prefix + "/": api.Refuse(errNoFluxV1)}
	return d.serve(ctx, fleet, routes, func(ctx context.Context) { notifier.Run(ctx, fleet.Status) })
}

// listenForArtifacts sets the address at which others reach them. That is the pod's own and not a Service's, since only the
// replica that leads has any.
func (f *fluxV2Flags) listenForArtifacts(ctx context.Context, config *fluxv2.Config) (net.Listener, error) {
	listener, address, err := listenInPod(ctx, f.listen, ":9090", "127.0.0.1:9090", "artifacts", "--storage-addr")
	config.Address = cmp.Or(f.advertise, address)
	return listener, err
}

// listenInPod takes the address that is given, or else the default for a pod or for any other place. It says where other pods reach it.
func listenInPod(ctx context.Context, given, inPod, elsewhere, what, flag string) (net.Listener, string, error) {
	podIP, address := os.Getenv(install.PodIPVariable), elsewhere
	if podIP != "" {
		address = inPod
	}
	listener, err := listen(ctx, cmp.Or(given, address), what, flag)
	if err != nil {
		return nil, "", err
	}
	host, port, _ := net.SplitHostPort(listener.Addr().String()) // It has both.
	if net.ParseIP(host).IsUnspecified() {
		host = cmp.Or(podIP, "127.0.0.1")
	}
	return listener, net.JoinHostPort(host, port), nil
}

// listenForNotifications opens the two ports that notification-controller has. One that is not wanted is nil.
func (f *fluxV2Flags) listenForNotifications(ctx context.Context, config *fluxv2.Config) (hooks, events net.Listener, err error) {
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

// storedApp gives the state of the app that --app names, with no daemon to complete its name. With no name it gives all.
func storedApp(ctx context.Context, all *app.Stored, name string) (*app.Stored, error) {
	if name == "" {
		all.NameApp = kustomization.AppOf
		return all, nil
	}
	namespace, name, qualified := strings.Cut(name, "/")
	if !qualified {
		return nil, errors.New("with no daemon, --app needs the namespace too, as NAMESPACE/NAME")
	}
	id := object.ID{GroupKind: toolkit.Kustomization, Namespace: namespace, Name: name}
	return all.App(ctx, namespace+"/"+name, kustomization.OwnerOf(all.Namespace(), id))
}
