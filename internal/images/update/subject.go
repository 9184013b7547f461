package update

import (
	"cmp"
	"slices"
	"time"

	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/images/workload"
	"github.com/weir-gitops/weir/internal/object"
)

// subject is a workload together with the engine's item for its manifest.
type subject struct {
	*workload.Workload
	item *engine.Item
	// name is its ID as people read it.
	name string
}

// subject returns nil if the item is nil, is no workload, or is in a namespace that the app may not touch.
func (r *Runner) subject(desired *engine.Desired, item *engine.Item) *subject {
	if item == nil || !r.spec.Allows(item.ID) {
		return nil
	}
	w := workload.Read(item.Object, r.Spelling)
	if w == nil {
		return nil
	}
	return &subject{w, item, desired.Names.Of(item.ID)}
}

// withItem returns the subject with a later pass's item for the same manifest. The old item would keep the whole of
// its pass in memory.
func (s *subject) withItem(item *engine.Item) *subject { return &subject{s.Workload, item, s.name} }

// subjects gives the workloads that match any of the patterns, each of which must name one. With none, it gives all.
func (r *Runner) subjects(desired *engine.Desired, patterns []object.Pattern) ([]*subject, error) {
	var found []*subject
	var ids []object.ID
	for _, item := range desired.Items {
		if len(patterns) > 0 && !matchesAny(patterns, item.ID) {
			continue
		}
		if s := r.subject(desired, item); s != nil {
			found = append(found, s)
			ids = append(ids, item.ID)
		}
	}
	for _, pattern := range patterns {
		if _, err := pattern.Pick(ids, "the workloads in git"); err != nil {
			return nil, &object.HintedError{Err: err, Hint: "List them with: weir workloads"}
		}
	}
	slices.SortFunc(found, func(a, b *subject) int { return a.item.ID.Compare(b.item.ID) })
	return found, nil
}

func matchesAny(patterns []object.Pattern, id object.ID) bool {
	return slices.ContainsFunc(patterns, func(p object.Pattern) bool { return p.Matches(id) })
}

func (s *subject) problem(severity object.Severity, err error) object.Problem {
	p := app.Problem(err)
	p.Severity, p.Origin, p.ID = severity, s.item.Origin, s.name
	return p
}

// whyHeld gives the reason that a workload takes no new image unless forced, if there is one.
func (r *Runner) whyHeld(s *subject) string {
	if state, _ := r.session.Engine.State(s.item.ID); state.Ignored && !state.Gone {
		return cmp.Or(s.whyHeldInGit(), "paused by an ignore annotation on the live object")
	}
	return s.whyHeldInGit()
}

func (s *subject) whyHeldInGit() string {
	switch {
	case s.Locked:
		return s.Lock()
	case s.Ignored:
		return "ignored in git"
	}
	return ""
}

// whyHalted gives the reason that automation leaves a workload alone for now, if there is one.
func (r *Runner) whyHalted(s *subject) string { return cmp.Or(r.whyPaused(s.item.ID), r.whyHeld(s)) }

// whyPaused describes the suspension or pin that stops automatic commits for a workload, if there is one.
func (r *Runner) whyPaused(id object.ID) string {
	controls := r.session.Controls()
	if suspension, found := controls.Suspends(id, time.Now()); found {
		return suspension.String()
	}
	if controls.Pin.Commit != "" {
		return controls.Pin.String()
	}
	return ""
}

// isAutomated reports whether the workload's policy lets automation change its images.
func (s *subject) isAutomated() bool { return s.Automated && !s.Locked && !s.Ignored }
