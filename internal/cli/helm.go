package cli

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weir-gitops/weir/internal/artifact"
	"github.com/weir-gitops/weir/internal/artifact/chart"
	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/artifact/registry"
	"github.com/weir-gitops/weir/internal/helm"
)

// helmFlags say whether HelmReleases are acted on, and what they may read.
type helmFlags struct {
	helm.Config
	on      bool
	keyFile string
	tiller  name
}

func (f *helmFlags) bind(command *cobra.Command, on bool, usage string) {
	flags := command.Flags()
	f.Workers = 4
	f.tiller = "kube-system"
	flags.BoolVar(&f.on, "helm", on, usage)
	flags.StringArrayVar(&f.Charts.RepositoryFiles, "helm-repositories", nil,
		"Helm's repositories.yaml, a `file` with logins and certificates; repeatable")
	flags.StringVar(&f.keyFile, "helm-git-key-file", "",
		"`file` with the SSH private key for charts in other repos (default: the source's)")
	flags.StringVar(&f.DefaultRef, "helm-git-default-ref", "master", "`ref` of a chart in git that gives none")
	flags.BoolVar(&f.CrossNamespace, "helm-allow-cross-namespace", false,
		"let a HelmRelease read ConfigMaps and Secrets of other namespaces")
	flags.BoolVar(&f.URLs, "helm-allow-values-url", false, "let a HelmRelease take values from a URL")
	flags.BoolVar(&f.OutsideChart, "helm-allow-outside-chart", false,
		"let a HelmRelease take values from anywhere in its chart's git repo")
}

func (f *helmFlags) bindDaemon(command *cobra.Command) {
	command.Flags().IntVar(&f.Workers, "helm-workers", f.Workers,
		"render and apply at most `N` releases at once; one that only waits does not count")
	command.Flags().BoolVar(&f.OutsideGit, "helm-allow-outside-git", false,
		"also release HelmReleases that were made or edited by hand; whoever may write one then has all of weir's rights")
	command.Flags().Var(&f.tiller, "helm-tiller-namespace",
		"namespace of Helm 2's releases, which are never installed over")
}

func (f *helmFlags) check(command *cobra.Command) (err error) {
	command.Flags().Visit(func(flag *pflag.Flag) {
		if strings.HasPrefix(flag.Name, "helm-") && !f.on && !command.Flags().Changed("helm") {
			err = fmt.Errorf("--%s needs --helm", flag.Name)
		}
	})
	switch {
	case err != nil || !f.on:
		return err
	case f.Workers < 1:
		return errors.New("--helm-workers must be at least 1")
	case f.DefaultRef == "" || git.Named(f.DefaultRef).Check() != nil:
		return errors.New("--helm-git-default-ref must name a branch, a tag or a commit")
	}
	return chart.CheckRepositories(f.Charts.RepositoryFiles)
}

// config is nil if Helm is off. Charts reach git and registries as the source does, but no filter for images holds for
// them.
func (f *helmFlags) config(home artifact.Location, images registry.Config) *helm.Config {
	if !f.on {
		return nil
	}
	config := f.Config
	config.TillerNamespace = string(f.tiller)
	config.Charts.Git = git.Options{Timeout: home.Timeout, Auth: home.Auth, Home: home.Remote}
	if home.CacheDir != "" {
		config.Charts.Git.Dir = filepath.Join(home.CacheDir, "helm")
	}
	if f.keyFile != "" {
		config.Charts.Git.Auth.KeyFile = f.keyFile
	}
	config.Charts.Registry = registry.Config{
		Insecure: images.Insecure, RPS: images.RPS, Timeout: images.Timeout, DockerConfig: images.DockerConfig,
		UserAgent: images.UserAgent,
	}
	return &config
}
