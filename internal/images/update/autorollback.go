package update

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/artifact/image"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// rollbackWindow is how long after a release a failure is blamed on it. It leaves time for a rollout, and for the ten
// minutes after which a stuck rollout counts as failed.
const rollbackWindow = 30 * time.Minute

// ineligibleError is why a failure will not be rolled back. It holds until the workload's manifest changes.
type ineligibleError string

func (e ineligibleError) Error() string { return string(e) }

var (
	errFailedLater = ineligibleError(
		fmt.Sprintf("it was not seen to fail within %.0f minutes of getting its images", rollbackWindow.Minutes()))
	errRecovered = errors.New("it no longer fails")
)

// failedRelease is a workload that fails, as the cluster was last given it.
type failedRelease struct {
	*subject
	// commit is the one that the subject was rendered from, and began is when the failure began.
	commit string
	began  time.Time
	// intent is what the last plan made of it.
	intent *intent
	// companions are the intents for the workloads that go back with it.
	companions []*intent
}

// reverter plans one commit for the failed releases of an app. It goes by git, the ledger and the history, so it makes
// no difference which daemon pushed a release, or when.
type reverter struct {
	runner  *Runner
	planner *planner
	failed  []*failedRelease
}

func (r *Runner) autoRollBack(ctx context.Context, failed []*failedRelease) Outcome {
	// Force lets it go ahead if the registry cannot be asked. It lifts no lock here, since plan checks those.
	v := &reverter{runner: r, planner: r.newPlanner(Request{Force: true}), failed: failed}
	j := &job{runner: r, kind: status.AutomaticRollback, automatic: true, plan: v.plan, observer: ignoreEvents}
	return j.run(ctx)
}

func (v *reverter) plan(ctx context.Context, h *head) (intents []*intent, err error) {
	for _, f := range v.failed {
		now := v.runner.subject(h.desired, h.desired.Get(f.item.ID))
		f.intent, f.companions = newIntent(cmp.Or(now, f.subject)), nil
		switch {
		case now == nil || !maps.Equal(now.Images(), f.Images()):
			f.intent.skipped = "git has other images for it by now"
		case !now.Delivery(v.runner.Delivery).RollsBack:
			f.intent.skipped = "git no longer asks for that"
		case v.runner.whyHalted(now) != "":
			f.intent.skipped = "it is " + v.runner.whyHalted(now)
		default:
			f.intent.Err = cmp.Or(v.intend(ctx, h, f), f.intent.Err)
		}
		intents = append(intents, f.intent)
	}
	for _, f := range v.failed {
		for _, companion := range f.companions {
			if !slices.ContainsFunc(intents, func(in *intent) bool { return in.item.ID == companion.item.ID }) {
				intents = append(intents, companion)
			}
		}
	}
	return intents, context.Cause(ctx)
}

func (v *reverter) intend(ctx context.Context, h *head, f *failedRelease) error {
	in := f.intent
	past, err := v.runner.openHistory(ctx, h, in.subject, nil)
	if err != nil {
		return err
	}
	release, err := past.lastChange(ctx, f.commit)
	if err != nil {
		return err
	}
	records := v.runner.session.History().Records
	released, err := release.ownImages(records)
	if err != nil {
		return err
	}
	later, err := past.mirror.Between(ctx, release.Parent, f.commit, 10*historyDepth)
	if err != nil {
		return err
	}
	// The ledger has only the last apply, which may have been a repair.
	if applied := firstApplied(records, later); !applied.IsZero() && f.began.Sub(applied) > rollbackWindow {
		return errFailedLater
	}

	for _, name := range released {
		past.containers = append(past.containers, in.Container(name))
	}
	previous, err := past.among(ctx, v.runner.healthyCommits(ctx, past.mirror, h, in.item.ID))
	if err != nil {
		return err
	}
	if len(previous) == 0 {
		return ineligibleError("weir has seen no earlier image of it healthy")
	}
	health := v.runner.diagnosedHealth(ctx, f.subject)
	if !health.InTrouble() {
		return errRecovered
	}
	in.cause = fmt.Sprintf("%s failed after commit %.7s: %s", in.name, release.Commit, health.Reason)
	if err := v.planner.moveBack(ctx, in, past.containers, previous); err != nil {
		return err
	}
	f.companions, err = v.companions(ctx, h, in, release)
	return err
}

// companions rolls back the other workloads of the same file or kustomization to which the release gave the same image.
// They may share one images entry, and then none could go back alone.
func (v *reverter) companions(ctx context.Context, h *head, failed *intent, release change) ([]*intent, error) {
	var intents []*intent
	for _, item := range h.desired.Items {
		if item.Unit != failed.item.Unit || item.ID == failed.item.ID {
			continue
		}
		s := v.runner.subject(h.desired, item)
		if s == nil || !s.Delivery(v.runner.Delivery).RollsBack || v.runner.whyHalted(s) != "" {
			continue
		}
		in, err := v.companion(ctx, h, s, failed, release)
		if err != nil {
			return nil, err
		}
		if len(in.Updates) > 0 {
			intents = append(intents, in)
		}
	}
	return intents, nil
}

func (v *reverter) companion(ctx context.Context, h *head, s *subject, failed *intent, release change) (*intent, error) {
	in := newIntent(s)
	for _, back := range failed.Updates {
		for i := range s.Containers {
			c := &s.Containers[i]
			if back.Container == "" || c.Image != back.From {
				continue
			}
			past, err := v.runner.openHistory(ctx, h, s, nil)
			if err != nil {
				return nil, err
			}
			before, err := past.read(ctx, release.Parent)
			if err != nil {
				return nil, err
			}
			if before != nil && before.Images()[c.Name] == release.before.Container(back.Container).Image {
				in.moveBack(c, image.Split(back.To))
			}
		}
	}
	return in, nil
}

// firstApplied is the time of the oldest sync that wrote anything at any of some commits, or zero.
func firstApplied(records []status.Record, commits []string) time.Time {
	for _, r := range slices.Backward(records) {
		wrote := r.Counts.Configured+r.Counts.Created > 0
		if r.Kind == status.SyncRecord && wrote && slices.Contains(commits, r.Revision.Commit) {
			return r.Time
		}
	}
	return time.Time{}
}

// healthyCommits returns the commits at which a workload was seen healthy, and that are still on the branch.
func (r *Runner) healthyCommits(ctx context.Context, mirror *git.Mirror, h *head, id object.ID) []string {
	return slices.DeleteFunc(r.session.Engine.HealthyCommits(id), func(commit string) bool {
		return !mirror.Contains(ctx, h.rendering.Revision.Commit, commit)
	})
}
