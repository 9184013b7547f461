package app

import (
	"context"
	"slices"

	"github.com/weir-gitops/weir/internal/artifact"
	"github.com/weir-gitops/weir/internal/cluster/safety"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/render"
)

// Recipe is how a front end has one revision of an app built and applied.
type Recipe struct {
	Overlay *render.Overlay
	Vars    render.Vars
	// Wait is that of engine.Pass.
	Wait string
	// Err is why the variables or the keys could not be read. Nothing is built then, and drift is still repaired.
	Err error
}

// renderRecipe builds a tree as the spec's front end says.
func (s *Spec) renderRecipe(ctx context.Context, tree artifact.Tree, aside bool) *Rendering {
	recipe := s.Recipe(ctx, tree.Label, aside)
	rendering := &Rendering{}
	if recipe.Err != nil {
		rendering.Result = render.Result{Problems: []object.Problem{Problem(recipe.Err)}, Failed: s.Paths, Retry: true}
	} else {
		in := render.Input{Snapshot: tree.Files, Paths: s.Paths, Vars: recipe.Vars, Overlay: recipe.Overlay}
		rendering = s.render(ctx, in)
	}
	rendering.Label, rendering.Wait = tree.Label, recipe.Wait
	if recipe.Wait != "" {
		// What it waits for may bring the variables or the keys.
		rendering.Problems = slices.Clone(rendering.Problems)
		for i := range rendering.Problems {
			rendering.Problems[i].Severity = object.Warning
		}
	}
	return rendering
}

// Mentions reports, of a rendering that has failed, whether the files that it was made from name an object.
func (s *Spec) Mentions(ctx context.Context, rendering *Rendering) func(object.ID) bool {
	var mentions safety.Mentions
	tree, err := s.Source.Open(ctx, rendering.Revision.Commit)
	if err != nil {
		return func(object.ID) bool { return true }
	}
	defer tree.Close()
	for _, name := range slices.Concat(s.Paths, rendering.Inputs()) {
		scan(tree.Files, name, &mentions)
	}
	return mentions.Has
}
