package update

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/weir-gitops/weir/internal/artifact/image"
	"github.com/weir-gitops/weir/internal/images/workload"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// promotion gives the images of one workload to its counterpart in a later stage.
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
	runner     *Runner
	scanner    *scanner
	promotions []*promotion
	// request is empty, and automatic is set, if a policy makes the commit.
	request   Request
	automatic bool
}

func (p *promoter) job(observer status.Observer) *job {
	j := &job{
		runner: p.runner, request: p.request, kind: status.Promotion, automatic: p.automatic,
		plan: p.plan, observer: observer,
	}
	if len(p.promotions) > 0 {
		j.path = p.promotions[0].to.Path
	}
	return j
}

// promote serves a request for a promotion.
func (r *Runner) promote(ctx context.Context, request Request, observer status.Observer) Outcome {
	promotions, err := r.promotionsOf(request)
	p := &promoter{runner: r, scanner: r.newScanner(), promotions: promotions, request: request}
	j := p.job(observer)
	j.refusal = err
	return j.run(ctx)
}

// autoPromote commits the promotions that have soaked. Their targets must have one path.
func (r *Runner) autoPromote(ctx context.Context, promotions []*promotion) Outcome {
	p := &promoter{runner: r, scanner: r.newScanner(), promotions: promotions, automatic: true}
	return p.job(ignoreEvents).run(ctx)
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
		}
		if len(promotions) > 0 && to.Path != promotions[0].to.Path {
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
	in.source = one.source.name
	one.intent = in
	moves, err := matchContainers(one.source.Workload, target.Workload, p.request.Container)
	if err != nil {
		return fmt.Errorf("takes nothing from %s: %w", one.source.name, err)
	}
	names := slices.Sorted(maps.Keys(moves))
	for _, name := range names {
		moves[name], err = p.complete(ctx, one.source, target.Container(name), moves[name])
		if err != nil {
			return err
		}
	}

	hold, err := p.hold(ctx, h, one, moves)
	switch {
	case err != nil:
		return err
	case hold != "" && p.automatic:
		in.skipped = hold
		return nil
	case hold != "" && !p.request.Force:
		return &object.HintedError{Err: errors.New(hold), Hint: "To go ahead all the same, add --force."}
	}
	for _, name := range names {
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
		warning := fmt.Errorf("this takes container %s back from %s to %s", c.Name, m.from.Tag, m.to.Tag)
		in.warnings = append(in.warnings, warning)
	}
	in.move(c, m.to)
	if m.from != m.to {
		in.unmarkRolledBack(c, m.to)
	}
}
