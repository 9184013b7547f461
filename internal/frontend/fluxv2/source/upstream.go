package source

import (
	"cmp"
	"context"
	"fmt"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/weir-gitops/weir/internal/artifact"
	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// Upstream is the repo of one version of a GitRepository, for those who commit to it with its login.
type Upstream struct {
	// Mirror is the source's own, so a commit costs no second clone.
	Mirror *git.Mirror
	// Ref is what the GitRepository follows. It may be nil.
	Ref     *sourcev1.GitRepositoryRef
	fetcher *gitFetcher
}

// Version returns a text that changes with a source's spec. It is empty if there is no such source.
func (s *Sources) Version(id object.ID) string {
	o := s.objects.get(id)
	if o == nil {
		return ""
	}
	return fmt.Sprint(o.UID, "/", o.Generation)
}

// OpenUpstream opens the mirror of a GitRepository, with no request. The caller must close the result.
func (s *Sources) OpenUpstream(id object.ID) (*Upstream, error) {
	o := s.objects.get(id)
	if o == nil || o.git == nil {
		return nil, fmt.Errorf("%s not found", toolkit.Name(id))
	}
	f := &gitFetcher{sources: s, gitRepository: o.git}
	if failure := cmp.Or(o.Refusal(), f.check()); failure != nil {
		return nil, fmt.Errorf("%s: %w", toolkit.Name(id), failure)
	}

	var err error
	f.repo, err = f.openRepo()
	if err != nil {
		return nil, err
	}
	f.mirror, err = f.repo.Mirror()
	if err != nil {
		f.repo.Close()
		return nil, err
	}
	return &Upstream{Mirror: f.mirror, Ref: f.Spec.Reference, fetcher: f}, nil
}

// Close lets the mirror go, if the source does not use it.
func (u *Upstream) Close() { u.fetcher.repo.Close() }

// Timed gives each run of git the GitRepository's timeout, or more after some failures, as a first fetch gets.
func (u *Upstream) Timed(ctx context.Context, failures int) context.Context {
	return git.WithTimeout(ctx, u.fetcher.timeout(failures))
}

// VerifyTip checks a commit's signature as spec.verify asks, if the branch is the one that the GitRepository follows.
func (u *Upstream) VerifyTip(ctx context.Context, branch, commit string) error {
	if u.fetcher.ref().Branch != branch || commit == "" {
		return nil
	}
	_, err := u.fetcher.verify(ctx, status.Revision{Commit: commit, Ref: branch})
	return err
}

// Pushed has the GitRepository fetched, and does not wait for that. It tidies the mirror now and then, by the caller's
// count of pushes.
func (u *Upstream) Pushed(ctx context.Context, count int) {
	sources := u.fetcher.sources
	if source := sources.Find(u.fetcher.ID()); source != nil {
		ended, end := context.WithCancel(ctx)
		end()
		sources.Refresh(ended, source)
	}
	if count%artifact.TidyEvery == 0 {
		_ = u.Mirror.Tidy(ctx) // A failure only leaves the mirror larger.
	}
}

// GitRevision is how Flux names a commit in a status.
func GitRevision(commit git.Commit) string {
	return gitRevision(status.Revision{Commit: commit.ID, Ref: commit.Ref})
}

// MayUseOwnIdentity reports whether an object may use weir's own identity. The function says whether a manifest has the object's
// spec.
func (s *Sources) MayUseOwnIdentity(ctx context.Context, h *toolkit.Head, matchesManifest func(manifest []byte) bool) bool {
	return s.env.LendsTo(h.Namespace) || s.hooks.Vouches(ctx, h, matchesManifest)
}

// Suspended reports whether its spec.suspend is set.
func (s *Source) Suspended() bool {
	o := s.sources.objects.get(s.ID)
	return o != nil && o.suspended
}

// WhyReadOnly gives the reason that an app's own commits cannot go to the source's repo, if there is one.
func (s *Source) WhyReadOnly() string {
	switch o := s.sources.objects.get(s.ID); {
	case o == nil || o.git == nil || s.Repo() == nil:
		return toolkit.Name(s.ID) + " is not a git repo that weir fetches"
	case o.verifies:
		return toolkit.Name(s.ID) + " verifies signatures, so a commit of weir's would stop the syncs"
	case o.suspended:
		return toolkit.Name(s.ID) + " is suspended"
	}
	return ""
}
