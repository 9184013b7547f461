package update

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// RolloutTracker follows a pushed commit until it is applied and healthy, and reports both stages.
type RolloutTracker struct {
	Runner *Runner
	// Sync asks for a pass over the head, and waits for it. It returns problems only if none could be made.
	Sync func(context.Context) []object.Problem
	// Patient waits for a failing container for as long as the context lasts.
	Patient bool
	// Observer is told of the steps and the rollouts, and Staged of the report after each stage.
	Observer status.Observer
	Staged   func(report status.ImageUpdate, last bool)

	// commit is empty if git had the images already.
	commit string
}

// Follow returns when every workload is healthy or has failed, or ctx ends.
func (f RolloutTracker) Follow(ctx context.Context, o Outcome) {
	f.commit = o.Revision.Commit
	all := o.followed()
	applied, problems := f.apply(ctx, all)
	if f.cutShort(ctx, o.ImageUpdate, status.Applied) {
		return
	}
	verdict := verdictOf(problems)
	if verdict == status.Fail && f.mayStayUnapplied(ctx, o) {
		verdict = status.Warn
		for i := range problems {
			problems[i].Severity = object.Warning
		}
	}
	report := o.With(status.Applied, verdict, countWorkloads(len(applied), len(all)), problems...)
	last := len(applied) == 0 || o.Kind == status.PolicyChange
	f.Staged(report, last)
	if last {
		return
	}
	began := time.Now()
	healthy, problems := f.await(ctx, applied, status.Healthy)
	if f.cutShort(ctx, report, status.Healthy) {
		return
	}
	verdict, detail := verdictOf(problems), countWorkloads(len(healthy), len(applied))
	if unknown := f.unknown(ctx, healthy); verdict == status.Pass && unknown != "" {
		verdict, detail = status.Warn, unknown
	} else if verdict == status.Pass {
		detail += fmt.Sprintf(" after %.1fs", time.Since(began).Seconds())
	}
	f.Staged(report.With(status.Healthy, verdict, detail, problems...), true)
}

// mayStayUnapplied reports whether it is only worth a warning that a commit is not applied. A policy is read from git,
// so it is in force all the same. And nobody is waiting for an automatic commit that is held for approval or a window.
func (f RolloutTracker) mayStayUnapplied(ctx context.Context, o Outcome) bool {
	return o.Kind == status.PolicyChange || o.automatic && f.isAhead(ctx, f.Runner.session.Latest().Revision.Commit)
}

// cutShort ends the report if the follower was stopped, which says nothing about the workloads.
func (f RolloutTracker) cutShort(ctx context.Context, report status.ImageUpdate, stage status.StageName) bool {
	cause := context.Cause(ctx)
	if cause == nil || errors.Is(cause, context.DeadlineExceeded) {
		return false
	}
	f.Staged(report.With(stage, status.Warn, "not known", app.Problem(cause)), true)
	return true
}

func verdictOf(problems []object.Problem) status.Verdict {
	if len(problems) > 0 {
		return status.Fail
	}
	return status.Pass
}

// countWorkloads gives "3 workloads", or "2 of 3 workloads".
func countWorkloads(n, of int) string {
	noun := " workloads"
	if of == 1 {
		noun = " workload"
	}
	if n == of {
		return fmt.Sprint(n, noun)
	}
	return fmt.Sprint(n, " of ", of, noun)
}

func (f RolloutTracker) apply(ctx context.Context, intents []*intent) ([]*intent, []object.Problem) {
	if problems := f.Sync(ctx); len(problems) > 0 {
		return nil, problems
	}
	return f.await(ctx, intents, status.Applied)
}

