package update

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// followed are the workloads that git now has as they were asked for.
func (o Outcome) followed() []*intent {
	return slices.DeleteFunc(slices.Clone(o.intents), func(in *intent) bool {
		return o.err != nil || in.Err != nil || len(in.Updates) == 0 && (len(in.images) == 0 || o.Revision.Commit != "")
	})
}

// Follows reports whether there is anything to follow into the cluster.
func (o Outcome) Follows() bool {
	return !o.DryRun && !o.Review && o.Path == "" && len(o.followed()) > 0
}

// Follower takes a commit through its other two stages.
type Follower struct {
	Runner *Runner
	// Sync has a pass made over the head, and says why none could be.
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
func (f Follower) Follow(ctx context.Context, o Outcome) {
	f.commit = o.Revision.Commit
	all := o.followed()
	applied, problems := f.apply(ctx, all)
	if f.cutShort(ctx, o.ImageUpdate, status.Applied) {
		return
	}
	verdict := verdictOf(problems)
	// A policy is read from git, so it is in force all the same. And it is no failure that a commit which nobody
	// is waiting for waits for approval or a window.
	unasked := o.Kind == status.AutomaticUpdate || o.Kind == status.AutomaticRollback || o.Kind == status.Promotion && o.By == ""
	if verdict == status.Fail && (o.Kind == status.PolicyChange || unasked && f.isAhead(ctx, f.Runner.session.Latest().Revision.Commit)) {
		for i := range problems {
			verdict, problems[i].Severity = status.Warn, object.Warning
		}
	}
	report := o.With(status.Applied, verdict, share(len(applied), len(all)), problems...)
	last := len(applied) == 0 || o.Kind == status.PolicyChange
	f.Staged(report, last)
	if last {
		return
	}
	began := time.Now()
	healthy, problems := f.await(ctx, applied, true)
	if f.cutShort(ctx, report, status.Healthy) {
		return
	}
	verdict, detail := verdictOf(problems), share(len(healthy), len(applied))
	if unknown := f.unknown(ctx, healthy); verdict == status.Pass && unknown != "" {
		verdict, detail = status.Warn, unknown
	} else if verdict == status.Pass {
		detail += fmt.Sprintf(" after %.1fs", time.Since(began).Seconds())
	}
	f.Staged(report.With(status.Healthy, verdict, detail, problems...), true)
}

// cutShort ends the report if the follower was stopped, which says nothing about the workloads.
func (f Follower) cutShort(ctx context.Context, report status.ImageUpdate, stage status.StageName) bool {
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

func share(n, of int) string {
	noun := " workloads"
	if of == 1 {
		noun = " workload"
	}
	if n == of {
		return fmt.Sprint(n, noun)
	}
	return fmt.Sprint(n, " of ", of, noun)
}

func (f Follower) apply(ctx context.Context, intents []*intent) ([]*intent, []object.Problem) {
	if problems := f.Sync(ctx); len(problems) > 0 {
		return nil, problems
	}
	return f.await(ctx, intents, false)
}

// await gives those that got there, and a problem for each of the others.
func (f Follower) await(ctx context.Context, intents []*intent, health bool) ([]*intent, []object.Problem) {
	var problems []object.Problem
	sift := func() {
		intents = slices.DeleteFunc(slices.Clone(intents), func(in *intent) bool {
			name := f.Runner.session.Latest().Desired.Names.Of(in.item.ID)
			if slices.ContainsFunc(problems, func(p object.Problem) bool { return p.ID == name }) {
				return true
			}
			err := f.obstacle(ctx, in)
			if err != nil {
				problems = append(problems, in.problem(object.Error, err))
			}
			return err != nil
		})
	}
	sift()
	if len(intents) == 0 {
		return nil, problems
	}
	wait := app.Wait{Health: health, Patient: f.Patient}
	for _, in := range intents {
		wait.Only = append(wait.Only, in.item.ID)
	}
	for _, p := range f.Runner.session.Await(ctx, wait, func() {}, f.Observer) {
		if health {
			p.Hint = "To go back: weir rollback " + p.ID
		}
		problems = append(problems, p)
	}
	sift()
	return intents, problems
}

// obstacle says why the latest pass has not put a workload's images in the cluster, and is not about to.
func (f Follower) obstacle(ctx context.Context, in *intent) error {
	pass := f.Runner.session.Latest()
	if pin := f.Runner.session.Controls().Pin; pin.Commit != "" {
		return &object.HintedError{
			Err: errors.New("is not applied: the cluster is " + pin.String()), Hint: "To end that: weir resume",
		}
	}
	now := f.Runner.subject(pass.Desired, pass.Desired.Get(in.item.ID))
	if now == nil {
		return fmt.Errorf("is not applied: it is gone from commit %s, or its file does not render there",
			pass.Revision.Short())
	}
	for name, image := range in.images {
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
	if _, suspended := f.Runner.session.Controls().Suspends(in.item.ID, time.Now()); suspended {
		refusal.Hint = "It is applied once that ends: weir resume"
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
func (f Follower) isAhead(ctx context.Context, synced string) bool {
	mirror, err := f.Runner.spec.Repo().Mirror()
	return err == nil && f.commit != "" && f.commit != synced && mirror.Contains(ctx, f.commit, synced)
}

// unknown names a workload on whose health nothing reports.
func (f Follower) unknown(ctx context.Context, intents []*intent) string {
	for _, in := range intents {
		if health := f.Runner.session.Engine.LiveState(ctx, in.item.ID).Health; health.Condition == object.Unknown {
			return "not known of " + in.name + ": " + health.Reason
		}
	}
	return ""
}
