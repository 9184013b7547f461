package app

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/weir-gitops/weir/internal/artifact"
	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/helm"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/redact"
	"github.com/weir-gitops/weir/internal/render"
	"github.com/weir-gitops/weir/internal/status"
)

// Rendering is a render, and what it was made from.
type Rendering struct {
	render.Result
	Revision status.Revision
	Origin   ledger.Origin
	Secrets  redact.Secrets
	// Began is when the render began.
	Began time.Time
	Choice
	// Label and Wait are set if the spec has a recipe.
	Label artifact.Label
	Wait  string

	vars    render.Vars
	overlay *render.Overlay
}

// NewRenderCache is render.NewCache for a source whose kustomizations may have helmCharts.
func NewRenderCache(mirrors *git.Cache, options render.Options) *render.Cache {
	options.Charts = helm.NewInflater(mirrors)
	return render.NewCache(mirrors, options)
}

// Render reads the variables, and renders a revision that has been fetched. Bases are those of earlier renders.
func (s *Spec) Render(ctx context.Context, revision status.Revision, bases []string) (*Rendering, error) {
	return s.renderRevision(ctx, revision, bases, false)
}

// RenderAside is Render for a revision that is only looked at, and so waits for no other app.
func (s *Spec) RenderAside(ctx context.Context, revision status.Revision, bases []string) (*Rendering, error) {
	return s.renderRevision(ctx, revision, bases, true)
}

func (s *Spec) renderRevision(ctx context.Context, revision status.Revision, bases []string, aside bool) (*Rendering, error) {
	began := time.Now()
	origin, err := s.origin(ctx)
	// A ledger records the repo that it is for, and a wrong name would hold every deletion.
	if err != nil && s.Owner.Named() {
		return nil, err
	}
	if s.Retire {
		return &Rendering{Revision: revision, Origin: origin, Began: began}, nil
	}
	tree, err := s.Source.Open(ctx, revision.Commit)
	if err != nil {
		return nil, err
	}
	defer tree.Close()
	var rendering *Rendering
	if s.Recipe != nil {
		rendering = s.renderRecipe(ctx, tree, aside)
	} else {
		rendering = s.renderPaths(ctx, tree, bases)
	}
	rendering.Revision, rendering.Origin, rendering.Began = revision, origin, began
	return rendering, context.Cause(ctx)
}

func (s *Spec) renderPaths(ctx context.Context, tree artifact.Tree, bases []string) *Rendering {
	in := render.Input{Paths: s.Paths, Vars: s.Vars.Read(ctx, s.State, s.Owner.Namespace), Bases: bases}
	var errReveal error
	in.Snapshot, errReveal = s.revealed(ctx, tree)
	rendering := s.render(ctx, in)
	if errReveal != nil { // The rest is applied, and nothing is pruned.
		rendering.Problems = append(rendering.Problems, Problem(errReveal))
		rendering.Failed = append(rendering.Failed, ".")
		rendering.Retry = true
	}
	return rendering
}

// RenderTree renders the paths of some files that are open. At a base, a path that did not exist then is empty.
func (s *Spec) RenderTree(ctx context.Context, tree artifact.Tree, isBase bool) (*Rendering, error) {
	if !isBase {
		return s.renderPaths(ctx, tree, nil), context.Cause(ctx)
	}
	snapshot, err := s.revealed(ctx, tree)
	if err != nil {
		return nil, err
	}
	vars := s.Vars.Read(ctx, s.State, s.Owner.Namespace)
	in := render.Input{Snapshot: snapshot, Paths: existing(tree.Files, s.Paths), Vars: vars}
	return s.render(ctx, in), context.Cause(ctx)
}

// existing leaves out the paths that a snapshot surely lacks.
func existing(snapshot git.Snapshot, paths []string) []string {
	return slices.DeleteFunc(slices.Clone(paths), func(path string) bool {
		_, _, err := git.Resolve(snapshot, path)
		return errors.Is(err, fs.ErrNotExist)
	})
}

