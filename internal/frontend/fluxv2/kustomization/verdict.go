package kustomization

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"github.com/fluxcd/pkg/apis/meta"

	"github.com/weir-gitops/weir/internal/artifact"
	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/controller"
	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// verdict is how a Kustomization stands. It does not change. With neither failure nor progress, it is ready.
type verdict struct {
	head    *toolkit.Head
	request string
	failure *toolkit.Failure
	// progress says what is under way. Starting is set if nothing is known yet, so that a stored status stays as it is.
	progress string
	starting bool

	// of is the pass that the verdict is about, or nil. The fields below come from that pass.
	of     *controller.PassNews
	label  artifact.Label
	digest string
	// health is the message of the Healthy condition, or "" if the checks have not been reached.
	health string
	// held is the message of the DeletionsHeld condition, or "".
	held string
	// waiting is the commit that is held back, or nil.
	waiting *status.Pending
	// blocker is the dependency that it waits for, if any.
	blocker object.ID
	// pending are the objects in this cluster that it waits for, to apply them or to see them healthy.
	pending []object.ID
	// took is how long the build, the pass and the health checks have taken.
	took time.Duration
}

func (v *verdict) isReady() bool { return v.failure == nil && v.progress == "" }

// describeWait gives "" if no commit is held back.
func (v *verdict) describeWait() string {
	if v.waiting == nil {
		return ""
	}
	return v.waiting.String() + ". " + v.waiting.Hint()
}

// summary is equal for verdicts that give the same status.
func (v *verdict) summary() string {
	if v == nil {
		return ""
	}
	text := fmt.Sprintln(v.head.UID, v.head.Generation, v.request, v.progress, v.label, v.digest,
		v.health, v.held, v.describeWait())
	if v.failure != nil {
		text += v.failure.Reason + v.failure.Error()
	}
	return text
}

// The times by which a status trails.
const (
	// routineDelay keeps the writes for the apps that a commit leaves alone from slowing the one that it changes.
	routineDelay = 500 * time.Millisecond
	// progressDelay saves the writes for states that are over in a moment.
	progressDelay = 2 * time.Second
	// backlogDelay is the longest that a routine write waits for other apps to start, or to build their commit.
	backlogDelay = 5 * time.Second
)

// setVerdict tells the Kustomizations that wait for this one at once, and has the status written later.
func (k *Kustomizations) setVerdict(m *member, v *verdict) {
	old := m.verdict.Swap(v)
	changes := m.report.hasChanges()
	if old.summary() != v.summary() {
		if !v.starting {
			k.concluded.Store(new(time.Now()))
		}
		k.wakeGated(m.id)
	} else if old.of == v.of && !changes {
		return
	}

	delay := routineDelay
	switch {
	case v.progress != "" || v.failure != nil && v.failure.Reason == meta.DependencyNotReadyReason:
		delay = progressDelay
	case changes || old == nil || !old.isReady() && old.digest != v.digest || old.request != v.request:
		delay = 0
	}
	k.reports.AddAt(m, time.Now().Add(delay))
}

// progress is how far an app has come with what it has built.
type progress struct {
	// round counts the intervals and requests, at each of which the health is looked at again.
	round int
	// of is the pass that the digests are of. Since is when the app first had that content to apply.
	of           *controller.PassNews
	whole, shown string
	since        time.Time
	health       *healthWait
	// timed is the last rendering that has had a final verdict, and took is how long after its start that came.
	timed *app.Rendering
	took  time.Duration
}

// duration returns how long a pass with a final verdict has taken, from the start of its build. Later passes over the
// same build keep that figure, since they are mostly brief checks.
func (p *progress) duration(passed *controller.PassNews) time.Duration {
	if passed.Rendering != nil && passed.Rendering != p.timed {
		p.timed, p.took = passed.Rendering, time.Since(passed.Rendering.Began)
	}
	return max(p.took, passed.Took)
}

