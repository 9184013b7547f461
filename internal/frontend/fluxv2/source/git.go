package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/weir-gitops/weir/internal/artifact"
	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// gitFetcher is the fetcher of a GitRepository.
type gitFetcher struct {
	*gitRepository
	sources *Sources
	source  *Source

	// These are set by open.
	repo     *artifact.Repo
	mirror   *git.Mirror
	includes []*Artifact
}

// ref is what the spec follows.
func (f *gitFetcher) ref() git.Ref { return GitRef(f.Spec.Reference) }

// GitRef reads the ref of a spec, which may be nil, by Flux's order of precedence.
func GitRef(ref *sourcev1.GitRepositoryRef) git.Ref {
	switch given := cmp.Or(ref, &sourcev1.GitRepositoryRef{}); {
	case given.Commit != "":
		return git.Ref{Commit: given.Commit}
	case given.Name != "":
		return git.Ref{Name: strings.TrimSuffix(given.Name, "^{}")}
	case given.SemVer != "":
		return git.Ref{Semver: given.SemVer, WholeVersions: true}
	case given.Tag != "":
		return git.Ref{Tag: given.Tag}
	default:
		return git.Ref{Branch: cmp.Or(given.Branch, "master")}
	}
}

func (f *gitFetcher) check() *toolkit.Failure {
	if _, err := git.ParseRemote(f.Spec.URL); err != nil || !strings.Contains(f.Spec.URL, "://") {
		return toolkit.Stall(sourcev1.URLInvalidReason,
			errors.New("spec.url must be like https://host/path or ssh://user@host/path"))
	}
	if err := f.ref().Check(); err != nil {
		return toolkit.Stall(sourcev1.GitOperationFailedReason, fmt.Errorf("spec.ref: %w", err))
	}
	switch provider := cmp.Or(f.Spec.Provider, sourcev1.GitProviderGeneric); {
	case provider != sourcev1.GitProviderGeneric && provider != sourcev1.GitProviderGitHub:
		return toolkit.Unsupported("spec.provider: " + provider + " for a GitRepository; give a login in spec.secretRef")
	case provider == sourcev1.GitProviderGitHub && f.Spec.SecretRef == nil:
		return toolkit.Stall(sourcev1.InvalidProviderConfigurationReason,
			errors.New("spec.provider: github needs spec.secretRef"))
	case f.Spec.ServiceAccountName != "":
		return toolkit.Unsupported("spec.serviceAccountName for a GitRepository")
	}
	return nil
}

// includedIDs lists the GitRepositories of spec.include.
func (f *gitFetcher) includedIDs() []object.ID {
	ids := make([]object.ID, len(f.Spec.Include))
	for i, include := range f.Spec.Include {
		ids[i] = object.ID{GroupKind: toolkit.GitRepository, Namespace: f.Namespace, Name: include.GitRepositoryRef.Name}
	}
	return ids
}

// open finds the mirror and the included artifacts.
func (f *gitFetcher) open() (err error) {
	f.includes, err = f.sources.useInputs(f.source, f.includedIDs())
	if err != nil {
		return toolkit.Fail(sourcev1.IncludeUnavailableCondition, fmt.Errorf("spec.include: %w", err))
	}

	f.repo, err = f.openRepo()
	if err != nil {
		return err
	}
	f.source.setRepo(f.repo)
	f.mirror, err = f.repo.Mirror()
	return err
}

// openRepo gives a repo whose mirror only the sources of one namespace with one login share. The caller must close it.
func (f *gitFetcher) openRepo() (*artifact.Repo, error) {
	remote, err := git.ParseRemote(f.Spec.URL)
	if err != nil {
		return nil, err
	}
	credential := fmt.Sprintln(f.Namespace, f.Spec.URL, f.Spec.Provider, f.Spec.SecretRef, f.Spec.ProxySecretRef)
	repo := f.sources.repos.Open(artifact.Location{
		Remote: &remote, Ref: f.ref(), Auth: git.Auth{Login: f.login}, Credential: object.Digest([]byte(credential)),
		Timeout: defaultTimeout, CacheDir: f.sources.env.CacheDir,
	})
	repo.Mirrors.FencePushes(f.sources.env.Client.CheckFence)
	return repo, nil
}

// timed applies spec.timeout. That was chosen for Flux's shallow clones, and the first fetch gets all the history,
// so each try that fails to bring a first artifact has twice as long as the last.
func (f *gitFetcher) timed(ctx context.Context) context.Context {
	if f.source.Current() == nil {
		return git.WithTimeout(ctx, f.timeout(f.source.failures))
	}
	return git.WithTimeout(ctx, f.timeout(0))
}

func (f *gitFetcher) timeout(failures int) time.Duration {
	const mostDoublings = 4
	return timeoutOf(f.Spec.Timeout) << min(failures, mostDoublings)
}

func (f *gitFetcher) fetch(ctx context.Context, previous *Artifact) (*Artifact, error) {
	ctx = f.timed(ctx)
	if err := f.open(); err != nil {
		return nil, err
	}
	head, err := f.repo.Fetch(ctx)
	if err == nil && f.ref().Commit != "" && f.Spec.Reference.Branch != "" {
		head.Ref = f.Spec.Reference.Branch
		err = f.checkOnBranch(ctx, head, previous)
	}
	if refused, is := errors.AsType[*git.FetchError](err); is && refused.Refused() {
		return nil, toolkit.Fail(sourcev1.AuthenticationFailedReason, err)
	} else if err != nil {
		return nil, err
	}

	verified, err := f.verify(ctx, head)
	if err != nil {
		return nil, toolkit.Fail(sourcev1.VerificationError, err)
	}
	if previous != nil && previous.stamp == f.stamp(head, verified) && slices.Equal(previous.includes, f.includes) {
		return previous, nil
	}
	f.tidy(ctx)
	return f.build(ctx, head, verified)
}

