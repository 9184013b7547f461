package update

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weir-gitops/weir/internal/artifact/image"
	"github.com/weir-gitops/weir/internal/images/workload"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// promotion is that of one workload's images.
type promotion struct {
	// source is as the cluster was last given it.
	source *subject
	to     workload.Target
	// ranBefore remembers what the source's history says of a move, for as long as the source has its images.
	ranBefore map[move]bool
	// intent is what the last plan made of it. It is about the source if there is no target to speak of.
	intent *intent
}

// move is a new image for a container of a target.
type move struct {
	// container is the source's.
	container string
	from, to  image.Ref
}

// promoter plans one commit for promotions whose targets have one path.
type promoter struct {
	manual
	promotions []*promotion
	unasked    bool
}

func (p *promoter) job(observer status.Observer) *job {
	j := &job{
		runner: p.runner, request: p.request, kind: status.Promotion, unasked: p.unasked, plan: p.plan, observer: observer,
	}
	if len(p.promotions) > 0 {
		j.path = p.promotions[0].to.Path
	}
	return j
}

// promote serves a request.
func (r *Runner) promote(ctx context.Context, request Request, observer status.Observer) Outcome {
	p := &promoter{manual: manual{runner: r, request: request, scanner: &scanner{runner: r}}}
	var err error
	p.promotions, err = r.promotionsOf(request)
	j := p.job(observer)
	j.refusal = err
	return j.run(ctx)
}

// promotionsOf gives each workload that is named the request's target, or else that of its policy.
func (r *Runner) promotionsOf(request Request) (promotions []*promotion, err error) {
	pass := r.session.Latest()
	if pass == nil {
		return nil, &object.HintedError{
			Err: errors.New("the daemon has not finished a sync yet"), Hint: "See why with: weir status",
		}
	}
	named, _ := object.ParsePatterns(request.Workloads) // the request has been checked
	sources, err := r.subjects(pass.Desired, named)
	if err != nil {
		return nil, err
	}
	for _, source := range sources {
		to := cmp.Or(request.Promote.Clean(), r.deliveryOf(source).To)
		if to == (workload.Target{}) {
			return nil, &object.HintedError{
				Err:  fmt.Errorf("%s has no %s", source.name, object.PromoteToAnnotation),
				Hint: "Say where to with --to-path PATH, --to ID, or both.",
			}
		} else if len(promotions) > 0 && to.Path != promotions[0].to.Path {
			return nil, fmt.Errorf("%s and %s are promoted to different paths: promote one at a time",
				promotions[0].source.name, source.name)
		}
		promotions = append(promotions, &promotion{source: source, to: to})
	}
	return promotions, nil
}

func (p *promoter) plan(ctx context.Context, h *head) (intents []*intent, err error) {
	sources := map[object.ID]*subject{}
	for _, one := range p.promotions {
		one.intent = newIntent(one.source)
		target, err := p.runner.counterpart(h, one.source, one.to)
		if err == nil && sources[target.item.ID] != nil {
			err = fmt.Errorf("%s is the target of %s too", target.name, sources[target.item.ID].name)
		}
		if err == nil {
			sources[target.item.ID] = one.source
			err = p.intend(ctx, h, one, target)
		}
		one.intent.Err = cmp.Or(err, one.intent.Err)
		intents = append(intents, one.intent)
	}
	return intents, context.Cause(ctx)
}

// intend moves all the containers that match, or none, since they have proved themselves together.
func (p *promoter) intend(ctx context.Context, h *head, one *promotion, target *subject) error {
	if err := p.runner.checkRunning(ctx, one.source); err != nil {
		return fmt.Errorf("is not promoted: %w", err)
	}
	in := newIntent(target)
	in.source, one.intent = one.source.name, in
	moves, err := matchContainers(one.source.Workload, target.Workload, p.request.Container)
	if err != nil {
		return fmt.Errorf("takes nothing from %s: %w", one.source.name, err)
	}
	for name, m := range moves {
		moves[name], err = p.complete(ctx, one.source, target.Container(name), m)
		if err != nil {
			return err
		}
	}

	hold, err := p.hold(ctx, h, one, moves)
	switch {
	case err != nil:
		return err
	case hold != "" && p.unasked:
		in.skipped = hold
		return nil
	case hold != "" && !p.request.Force:
		return &object.HintedError{Err: errors.New(hold), Hint: "To go ahead all the same, add --force."}
	}
	for _, name := range slices.Sorted(maps.Keys(moves)) {
		one.carryOut(target.Container(name), moves[name])
	}
	return nil
}

// complete gives a move the digest that the target's reference needs.
func (p *promoter) complete(ctx context.Context, source *subject, c *workload.Container, m move) (_ move, err error) {
	from := source.Container(m.container)
	switch {
	case m.to != m.from && m.to.Tag == "" && c.NeedsTag():
		return m, fmt.Errorf("the values of %s have a tag, and %s has none", c.Name, from.Image)
	case m.to.Digest == "" && m.from.Digest != "":
		m.to.Digest, err = p.scanner.digest(ctx, source, from.Ref)
		if err != nil {
			return m, fmt.Errorf("container %s has a digest, and that of %s is not known: %w", c.Name, from.Image, err)
		}
	}
	return m, nil
}

