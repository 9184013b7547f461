package update

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/weir-gitops/weir/internal/artifact/image"
	"github.com/weir-gitops/weir/internal/images/workload"
	"github.com/weir-gitops/weir/internal/object"
)

const (
	// historyDepth is how many changes to a unit's files are searched for an earlier image.
	historyDepth = 1000
	// rollbacksKept is how many versions a rolled-back annotation lists at most.
	rollbacksKept = 5
)

// rollBack gives the containers the images that they had before, whoever changed them.
func (m *planner) rollBack(ctx context.Context, h *head, in *intent, containers []*workload.Container) error {
	previous, err := m.previous(ctx, h, in, containers)
	if err != nil {
		return err
	}
	return m.moveBack(ctx, in, containers, previous)
}

// moveBack gives the containers their previous images, unless the registry lacks one.
func (m *planner) moveBack(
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
	earlier := slices.DeleteFunc(slices.Clone(c.Rule.RolledBack), func(old image.Ref) bool { return old == c.Ref })
	bad := slices.Insert(earlier, 0, c.Ref)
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
func (m *planner) syncedInstead(in *intent, c *workload.Container) string {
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
func (m *planner) previous(
	ctx context.Context, h *head, in *intent, containers []*workload.Container,
) (map[string]image.Ref, error) {
	past, err := m.runner.openHistory(ctx, h, in.subject, containers)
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