// judge fills in a verdict from an app's last pass. It returns the time at which the verdict may change by a timeout
// alone.
func (k *Kustomizations) judge(ctx context.Context, m *member, r *run, v *verdict) (again time.Time) {
	built, passed := r.built.Load(), r.passed.Load()
	v.of = passed
	k.setGated(m, nil)
	switch {
	case built != nil && built.Err != nil:
		v.failure = toolkit.Fail(meta.ArtifactFailedReason, built.Err)
		return again
	case passed == nil:
		v.progress, v.starting = "Reconciliation in progress", true
		return again
	case passed.Rendering != nil:
		v.label = passed.Rendering.Label
	}
	if passed.Problem != nil {
		v.failure = failureOf(meta.ReconciliationFailedReason, []object.Problem{*passed.Problem})
		return again
	}

	v.held = describeHolds(passed.Held)
	if a := r.app.Load(); a != nil {
		v.waiting = a.Pending()
	}
	if passed.Rendering.StandsIn {
		v.progress = cmp.Or(v.describeWait(), "Reconciliation in progress")
		return again
	}
	if passed.Rendering.Wait != "" {
		k.judgeDependencies(ctx, m, r, v)
		return again
	}
	r.progress.follow(passed)
	v.digest = r.progress.shown
	deadline := r.progress.since.Add(typed(r.kustomization).GetTimeout())
	switch result := passed.Result; {
	case len(passed.Rendering.Failed) > 0:
		v.failure = r.buildFailure(ctx, passed)
	case result.Failed():
		v.failure = applyFailure(result)
	case len(result.Waiting) > 0:
		for _, item := range result.Desired.Items {
			if action, _ := result.ActionOf(item.ID); action == status.Waiting && r.cluster.isHome {
				v.pending = append(v.pending, item.ID)
			}
		}
		return v.waitUntil(deadline, meta.ReconciliationFailedReason, describeWaiting(result.Waiting))
	case !result.Settled:
		v.failure = toolkit.Fail(meta.SuspendedReason, errors.New(describeSkipped(result.Skipped)))
	case r.Deleted():
		v.progress = "Deleting its objects"
	default:
		return k.judgeHealth(ctx, r, v)
	}
	return again
}

// follow restarts the timeout and the health checks when the manifests have changed, so that a fix never waits for the
// timeout of what it replaces.
func (p *progress) follow(passed *controller.PassNews) {
	if p.of != nil && p.of.Rendering == passed.Rendering {
		return
	}
	whole, shown := digestsOf(passed.Rendering)
	if whole != p.whole {
		p.since, p.health = time.Now(), nil
	}
	p.of, p.whole, p.shown = passed, whole, shown
}

// waitUntil records a message as progress before a deadline, and as a failure after it. It returns the deadline if that
// is still to come.
func (v *verdict) waitUntil(deadline time.Time, reason, message string) time.Time {
	if time.Now().Before(deadline) {
		v.progress = message
		return deadline
	}
	v.failure = toolkit.Fail(reason, errors.New(message))
	return time.Time{}
}

func (r *run) buildFailure(ctx context.Context, passed *controller.PassNews) *toolkit.Failure {
	if tree, err := r.source.Open(ctx, passed.Rendering.Revision.Commit); err == nil {
		defer tree.Close()
		if _, _, err := git.Resolve(tree.Files, pathOf(r.kustomization)); errors.Is(err, fs.ErrNotExist) {
			return toolkit.Fail(meta.ArtifactFailedReason, fmt.Errorf("kustomization path not found: %s has no %s",
				toolkit.Name(r.source.ID), pathOf(r.kustomization)))
		}
	}
	return failureOf(meta.BuildFailedReason, passed.Rendering.Problems)
}

func applyFailure(result *engine.Result) *toolkit.Failure {
	if result.Settled {
		return failureOf(meta.PruneFailedReason, result.Problems)
	}
	return failureOf(meta.ReconciliationFailedReason, result.Problems)
}

// failureOf joins the errors among some problems, one to a line. Those that name a file or an object come first.
func failureOf(reason string, problems []object.Problem) *toolkit.Failure {
	var placed, others []string
	for _, problem := range problems {
		line := problem.String()
		if problem.Hint != "" {
			line = strings.TrimSuffix(line, ".") + ". " + problem.Hint
		}
		switch {
		case problem.Severity != object.Error:
		case problem.Where() != "":
			placed = append(placed, line)
		default:
			others = append(others, line)
		}
	}
	return toolkit.Fail(reason, errors.New(listSome(append(placed, others...), "\n")))
}

// listSome joins the first of some lines, and counts the rest.
func listSome(lines []string, separator string) string {
	const shown = 20
	return strings.Join(object.Cut(lines, shown), separator)
}

func describeWaiting(waiting []status.Change) string {
	lines := make([]string, len(waiting))
	for i, w := range waiting {
		lines[i] = w.ID + " is not applied: it " + w.Detail
	}
	return listSome(lines, "\n")
}

func describeSkipped(skipped []status.Change) string {
	lines := make([]string, len(skipped))
	for i, s := range skipped {
		lines[i] = s.ID + " is not applied: " + s.Detail
	}
	return listSome(lines, "\n")
}

// describeHolds returns the message for the held deletions, or "". It leaves out the holds that end by themselves.
func describeHolds(holds []status.Hold) string {
	var lines []string
	for _, hold := range holds {
		if !hold.Passing {
			lines = append(lines, hold.ID+": "+hold.Detail)
		}
	}
	if len(lines) == 0 {
		return ""
	}
	return "Objects that have left git are not deleted. Review them with: weir prune --dry-run\n" + listSome(lines, "\n")
}
