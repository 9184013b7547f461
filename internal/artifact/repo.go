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

// Location says where a git repo is, and how it and the repos that it leads to are reached.
type Location struct {
	// Remote is nil for files on disk.
	Remote *git.Remote
	Ref    git.Ref

	Auth git.Auth
	// Credential names whose Auth it is. Locations that differ in it share no mirror.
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
	// Mirrors has the repo's own, and those of the repos that it leads to.
	Mirrors *git.Cache
	release func()
	// defaultBranch is nil until the remote has said.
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

var ancestry = regexp.MustCompile(`^(.*?)((?:[~^]\d*)*)$`)

// Resolve finds a commit by its ID, a tag or a branch, with any "~N" after it. HEAD is
// head, or with none, the ref that is followed. A commit that the mirror has needs no server.
func (r *Repo) Resolve(ctx context.Context, revision, head string) (status.Revision, error) {
	parts := ancestry.FindStringSubmatch(revision)
	if parts == nil || parts[1] == "" {
		return status.Revision{}, fmt.Errorf("%q is not a commit, a tag or a branch", revision)
	}
	name := parts[1]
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
			commit, _ = m.Lookup(ctx, ref.Commit) // if it is not there, the fetch says why
		}
		if commit.ID == "" {
			commit, err = m.Fetch(ctx, ref)
		}
		if err != nil || parts[2] == "" {
			return commit, err
		}
		commit, err = m.Lookup(ctx, commit.ID+parts[2])
		if err != nil {
			err = fmt.Errorf("the repo has no commit %s", revision)
		}
		return commit, err
	})
}

func (r *Repo) withMirror(find func(*git.Mirror) (git.Commit, error)) (status.Revision, error) {
	mirror, err := r.Mirrors.Home()
	if err != nil {
		return status.Revision{}, err
	}
	commit, err := find(mirror)
	return RevisionOf(commit), err
}

// RevisionOf gives a commit as reports have it.
func RevisionOf(c git.Commit) status.Revision {
	return status.Revision{Commit: c.ID, Ref: c.Ref, Subject: c.Subject, Author: c.Author, Time: c.Time}
}

// Mirror is that of the repo itself.
func (r *Repo) Mirror() (*git.Mirror, error) { return r.Mirrors.Home() }

// Tidy keeps the mirror small. It is of no harm if it fails.
func (r *Repo) Tidy(ctx context.Context) error {
	mirror, err := r.Mirrors.Home()
	if err != nil {
		return err
	}
	return mirror.Tidy(ctx)
}

// DefaultBranch is the one that the remote's HEAD names. The remote is asked once.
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
