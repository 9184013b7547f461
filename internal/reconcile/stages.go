package reconcile

import (
	"context"
	"slices"
	"time"

	"github.com/weir-gitops/weir/internal/kube"
	"github.com/weir-gitops/weir/internal/ledger"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/safety"
	"github.com/weir-gitops/weir/internal/status"
)

// stage is a place in the order of pruning. Each has what the finalizers of those before it may need.
type stage int

const (
	hookStage stage = iota
	// resourceStage has the custom resources, and the other kinds that a controller acts on, such as Ingress.
	resourceStage
	// workloadStage has what runs pods, and so the controllers.
	workloadStage
	configStage
	// accessStage has accounts, roles and bindings.
	accessStage
	// containerStage has Namespaces and CRDs.
	containerStage
	stages
)

func stageOf(kind object.GroupKind) stage {
	switch t := tierOf(kind); {
	case t == hooks:
		return hookStage
	case t == definitions:
		return containerStage
	case kind == object.ServiceAccount, kind.Group == rbacGroup:
		return accessStage
	case t != workloads, slices.Contains(object.UsedByPods, kind):
		return configStage
	case kind.Group == "apps", kind.Group == "batch", kind == object.Pod, kind == object.HelmRelease:
		return workloadStage
	}
	return resourceStage
}

// InStages groups things in the order in which they are deleted. Some groups may be empty.
func InStages[T any](things []T, kindOf func(T) object.GroupKind) [][]T {
	staged := make([][]T, stages)
	for _, thing := range things {
		s := stageOf(kindOf(thing))
		staged[s] = append(staged[s], thing)
	}
	return staged
}

// deleteAll deletes stage by stage. Named says which may take data with them. A deletion whose turn has not come
// is tried again for a moment, which is enough for a quick finalizer, and is then left to a later pass.
func (x *run) deleteAll(ctx context.Context, orphans []orphan, named func(orphan) bool) {
	x.begin("pruning", len(orphans))
	x.postpone(orphans, nil)
	waiting := make([]*deletion, len(orphans))
	x.mu.Lock()
	for i, o := range orphans {
		x.touched[o.id] = true
		waiting[i] = &deletion{run: x, orphan: o, named: named(o)}
	}
	x.mu.Unlock()

	waiting = x.deleteInStages(ctx, waiting)
	deleted := slices.ContainsFunc(orphans, func(o orphan) bool { return x.outcomeOf(o.id).action == status.Deleted })
	for delay := 50 * time.Millisecond; deleted && delay < time.Second; delay *= 2 {
		if !slices.ContainsFunc(waiting, awaitsCluster) || !pace.Sleep(ctx, delay) {
			break
		}
		waiting = x.deleteInStages(ctx, waiting)
	}
	x.leaveWaiting(waiting)
}

// awaitsCluster leaves out a Namespace or CRD that waits for its contents, which may be held for any reason.
func awaitsCluster(d *deletion) bool { return d.outcomeOf(d.id).hold != ledger.ContentsHeld }

// deleteInStages returns the deletions that have to wait their turn.
func (x *run) deleteInStages(ctx context.Context, deletions []*deletion) []*deletion {
	staged := InStages(deletions, func(d *deletion) object.GroupKind { return d.id.GroupKind })
	var checker *safety.Checker
	for s, members := range staged {
		// What was read before the workloads were deleted is out of date.
		if stage(s) == hookStage || stage(s) == configStage {
			checker = x.newChecker()
		}
		if len(members) == 0 {
			continue
		}
		earlier := x.finalizersBefore(stage(s))
		inTiers(ctx, members, func(d *deletion) tier { return tiers - 1 - tierOf(d.id.GroupKind) }, func(d *deletion) {
			d.checker, d.finalizers = checker, earlier
			d.try(ctx)
		})
	}
	return slices.DeleteFunc(deletions, func(d *deletion) bool { return !d.waits() })
}

