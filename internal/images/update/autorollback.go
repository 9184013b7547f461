package update

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/artifact/image"
	"github.com/weir-gitops/weir/internal/images/workload"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// probation is how long after its images were applied a failure of a workload is put down to them. It leaves room for
// a rollout, and for the ten minutes after which one that is stuck has failed.
const probation = 30 * time.Minute

// ineligibleError is why a failure is not one to roll back, for as long as the workload's manifest stays as it is.
type ineligibleError string

func (e ineligibleError) Error() string { return string(e) }

var (
	errRanWell   = ineligibleError(fmt.Sprintf("it was not seen to fail within %.0f minutes of getting its images", probation.Minutes()))
	errRecovered = errors.New("it no longer fails")
)

// failedRelease is a workload that fails, as the cluster was last given it.
type failedRelease struct {
	*subject
	// commit is that of the pass that has the subject, and began is when the failure did.
	commit string
	began  time.Time
	// intent is what the last plan made of it.
	intent *intent
	// companions are those for the workloads that go back with it.
	companions []*intent
}

// reverter plans one commit for the failed releases of an app. It goes by git, the ledger and the history, so it makes
// no difference which daemon pushed a release, or when.
type reverter struct {
	manual
	failed []*failedRelease
}

func (r *Runner) rollBackUnasked(ctx context.Context, failed []*failedRelease) Outcome {
	// Force lets it go ahead if the registry cannot be asked. Locks are looked at apart from that.
	v := &reverter{manual{runner: r, request: Request{Force: true}, scanner: &scanner{runner: r}}, failed}
	j := &job{runner: r, kind: status.AutomaticRollback, unasked: true, plan: v.plan, observer: func(status.Event) {}}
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
		case v.runner.halted(now) != "":
			f.intent.skipped = "it is " + v.runner.halted(now)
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
	past, err := v.runner.openPast(ctx, h, in.subject, nil)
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
	if applied := firstApplied(records, later); !applied.IsZero() && f.began.Sub(applied) > probation {
		return errRanWell
	}

	for _, name := range released {
		past.containers = append(past.containers, in.Container(name))
	}
	previous, err := past.among(ctx, v.runner.healthyCommits(ctx, past.mirror, h, in.item.ID))
	if err != nil {
		return err
	} else if len(previous) == 0 {
		return ineligibleError("weir has seen no earlier image of it healthy")
	}
	health := v.runner.diagnosedHealth(ctx, f.subject)
	if !health.InTrouble() {
		return errRecovered
	}
	in.cause = fmt.Sprintf("%s failed after commit %.7s: %s", in.name, release.Commit, health.Reason)
	if err := v.moveBack(ctx, in, past.containers, previous); err != nil {
		return err
	}
	f.companions, err = v.companions(ctx, h, in, release)
	return err
}

// companions takes back the other workloads of a file or a kustomization to which a release did the same. They may
// share one images entry, and then none could go back alone.
func (v *reverter) companions(ctx context.Context, h *head, failed *intent, release change) (intents []*intent, err error) {
	for _, item := range h.desired.Items {
		if item.Unit != failed.item.Unit || item.ID == failed.item.ID {
			continue
		}
		s := v.runner.subject(h.desired, item)
		if s == nil || !s.Delivery(v.runner.Delivery).RollsBack || v.runner.halted(s) != "" {
			continue
		}
		in, err := v.companion(ctx, h, s, failed, release)
		if err != nil {
			return nil, err
		} else if len(in.Updates) > 0 {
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
			past, err := v.runner.openPast(ctx, h, s, nil)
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

// change is a commit that changed the spec of a workload.
type change struct {
	git.Step
	// before is nil if the commit brought the workload.
	before, after *workload.Workload
	// messages are those of the commit and of what it merges, by commit.
	messages map[string]string
}

// lastChange finds the newest change up to a commit. One to its annotations alone, such as a lock, does not count.
func (p *past) lastChange(ctx context.Context, commit string) (change, error) {
	steps, err := p.mirror.Steps(ctx, commit, p.inputs, historyDepth)
	if err != nil {
		return change{}, err
	}
	after, err := p.manifest(ctx, commit)
	if err != nil {
		return change{}, err
	} else if after == nil {
		return change{}, fmt.Errorf("it cannot be rendered from git at commit %.7s", commit)
	}
	for _, step := range steps {
		before, err := p.manifest(ctx, step.Parent)
		if err != nil {
			return change{}, err
		}
		if before == nil || !reflect.DeepEqual(before.Fields("").Map("spec"), after.Fields("").Map("spec")) {
			messages, err := p.mirror.Messages(ctx, step, p.inputs)
			return change{Step: step, before: p.workloadOf(before), after: p.workloadOf(after), messages: messages}, err
		}
		after = before
	}
	return change{}, ineligibleError("no commit of weir's has set its images")
}

// ownImages names the containers that the change gave new images, if it is a release of weir's own.
func (c change) ownImages(records []status.Record) (containers []string, err error) {
	foreign := ineligibleError(fmt.Sprintf("its last change, commit %.7s, is not a release of weir's", c.Commit))
	if c.before == nil || c.after == nil {
		return nil, foreign
	}
	for _, now := range c.after.Containers {
		was := c.before.Container(now.Name)
		switch {
		case was == nil:
			return nil, foreign
		case was.Image == now.Image:
			continue
		case slices.Contains(now.Rule.RolledBack, was.Ref) && !slices.Contains(was.Rule.RolledBack, was.Ref):
			return nil, ineligibleError(fmt.Sprintf("its last change, commit %.7s, is a rollback itself", c.Commit))
		case !c.tells(now) && !c.isRecorded(records, now):
			return nil, foreign
		}
		containers = append(containers, now.Name)
	}
	if len(containers) == 0 {
		return nil, foreign
	}
	return containers, nil
}

// tells reports whether a message has the line with which any weir tells of a container's new image.
// Only the version is compared, since whoever promoted it may not have known the registry.
func (c change) tells(container workload.Container) bool {
	for _, message := range c.messages {
		for line := range strings.Lines(message) {
			update, found := status.ParseUpdate(line)
			if found && update.Container == container.Name && image.Split(update.To).Suffix() == container.Ref.Suffix() {
				return true
			}
		}
	}
	return false
}

// isRecorded finds a container's new image in this daemon's history, for a commit in Flux v1's words.
func (c change) isRecorded(records []status.Record, container workload.Container) bool {
	sets := func(w status.Updated) bool {
		return slices.ContainsFunc(w.Updates, func(u status.Update) bool {
			return u.Container == container.Name && u.To == container.Image
		})
	}
	return slices.ContainsFunc(records, func(r status.Record) bool {
		_, brought := c.messages[r.Revision.Commit]
		return brought && r.Release != nil && slices.ContainsFunc(r.Release.Workloads, sets)
	})
}

// firstApplied is the time of the oldest sync that wrote anything at any of some commits, or zero.
func firstApplied(records []status.Record, commits []string) time.Time {
	for _, r := range slices.Backward(records) {
		if r.Kind == status.SyncRecord && r.Counts.Configured+r.Counts.Created > 0 && slices.Contains(commits, r.Revision.Commit) {
			return r.Time
		}
	}
	return time.Time{}
}

// healthyCommits leaves out those that are no longer on the branch.
func (r *Runner) healthyCommits(ctx context.Context, mirror *git.Mirror, h *head, id object.ID) []string {
	return slices.DeleteFunc(r.session.Engine.HealthyCommits(id), func(commit string) bool {
		return !mirror.Contains(ctx, h.rendering.Revision.Commit, commit)
	})
}
