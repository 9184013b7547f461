package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weir-gitops/weir/internal/artifact"
	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/artifact/registry"
	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/tree"
	"github.com/weir-gitops/weir/internal/helm"
	"github.com/weir-gitops/weir/internal/memlimit"
	"github.com/weir-gitops/weir/internal/render"
	"github.com/weir-gitops/weir/internal/review"
	"github.com/weir-gitops/weir/internal/schema"
)

// reviewFlags are those of the commands that need no cluster: render, check, and diff with --base.
type reviewFlags struct {
	source       sourceFlags
	charts       helmFlags
	dockerConfig string
	config       review.Config
	fluxV2       entryFlag
	settings     toolkit.Settings
	// own has the flags that have no use with a cluster.
	own *pflag.FlagSet
	// opened is set once the flags have been accepted.
	opened bool
}

// entryFlag is --flux-v2. The entry point is the command's argument, or else follows an equals sign.
type entryFlag struct {
	on    bool
	entry []string
}

func (f *entryFlag) String() string { return fmt.Sprint(f.on) }
func (f *entryFlag) Type() string   { return "bool" }

// IsBoolFlag keeps the help from giving a default.
func (f *entryFlag) IsBoolFlag() bool { return true }

func (f *entryFlag) Set(text string) error {
	f.on = text != "false"
	if f.on && text != "true" {
		f.entry = []string{text}
	}
	return nil
}

// treeFlags are those of Flux's controllers that bear on what is built.
var treeFlags = []string{"blank-unset-variables", "no-cross-namespace-refs", "no-remote-bases"}

// singleFlags describe a single source. With --flux-v2, Flux's own resources say these things.
var singleFlags = []string{
	"var", "vars-from", "k8s-default-namespace", "flux-v1", "manifest-generation", "git-secret", "show-skipped",
	"helm-git-default-ref", "helm-allow-cross-namespace", "helm-allow-values-url", "helm-allow-outside-chart",
}

// bind adds all but the source's flags.
func (f *reviewFlags) bind(command *cobra.Command, helmUsage string) {
	f.own = pflag.NewFlagSet("", pflag.ContinueOnError)
	f.own.SortFlags = false
	f.own.Var(&f.fluxV2, "flux-v2", "take the path for a cluster's entry point, and follow all that it leads to")
	f.own.Lookup("flux-v2").NoOptDefVal = "true"
	f.own.BoolVar(&f.config.Offline, "offline", false,
		"make no connection; what is neither in the checkout nor cached is named as not shown")
	f.own.StringSliceVar(&f.config.TrustedHosts, "trust-host", nil,
		"`host` that may get this machine's git credentials when the files name it, or * for all; repeatable")
	f.config.Version = schema.Newest
	f.own.Var(&f.config.Version, "kube-version", "the cluster's version of Kubernetes")
	f.own.StringSliceVar(&f.config.APIs, "api-versions", nil,
		"`GROUP/VERSION` that charts are to take as served, besides those of Kubernetes and of the files; repeatable")
	daemon := pflag.NewFlagSet("", pflag.ContinueOnError)
	f.settings.Bind(daemon)
	for _, name := range treeFlags {
		f.own.AddFlag(daemon.Lookup(name))
	}
	command.Flags().AddFlagSet(f.own)
	f.charts.bind(command, true, helmUsage)
	bindDockerConfig(command, &f.dockerConfig)
}

// bindAlone adds the source's flags too, for a command that never changes or compares with a cluster.
func (f *reviewFlags) bindAlone(command *cobra.Command) {
	f.bind(command, "render the chart of each HelmRelease")
	f.source.input.bind(command)
	f.source.cluster.bind(command, "")
	f.source.flux.BindSource(command.Flags())
}

func (f *reviewFlags) check(command *cobra.Command, args []string) (err error) {
	command.Flags().Visit(func(flag *pflag.Flag) {
		switch {
		case f.fluxV2.on && slices.Contains(singleFlags, flag.Name):
			err = notWithFluxV2(flag)
		case !f.fluxV2.on && slices.Contains(treeFlags, flag.Name):
			err = fmt.Errorf("--%s needs --flux-v2", flag.Name)
		}
	})
	if err == nil && f.fluxV2.on && len(args)+len(f.source.input.Paths) != 1 {
		err = errors.New("--flux-v2 takes one path: the directory that a cluster begins with, such as clusters/prod")
	}
	return errors.Join(err, f.charts.check(command), registry.CheckDockerConfig(f.dockerConfig))
}

// helmConfig is nil if charts are left out.
func (f *reviewFlags) helmConfig(charts helmFlags) *helm.Config {
	location, _ := f.source.input.location(nil) // It was checked when the source was opened.
	return charts.config(location.Location, registry.Config{
		RPS: defaultRPS, Timeout: defaultRegistryTimeout, UserAgent: userAgent(), DockerConfig: f.dockerConfig,
	})
}

// run reads the source, and calls use while its files are open.
func (f *reviewFlags) run(command *cobra.Command, args []string, use func(*review.Review) error) error {
	ctx := command.Context()
	args = slices.Concat(f.fluxV2.entry, args)
	if err := f.check(command, args); err != nil {
		return misuse(command, err)
	}
	memlimit.Loosen()
	if f.fluxV2.on {
		render.WarmUp()
	}
	f.source.neverConnect = f.config.Offline
	s, err := f.source.open(command, args, true)
	if err != nil {
		return err
	}
	defer s.Source.Close()
	f.opened = true
	if err := f.resolve(ctx, s, args); err != nil {
		return err
	}
	session, err := review.Open(ctx, s, f.config)
	if err != nil {
		return err
	}
	defer session.Close()

	read := session.ReadPaths
	if f.fluxV2.on {
		f.settings.Namespace = cmp.Or(string(f.source.cluster.stateNamespace), fluxNamespace)
		reader, err := tree.Open(session, f.settings)
		if err != nil {
			return err
		}
		defer reader.Close()
		read = reader.Read
	}
	found, err := session.Read(ctx, read)
	if err != nil {
		return err
	}
	return use(found)
}

// resolve fills in the session's configuration.
func (f *reviewFlags) resolve(ctx context.Context, s *app.Spec, args []string) error {
	charts := f.charts
	charts.on = true // A kustomization's helmCharts are rendered in any case.
	f.config.Helm = *f.helmConfig(charts)
	f.config.Releases = f.charts.on
	f.config.Keys = f.source.input.sops
	f.config.TrustOwnHost = !f.fluxV2.on

	cacheDir := f.source.input.CacheDir
	if userDir, err := os.UserCacheDir(); cacheDir == "" && err == nil {
		cacheDir = filepath.Join(userDir, "weir")
	}
	if cacheDir != "" {
		f.config.Helm.Charts.Git.Dir = filepath.Join(cacheDir, "downloads")
	}

	dir, onDisk := s.Source.(*artifact.Dir)
	switch {
	case !onDisk:
	case f.source.input.CacheDir != "" && dir.Workdir.Tracks(ctx, cacheDir):
		return errors.New("--cache-dir is among the repo's own files, so whoever wrote those could have filled it; " +
			"give one outside the checkout")
	case f.fluxV2.on && !dir.Workdir.IsCheckout():
		// The paths of Kustomizations begin at the repo's root, which nothing else marks.
		workdir, err := git.OpenWorkdir([]string{args[0], "."})
		if err != nil {
			return err
		}
		dir.Workdir, s.Paths = workdir, workdir.Paths[:1]
	}
	return nil
}
