// Package app joins a source to a cluster, and has no loop. It holds what a single command and the controller share:
// render, one pass under the Lease, the history, the controls, and the wait for health.
package app

import (
	"context"
	"sync"

	"github.com/weir-gitops/weir/internal/artifact"
	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/delivery"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/helm"
	"github.com/weir-gitops/weir/internal/render"
)

// Spec is an app: paths of one source, applied to one cluster as one identity, under a name.
// Its fields must not change once it is used. Its methods are safe for concurrent use.
type Spec struct {
	engine.Config

	// Source is nil for a command that works from the ledger alone.
	Source artifact.Source
	// Paths are files or directories of the source.
	Paths []string
	// Renders says how the source is read. Apps that read it in the same way may share it.
	Renders *render.Cache
	// Reveal, if set, adds to a commit the files that it holds in a hidden form.
	Reveal func(context.Context, *git.Draft) (*git.Draft, error)
	Vars   Vars
	// Recipe, if set, takes the place of Reveal and Vars. It is asked before each render.
	Recipe func(ctx context.Context, label artifact.Label, aside bool) Recipe
	// Delivery is what a new commit must pass.
	Delivery delivery.Policy

	// Client, State and Live are those of engine.Clients. Client is the target.
	Client, State *kube.Client
	Live          *kube.LiveCache

	// Helm is nil if releases are neither run nor shown in a diff.
	Helm *helm.Config
	// TrustedCommits gives commits whose history needs no verifying, besides the one last synced. It may be nil.
	TrustedCommits func(context.Context) []string

	// mu is held during a render.
	mu       sync.Mutex
	renderer *render.Renderer
}

// Input describes a source that one app has to itself, and how that app reads it.
type Input struct {
	artifact.Location
	// Paths are in the repo, or with no remote, on disk as the user typed them.
	Paths   []string
	Reading render.Options
	Reveal  func(context.Context, *git.Draft) (*git.Draft, error)
}

// Open gives the spec its source, which the caller must close.
func (s *Spec) Open(in Input) error {
	s.Reveal = in.Reveal
	if in.Remote != nil {
		repo := new(artifact.Repos).Open(in.Location)
		s.Source, s.Paths, s.Renders = repo, in.Paths, NewRenderCache(repo.Mirrors, in.Reading)
		return nil
	}
	dir, err := artifact.OpenDir(in.Location, in.Paths)
	if err != nil {
		return err
	}
	s.Source, s.Paths, s.Renders = dir, dir.Workdir.Paths, NewRenderCache(dir.Mirrors, in.Reading)
	return nil
}

// Repo is the source if that is a git repo, and else nil. Pins, signatures and image updates need one.
func (s *Spec) Repo() *artifact.Repo {
	if s.Source == nil {
		return nil
	}
	return s.Source.Repo()
}