func (one *promotion) carryOut(c *workload.Container, m move) {
	in, from := one.intent, one.source.Container(m.container)
	if order, _ := image.Order(m.to.Tag, m.from.Tag, c.Rule.Filter, from.Rule.Filter); order < 0 {
		in.warnings = append(in.warnings, fmt.Errorf("this takes container %s back from %s to %s", c.Name, m.from.Tag, m.to.Tag))
	}
	in.move(c, m.to)
	if m.from != m.to {
		in.forgive(c, m.to)
	}
}

// matchContainers gives a move for each container of the target that runs the same repository as one of the source.
// A move goes nowhere if the container has that image already.
func matchContainers(source, target *workload.Workload, only string) (map[string]move, error) {
	moves := map[string]move{}
	for _, c := range target.Containers {
		if only != "" && c.Name != only {
			continue
		}
		from, err := sourceOf(source, &c)
		if err != nil {
			return nil, err
		} else if from == nil {
			continue
		}
		to := image.Ref{Name: c.Ref.Name, Tag: from.Ref.Tag, Digest: from.Ref.Digest}
		if sameVersion(to, c.Ref) && to.Digest == "" {
			to = c.Ref
		}
		moves[c.Name] = move{container: from.Name, from: c.Ref, to: to}
	}
	if len(moves) > 0 {
		return moves, nil
	} else if only != "" && target.Container(only) == nil {
		return nil, fmt.Errorf("it has no container %s, only %s", only, target.Names())
	}
	return nil, &object.HintedError{
		Err:  fmt.Errorf("%w: the source runs %s, and the target %s", errNoCommonImage, repositories(source), repositories(target)),
		Hint: "Containers are matched by the name of their image, with its registry.",
	}
}

var errNoCommonImage = errors.New("they have no image in common")

// sourceOf finds the container whose image another is to get, or nil. Among several, the name decides.
func sourceOf(source *workload.Workload, c *workload.Container) (*workload.Container, error) {
	if c.Unreadable != "" || object.HasPlaceholder(c.Ref.Suffix()) || object.IsPlaceholder(c.Image) {
		if source.Container(c.Name) == nil {
			return nil, nil
		}
		return nil, fmt.Errorf("container %s cannot be given an image: %s", c.Name,
			cmp.Or(c.Unreadable, "its version is encrypted, or comes from a variable"))
	}
	var found []*workload.Container
	for i := range source.Containers {
		if from := &source.Containers[i]; from.Unreadable == "" && sameRepository(from.Ref, c.Ref) {
			if from.Name == c.Name {
				return from, nil
			}
			found = append(found, from)
		}
	}
	if len(found) == 0 {
		return nil, nil
	}
	for _, other := range found[1:] {
		if other.Ref != found[0].Ref {
			return nil, fmt.Errorf("container %s could take the image of %s or of %s", c.Name, found[0].Name, other.Name)
		}
	}
	return found[0], nil
}

// sameRepository lets a variable in the target's name, such as its registry, stand for anything.
func sameRepository(source, target image.Ref) bool {
	if object.HasPlaceholder(target.Name) {
		return image.Glob(object.ReplacePlaceholders(target.Name, "*")).MatchString(source.Name)
	}
	return source.Repository() == target.Repository()
}

// sameVersion goes by the digests if both have one.
func sameVersion(a, b image.Ref) bool {
	if a.Digest != "" && b.Digest != "" {
		return a.Digest == b.Digest
	}
	return a.Tag == b.Tag
}

func repositories(w *workload.Workload) string {
	var names []string
	for _, c := range w.Containers {
		names = append(names, cmp.Or(c.Ref.Name, c.Image))
	}
	slices.Sort(names)
	return readable(strings.Join(slices.Compact(names), ", "))
}

// readable shows a value that only another cluster knows as a variable.
func readable(text string) string { return object.ReplacePlaceholders(text, "${…}") }

// hold gives the reason that the target does not take the images, if there is one.
func (p *promoter) hold(ctx context.Context, h *head, one *promotion, moves map[string]move) (string, error) {
	target := one.intent.subject
	for _, name := range slices.Sorted(maps.Keys(moves)) {
		c, m := target.Container(name), moves[name]
		if m.from == m.to {
			continue
		}
		if reason := cmp.Or(p.whyHeld(h, target), whyBarred(c, m.to)); reason != "" {
			return reason, nil
		}
		if p.unasked {
			if reason, err := p.whyNotForwards(ctx, h, one, c, m); reason != "" || err != nil {
				return reason, err
			}
		}
	}
	return "", nil
}

func (p *promoter) whyHeld(h *head, target *subject) string {
	reason := target.heldInGit()
	if h.path == "" && p.unasked {
		reason = p.runner.halted(target)
	} else if h.path == "" {
		reason = p.runner.held(target)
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
		return fmt.Sprintf("has the filter %s for container %s, which does not take %s", c.Rule.Filter, c.Name, to.Version())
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
	if earlier != "" || err != nil {
		return fmt.Sprintf("was given %s by commit %.7s, and someone has taken that back", m.to.Version(), earlier), err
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
		if order, _ := image.Order(to.Tag, bad.Tag, c.Rule.Filter, sourceFilter); order < 0 && c.Rule.Filter.Admits(bad.Tag) {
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
	past, err := p.runner.openPast(ctx, h, one.source, nil)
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
		} else if then != nil && then.Container(m.container) != nil {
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
