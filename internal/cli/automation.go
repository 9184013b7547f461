package cli

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-gitops/weir/internal/artifact"
	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/artifact/registry"
	"github.com/weir-gitops/weir/internal/images/update"
	"github.com/weir-gitops/weir/internal/images/workload"
)

const (
	defaultRPS             = 50
	defaultRegistryTimeout = 30 * time.Second
)

// automationFlags say how the daemon finds images, and how it commits.
type automationFlags struct {
	release                 update.Config
	registry                registry.Config
	interval, timeout       period
	ciSkip                  bool
	promoteTo, promoteAfter string
}

func (f *automationFlags) bind(command *cobra.Command) {
	flags := command.Flags()
	f.interval.Duration, f.timeout.Duration = time.Minute, defaultRegistryTimeout
	flags.StringVar(&f.release.Committer.Name, "git-user", "weir", "`name` that weir commits under")
	flags.StringVar(&f.release.Committer.Email, "git-email", "weir@localhost", "`address` that weir commits under")
	flags.BoolVar(&f.release.SetAuthor, "git-set-author", false, "make whoever asks for a commit its author")
	flags.BoolVar(&f.ciSkip, "git-ci-skip", false, "end each commit message with [ci skip]")
	flags.StringVar(&f.release.Footer, "git-ci-skip-message", "", "end each commit message with this `text`, exactly")
	flags.BoolVar(&f.release.ReadOnly, "git-readonly", false, "never push: no automation, releases or policy changes")
	flags.StringVar(&f.release.PushBranch, "git-push-branch", "",
		"push to this `branch` for review, and not to the one that is synced")
	flags.StringVar(&f.promoteTo, "promote-to", "", "`path` in the repo that the images of every workload are promoted to")
	flags.StringVar(&f.promoteAfter, "promote-after", "",
		"promote an image unasked once it has been healthy for this `time`, such as 30m or 2d")
	flags.BoolVar(&f.release.Delivery.RollsBack, "auto-rollback", false,
		"revert a release of weir's own in git if its workload fails")
	flags.Var(&f.interval, "automation-interval", "how often to look for new images")
	flags.BoolVar(&f.registry.Disabled, "registry-disable-scanning", false, "ask no registry, which also stops automation")
	flags.StringSliceVar(&f.registry.Include, "registry-include-image", nil,
		"ask only about images whose whole name matches this `glob`; repeatable")
	flags.StringSliceVar(&f.registry.Exclude, "registry-exclude-image", nil,
		"never ask about images whose whole name matches this `glob`; repeatable")
	flags.StringSliceVar(&f.registry.UseLabels, "registry-use-labels", nil,
		"date the images that match this `glob` by their label; repeatable")
	flags.StringSliceVar(&f.registry.Insecure, "registry-insecure-host", nil,
		"let this `host[:port]` use plain HTTP or any certificate; repeatable")
	flags.Float64Var(&f.registry.RPS, "registry-rps", defaultRPS, "most requests a second to each registry")
	flags.Var(&f.timeout, "registry-timeout", "limit on each request to a registry")
	bindDockerConfig(command, &f.registry.DockerConfig)
}

func bindDockerConfig(command *cobra.Command, file *string) {
	command.Flags().StringVar(file, "docker-config", "",
		"Docker's config.json, a `file` with credentials or credential helpers")
}

func (f *automationFlags) check(synced artifact.Location) error {
	committer := f.release.Committer
	switch {
	case f.registry.RPS <= 0 || math.IsNaN(f.registry.RPS) || math.IsInf(f.registry.RPS, 0):
		return errors.New("--registry-rps must be more than 0")
	case strings.TrimSpace(committer.Name) == "" || strings.ContainsAny(committer.Name+committer.Email, "<>\n"):
		return errors.New("--git-user must not be empty, and neither it nor --git-email may hold < or >")
	case f.release.PushBranch != "" && f.release.WhyReadOnly(synced) != "":
		return errors.New("--git-push-branch cannot be used, since " + f.release.WhyReadOnly(synced))
	case f.release.PushBranch != "" && f.release.PushBranch == synced.Ref.Branch:
		return errors.New("--git-push-branch must be another branch than the one that is synced")
	}
	for _, host := range f.registry.Insecure {
		if strings.ContainsAny(host, "/*@") {
			return errors.New("--registry-insecure-host takes a host as images name it, such as registry.local:5000")
		}
	}
	if err := (git.Ref{Branch: f.release.PushBranch}).Check(); err != nil {
		return fmt.Errorf("--git-push-branch: %w", err)
	}
	return f.readDelivery(synced)
}

func (f *automationFlags) readDelivery(synced artifact.Location) error {
	delivery := &f.release.Delivery
	delivery.To = workload.Target{Path: f.promoteTo}.Clean()
	if err := delivery.To.Check(); err != nil {
		return fmt.Errorf("--promote-to: %w", err)
	}
	if err := delivery.SetSoak(cmp.Or(f.promoteAfter, "never")); err != nil {
		return fmt.Errorf("--promote-after: %w", err)
	}
	switch reason := f.release.WhyReadOnly(synced); {
	case delivery.Soaks && f.promoteTo == "":
		return errors.New("--promote-after needs --promote-to")
	case delivery.Acts() && reason != "":
		return errors.New("--promote-after and --auto-rollback cannot be used, since " + reason)
	}
	return nil
}

func (f *automationFlags) config(cacheDir string) (update.Config, registry.Config) {
	config, access := f.release, f.registry
	access.Timeout, access.CacheDir, access.UserAgent = f.timeout.Duration, cacheDir, userAgent()
	if f.ciSkip && config.Footer == "" {
		config.Footer = "\n\n[ci skip]"
	}
	return config, access
}
