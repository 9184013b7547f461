package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-gitops/weir/internal/api"
	"github.com/weir-gitops/weir/internal/daemon"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/source"
)

// defaultName is that of a daemon's source.
const defaultName = "default"

type runFlags struct {
	sourceFlags
	automation       automationFlags
	listen           string
	poll, interval   period
	lease            leaseFlag
	logFormat, level choice
}

func runCommand(ui *ui) *cobra.Command {
	f := &runFlags{
		poll: period{time.Minute}, interval: period{5 * time.Minute},
		logFormat: choice{"logfmt", []string{"logfmt", "json"}}, level: choice{"info", []string{"debug", "info", "warn", "error"}},
	}
	command := &cobra.Command{
		Use: "run", Short: "Run the daemon", Args: takes(cobra.NoArgs),
		Long:    "Follow a git repo, and keep the cluster equal to it until SIGTERM.",
		Example: "  weir run --git-url git@git.example.com:ops/fleet.git --git-path clusters/prod --prune",
		RunE: func(command *cobra.Command, _ []string) error {
			if f.input.url == "" {
				return misuse(command, errors.New("--git-url is needed; it may be the path of a local repo"))
			}
			if err := f.automation.check(f.input.Ref); err != nil {
				return misuse(command, err)
			}
			s, err := f.open(command, nil, false)
			if err != nil {
				return err
			}
			defer s.Repo.Close()
			return f.serve(command.Context(), s, f.logger(ui.err.File))
		},
	}
	f.cluster.name = defaultName
	f.bind(command, "name of the source, which selects its ledger")
	f.policy.bindPreflight(command)
	flags := command.Flags()
	flags.Var(&f.poll, "git-poll-interval", "how often to fetch")
	flags.Var(&f.interval, "sync-interval", "how often to check the watches against a fresh list")
	f.lease.bind(command)
	f.automation.bind(command)
	flags.StringVar(&f.listen, "listen", ":3030", "`address` of the API, the probes and the metrics")
	f.logFormat.bind(command, "log-format", "", "format of the log")
	f.level.bind(command, "log-level", "", "least level that is logged")
	return command
}

func (f *runFlags) logger(to *os.File) *slog.Logger {
	var level slog.Level
	_ = level.UnmarshalText([]byte(f.level.value)) // each choice is a level
	options := &slog.HandlerOptions{Level: level}
	if f.logFormat.value == "json" {
		return slog.New(slog.NewJSONHandler(to, options))
	}
	return slog.New(slog.NewTextHandler(to, options))
}

// logStderr turns what libraries print, such as Kustomize's deprecations, into log lines.
func logStderr(log *slog.Logger) error {
	r, w, err := os.Pipe()
	if err != nil {
		return err
	}
	os.Stderr = w
	go func() {
		for reader := bufio.NewReader(r); ; {
			line, err := reader.ReadString('\n')
			if err != nil {
				return
			}
			log.Warn(strings.TrimSpace(strings.TrimPrefix(line, "# Warning:")))
		}
	}()
	return nil
}

func (f *runFlags) serve(ctx context.Context, s *source.Source, log *slog.Logger) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", f.listen)
	if err != nil {
		return &object.HintedError{Err: fmt.Errorf("cannot serve the API: %w", err), Hint: "Choose another address with --listen."}
	}
	defer listener.Close()
	host, err := os.Hostname()
	if err != nil {
		return err
	}
	commits := f.automation.config(s.Repo.CacheDir)
	defer commits.Registry.Close()
	// No two running processes have the same host and port, and a restarted one has its old ones.
	d, err := daemon.New(s, daemon.Config{
		Identity: host + " (" + listener.Addr().String() + ")", Version: version(), Log: log,
		PollInterval: f.poll.Duration, SyncInterval: f.interval.Duration, LeaseDuration: f.lease.Duration,
		AutomationInterval: f.automation.interval.Duration, Commits: commits,
	})
	if err = errors.Join(err, logStderr(log)); err != nil {
		return err
	}
	log.Info("started", "version", version(), "source", s.Owner.String(), "repo", s.Repo.Remote.String(),
		"ref", s.Repo.Ref.String(), "cluster", s.Client.Server(), "listen", listener.Addr().String())

	server := &http.Server{
		Handler: api.Handler(d), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute,
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	running, stop := context.WithCancel(ctx)
	defer stop()
	served := make(chan error, 1)
	go func() {
		served <- server.Serve(listener)
		stop()
	}()
	err = d.Run(running)

	closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	_ = server.Shutdown(closing) // a caller that is still there is cut off by the exit
	if serveErr := <-served; !errors.Is(serveErr, http.ErrServerClosed) {
		err = errors.Join(err, serveErr)
	}
	log.Info("stopped")
	return err
}
