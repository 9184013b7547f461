// Package fluxd joins the parts that stand in for Flux v1 to a source and its daemon.
package fluxd

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"os"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/artifact/registry"
	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/controller"
	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/frontend/fluxv1"
	"github.com/weir-gitops/weir/internal/frontend/fluxv1/deploykey"
	"github.com/weir-gitops/weir/internal/frontend/fluxv1/fluxapi"
	"github.com/weir-gitops/weir/internal/frontend/fluxv1/fluxyaml"
	"github.com/weir-gitops/weir/internal/frontend/fluxv1/signals"
	"github.com/weir-gitops/weir/internal/server/api"
)

// Read sets how a source's repo is read, and how its objects are marked.
func Read(flags *fluxv1.Flags, repo fluxv1.Repo, location *app.Input, config *engine.Config) error {
	location.Reading.Aliases, config.Aliases = fluxv1.Aliases, fluxv1.Aliases
	if flags.Generate {
		location.Reading.Generator = fluxyaml.Generator{Timeout: flags.SyncTimeout}
	} else {
		location.Reading.Dormant = fluxyaml.Generator{}
	}
	location.Reading.Hidden = cmp.Or(os.Getenv("SECRETS_EXTENSION"), ".secret")
	location.Reading.Reveals = flags.GitSecret
	switch {
	case flags.GitSecret && location.Remote != nil:
		location.Reveal = fluxv1.RevealSecrets(flags.SyncTimeout)
	case flags.GitSecret:
		return errors.New("--git-secret needs --git-url; in a checkout of your own, run git secret reveal")
	}
	if flags.Mode {
		location.Reading.Plain = fluxv1.Loading
	}
	if flags.Mode && repo.URL != "" {
		config.Migration = repo.Migration(flags.Excluded)
	}
	return nil
}

func inPod() bool { return os.Getenv("KUBERNETES_SERVICE_HOST") != "" }

// SourceName returns the name under which a daemon in v1 mode keeps its state.
func SourceName(repo fluxv1.Repo, listen string) string {
	pod := ""
	if inPod() {
		pod, _ = os.Hostname() // without it, the name is made from the repo
	}
	return fluxv1.SourceName(pod, listen, repo)
}

// Logger writes lines that alerts on Flux v1's log go on matching.
func Logger(
	handler func(io.Writer, *slog.HandlerOptions) slog.Handler, to io.Writer, options slog.HandlerOptions,
) *slog.Logger {
	options.ReplaceAttr = signals.RenameKeys
	return slog.New(signals.Handler{Handler: handler(to, &options)})
}

// Compat is what a daemon has for Flux v1's users. Its API is there in every mode.
type Compat struct {
	flags    *fluxv1.Flags
	repo     fluxv1.Repo
	log      *slog.Logger
	key      *deploykey.Ring
	signals  *signals.Signals
	position *signals.Position
	api      *fluxapi.Server
	// helm is nil without --helm.
	helm *signals.Operator
}

// New returns the parts for a daemon. It gives the location a deploy key, if the flags ask for one.
func New(flags *fluxv1.Flags, repo fluxv1.Repo, location *app.Input, log *slog.Logger) (*Compat, error) {
	if err := errors.Join(git.Ref{Tag: flags.SyncTag}.Check(), git.Ref{Name: flags.NotesRef}.Check()); err != nil {
		return nil, err
	}
	c := &Compat{
		flags: flags,
		repo:  repo,
		log:   log,
		key:   &deploykey.Ring{KeyFlags: flags.Key, File: location.Auth.KeyFile, Log: log},
	}
	c.key.Keeps = flags.KeepsKey() && location.Remote.OverSSH() && c.key.File == ""
	if c.key.Keeps {
		c.key.Creates = inPod() || flags.NamesSecret()
		location.Auth.DeployKey = c.key.Path
	}
	if c.key.Type == "" && location.Remote.TakesOnlyRSA() {
		c.key.Type = "rsa" // ssh-keygen's default is Ed25519
	}
	if !flags.Mode {
		log = slog.New(slog.DiscardHandler)
	}
	c.signals = signals.New(log, repo)
	return c, nil
}

// Configure adds Flux v1's behaviour to the app and its options. It must be called before the daemon is made.
func (c *Compat) Configure(s *app.Spec, config *controller.Options, access *registry.Config) {
	c.key.Writer = kube.Writer{Client: s.Client, Manager: fluxv1.Manager}
	c.key.Namespace = s.Owner.Namespace
	c.position = signals.NewPosition(c.flags, s, config.Commits.Committer, c.log)
	c.api = &fluxapi.Server{
		Source: s, Flags: c.flags, Repo: c.repo, Key: c.key, Signals: c.signals,
		Committer: config.Commits.Committer, Log: c.log,
	}
	s.TrustedCommits = c.position.TrustedCommits
	access.Refuses = c.flags.RefusesHost
	config.Problems = c.position.Problems
	config.Commits.Spelling = c.flags.Spelling()
	config.Commits.Updater = fluxyaml.Generator{Timeout: c.flags.SyncTimeout}
	if c.flags.Generate {
		config.GeneratorTime = time.Duration(4*len(s.Paths)) * c.flags.SyncTimeout // a file rarely has more commands
	}
	if c.flags.Mode {
		config.Commits.Wording = signals.Wording
		access.Observe = c.signals.ObserveRegistryRequest
	}
	if err := access.CheckGlobs(); err != nil { // in any other mode, weir has refused them
		c.log.Warn(err.Error())
	}
	if s.Helm != nil {
		c.helm = signals.NewOperator()
	}
	config.Listen = func(news controller.News) {
		if news.Helm != nil {
			c.helm.Observe(*news.Helm)
			return
		}
		c.position.Observe(news)
		c.signals.Observe(news)
		c.api.Observe(news)
	}
}

// Attach adds Flux v1's routes and metrics. It must be called before the daemon runs.
func (c *Compat) Attach(d *controller.App, routes *api.Routes) {
	c.api.Daemon, c.api.Gate = d, routes.Gate
	routes.More = map[string]http.Handler{fluxapi.Prefix + "/": c.api.Handler()}
	if c.helm != nil {
		c.helm.Daemon = d
		routes.More["POST /api/v1/sync-git"] = http.HandlerFunc(c.helm.SyncGit)
		routes.Metrics = prometheus.Gatherers{routes.Metrics, c.helm.Metrics()}
	}
	if c.flags.Mode {
		routes.Metrics = prometheus.Gatherers{routes.Metrics, c.signals.Metrics()}
	}
}

// Run loads the deploy key, and keeps the sync position up to date until ctx ends.
func (c *Compat) Run(ctx context.Context) {
	for _, notice := range c.flags.Notices() {
		c.log.Info(notice)
	}
	defer c.key.Close()
	_, _ = c.key.Path(ctx) // so that a standby has it too; each fetch tries again, and reports the error
	c.position.Run(ctx)
}
