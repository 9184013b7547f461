package cli

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weir-gitops/weir/internal/frontend/fluxv2"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/kustomization"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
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
	f.own.StringVar(&f.listen, "storage-addr", "",
		"`address` that serves artifacts (default: port 9090, outside a pod on loopback)")
	f.own.StringVar(&f.advertise, "storage-adv-addr", "",
		"`host:port` in the URL of each artifact (default: the pod's, or that address)")
	f.own.StringVar(&f.receiverListen, "receiver-listen", "",
		"`address` for the webhooks of Receivers (default: port 9292, outside a pod none)")
	f.own.StringVar(&f.eventsListen, "events-listen", "",
		"`address` for other programs' events (default: port 9091, outside a pod none)")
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
	"webhook-secret-file", "webhook-listen", "notify-slack-file", "notify-json-file", "notify-on", "notify-after",
	"cluster-name", "approval", "allow-window", "deny-window", "health-rules", "tls-cert-file", "tls-key-file", "listen-tls",
}

// check refuses a flag that would have no effect. Others are those that the command has besides weir run's.
func (f *fluxV2Flags) check(command *cobra.Command, others ...string) (err error) {
	command.Flags().Visit(func(flag *pflag.Flag) {
		switch own := f.own.Lookup(flag.Name) != nil; {
		case own && !f.on:
			err = fmt.Errorf("--%s needs --flux-v2", flag.Name)
		case f.on && !own && !slices.Contains(fleetFlags, flag.Name) && !slices.Contains(others, flag.Name):
			err = notWithFluxV2(flag)
		}
	})
	if f.KeepNotificationController && f.receiverListen+f.eventsListen != "" {
		return errors.New("--receiver-listen and --events-listen cannot be used with --keep-notification-controller")
	}
	_, _, errAddress := net.SplitHostPort(f.advertise)
	if f.advertise != "" && (errAddress != nil || strings.Contains(f.advertise, "/")) {
		return errors.New("--storage-adv-addr must be like weir.flux-system.svc:9090")
	}
	return cmp.Or(err, f.Check())
}

func notWithFluxV2(flag *pflag.Flag) error {
	return fmt.Errorf("--%s cannot be used with --flux-v2, where Flux's own resources describe each app", flag.Name)
}

// fluxConfig connects to the cluster, and gives the configuration of the Flux v2 front end.
func (f *runFlags) fluxConfig(log *slog.Logger) (fluxv2.Config, error) {
	policy, err := f.policy.config()
	if err != nil {
		return fluxv2.Config{}, err
	}
	// Outside a pod the default would be the context's namespace, whose apps would then get weir's rights by accident.
	if !inPod() {
		f.cluster.stateNamespace = cmp.Or(f.cluster.stateNamespace, fluxNamespace)
	}
	client, err := connect(f.cluster.Config)
	if err != nil {
		return fluxv2.Config{}, err
	}
	owner := f.cluster.owner(client)
	config := fluxv2.Config{
		Settings: f.fluxV2.Settings,
		Policy: kustomization.Policy{
			PruneLimit: policy.PruneLimit, ManualManagers: f.policy.manualManagers,
			Delivery: f.delivery.policy(), HealthRules: f.policy.rules,
		},
		Client: client, Name: owner, CacheDir: f.input.CacheDir, UserAgent: userAgent(), Log: log,
	}
	config.Namespace = owner.Namespace
	return config, nil
}
