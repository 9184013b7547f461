// Package source joins a repo to a cluster. It holds what a single command and
// the daemon share: fetch, render, one pass under the Lease, and the wait for health.
package source

import (
	"context"
	"errors"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/helm"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// Source is one repo, ref and set of paths, under a name. It has no global state, so a process can run many.
type Source struct {
	engine.Config
	// Repo is nil for a command that works from the ledger alone.
	Repo   *Repo
	Vars   Vars
	Client *kube.Client
	// Helm is nil if releases are neither run nor shown in a diff.
	Helm *helm.Config
	// Vouched gives commits whose history needs no verifying, besides the one last synced. It may be nil.
	Vouched func(context.Context) []string
}

// Render reads the variables and renders a fetched revision.
func (s *Source) Render(ctx context.Context, revision status.Revision, bases []string) (*Rendering, error) {
	// A ledger records the repo that it is for, and a wrong name would hold every deletion.
	if s.Owner.Named() {
		if err := s.Repo.checkOwner(ctx); err != nil {
			return nil, err
		}
	}
	rendering, err := s.Repo.Render(ctx, revision, s.Vars.Read(ctx, s.Client, s.Owner.Namespace), bases)
	if err == nil {
		rendering.Origin.DefaultNamespace = s.DefaultNamespace
	}
	return rendering, err
}

// Problem says what an error is, and what to do about it.
func Problem(err error) object.Problem {
	problem := object.Problem{Severity: object.Error, Message: err.Error(), Hint: kube.Hint(err)}
	if hinted, ok := errors.AsType[*object.HintedError](err); ok {
		problem.Hint = hinted.Hint
	} else if fetch, ok := errors.AsType[*git.FetchError](err); ok {
		problem.Hint = fetch.Hint()
	} else if _, ok := errors.AsType[*git.UnverifiedError](err); ok {
		problem.Hint = "Replace it with a signed commit. To accept it as it is, give it or a later commit to --git-trust-commit."
	} else if _, ok := errors.AsType[*kube.LeaseHeldError](err); ok {
		problem.Hint = "If that is a daemon, ask it instead: weir sync, or weir prune with no --name."
	}
	return problem
}