// leaveWaiting records the deletions that a later pass must go on with. A confirmation lasts until then.
func (x *run) leaveWaiting(waiting []*deletion) {
	goesOn := slices.ContainsFunc(waiting, awaitsCluster)
	for _, d := range waiting {
		o := x.outcomeOf(d.id)
		x.pruning.draining = x.pruning.draining || d.draining
		x.pruning.queued = x.pruning.queued || o.hold == ledger.Queued
		if x.confirming && goesOn || d.entry.Hold.Reason == ledger.Confirmed && !x.confirming {
			o = held(ledger.Confirmed, o.detail).retried()
		}
		d.record(o)
	}
}

// finalizers are the orphans of earlier stages that may still have a finalizer to run.
type finalizers struct {
	candidates []candidate
	names      asked[object.ID, string]
}

type candidate struct {
	id object.ID
	// recent is set if this pass has deleted it, or tried to.
	recent      bool
	terminating bool
}

func (x *run) finalizersBefore(s stage) *finalizers {
	f := &finalizers{}
	if x.DryRun {
		return f
	}
	for _, o := range x.pruning.orphans {
		_, listed := x.ledger.Get(o.id)
		if !listed || stageOf(o.id.GroupKind) >= s {
			continue
		}
		verdict := x.outcomeOf(o.id)
		terminating := verdict.action == status.Deleted || verdict.action == left && o.state.Terminating
		delayed := verdict.action == status.Failed || verdict.hold == ledger.HoldsData || verdict.hold == ledger.Unchecked
		if terminating || delayed && stageOf(o.id.GroupKind) < configStage {
			f.candidates = append(f.candidates, candidate{id: o.id, recent: x.touches(o.id), terminating: terminating})
		}
	}
	return f
}

// awaitsFinalizer holds an object for as long as the finalizer of an earlier deletion may need it.
func (d *deletion) awaitsFinalizer(ctx context.Context, live *kube.Live) (outcome, bool, error) {
	for _, c := range d.finalizers.candidates {
		if !d.mayServe(ctx, c, live) {
			continue
		}
		finalizer, err := d.finalizers.names.get(c.id, func() (string, error) {
			_, earlier, err := d.Find(ctx, c.id)
			return safety.Finalizer(earlier), err
		})
		if err != nil {
			return outcome{}, false, err
		}
		if finalizer != "" {
			why := "it waits for " + d.name(c.id) + " to go, since the finalizer " + finalizer + " may need it"
			return held(ledger.Queued, why).retried(), true, nil
		}
	}
	return outcome{}, false, nil
}

// mayServe reports whether an earlier orphan's finalizer may need this one. Of those that left git together,
// any may. One that left later waits only if a controller could be running on it, so that a finalizer which is
// stuck does not stop all pruning.
func (d *deletion) mayServe(ctx context.Context, c candidate, live *kube.Live) bool {
	stored := d.entry.Hold.Reason
	if c.recent || stored == ledger.Queued || stored == ledger.Confirmed {
		return true
	}
	if !c.terminating {
		return false
	}
	switch stageOf(d.id.GroupKind) {
	case workloadStage:
		return d.id.GroupKind == object.HelmRelease || object.PodSpec(live.Fields()).Text("serviceAccountName") != ""
	case accessStage:
		// A binding of people alone serves no controller, and their rights must end at once.
		subjects := live.Fields().Maps("subjects")
		return len(subjects) == 0 || slices.ContainsFunc(subjects, func(subject object.Fields) bool {
			return subject.Text("kind") == object.ServiceAccount.Kind
		})
	case containerStage:
		entry, _ := d.ledger.Get(c.id)
		return d.contains(ctx, d.id, c.id, entry.Version)
	default:
		return false
	}
}

// endsHold reports whether news of an object may end a hold, which the next pass then looks at afresh.
func (r *Reconciler) endsHold(id object.ID) bool {
	if id.GroupKind == object.HelmRelease && r.moves.awaitsRelease.Swap(false) {
		return true
	}
	state, _ := r.store.Get(id)
	return r.memory.forgetWaits(func(waiter object.ID, reason ledger.Reason) bool {
		if reason == ledger.Needed {
			return waiter.Namespace == id.Namespace && stageOf(id.GroupKind) == workloadStage
		}
		return state.Gone
	})
}

// RecheckHolds has the next pass look again at the deletions that wait for pods or finalizers.
func (r *Reconciler) RecheckHolds() {
	r.memory.forgetWaits(func(object.ID, ledger.Reason) bool { return true })
}
