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
	"github.com/weir-gitops/weir/internal/artifact/registry"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/images/workload"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// planner turns a Request into an intent for each workload.
type planner struct {
	runner  *Runner
	request Request
	scanner *scanner
	// images is set by narrowed, from the workload's entry in Request.Each.
	images map[string]Move
}

func (r *Runner) newPlanner(request Request) *planner {
	return &planner{runner: r, request: request, scanner: r.newScanner()}
}

func (m *planner) plan(ctx context.Context, h *head) ([]*intent, error) {
	named, _ := object.ParsePatterns(m.request.named()) // the request has been checked
	excluded, _ := object.ParsePatterns(m.request.Exclude)
	subjects, err := m.runner.subjects(h.desired, named)
	if err != nil {
		return nil, h.explain(err)
	}
	for _, pattern := range excluded {
		// A typo here would release what was meant to be excluded.
		if !slices.ContainsFunc(h.desired.Items, func(item *engine.Item) bool { return pattern.Matches(item.ID) }) {
			return nil, fmt.Errorf("--exclude %s is not among the workloads in git", pattern)
		}
	}
	intents := make([]*intent, len(subjects))
	inParallel(len(subjects), func(i int) {
		id := subjects[i].item.ID
		intents[i] = m.narrowed(id).intend(ctx, h, subjects[i], matchesAny(excluded, id))
	})
	intents = slices.DeleteFunc(intents, func(in *intent) bool { return in == nil })
	if len(intents) == 0 {
		return nil, h.explain(fmt.Errorf("no workload in git runs %s",
			cmp.Or(image.Split(m.request.Image).Name, "such a container")))
	}
	return intents, nil
}

// narrowed gives the request as it is for one workload.
func (m *planner) narrowed(id object.ID) *planner {
	own := *m
	for text, entry := range m.request.Each {
		if pattern, _ := object.ParsePattern(text); pattern.Matches(id) { // the request has been checked
			own.request.Policy, own.images = entry.Policy, entry.Images
		}
	}
	return &own
}

// intend gives nil for a workload that the request has nothing to do with.
func (m *planner) intend(ctx context.Context, h *head, s *subject, excluded bool) *intent {
	in := newIntent(s)
	containers, err := m.containers(in)
	switch held := m.runner.whyHeld(s); {
	case err != nil && m.request.All:
		return nil
	case m.images != nil && (held == "" || m.request.Force):
		in.Err = cmp.Or(m.moveEach(ctx, in), in.Err)
	case excluded:
		in.skipped = "excluded"
	case err != nil && m.request.lenient() && m.request.Image != "":
		in.skipped = err.Error()
	case err != nil:
		in.Err = err
	case m.request.Kind() == status.PolicyChange:
		m.changePolicy(in)
	case held != "" && m.request.lenient() && (m.request.All || !m.request.Force):
		in.skipped = held
	case held != "" && !m.request.Force:
		in.Err = &object.HintedError{Err: errors.New("is " + held), Hint: "To go ahead all the same, add --force."}
	case m.request.Rollback:
		in.Err = cmp.Or(m.rollBack(ctx, h, in, containers), in.Err)
	default:
		for _, c := range containers {
			in.Err = cmp.Or(m.release(ctx, in, c), in.Err)
		}
	}
	return in
}

// containers returns those that the request is about, or why there are none.
func (m *planner) containers(in *intent) (found []*workload.Container, err error) {
	var images []string
	for i := range in.Containers {
		c := &in.Containers[i]
		if m.request.Container != "" && c.Name != m.request.Container {
			continue
		}
		if c.Unreadable != "" {
			err = fmt.Errorf("container %s cannot be given an image: %s", c.Name, c.Unreadable)
			continue
		}
		images = append(images, c.Ref.Name)
		if m.request.Image == "" || c.Ref.Repository() == image.Split(m.request.Image).Repository() {
			found = append(found, c)
		}
	}
	switch {
	case len(found) > 0 || m.request.Kind() == status.PolicyChange:
		return found, nil
	case err != nil:
		return nil, err
	case len(images) == 0:
		return nil, in.noSuchContainer(m.request.Container)
	}
	return nil, &object.HintedError{
		Err: fmt.Errorf("does not run %s, only %s", image.Split(m.request.Image).Name,
			strings.Join(slices.Compact(images), ", ")),
		Hint: "Give -i the whole name, with its registry.",
	}
}

func (m *planner) release(ctx context.Context, in *intent, c *workload.Container) error {
	if !m.request.Newest {
		return m.releaseImage(ctx, in, c, image.Split(m.request.Image))
	}
	if reason := m.runner.Registry.Excludes(c.Ref); reason != "" {
		in.skipped = reason
		return nil
	}
	choice, err := m.scanner.chooseOne(ctx, in.subject, c)
	if err == nil && choice.Stall != "" {
		in.warnings = append(in.warnings, stalled(c, choice.Stall))
	}
	if i := slices.IndexFunc(choice.Candidates, func(c image.Candidate) bool { return c.Verdict == image.Young }); i >= 0 {
		in.skipped = choice.Candidates[i].Tag + " " + choice.Candidates[i].Reason
	}
	in.move(c, cmp.Or(choice.Next, c.Ref))
	return err
}