// await returns the workloads that have reached a stage, and a problem for each of the others.
func (f RolloutTracker) await(ctx context.Context, intents []*intent, stage status.StageName) ([]*intent, []object.Problem) {
	intents, problems := f.dropBlocked(ctx, intents, nil)
	if len(intents) == 0 {
		return nil, problems
	}
	wait := app.Wait{Health: stage == status.Healthy, Patient: f.Patient}
	for _, in := range intents {
		wait.Only = append(wait.Only, in.item.ID)
	}
	for _, p := range f.Runner.session.Await(ctx, wait, func() {}, f.Observer) {
		if wait.Health {
			p.Hint = "To go back: weir rollback " + p.ID
		}
		problems = append(problems, p)
	}
	return f.dropBlocked(ctx, intents, problems)
}

// dropBlocked leaves out the workloads that have a problem already, and those with an obstacle, for which it adds one.
func (f RolloutTracker) dropBlocked(
	ctx context.Context, intents []*intent, problems []object.Problem,
) ([]*intent, []object.Problem) {
	var left []*intent
	for _, in := range intents {
		name := f.Runner.session.Latest().Desired.Names.Of(in.item.ID)
		if slices.ContainsFunc(problems, func(p object.Problem) bool { return p.ID == name }) {
			continue
		}
		if err := f.obstacle(ctx, in); err != nil {
			problems = append(problems, in.problem(object.Error, err))
			continue
		}
		left = append(left, in)
	}
	return left, problems
}

// obstacle says why the latest pass has not put a workload's images in the cluster, and is not about to.
func (f RolloutTracker) obstacle(ctx context.Context, in *intent) error {
	pass := f.Runner.session.Latest()
	if pin := f.Runner.session.Controls().Pin; pin.Commit != "" {
		return &object.HintedError{
			Err: errors.New("is not applied: the cluster is " + pin.String()), Hint: "To end that: " + status.UnpinCommand(""),
		}
	}
	now := f.Runner.subject(pass.Desired, pass.Desired.Get(in.item.ID))
	if now == nil {
		return fmt.Errorf("is not applied: it is gone from commit %s, or its file does not render there",
			pass.Revision.Short())
	}
	for _, name := range slices.Sorted(maps.Keys(in.images)) {
		image := in.images[name]
		if c := now.Container(name); c == nil || c.Image != image {
			if f.isAhead(ctx, pass.Revision.Commit) {
				return &object.HintedError{
					Err:  errors.New("is not applied yet: the cluster is kept at commit " + pass.Revision.Short()),
					Hint: "See what it waits for with: weir status",
				}
			}
			return fmt.Errorf("is overtaken: at commit %s, container %s no longer has %s", pass.Revision.Short(), name,
				image)
		}
	}
	action, detail := pass.ActionOf(in.item.ID)
	if isApplied(action) || action == status.Waiting {
		return nil
	}
	refusal := &object.HintedError{Err: errors.New("is not applied: " + detail)}
	if suspension, suspended := f.Runner.session.Controls().Suspends(in.item.ID, time.Now()); suspended {
		refusal.Hint = "It is applied once that ends: " + suspension.EndCommand("")
	} else if i := slices.IndexFunc(pass.Problems, func(p object.Problem) bool {
		return p.ID == now.name && p.Severity == object.Error
	}); i >= 0 {
		refusal = &object.HintedError{
			Err: errors.New("is not applied: " + pass.Problems[i].Message), Hint: pass.Problems[i].Hint,
		}
	}
	return refusal
}

// isAhead reports whether the commit that is followed comes after another, as when it waits for approval.
func (f RolloutTracker) isAhead(ctx context.Context, synced string) bool {
	mirror, err := f.Runner.spec.Repo().Mirror()
	return err == nil && f.commit != "" && f.commit != synced && mirror.Contains(ctx, f.commit, synced)
}

// unknown describes the first workload whose health is not known, or returns "".
func (f RolloutTracker) unknown(ctx context.Context, intents []*intent) string {
	for _, in := range intents {
		if health := f.Runner.session.Engine.LiveState(ctx, in.item.ID).Health; health.Condition == object.Unknown {
			return "not known of " + in.name + ": " + health.Reason
		}
	}
	return ""
}
