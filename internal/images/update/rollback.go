package update

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/artifact/image"
	"github.com/weir-gitops/weir/internal/images/workload"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/render"
)

const (
	// historyDepth is how many changes to a unit's files are searched for an earlier image.
	historyDepth = 1000
	// rollbacksKept bounds the annotation.
	rollbacksKept = 5
)

// rollBack gives the containers the images that they had before, whoever changed them.
func (m *manual) rollBack(ctx context.Context, h *head, in *intent, containers []*workload.Container) error {
	previous, err := m.previous(ctx, h, in, containers)
	if err != nil {
		return err
	}
	return m.moveBack(ctx, in, containers, previous)
}

// moveBack gives the containers their previous images, unless the registry lacks one.
func (m *manual) moveBack(
	ctx context.Context, in *intent, containers []*workload.Container, previous map[string]image.Ref,
) error {
	for _, c := range containers {
		to, found := previous[c.Name]
		if !found {
			continue
		}
		if _, err := m.verify(ctx, in, to, false); err != nil {
			return fmt.Errorf("its previous image cannot be released: %w", err)
		}
		if synced := m.syncedInstead(in, c); synced != "" {
			warning := fmt.Errorf("this only withdraws %s from branch %s: the cluster has %s", c.Ref.Version(),
				m.runner.PushBranch, synced)
			in.warnings = append(in.warnings, warning)
		}
		in.moveBack(c, to)
	}
	return nil
}

// moveBack also notes the image that it leaves, so that no policy takes it again.
func (in *intent) moveBack(c *workload.Container, to image.Ref) {
	in.move(c, to)
	bad := append([]image.Ref{c.Ref},
		slices.DeleteFunc(slices.Clone(c.Rule.RolledBack), func(old image.Ref) bool { return old == c.Ref })...)
	in.setPolicy(workload.RolledBack+c.Name, versions(bad[:min(len(bad), rollbacksKept)]))
}

func versions(refs []image.Ref) string {
	var all []string
	for _, ref := range refs {
		all = append(all, cmp.Or(ref.Version(), ref.Identifier()))
	}
	return strings.Join(all, ", ")
}

// syncedInstead gives the image that the synced branch has, if the container's own is only proposed for review.
func (m *manual) syncedInstead(in *intent, c *workload.Container) string {
	pass := m.runner.session.Latest()
	if m.runner.PushBranch == "" || pass == nil {
		return ""
	}
	now := m.runner.subject(pass.Desired, pass.Desired.Get(in.item.ID))
	if now == nil || now.Container(c.Name) == nil || now.Container(c.Name).Ref == c.Ref {
		return ""
	}
	return now.Container(c.Name).Image
}

// previous gives the last other images that were healthy. Beyond what the ledger knows of that, and to
// withdraw a proposal, it goes by git's history alone.
func (m *manual) previous(
	ctx context.Context, h *head, in *intent, containers []*workload.Container,
) (map[string]image.Ref, error) {
	past, err := m.runner.openPast(ctx, h, in.subject, containers)
	if err != nil {
		return nil, err
	}
	found, err := past.before(ctx, h.rendering.Revision.Commit)
	if err != nil {
		return nil, err
	}
	proposed := slices.ContainsFunc(containers, func(c *workload.Container) bool { return m.syncedInstead(in, c) != "" })
	healthy := m.runner.healthyCommits(ctx, past.mirror, h, in.item.ID)
	if len(healthy) > 0 && !proposed {
		inGit := found
		found, err = past.lastHealthy(ctx, healthy)
		if err != nil {
			return nil, err
		}
		if len(found) == 0 && len(inGit) > 0 {
			return nil, noEarlierImage(in,
				errors.New("has no earlier image that was healthy, other than those that were rolled back"))
		}
		in.warnings = append(in.warnings, passedOver(containers, inGit, found)...)
	}
	if len(found) == 0 {
		return nil, noEarlierImage(in,
			fmt.Errorf("has no earlier image in the history of %s, other than those that were rolled back", in.item.Unit))
	}
	return found, nil
}

func noEarlierImage(in *intent, why error) error {
	return &object.HintedError{Err: why, Hint: "Name one with: weir release " + in.name + " -i IMAGE:TAG"}
}

// passedOver tells of the images that git had last, where the rollback goes to others.
func passedOver(containers []*workload.Container, inGit, chosen map[string]image.Ref) (warnings []error) {
	for _, c := range containers {
		if last, found := inGit[c.Name]; found && last != chosen[c.Name] {
			version := versions([]image.Ref{last})
			warning := fmt.Errorf("this passes over %s for container %s, since weir has not seen it healthy", version,
				c.Name)
			warnings = append(warnings, warning)
		}
	}
	return warnings
}

// past finds the images that some containers of a workload had at earlier commits.
type past struct {
	mirror     *git.Mirror
	containers []*workload.Container
	// inputs are the paths that the workload may be rendered from.
	inputs []string
	// manifest gives the workload as a commit has it, or nil.
	manifest func(ctx context.Context, commit string) (*object.Object, error)
	spelling workload.Spelling
}

func (r *Runner) openPast(ctx context.Context, h *head, s *subject, containers []*workload.Container) (*past, error) {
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
		inputs = includes.Reach(cmp.Or(includes.Gatherer(s.item.Unit, s.item.Origin.File), s.item.Unit))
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
		if result.Retry { // to pass over it would go back too far
			return nil, fmt.Errorf("cannot render commit %.7s: %s", commit, result.Problems[0])
		}
		i := slices.IndexFunc(result.Objects, func(o *object.Object) bool { return o.ID == s.item.Object.ID })
		if i < 0 {
			return nil, nil
		}
		return result.Objects[i], nil
	}
	return &past{mirror: mirror, containers: containers, inputs: inputs, manifest: manifest, spelling: r.Spelling}, nil
}

// read gives nil if a commit lacks the workload.
func (p *past) read(ctx context.Context, commit string) (*workload.Workload, error) {
	manifest, err := p.manifest(ctx, commit)
	return p.workloadOf(manifest), err
}

func (p *past) workloadOf(manifest *object.Object) *workload.Workload {
	if manifest == nil {
		return nil
	}
	return workload.Read(manifest, p.spelling)
}

// lastHealthy tries the commits that ran well, and then those before the oldest, of which nothing is known.
func (p *past) lastHealthy(ctx context.Context, healthy []string) (map[string]image.Ref, error) {
	found, err := p.among(ctx, healthy)
	if err != nil || len(found) > 0 {
		return found, err
	}
	return p.before(ctx, healthy[len(healthy)-1])
}

// before searches git's history back from a commit.
func (p *past) before(ctx context.Context, commit string) (map[string]image.Ref, error) {
	earlier, err := p.mirror.Earlier(ctx, commit, p.inputs, historyDepth)
	if err != nil {
		return nil, err
	}
	return p.among(ctx, earlier)
}

// among gives the images of the first commit that has others than the containers have now, and that were not rolled back.
func (p *past) among(ctx context.Context, commits []string) (map[string]image.Ref, error) {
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
	found := map[string]image.Ref{}
	for i := 0; then != nil && i < len(containers); i++ {
		c, old := containers[i], then.Container(containers[i].Name)
		if old != nil && old.Unreadable == "" && old.Ref != c.Ref && !slices.Contains(c.Rule.RolledBack, old.Ref) {
			found[c.Name] = old.Ref
		}
	}
	return found
}