func (s *Spec) render(ctx context.Context, in render.Input) *Rendering {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.renderer == nil {
		s.renderer = s.Renders.NewRenderer()
	}
	return &Rendering{Result: s.renderer.Render(ctx, in), Secrets: in.Vars.Secrets(), vars: in.Vars, overlay: in.Overlay}
}

// Expire makes the next render download remote files again, and if wholly, run the generators again.
func (s *Spec) Expire(wholly bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.renderer == nil {
		return
	}
	s.renderer.Expire()
	if wholly {
		s.renderer.Regenerate()
	}
}

func (s *Spec) revealed(ctx context.Context, tree artifact.Tree) (git.Snapshot, error) {
	commit, isCommit := tree.Files.(*git.CommitSnapshot)
	if !isCommit {
		return tree.Files, nil
	}
	return s.Draft(ctx, commit)
}

// Draft gives a commit as it is rendered. If revealing fails, it gives what git has, and the error.
func (s *Spec) Draft(ctx context.Context, snapshot *git.CommitSnapshot) (*git.Draft, error) {
	draft := git.NewDraft(snapshot)
	if s.Reveal == nil {
		return draft, nil
	}
	revealed, err := s.Reveal(ctx, draft)
	if err != nil {
		return draft, err
	}
	return revealed, nil
}

// UnitRenderer renders single units of any snapshot, with the variables of a rendering.
func (s *Spec) UnitRenderer(like *Rendering) func(context.Context, git.Snapshot, *object.Object) render.Result {
	files := s.Renders.NewSideRenderer(render.Capabilities{Decrypt: true})
	generated := s.Renders.NewSideRenderer(render.Capabilities{Decrypt: true, Generate: true})
	return func(ctx context.Context, snap git.Snapshot, of *object.Object) render.Result {
		in := render.Input{Snapshot: snap, Paths: []string{of.Unit}, Vars: like.vars, Overlay: like.overlay}
		if of.Generated {
			return generated.Render(ctx, in)
		}
		return files.Render(ctx, in)
	}
}

// renderAt gives engine.Pass.RenderAt. It runs no generator of an old commit.
func (s *Spec) renderAt(like *Rendering) func(ctx context.Context, commit, unit string) []*object.Object {
	if like.Revision.Commit == "" || s.Recipe != nil && like.overlay == nil {
		return nil // The source has no history, or it is not known how to build it.
	}
	return func(ctx context.Context, commit, unit string) []*object.Object {
		tree, err := s.Source.Open(ctx, commit)
		if err != nil {
			return nil
		}
		defer tree.Close()
		in := render.Input{Snapshot: tree.Files, Paths: []string{unit}, Vars: like.vars, Overlay: like.overlay}
		if unit == "" {
			in.Paths, in.Bases = s.Paths, like.Bases
		}
		return s.Renders.NewSideRenderer(render.Capabilities{Decrypt: true}).Render(ctx, in).Objects
	}
}

// origin is what a ledger stores of the app. With an error, its repo is only a guess.
func (s *Spec) origin(ctx context.Context) (ledger.Origin, error) {
	identity, err := s.Source.Identity(ctx)
	origin := ledger.Origin{Repo: identity, Paths: sortedSet(s.Paths), DefaultNamespace: s.DefaultNamespace}
	if s.Client != nil && s.Client.Server() != s.State.Server() {
		origin.Cluster = s.Client.Server()
	}
	return origin, err
}

// sortedSet returns names sorted and without repeats, which is how an origin holds paths.
func sortedSet(paths []string) []string { return slices.Compact(slices.Sorted(slices.Values(paths))) }

// Follows reports whether a ledger was written for this source and these paths.
func (s *Spec) Follows(ctx context.Context, stored ledger.Origin) bool {
	origin, err := s.origin(ctx)
	return err == nil && stored.Repo == origin.Repo && slices.Equal(stored.Paths, origin.Paths)
}
