package source

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/redact"
	"github.com/weir-gitops/weir/internal/render"
	"github.com/weir-gitops/weir/internal/status"
)

// Location says where manifests are.
type Location struct {
	// Remote is nil for files on disk.
	Remote *git.Remote
	Ref    git.Ref
	// Paths are in the repo, or else on disk as the user typed them.
	Paths []string

	Auth     git.Auth
	Trust    git.Trust
	Timeout  time.Duration
	CacheDir string

	Reading render.Options
	// Reveal, if set, adds to a commit the files that it holds in a hidden form.
	Reveal func(context.Context, *git.Draft) (*git.Draft, error)
}

// Repo fetches and renders one location. It is safe for concurrent use.
type Repo struct {
	Location
	cache *git.Cache

	mu       sync.Mutex
	renderer *render.Renderer
	// defaultBranch is nil until the remote has said.
	defaultBranch atomic.Pointer[string]
}

// Rendering is a render, and what it was made from.
type Rendering struct {
	render.Result
	Revision status.Revision
	Origin   ledger.Origin
	Secrets  redact.Secrets
	// Pin is the pin that chose the revision, if one did.
	Pin string

	vars render.Vars
}

// OpenRepo touches nothing until the repo is used.
func OpenRepo(location Location) *Repo {
	cache := git.NewCache(git.Options{
		Dir:     location.CacheDir,
		Timeout: location.Timeout,
		Auth:    location.Auth,
		Trust:   location.Trust,
		Home:    location.Remote,
	})
	return &Repo{Location: location, cache: cache, renderer: render.New(cache, location.Reading)}
}

// Close removes a temporary cache.
func (r *Repo) Close() { r.cache.Close() }

// FencePushes lets no push start unless the Lease is held. It must be called before the repo is used.
func (r *Repo) FencePushes(lease *kube.Lease) { r.cache.FencePushes(lease.Check) }

// Fetch returns the head of the ref that is followed. Files on disk have none.
func (r *Repo) Fetch(ctx context.Context) (status.Revision, error) {
	if r.Remote == nil {
		return status.Revision{}, nil
	}
	return r.withMirror(func(m *git.Mirror) (git.Commit, error) { return m.Fetch(ctx, r.Ref) })
}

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
	mirror, err := r.cache.Home()
	if err != nil {
		return status.Revision{}, err
	}
	commit, err := find(mirror)
	return status.Revision{Commit: commit.ID, Ref: commit.Ref, Subject: commit.Subject, Time: commit.Time}, err
}

// Mirror is that of a repo that has a remote.
func (r *Repo) Mirror() (*git.Mirror, error) { return r.cache.Home() }

// UnitRenderer renders single units of any snapshot, with the variables of a rendering.
// It leaves the cache of the syncs alone.
func (r *Repo) UnitRenderer(like *Rendering) func(context.Context, git.Snapshot, *object.Object) render.Result {
	options := r.Reading
	options.Generator = nil
	files, generated := render.New(r.cache, options), render.New(r.cache, r.Reading)
	return func(ctx context.Context, snap git.Snapshot, of *object.Object) render.Result {
		in := render.Input{Snapshot: snap, Paths: []string{of.Unit}, Vars: like.vars}
		if of.Generated {
			return generated.Render(ctx, in)
		}
		return files.Render(ctx, in)
	}
}

// Open gives a commit as it is rendered. If revealing fails, it gives what git has, and the error.
func (r *Repo) Open(ctx context.Context, snapshot *git.CommitSnapshot) (*git.Draft, error) {
	draft := git.NewDraft(snapshot)
	if r.Reveal == nil {
		return draft, nil
	}
	revealed, err := r.Reveal(ctx, draft)
	if err != nil {
		return draft, err
	}
	return revealed, nil
}

// Tidy keeps the mirror small. It is of no harm if it fails.
func (r *Repo) Tidy(ctx context.Context) error {
	mirror, err := r.cache.Home()
	if err != nil {
		return err
	}
	return mirror.Tidy(ctx)
}

// Expire makes the next render look again at the remote bases that can move, and if wholly, run the generators again.
func (r *Repo) Expire(wholly bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.renderer.Expire()
	if wholly {
		r.renderer.Regenerate()
	}
}

