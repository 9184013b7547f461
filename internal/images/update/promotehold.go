package update

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/weir-gitops/weir/internal/artifact/image"
	"github.com/weir-gitops/weir/internal/images/workload"
)

// hold gives the reason that the target does not take the images, if there is one.
func (p *promoter) hold(ctx context.Context, h *head, one *promotion, moves map[string]move) (string, error) {
	target := one.intent.subject
	for _, name := range slices.Sorted(maps.Keys(moves)) {
		c, m := target.Container(name), moves[name]
		if m.from == m.to {
			continue
		}
		if reason := cmp.Or(p.whyTargetHeld(h, target), whyBarred(c, m.to)); reason != "" {
			return reason, nil
		}
		if p.automatic {
			if reason, err := p.whyNotForwards(ctx, h, one, c, m); reason != "" || err != nil {
				return reason, err
			}
		}
	}
	return "", nil
}

func (p *promoter) whyTargetHeld(h *head, target *subject) string {
	reason := target.whyHeldInGit()
	if h.path == "" && p.automatic {
		reason = p.runner.whyHalted(target)
	} else if h.path == "" {
		reason = p.runner.whyHeld(target)
	}
	if reason != "" {
		return "is " + reason
	}
	return ""
}

// whyBarred gives the reason that a container's own policy refuses an image, if there is one.
func whyBarred(c *workload.Container, to image.Ref) string {
	switch {
	case c.BadRule != "":
		return c.BadRule
	case !c.Rule.Filter.Admits(to.Tag):
		return fmt.Sprintf("has the filter %s for container %s, which does not take %s",
			c.Rule.Filter, c.Name, to.Version())
	case slices.ContainsFunc(c.Rule.RolledBack, func(bad image.Ref) bool { return sameVersion(bad, to) }):
		return "was rolled back from " + to.Version()
	}
	return ""
}

// whyNotForwards keeps the policy from undoing a hotfix, or a revert that left no annotation.
func (p *promoter) whyNotForwards(
	ctx context.Context, h *head, one *promotion, c *workload.Container, m move,
) (string, error) {
	reason, known := whyNotNewer(c, one.source.Container(m.container).Rule.Filter, m.to)
	if reason != "" {
		return reason, nil
	}
	mirror, err := p.runner.spec.Repo().Mirror()
	if err != nil {
		return "", err
	}
	earlier, err := mirror.Mention(ctx, h.rendering.Revision.Commit, promotedTrailer(one.intent.name, c.Name, m.to))
	if err != nil {
		return "", err
	}
	if earlier != "" {
		return fmt.Sprintf("was given %s by commit %.7s, and someone has taken that back", m.to.Version(), earlier), nil
	}
	if known {
		return "", nil
	}
	forwards, err := p.ranBefore(ctx, one, m)
	if forwards || err != nil {
		return "", err
	}
	return fmt.Sprintf("has %s, which may be newer than %s: their tags have no order, and the source did not run it before",
		versions([]image.Ref{m.from}), versions([]image.Ref{m.to})), nil
}

// whyNotNewer compares an image with the container's own, and with those that were rolled back, by their tags alone.
// Known is false if the tags do not tell whether it is newer than the container's own.
func whyNotNewer(c *workload.Container, sourceFilter image.Filter, to image.Ref) (reason string, known bool) {
	order, known := image.Order(to.Tag, c.Ref.Tag, c.Rule.Filter, sourceFilter)
	if to.Tag == c.Ref.Tag { // Only the digest differs.
		known = c.Ref.Digest == ""
	} else if known && order <= 0 {
		return fmt.Sprintf("has %s, and %s is not newer", c.Ref.Tag, to.Tag), true
	}
	for _, bad := range c.Rule.RolledBack {
		order, _ := image.Order(to.Tag, bad.Tag, c.Rule.Filter, sourceFilter)
		if order < 0 && c.Rule.Filter.Admits(bad.Tag) {
			return fmt.Sprintf("was rolled back from %s, and %s is not newer", bad.Tag, to.Tag), known
		}
	}
	return "", known
}

// orderDepth is how many changes to the source's files are searched for the order of two images.
const orderDepth = 100

// ranBefore reports whether git gave the source the target's image before it ever gave it the new one.
func (p *promoter) ranBefore(ctx context.Context, one *promotion, m move) (bool, error) {
	if before, known := one.ranBefore[m]; known {
		return before, nil
	}
	h, err := p.runner.open(ctx, p.runner.session.Latest().Revision.Commit)
	if err != nil {
		return false, err
	}
	past, err := p.runner.openHistory(ctx, h, one.source, nil)
	if err != nil {
		return false, err
	}
	commits, err := past.mirror.Earlier(ctx, h.rendering.Revision.Commit, past.inputs, orderDepth)
	if err != nil {
		return false, err
	}
	var history []image.Ref
	for _, commit := range commits {
		then, err := past.read(ctx, commit)
		if err != nil {
			return false, err
		}
		if then != nil && then.Container(m.container) != nil {
			history = append(history, then.Container(m.container).Ref)
		}
	}
	one.ranBefore[m] = cameFirst(history, m.from, m.to)
	return one.ranBefore[m], nil
}

// cameFirst reports whether a history, which has the newest first, had one image before it ever had another.
func cameFirst(history []image.Ref, one, other image.Ref) bool {
	for _, then := range slices.Backward(history) {
		if sameVersion(then, one) || sameVersion(then, other) {
			return sameVersion(then, one)
		}
	}
	return false
}

// promotedTrailer is the line of a commit's message by which the policy knows that it has made a promotion before.
func promotedTrailer(target, container string, to image.Ref) string {
	return oneLine(fmt.Sprintf("Promoted: %s to container %s of %s.", versions([]image.Ref{to}), container, target))
}
