package reconcile

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-gitops/weir/internal/kube"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// obstacle is what is wrong with something that an object waits for. The zero value is nothing.
type obstacle struct {
	why    string
	doomed bool
}

// blocker gives the outcome of a step that must wait.
func (x *run) blocker(ctx context.Context, s *step) (outcome, bool) {
	wait := func(relation string, id object.ID, o obstacle) outcome {
		return outcome{action: status.Waiting, detail: relation + " " + x.name(id) + ", which " + o.why, doomed: o.doomed, unasked: true}
	}
	for _, id := range x.desired.needs(s.Item) {
		if o := x.lack(ctx, s, id); o.why != "" {
			return wait("needs", id, o), true
		}
	}
	// A repair restores what was already there, and a dry run starts nothing.
	if s.why != changed || x.DryRun {
		return outcome{}, false
	}
	for _, id := range s.DependsOn {
		if o := x.unhealthy(ctx, id); o.why != "" {
			return wait("depends on", id, o), true
		}
	}
	return outcome{}, false
}

func (x *run) lack(ctx context.Context, s *step, need object.ID) obstacle {
	if need.GroupKind == object.Namespace {
		if state, _ := x.store.Get(need); state.Terminating && !state.Gone && x.Watched(need) {
			return obstacle{why: "is terminating"}
		}
		// One that exists will do, even if its own apply failed.
		if o := x.unapplied(need); o.why != "" && x.probe(ctx, need).Gone {
			return o
		}
		return obstacle{}
	}
	if s.why != changed && need.GroupKind != object.CRD {
		return obstacle{}
	}
	return x.unapplied(need)
}

// unapplied says why an object from git is not yet as git has it.
func (x *run) unapplied(id object.ID) obstacle {
	if x.desired.byID[id] == nil {
		if entry, listed := x.ledger.Get(id); listed && x.Render.Unknown(entry.Unit) {
			return obstacle{"is in " + entry.Unit + ", and that failed to render", true}
		}
		return obstacle{}
	}
	switch o := x.outcomeOf(id); o.action {
	case status.Failed:
		return obstacle{"failed", true}
	case status.Waiting, untried:
		return obstacle{"is waiting", o.doomed}
	default:
		return obstacle{}
	}
}

func (x *run) unhealthy(ctx context.Context, id object.ID) obstacle {
	if o := x.unapplied(id); o.why != "" {
		return o
	}
	if x.outcomeOf(id).behind {
		return obstacle{"has a change that is skipped", true}
	}
	seen := x.probe(ctx, id)
	switch health := x.client.Health(ctx, seen.State); {
	case seen.Err != nil:
		return obstacle{why: "cannot be read: " + seen.Err.Error()}
	case seen.Gone && x.desired.byID[id] == nil:
		return obstacle{"is neither in git nor in the cluster", len(x.Render.Failed) > 0}
	case seen.Gone && x.desired.byID[id].Expires && x.outcomeOf(id).action == status.Unchanged:
		return obstacle{"was removed by its TTL before weir saw how it ended; change its manifest to run it again", true}
	case seen.Gone:
		return obstacle{why: "does not exist"}
	case health.Condition == object.Healthy, health.Condition == object.Unknown && !seen.Resource.HasStatus:
		return obstacle{}
	case health.Condition == object.Failing:
		return obstacle{"has failed: " + health.Reason, true}
	default:
		return obstacle{why: "is not healthy yet: " + health.Reason}
	}
}

// Sighting is what a look at one object showed.
type Sighting struct {
	kube.State
	Resource kube.Resource
	Err      error
}

// probe looks at an object. If no watch covers it, the server is asked, once in a pass.
func (x *run) probe(ctx context.Context, id object.ID) Sighting {
	if x.Watched(id) {
		if seen := x.Look(ctx, id); !seen.Gone {
			return seen
		}
	}
	seen, _ := x.probes.get(id, func() (Sighting, error) { return x.outlast(id, x.ask(ctx, id)), nil }) // it holds its own error
	return seen
}

// Watched reports whether the store follows an object.
func (r *Reconciler) Watched(id object.ID) bool {
	_, listed := r.Ledger().Get(id)
	return listed && r.store.Follows(id)
}

// Look gives an object's state: from the watches, or else from the server.
func (r *Reconciler) Look(ctx context.Context, id object.ID) Sighting {
	var seen Sighting
	if r.Watched(id) {
		seen.State, _ = r.store.Get(id)
		seen.Resource, _ = r.resource(ctx, id) // without it there is still the state
	} else {
		seen = r.ask(ctx, id)
	}
	return r.outlast(id, seen)
}

// outlast keeps the verdict of a Job that its TTL has removed.
func (r *Reconciler) outlast(id object.ID, seen Sighting) Sighting {
	if entry, _ := r.Ledger().Get(id); id.GroupKind == object.Job && (seen.Gone || seen.Terminating) && !entry.Pending {
		desired := r.desired.Load()
		if ended := (known{entry: entry, state: seen.State}).ended(); ended != "" && desired != nil && desired.byID[id] != nil && desired.byID[id].Expires {
			seen.Gone, seen.Health = false, object.Health{Condition: ended, Reason: "the Job ended so, and its TTL has removed it"}
		}
	}
	return seen
}

func (r *Reconciler) ask(ctx context.Context, id object.ID) Sighting {
	resource, live, err := r.Find(ctx, id)
	switch {
	case err != nil:
		return Sighting{Err: err}
	case live == nil:
		return Sighting{State: kube.State{Gone: true}, Resource: resource}
	}
	return Sighting{State: r.store.Reduce(resource, live), Resource: resource}
}

// Find reads an object from the server. It gives nil if there is none.
func (r *Reconciler) Find(ctx context.Context, id object.ID) (resource kube.Resource, live *kube.Live, err error) {
	if resource, err = r.resource(ctx, id); err == nil {
		live, err = r.client.Get(ctx, resource.At(id.Namespace, id.Name))
	}
	if apierrors.IsNotFound(err) || kindIsGone(err) {
		return resource, nil, nil
	}
	return resource, live, err
}

// resource finds an object's kind, in the version last applied if that is still served.
func (r *Reconciler) resource(ctx context.Context, id object.ID) (kube.Resource, error) {
	version := "v1"
	if entry, listed := r.Ledger().Get(id); listed {
		version = entry.Version
	}
	return r.client.AnyVersion(ctx, id.GroupKind, version)
}
