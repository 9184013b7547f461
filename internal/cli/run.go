package cli

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/artifact/registry"
	"github.com/weir-gitops/weir/internal/frontend/fluxv1/fluxd"
	"github.com/weir-gitops/weir/internal/memlimit"
	"github.com/weir-gitops/weir/internal/server/access"
)

// defaultName is that of a daemon's source.
const defaultName = "default"

type runFlags struct {
	sourceFlags
	automation             automationFlags
	trust                  trustFlags
	helm                   helmFlags
	hooks                  hookFlags
	delivery               deliveryFlags
	fluxV2                 fluxV2Flags
	tls                    tlsFlags
	listen, listenMetrics  string
	poll, interval         period
	lease                  leaseFlag
	auth, logFormat, level choice
}

func runCommand(ui *ui) *cobra.Command {
	f := &runFlags{}
	command := &cobra.Command{
		Use: "run", Short: "Run the daemon", Args: takes(cobra.NoArgs),
		Long: "Follow a git repo, and keep the cluster equal to it until SIGTERM.\n" +
			"With --flux-v2, follow the sources and Kustomizations of Flux v2 that the cluster has instead.",
		Example: "  weir run --git-url git@git.example.com:ops/fleet.git --git-path clusters/prod --prune\n" +
			"  weir run --flux-v2",
		RunE: func(command *cobra.Command, _ []string) error { return f.run(ui, command) },
	}
	f.bindAll(command)
	return command
}

func (f *runFlags) bindAll(command *cobra.Command) {
	*f = runFlags{
		poll: period{time.Minute}, interval: period{5 * time.Minute},
		auth:      newChoice(access.Auto, access.Token, access.Local, access.None),
		logFormat: newChoice("logfmt", "json"),
		level:     choice{"info", []string{"debug", "info", "warn", "error"}},
	}
	f.cluster.name = defaultName
	f.bind(command, "name of the source, which selects its ledger")
	f.policy.bindApplying(command)
	flags := command.Flags()
	flags.Var(&f.poll, "git-poll-interval", "how often to fetch")
	flags.Var(&f.interval, "sync-interval",
		"how often to check the watches against a fresh list, and to run generators again")
	f.lease.bind(command)
	f.delivery.bind(command)
	f.automation.bind(command)
	f.trust.bind(command)
	f.helm.bind(command, false, "install and upgrade the HelmReleases of helm.fluxcd.io/v1, in place of helm-operator")
	f.helm.bindDaemon(command)
	f.hooks.bind(command)
	flags.StringVarP(&f.listen, "listen", "l", ":3030", "`address` of the API, the probes and the metrics")
	flags.StringVar(&f.listenMetrics, "listen-metrics", "", "serve the metrics at this `address` instead")
	f.tls.bind(command)
	f.auth.bind(command, "api-auth", "",
		"who may use the API: local callers and those with a token, only the one or the other, or anyone; "+
			"in a pod with a sidecar or on the host's network, a local caller needs the API key, "+
			"which weir's commands read from the cluster")
	f.logFormat.bind(command, "log-format", "", "format of the log")
	f.level.bind(command, "log-level", "", "least level that is logged")
	f.fluxV2.bind(command)
	f.flux.BindDaemon()
}

func (f *runFlags) run(ui *ui, command *cobra.Command) error {
	if f.flux.Version {
		ui.out.line(plain, "%s", version())
		return nil
	}
	if err := f.resolve(command); err != nil {
		return misuse(command, err)
	}
	memlimit.Tighten()
	memlimit.ReleaseStartupPages()
	log := f.logger(ui.err.File)
	if f.fluxV2.on {
		return f.serveFleet(command.Context(), log)
	}

	s, location, err := f.prepare(command, nil, false)
	if err != nil {
		return err
	}
	location.Reading.Regenerate = f.interval.Duration
	compat, err := fluxd.New(&f.flux, f.repo(), &location, log)
	if err != nil {
		return misuse(command, err)
	}
	if err := s.Open(location); err != nil {
		return err
	}
	defer s.Source.Close()
	return f.serveSource(command.Context(), s, compat, log)
}

// resolve checks the flags. Others are those that the command has besides weir run's, and that go with --flux-v2.
func (f *runFlags) resolve(command *cobra.Command, others ...string) (err error) {
	if err := cmp.Or(f.fluxV2.check(command, others...), f.tls.check(command)); err != nil {
		return err
	}
	if f.fluxV2.on {
		return f.hooks.resolve(command, git.Remote{})
	}
	if f.input.url == "" {
		return errors.New("--git-url is needed; it may be the path of a local repo. " +
			"For the resources of Flux v2, use --flux-v2")
	}
	if err := f.flux.Settle(); err != nil {
		return err
	}
	if f.flux.Mode && !command.Flags().Changed("name") {
		f.cluster.name = name(fluxd.SourceName(f.repo(), f.listen))
	}
	f.input.Trust, err = f.trust.config()
	if err != nil {
		return err
	}
	// Flux v1 starts in spite of these mistakes, so in its place they are only logged.
	if scanning := f.automation.registry; !f.flux.Mode {
		if err := cmp.Or(registry.CheckDockerConfig(scanning.DockerConfig), scanning.CheckGlobs()); err != nil {
			return err
		}
	}
	remote, errRemote := git.ParseRemote(f.input.url)
	return cmp.Or(
		f.helm.check(command),
		errRemote,
		f.hooks.resolve(command, remote),
		f.automation.check(f.input.Location),
		f.delivery.check(command, f.input.Ref, f.automation.release.ReadOnly),
	)
}

func (f *runFlags) logger(to io.Writer) *slog.Logger {
	var level slog.Level
	_ = level.UnmarshalText([]byte(f.level.value)) // each choice is a level
	handler := func(to io.Writer, options *slog.HandlerOptions) slog.Handler {
		if f.logFormat.value == "json" {
			return slog.NewJSONHandler(to, options)
		}
		return slog.NewTextHandler(to, options)
	}
	if f.flux.Mode {
		return fluxd.Logger(handler, to, slog.HandlerOptions{Level: level})
	}
	return slog.New(handler(to, &slog.HandlerOptions{Level: level}))
}

// logStderr turns what libraries print, such as Kustomize's deprecations, into log lines.
func logStderr(log *slog.Logger) error {
	r, w, err := os.Pipe()
	if err != nil {
		return err
	}
	os.Stderr = w
	go func() {
		reader := bufio.NewReader(r)
		for {
			line, err := reader.ReadString('\n')
			if err != nil {
				return
			}
			log.Warn(strings.TrimSpace(strings.TrimPrefix(line, "# Warning:")))
		}
	}()
	return nil
}
