package engine

import (
	"context"
	"maps"
	"slices"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

var notPreflighted = outcome{action: status.Skipped, detail: "the preflight failed", behind: true}

// preflight dry-runs what git has changed, if the app asks for that. If any of it fails, only repairs go on.
func (x *run) preflight(ctx context.Context, steps []*step) []*step {
	if !x.config.Preflight || x.pass.DryRun || x.pass.Wait != "" {
		return steps
	}
	changes := slices.DeleteFunc(slices.Clone(steps), func(s *step) bool { return s.why != changed })
	failed := len(x.pass.Render.Failed) > 0 || slices.ContainsFunc(x.desired.Items, func(item *Item) bool {
		entry, _ := x.ledger.Get(item.ID)
		return x.outcomeOf(item.ID).action == status.Failed && (len(item.Faults) > 0 || entry.Digest != item.Digest)
	})
	if len(changes) > 0 && (!failed || x.pass.Retry > RetryNone) {
		failed = !x.dryRunAll(ctx, changes) || failed
	}
	if !failed {
		return steps
	}
	x.preflightFailed = true
	x.problems = append(x.problems, object.Problem{
		Severity: object.Error, Message: "the preflight failed, so none of the changes in git was applied",
	})
	for _, s := range changes {
		if x.outcomeOf(s.ID).action == untried {
			x.set(s.ID, notPreflighted)
		}
	}
	return slices.DeleteFunc(steps, func(s *step) bool { return s.why == changed })
}

// dryRunAll reports whether every step passed its dry run, and records those that did not.
func (x *run) dryRunAll(ctx context.Context, steps []*step) bool {
	pass := x.pass
	pass.DryRun, pass.preflight, pass.Observer = true, true, x.pass.Observer.Steps
	dry := x.reconciler.newRun(pass)
	dry.desired, dry.outcomes = x.desired, maps.Clone(x.outcomes)
	_ = dry.applyAll(ctx, steps) // A dry run is never superseded.
	x.problems, x.retry = append(x.problems, dry.problems...), x.retry || dry.retry
	passed := true
	for _, s := range steps {
		o := dry.outcomeOf(s.ID)
		if o.action == status.Failed {
			x.finish(s, o, 0)
		}
		passed = passed && o.action != status.Failed && o.action != untried
	}
	return passed
}
