package release

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/weir-gitops/weir/internal/image"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/render"
	"github.com/weir-gitops/weir/internal/workload"
)

const (
	// historyDepth is how many changes to a unit's files are searched for an earlier image.
	historyDepth = 1000
	// rollbacksKept bounds the annotation.
	rollbacksKept = 5
)

// rollBack undoes the last commit that gave any of the containers an image, whoever made it.
func (m *manual) rollBack(ctx context.Context, h *head, in *intent, containers []*workload.Container) error {
	previous, err := m.previous(ctx, h, in, containers)
	if err != nil {
		return err
	}
	for _, c := range containers {
		to, found := previous[c.Name]
		if !found {
			continue
		}
		if _, err := m.verify(ctx, in, to, false); err != nil {
			return fmt.Errorf("its previous image cannot be released: %w", err)
		}
		if pass := m.term.Latest(); m.PushBranch != "" && pass != nil {
			if now := m.subject(pass.Desired, pass.Desired.Get(in.item.ID)); now != nil && now.Container(c.Name) != nil && now.Container(c.Name).Ref != c.Ref {
				in.warnings = append(in.warnings, fmt.Errorf("this only withdraws %s from branch %s: the cluster has %s", c.Ref.Version(), m.PushBranch, now.Container(c.Name).Image))
			}
		}
		in.move(c, to)
		bad := append([]image.Ref{c.Ref}, slices.DeleteFunc(slices.Clone(c.Rule.RolledBack), func(old image.Ref) bool { return old == c.Ref })...)
		in.setPolicy(workload.RolledBack+c.Name, versions(bad[:min(len(bad), rollbacksKept)]))
	}
	return nil
}

func versions(refs []image.Ref) string {
	var all []string
	for _, ref := range refs {
		all = append(all, cmp.Or(ref.Version(), ref.Identifier()))
	}
	return strings.Join(all, ", ")
}

// previous renders the workload's unit at ever earlier commits. It passes over the images that were rolled back before.
func (m *manual) previous(ctx context.Context, h *head, in *intent, containers []*workload.Container) (map[string]image.Ref, error) {
	mirror, err := m.source.Repo.Mirror()
	if err != nil {
		return nil, err
	}
	unit, commit := in.item.Unit, h.rendering.Revision.Commit
	inputs := []string{"."} // a generator may read anything
	if !in.Object.Generated {
		snapshot := mirror.Snapshot(ctx, commit)
		includes, err := render.ReadIncludes(snapshot)
		if snapshot.Close(); err != nil {
			return nil, err
		}
		inputs = includes.Reach(unit)
	}
	earlier, err := mirror.Earlier(ctx, commit, inputs, historyDepth)
	if err != nil {
		return nil, err
	}
	renderUnit := m.source.Repo.UnitRenderer(h.rendering)
	for _, commit := range earlier {
		if in.Object.Generated && m.term.VerifyAside(ctx, commit) != nil {
			continue // its commands must not be run
		}
		snapshot := mirror.Snapshot(ctx, commit)
		draft, _ := m.source.Repo.Open(ctx, snapshot) // a unit that needs what is hidden fails
		result := renderUnit(ctx, draft, in.Object)
		if snapshot.Close(); ctx.Err() != nil {
			return nil, context.Cause(ctx)
		} else if result.Retry { // to pass over it would go back too far
			return nil, fmt.Errorf("cannot render commit %.7s: %s", commit, result.Problems[0])
		}
		i := slices.IndexFunc(result.Objects, func(o *object.Object) bool { return o.ID == in.Object.ID })
		if i < 0 {
			continue
		}
		if found := differing(containers, workload.Read(result.Objects[i], m.Spelling)); len(found) > 0 {
			return found, nil
		}
	}
	return nil, &object.HintedError{
		Err:  fmt.Errorf("has no earlier image in the history of %s, other than those that were rolled back", unit),
		Hint: "Name one with: weir release -w " + in.name + " -i IMAGE:TAG",
	}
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