func (m *planner) moveEach(ctx context.Context, in *intent) error {
	for _, name := range slices.Sorted(maps.Keys(m.images)) {
		c, from, to := in.Container(name), image.Split(m.images[name].From), image.Split(m.images[name].To)
		switch {
		case c == nil:
			return in.noSuchContainer(name)
		case c.Ref.Repository() != to.Repository():
			return fmt.Errorf("container %s does not run %s", name, to.Name)
		case from.Name != "" && from.Tag != c.Ref.Tag:
			if !m.request.SkipMismatches {
				return fmt.Errorf("container %s has %s, and no longer %s", name, c.Image, from)
			}
			in.skipped = "a different image"
		default:
			if err := m.releaseImage(ctx, in, c, to); err != nil {
				return err
			}
		}
	}
	return nil
}

func stalled(c *workload.Container, why string) error {
	return fmt.Errorf("no image can be chosen for container %s: %s", c.Name, why)
}

func (m *planner) releaseImage(ctx context.Context, in *intent, c *workload.Container, to image.Ref) error {
	to.Name = c.Ref.Name
	if !m.request.Force && (c.BadRule != "" || !c.Rule.Filter.Admits(to.Tag)) {
		reason := fmt.Sprintf("the filter of container %s, %s, does not take %s", c.Name, in.Value(workload.Tag+c.Name),
			to.Version())
		if m.request.lenient() {
			in.skipped = cmp.Or(c.BadRule, reason)
			return nil
		}
		return &object.HintedError{
			Err: errors.New(cmp.Or(c.BadRule, reason)), Hint: "To release it all the same, add --force.",
		}
	}
	to, known, err := m.resolve(ctx, in, c, to)
	if err != nil {
		return err
	}
	in.move(c, to)
	rule := in.unmarkRolledBack(c, to)
	if in.Automated && m.runner.whyHeld(in.subject) == "" && known {
		m.warnOfAutomation(ctx, in,
			&workload.Container{Name: c.Name, Image: to.String(), Ref: to, Rule: rule, BadRule: c.BadRule})
	}
	return nil
}

// resolve checks an image against its registry, and gives it a digest if the container's has one.
func (m *planner) resolve(
	ctx context.Context, in *intent, c *workload.Container, to image.Ref,
) (resolved image.Ref, known bool, err error) {
	if to.Tag == "" && c.NeedsTag() {
		return to, false, fmt.Errorf("the values of %s have a tag, so give the image as IMAGE:TAG@DIGEST", c.Name)
	}
	needsDigest := c.Ref.Digest != "" && to.Digest == ""
	digest, err := m.verify(ctx, in, to, needsDigest)
	if needsDigest {
		to.Digest = digest
	} else if digest != "" && to.Tag != "" && to.Digest != "" {
		var tagged string
		tagged, err = m.verify(ctx, in, image.Ref{Name: to.Name, Tag: to.Tag}, false)
		if err == nil && tagged != digest && !m.request.Force {
			err = &object.HintedError{
				Err:  fmt.Errorf("tag %s points to %s, not to that digest", to.Tag, tagged),
				Hint: "If it has moved since, add --force.",
			}
		}
	}
	return to, digest != "", err
}

func (m *planner) warnOfAutomation(ctx context.Context, in *intent, after *workload.Container) {
	if choice, err := m.scanner.chooseOne(ctx, in.subject, after); err == nil && choice.Next != (image.Ref{}) {
		in.warnings = append(in.warnings, &object.HintedError{
			Err:  fmt.Errorf("automation will move container %s on to %s", after.Name, choice.Next.Tag),
			Hint: "To stay on an older image, use weir rollback, or weir lock and then release with --force.",
		})
	}
}

// verify gives an image's digest. Force lets it through with none if the registry cannot be asked, but never if it
// lacks the image.
func (m *planner) verify(ctx context.Context, in *intent, ref image.Ref, needsDigest bool) (string, error) {
	digest, err := m.scanner.digest(ctx, in.subject, ref)
	switch {
	case err == nil, errors.Is(err, errNoRegistry) && !needsDigest:
		return digest, nil
	case errors.Is(err, registry.ErrNoSuchImage):
		return "", &object.HintedError{Err: err, Hint: "See what it has with: weir images " + in.name}
	case needsDigest:
		return "", fmt.Errorf("the reference has a digest, and that of %s is not known: %w", ref, err)
	case m.request.Force:
		in.warnings = append(in.warnings, fmt.Errorf("%s is not known to exist: %w", ref, err))
		return "", nil
	}
	return "", &object.HintedError{
		Err:  fmt.Errorf("cannot check that %s exists: %w", ref, err),
		Hint: strings.TrimSpace(in.problem(object.Error, err).Hint + " To go ahead unchecked, add --force."),
	}
}