func (f *gitFetcher) stamp(head status.Revision, verified string) string {
	spec := f.Spec
	return fmt.Sprintln(f.UID, spec.URL, head.Commit, head.Ref, verified,
		*cmp.Or(spec.Ignore, new("")), spec.RecurseSubmodules, spec.SparseCheckout, spec.Include)
}

// checkOnBranch fails if spec.ref.commit is not on spec.ref.branch.
func (f *gitFetcher) checkOnBranch(ctx context.Context, head status.Revision, previous *Artifact) error {
	if previous != nil && previous.Head.Commit == head.Commit && previous.Head.Ref == head.Ref {
		return nil
	}
	branch := git.Ref{Branch: head.Ref}
	if err := branch.Check(); err != nil {
		return err
	}
	contained, err := f.mirror.RefContains(ctx, branch, head.Commit)
	if err == nil && !contained {
		return fmt.Errorf("commit %s is not on %s", head.Short(), branch)
	}
	return err
}

// tidy keeps the mirror small.
func (f *gitFetcher) tidy(ctx context.Context) {
	f.source.commits++
	if f.source.commits%artifact.TidyEvery == 0 {
		_ = f.repo.Tidy(ctx) // A failure only leaves the mirror larger.
	}
}

func (f *gitFetcher) restore(ctx context.Context, revision string) (*Artifact, error) {
	ctx = f.timed(ctx)
	stored := parseRevision(revision)
	if !git.IsCommitID(stored.Commit) {
		return nil, fmt.Errorf("the status has no commit in its revision %q", revision)
	}
	if err := f.open(); err != nil {
		return nil, err
	}
	head, err := f.repo.Resolve(ctx, stored.Commit, "")
	if err != nil {
		return nil, err
	}
	head.Ref = stored.Ref
	if wanted := f.Spec.Verification; wanted != nil && wanted.VerifyTag() {
		// A new mirror lacks the tag. If it cannot be fetched, verify refuses the commit.
		if tag := (git.Ref{Tag: strings.TrimPrefix(head.Ref, "refs/tags/")}); tag.Tag != "" && tag.Check() == nil {
			_, _ = f.mirror.Fetch(ctx, tag)
		}
	}
	verified, err := f.verify(ctx, head)
	if err != nil {
		return nil, toolkit.Fail(sourcev1.VerificationError, err)
	}
	return f.build(ctx, head, verified)
}

// rebuild makes the artifact of a commit that the mirror has, such as a pinned one. It verifies the commit as the
// newest spec asks.
func (f *gitFetcher) rebuild(ctx context.Context, commit string) (*Artifact, error) {
	head, err := f.repo.Lookup(ctx, commit)
	if err != nil {
		return nil, err
	}
	now := *f
	if o := f.sources.objects.get(f.ID()); o != nil {
		now.gitRepository = o.git
	}
	verified, err := now.verify(ctx, head)
	if err != nil {
		return nil, err
	}
	return f.build(ctx, head, verified)
}

// verify says whose signatures the head has, or gives "" if the spec asks for none.
func (f *gitFetcher) verify(ctx context.Context, head status.Revision) (string, error) {
	wanted := f.Spec.Verification
	if wanted == nil {
		return "", nil
	}
	signers, err := f.signers(ctx, wanted.SecretRef.Name)
	if err != nil {
		return "", err
	}

	var found []string
	if wanted.VerifyTag() {
		tag, isTag := strings.CutPrefix(head.Ref, "refs/tags/")
		if ref := f.ref(); tag == "" || !isTag && ref.Tag == "" && ref.Semver == "" {
			return "", fmt.Errorf("spec.verify.mode asks for a signed tag, and no tag has led to commit %s", head.Short())
		}
		key, err := f.mirror.VerifyTag(ctx, tag, head.Commit, signers)
		if err != nil {
			return "", err
		}
		found = append(found, fmt.Sprintf("tag '%s' with key '%s'", tag, key))
	}
	if wanted.VerifyHEAD() || !wanted.VerifyTag() {
		key, err := f.mirror.VerifyCommit(ctx, head.Commit, signers)
		if err != nil {
			return "", err
		}
		found = append(found, fmt.Sprintf("commit '%s' with key '%s'", head.Commit, key))
	}
	return "verified signature of " + strings.Join(found, " and "), nil
}

func (f *gitFetcher) signers(ctx context.Context, secret string) (signers git.Signers, err error) {
	keys, err := f.sources.env.References.Secret(ctx, &f.Head, secret)
	if err != nil {
		return signers, err
	}
	for _, name := range slices.Sorted(maps.Keys(keys)) {
		add, kind := signers.AddPGP, "an armoured PGP key"
		if strings.HasSuffix(name, ".sshpub") {
			add, kind = signers.AddSSH, "a public SSH key"
		}
		if add(keys[name]) != nil {
			return signers, fmt.Errorf("%s of Secret %s is not %s", name, secret, kind)
		}
	}
	return signers, nil
}
