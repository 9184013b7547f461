package update

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/artifact/image"
	"github.com/weir-gitops/weir/internal/images/workload"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/render"
)

// imageHistory finds the images that some containers of a workload had at earlier commits.
type imageHistory struct {
	mirror     *git.Mirror
	containers []*workload.Container
	// inputs are the paths that the workload may be rendered from.
	inputs []string
	// manifest gives the workload as a commit has it, or nil.
	manifest func(ctx context.Context, commit string) (*object.Object, error)
	spelling workload.Spelling
}

func (r *Runner) openHistory(
	ctx context.Context, h *head, s *subject, containers []*workload.Container,
) (*imageHistory, error) {
	mirror, err := r.spec.Repo().Mirror()
	if err != nil {
		return nil, err
	}
	inputs := []string{"."} // a generator may read anything
	if !s.item.Generated {
		snapshot := mirror.Snapshot(ctx, h.rendering.Revision.Commit)
		defer snapshot.Close()
		includes, err := render.ReadIncludes(snapshot)
		if err != nil {
			return nil, err
		}
		inputs = includes.Reach(cmp.Or(includes.EnclosingKustomization(s.item.Unit, s.item.Origin.File), s.item.Unit))
	}
	manifest := func(ctx context.Context, commit string) (*object.Object, error) {
		if s.item.Generated && r.session.VerifyAside(ctx, commit) != nil {
			return nil, nil // Its commands must not be run.
		}
		snapshot := mirror.Snapshot(ctx, commit)
		defer snapshot.Close()
		draft, _ := r.spec.Draft(ctx, snapshot) // a unit that needs what is hidden fails
		result := h.render(ctx, draft, s.item.Object)
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		if result.Retry { // skipping this commit could roll back too far
			return nil, fmt.Errorf("cannot render commit %.7s: %s", commit, result.Problems[0])
		}
		i := slices.IndexFunc(result.Objects, func(o *object.Object) bool { return o.ID == s.item.Object.ID })
		if i < 0 {
			return nil, nil
		}
		return result.Objects[i], nil
	}
	return &imageHistory{
		mirror: mirror, containers: containers, inputs: inputs, manifest: manifest, spelling: r.Spelling,
	}, nil
}

// read gives nil if a commit lacks the workload.
func (p *imageHistory) read(ctx context.Context, commit string) (*workload.Workload, error) {
	manifest, err := p.manifest(ctx, commit)
	return p.workloadOf(manifest), err
}

func (p *imageHistory) workloadOf(manifest *object.Object) *workload.Workload {
	if manifest == nil {
		return nil
	}
	return workload.Read(manifest, p.spelling)
}

// lastHealthy tries the commits that ran well, and then those before the oldest, of which nothing is known.
func (p *imageHistory) lastHealthy(ctx context.Context, healthy []string) (map[string]image.Ref, error) {
	found, err := p.among(ctx, healthy)
	if err != nil || len(found) > 0 {
		return found, err
	}
	return p.before(ctx, healthy[len(healthy)-1])
}

// before searches git's history back from a commit.
func (p *imageHistory) before(ctx context.Context, commit string) (map[string]image.Ref, error) {
	earlier, err := p.mirror.Earlier(ctx, commit, p.inputs, historyDepth)
	if err != nil {
		return nil, err
	}
	return p.among(ctx, earlier)
}

// among returns the images of the first commit that gave the containers other images than they have now. It passes over
// images that were rolled back.
func (p *imageHistory) among(ctx context.Context, commits []string) (map[string]image.Ref, error) {
	for _, commit := range commits {
		then, err := p.read(ctx, commit)
		if err != nil {
			return nil, err
		}
		if found := differing(p.containers, then); len(found) > 0 {
			return found, nil
		}
	}
	return nil, nil
}

func differing(containers []*workload.Container, then *workload.Workload) map[string]image.Ref {
	if then == nil {
		return nil
	}
	found := map[string]image.Ref{}
	for _, c := range containers {
		old := then.Container(c.Name)
		if old != nil && old.Unreadable == "" && old.Ref != c.Ref && !slices.Contains(c.Rule.RolledBack, old.Ref) {
			found[c.Name] = old.Ref
		}
	}
	return found
}