// Render renders a fetched revision, or the files on disk. Bases are those of earlier renders.
func (r *Repo) Render(ctx context.Context, revision status.Revision, vars render.Vars, bases []string) (*Rendering, error) {
	if r.Remote == nil {
		dir, err := git.OpenWorkdir(r.Paths)
		if err != nil {
			return nil, err
		}
		return r.render(ctx, render.Input{Snapshot: dir, Paths: dir.Paths, Vars: vars, Bases: bases}, dir.Identity(ctx),
			revision)
	}
	mirror, err := r.cache.Home()
	if err != nil {
		return nil, err
	}
	snapshot := mirror.Snapshot(ctx, revision.Commit)
	defer snapshot.Close()
	draft, hidden := r.Open(ctx, snapshot)
	rendering, err := r.render(ctx, render.Input{Snapshot: draft, Paths: r.Paths, Vars: vars, Bases: bases},
		r.Remote.Identity(), revision)
	if hidden != nil { // the rest is applied, and nothing is pruned
		rendering.Problems = append(rendering.Problems, Problem(hidden))
		rendering.Failed = append(rendering.Failed, ".")
		rendering.Retry = true
	}
	return rendering, err
}

// unitRenderer gives engine.Pass.RenderAt. It runs no generator of an old commit.
func (r *Repo) unitRenderer(like *Rendering) func(ctx context.Context, commit, unit string) []*object.Object {
	if r.Remote == nil {
		return nil
	}
	return func(ctx context.Context, commit, unit string) []*object.Object {
		mirror, err := r.cache.Home()
		if err != nil {
			return nil
		}
		snapshot := mirror.Snapshot(ctx, commit)
		defer snapshot.Close()
		options := r.Reading
		options.Generator = nil
		in := render.Input{Snapshot: snapshot, Paths: []string{unit}, Vars: like.vars}
		if unit == "" {
			in.Paths, in.Bases = r.Paths, like.Bases
		}
		return render.New(r.cache, options).Render(ctx, in).Objects
	}
}

// checkOwner fails if the files are in a checkout that git refuses to read.
func (r *Repo) checkOwner(ctx context.Context) error {
	if r.Remote != nil {
		return nil
	}
	dir, err := git.OpenWorkdir(r.Paths)
	if err != nil {
		return err
	}
	return dir.CheckOwner(ctx)
}

// RenderBase renders the same paths as they were at another revision. A path that did not exist then is empty.
func (r *Repo) RenderBase(ctx context.Context, revision string, vars render.Vars) (*Rendering, error) {
	snapshot, paths, err := r.openBase(ctx, revision)
	if err != nil {
		return nil, err
	}
	defer snapshot.Close()
	paths = slices.DeleteFunc(slices.Clone(paths), func(path string) bool {
		_, _, err := git.Resolve(snapshot, path)
		return errors.Is(err, fs.ErrNotExist)
	})
	draft, err := r.Open(ctx, snapshot)
	if err != nil {
		return nil, err
	}
	return r.render(ctx, render.Input{Snapshot: draft, Paths: paths, Vars: vars}, "",
		status.Revision{Commit: snapshot.Commit()})
}

func (r *Repo) openBase(ctx context.Context, revision string) (*git.CommitSnapshot, []string, error) {
	if r.Remote == nil {
		dir, err := git.OpenWorkdir(r.Paths)
		if err != nil {
			return nil, nil, err
		}
		snapshot, err := dir.At(ctx, r.cache, revision)
		return snapshot, dir.Paths, err
	}
	base, err := r.Resolve(ctx, revision, "")
	if err != nil {
		return nil, nil, err
	}
	mirror, err := r.cache.Home()
	if err != nil {
		return nil, nil, err
	}
	return mirror.Snapshot(ctx, base.Commit), r.Paths, nil
}

func (r *Repo) render(ctx context.Context, in render.Input, identity string, revision status.Revision) (*Rendering, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return &Rendering{
		Result: r.renderer.Render(ctx, in), Revision: revision, Secrets: in.Vars.Secrets(), vars: in.Vars,
		Origin: ledger.Origin{Repo: identity, Paths: pathSet(in.Paths)},
	}, context.Cause(ctx)
}

// pathSet is how an origin holds paths: their order and repeats do not count.
func pathSet(paths []string) []string { return slices.Compact(slices.Sorted(slices.Values(paths))) }

// Follows reports whether a ledger was written for this repo and these paths.
func (r *Repo) Follows(origin ledger.Origin) bool {
	return r.Remote != nil && origin.Repo == r.Remote.Identity() && slices.Equal(origin.Paths, pathSet(r.Paths))
}
