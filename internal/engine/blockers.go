package engine

import (
	"context"
	"slices"

	"github.com/weir-gitops/weir/internal/cluster/health"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// obstacle is what is wrong with something that an object waits for. The zero value is nothing.
type obstacle struct {
	why     string
	outlook outlook
}

// outlook says whether a wait is likely to end well.
type outlook int

// The zero value is a wait for something that is under way. Each of the others is worse than the one before it.
const (
	// retrying is a wait for something that has failed, and that its controller tries again.
	retrying outlook = iota + 1
	// doomed is a wait for something that has failed for good.
	doomed
)

// blocker gives the outcome of a step that must wait.
func (x *run) blocker(ctx context.Context, s *step) (outcome, bool) {
	wait := func(relation string, id object.ID, o obstacle) outcome {
		return outcome{
			action:    status.Waiting,
			detail:    relation + " " + x.name(id) + ", which " + o.why,
			outlook:   o.outlook,
			noRequest: true,
		}
	}
	for _, id := range x.desired.needs(s.Item) {
		if o := x.unmetNeed(ctx, s, id); o.why != "" {
			return wait("needs", id, o), true
		}
	}
	// A repair restores what was already there, and a dry run starts nothing.
	if s.why != changed || x.pass.DryRun {
		return outcome{}, false
	}
	for _, id := range s.DependsOn {
		if o := x.unhealthy(ctx, id); o.why != "" {
			return wait("depends on", id, o), true
		}
	}
	return outcome{}, false
}

func (x *run) unmetNeed(ctx context.Context, s *step, need object.ID) obstacle {
	if need.GroupKind == object.Namespace {
		if state, _ := x.store.Get(need); state.Terminating && !state.Gone && x.reconciler.Watched(need) {
			return obstacle{why: "is terminating"}
		}
		// One that exists will do, even if its own apply failed.
		if o := x.unapplied(need); o.why != "" && x.probe(ctx, need).Gone {
			return o
		}
		return obstacle{}
	}
	// What is in a later wave is not waited for, since it waits for this one.
	if (s.why != changed || x.outcomeOf(need).reason == earlierWave) && need.GroupKind != object.CRD {
		return obstacle{}
	}
	return x.unapplied(need)
}

// unapplied says why an object from git is not yet as git has it.
func (x *run) unapplied(id object.ID) obstacle {
	if x.desired.Get(id) == nil {
		if entry, listed := x.ledger.Get(id); listed && x.pass.Render.Unknown(entry.Unit) {
			return obstacle{"is in " + entry.Unit + ", and that failed to render", doomed}
		}
		return obstacle{}
	}
	switch o := x.outcomeOf(id); {
	case o.action == status.Failed && o.reason != takenByAnother:
		return obstacle{"failed", doomed}
	case o.action == status.Waiting, o.action == untried:
		return obstacle{"is waiting", o.outlook}
	default:
		return obstacle{}
	}
}

const missingDependency = "is neither in git nor in the cluster"

func (x *run) unhealthy(ctx context.Context, id object.ID) obstacle {
	if o := x.unapplied(id); o.why != "" {
		return o
	}
	if x.outcomeOf(id).behind {
		return obstacle{"has a change that is skipped", doomed}
	}
	item := x.desired.Get(id)
	if item != nil && item.Hook != nil {
		return hookObstacle(item, x.outcomeOf(id))
	}
	seen := x.probe(ctx, id)
	switch {
	case seen.Err != nil:
		return obstacle{why: "cannot be read: " + seen.Err.Error()}
	case seen.Gone && item == nil && len(x.pass.Render.Failed) > 0:
		return obstacle{missingDependency, doomed}
	case seen.Gone && item == nil:
		return obstacle{why: missingDependency}
	case seen.Gone && item.Expires && x.outcomeOf(id).action == status.Unchanged:
		return obstacle{"was removed by its TTL before weir saw how it ended; change its manifest to run it again", doomed}
	case seen.Gone:
		return obstacle{why: "does not exist"}
	case seen.NeverReports():
		return obstacle{}
	}
	return obstacleOf(x.reconciler.Health(ctx, id, seen.State))
}

// hookObstacle is for a hook that has neither failed nor been found to be running.
func hookObstacle(hook *Item, o outcome) obstacle {
	switch {
	case !slices.ContainsFunc(hook.Hook.Phases, object.Phase.Syncs):
		return obstacle{"is a hook that does not run in a sync", doomed}
	case o.action.Changes():
		return obstacle{why: "has just been started"}
	}
	return obstacle{}
}

// NeverReports reports whether the object's health is unknown and will stay so.
func (s Observation) NeverReports() bool { return health.NeverReports(s.Health, s.Resource.HasStatus) }

// obstacleOf says whether a dependency's health lets what depends on it go ahead. Unknown does not, since it may be
// broken.
func obstacleOf(dependency object.Health) obstacle {
	switch dependency.Condition {
	case object.Healthy:
		return obstacle{}
	case object.Failing:
		if dependency.Retrying {
			return obstacle{"has failed: " + dependency.Reason, retrying}
		}
		return obstacle{"has failed: " + dependency.Reason, doomed}
	case object.Unknown:
		const hint = ". If that stays so, depend on a workload that it makes instead"
		return obstacle{why: "is not known to be healthy: " + dependency.Reason + hint}
	default:
		return obstacle{why: "is not healthy yet: " + dependency.Reason}
	}
}
