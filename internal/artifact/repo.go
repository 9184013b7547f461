package artifact

import (
	"context"
	"fmt"
	"regexp"
	"sync/atomic"
	"time"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/status"
)

// Location says where a git repo is, and how to reach it and its submodules and remote bases.
type Location struct {
	// Remote is nil for files on disk.
	Remote *git.Remote
	Ref    git.Ref

	Auth git.Auth
	// Credential names the owner of Auth. Locations with different credentials share no mirror.
	Credential string
	Trust      git.Trust
	Timeout    time.Duration
	CacheDir   string
}

func (l Location) newCache() *git.Cache {
	return git.NewCache(git.Options{
		Dir: l.CacheDir, Credential: l.Credential, Timeout: l.Timeout, Auth: l.Auth, Trust: l.Trust, Home: l.Remote,
	})
}

// TidyEvery is the number of commits after which a mirror should be tidied.
const TidyEvery = 100

// Repo is the source that follows one ref of a git repo. Repos opens it.
type Repo struct {
	Location
	// Mirrors holds the repo's own mirror, and those of its submodules and remote bases.
	Mirrors *git.Cache
	release func()
	// defaultBranch is nil until the remote has been asked for it.
	defaultBranch atomic.Pointer[string]
}

// Fetch implements Source.
func (r *Repo) Fetch(ctx context.Context) (status.Revision, error) {
	return r.withMirror(func(m *git.Mirror) (git.Commit, error) { return m.Fetch(ctx, r.Ref) })
}

// Open implements Source.
func (r *Repo) Open(ctx context.Context, commit string) (Tree, error) {
	mirror, err := r.Mirror()
	if err != nil {
		return Tree{}, err
	}
	return treeOf(mirror.Snapshot(ctx, commit)), nil
}

// OpenNamed implements Source.
func (r *Repo) OpenNamed(ctx context.Context, name string) (Tree, error) {
	revision, err := r.Resolve(ctx, name, "")
	if err != nil {
		return Tree{}, err
	}
	return r.Open(ctx, revision.Commit)
}

// Identity implements Source.
func (r *Repo) Identity(context.Context) (string, error) { return r.Remote.Identity(), nil }

// Repo implements Source.
func (r *Repo) Repo() *Repo { return r }

// Close implements Source.
func (r *Repo) Close() { r.release() }

// Lookup finds a commit with no fetch.
func (r *Repo) Lookup(ctx context.Context, commit string) (status.Revision, error) {
	return r.withMirror(func(m *git.Mirror) (git.Commit, error) { return m.Lookup(ctx, commit) })
}

// ancestry splits a revision into its name and a suffix such as "~2" or "^".
var ancestry = regexp.MustCompile(`^(.*?)((?:[~^]\d*)*)$`)

// Resolve finds a commit by its ID, a tag or a branch, with any "~N" after it. "HEAD" stands for head, or if that is
// empty, for the ref that the repo follows. A commit that the mirror already has is found without a fetch.
func (r *Repo) Resolve(ctx context.Context, revision, head string) (status.Revision, error) {
	parts := ancestry.FindStringSubmatch(revision)
	if parts == nil || parts[1] == "" {
		return status.Revision{}, fmt.Errorf("%q is not a commit, a tag or a branch", revision)
	}
	name, suffix := parts[1], parts[2]
	if name == "HEAD" && head != "" {
		name = head
	}
	ref := git.Named(name)
	if name == "HEAD" {
		ref = r.Ref
	}
	if err := ref.Check(); err != nil {
		return status.Revision{}, err
	}
	return r.withMirror(func(m *git.Mirror) (commit git.Commit, err error) {
		if ref.Commit != "" {
			commit, _ = m.Lookup(ctx, ref.Commit) // If it is not there, the fetch says why.
		}
		if commit.ID == "" {
			commit, err = m.Fetch(ctx, ref)
		}
		if err != nil || suffix == "" {
			return commit, err
		}
		commit, err = m.Lookup(ctx, commit.ID+suffix)
		if err != nil {
			err = fmt.Errorf("the repo has no commit %s", revision)
		}
		return commit, err
	})
}

func (r *Repo) withMirror(find func(*git.Mirror) (git.Commit, error)) (status.Revision, error) {
	mirror, err := r.Mirror()
	if err != nil {
		return status.Revision{}, err
	}
	commit, err := find(mirror)
	return RevisionOf(commit), err
}

// RevisionOf converts a commit to the form that status reports use.
func RevisionOf(c git.Commit) status.Revision {
	return status.Revision{Commit: c.ID, Ref: c.Ref, Subject: c.Subject, Author: c.Author, Time: c.Time}
}

// Mirror returns the mirror of the repo itself.
func (r *Repo) Mirror() (*git.Mirror, error) { return r.Mirrors.Home() }

// Tidy packs the mirror's loose objects. A failure does no harm.
func (r *Repo) Tidy(ctx context.Context) error {
	mirror, err := r.Mirror()
	if err != nil {
		return err
	}
	return mirror.Tidy(ctx)
}

// DefaultBranch returns the branch that the remote's HEAD names. The remote is asked only once.
func (r *Repo) DefaultBranch(ctx context.Context) (string, error) {
	if known := r.defaultBranch.Load(); known != nil {
		return *known, nil
	}
	mirror, err := r.Mirror()
	if err != nil {
		return "", err
	}
	branch, err := mirror.DefaultBranch(ctx)
	if err == nil {
		r.defaultBranch.Store(&branch)
	}
	return branch, err
}
