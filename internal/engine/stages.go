package engine

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/cluster/safety"
	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/status"
)

// stage is a place in the order of pruning. Each has what the finalizers of those before it may need.
type stage int

const (
	webhookStage stage = iota
	// resourceStage has the custom resources, and the other kinds that a controller acts on, such as Ingress.
	resourceStage
	// releaseStage has the HelmReleases whose charts have such a resource, with a finalizer.
	releaseStage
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
	case t == webhooks:
		return webhookStage
	case t == definitions:
		return containerStage
	case kind == object.ServiceAccount, kind.Group == rbacGroup:
		return accessStage
	case t != workloads, slices.Contains(object.UsedByPods, kind):
		return configStage
	case kind.Group == "apps", kind.Group == "batch", kind == object.Pod, kind.IsRelease():
		return workloadStage
	}
	return resourceStage
}

func (x *run) stageOf(id object.ID) stage {
	if x.pruning.early[id] {
		return releaseStage
	}
	return stageOf(id.GroupKind)
}

// findEarlyReleases finds those of releaseStage. One that cannot be read counts, so that it holds the workloads.
func (x *run) findEarlyReleases(ctx context.Context) {
	x.pruning.early = map[object.ID]bool{}
	for _, o := range x.pruning.orphans {
		if o.id.IsRelease() {
			finalizer, err := x.reconciler.operatorsFinalizer(ctx, o.id)
			x.pruning.early[o.id] = finalizer != "" || err != nil
		}
	}
}

// InStages groups things in the order in which they are deleted. Some groups may be empty.
func InStages[T any](things []T, kindOf func(T) object.GroupKind) [][]T {
	return inStages(things, func(thing T) stage { return stageOf(kindOf(thing)) })
}

func inStages[T any](things []T, stageOf func(T) stage) [][]T {
	staged := make([][]T, stages)
	for _, thing := range things {
		s := stageOf(thing)
		staged[s] = append(staged[s], thing)
	}
	return staged
}

// deleteAll deletes stage by stage. Named says which may take data with them. A deletion whose turn has not come
// is tried again for a moment, which is enough for a quick finalizer, and is then left to a later pass.
func (x *run) deleteAll(ctx context.Context, orphans []orphan, named func(orphan) bool) {
	x.begin("pruning", len(orphans))
	x.postpone(orphans, nil)
	x.findEarlyReleases(ctx)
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
func awaitsCluster(d *deletion) bool { return d.run.outcomeOf(d.id).hold != ledger.ContentsHeld }

// deleteInStages returns the deletions that have to wait their turn.
func (x *run) deleteInStages(ctx context.Context, deletions []*deletion) []*deletion {
	staged := inStages(deletions, func(d *deletion) stage { return x.stageOf(d.id) })
	var checker *safety.Checker
	for s, members := range staged {
		// What was read before the workloads were deleted is out of date.
		if stage(s) == webhookStage || stage(s) == configStage {
			checker = x.newChecker()
		}
		// Within a stage, the last wave goes first.
		byWave := map[int32][]*deletion{}
		for _, d := range members {
			byWave[d.entry.Wave] = append(byWave[d.entry.Wave], d)
		}
		for _, wave := range slices.Backward(slices.Sorted(maps.Keys(byWave))) {
			x.deleteTogether(ctx, byWave[wave], checker, x.finalizersBefore(stage(s), wave))
		}
	}
	return slices.DeleteFunc(deletions, func(d *deletion) bool { return !d.waits() })
}

func (x *run) deleteTogether(ctx context.Context, deletions []*deletion, checker *safety.Checker, earlier *finalizers) {
	tasks := make([]task, len(deletions))
	for i, d := range deletions {
		d.checker, d.finalizers = checker, earlier
		tasks[i] = task{id: d.id, tier: tiers - 1 - tierOf(d.id.GroupKind), do: func() { d.try(ctx) }}
	}
	left := runTiers(ctx, x.client.ObjectSlots(), tasks, x.pruning.giveWay)
	if left != nil {
		x.pruning.cancel(ErrSuperseded)
		<-left.ended
	}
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

// finalizers are the orphans of earlier stages, and of later waves, that may still have a finalizer to run.
type finalizers struct {
	candidates []candidate
	names      onceMap[object.ID, string]
}

type candidate struct {
	id object.ID
	// recent is set if this pass has deleted it, or tried to.
	recent      bool
	terminating bool
}

func (x *run) finalizersBefore(s stage, wave int32) *finalizers {
	f := &finalizers{}
	if x.pass.DryRun {
		return f
	}
	for _, o := range x.pruning.orphans {
		_, listed := x.ledger.Get(o.id)
		if !listed || x.stageOf(o.id) > s || x.stageOf(o.id) == s && o.entry.Wave <= wave {
			continue
		}
		verdict := x.outcomeOf(o.id)
		terminating := verdict.action == status.Deleted || verdict.action == leftAlone && o.state.Terminating
		delayed := verdict.action == status.Failed || verdict.hold == ledger.HoldsData || verdict.hold == ledger.Unchecked
		// A release that a workload still needs must not hold that workload.
		delayed = delayed || verdict.hold == ledger.Needed && s > workloadStage
		if terminating || delayed && stageOf(o.id.GroupKind) < configStage {
			f.candidates = append(f.candidates, candidate{id: o.id, recent: x.touches(o.id), terminating: terminating})
		}
	}
	for _, id := range x.reconciler.leavingCharts() {
		if stageOf(id.GroupKind) <= resourceStage && s > resourceStage {
			f.candidates = append(f.candidates, candidate{id: id, terminating: true})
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
			_, earlier, err := d.run.reconciler.Find(ctx, c.id)
			return safety.Finalizer(earlier), err
		})
		if err != nil {
			return outcome{}, false, err
		}
		if finalizer != "" {
			return held(ledger.Queued, queuedBehind(d.run.name(c.id), finalizer)).retried(), true, nil
		}
	}
	return outcome{}, false, nil
}

func queuedBehind(name, finalizer string) string {
	return "it waits for " + name + " to go, since the finalizer " + finalizer + " may need it"
}

// mayServe reports whether an earlier orphan's finalizer may need this one. Of those that left git together,
// any may. One that left later waits only if a controller could be running on it, so that a finalizer which is
// stuck does not stop all pruning.
func (d *deletion) mayServe(ctx context.Context, c candidate, live *kube.Live) bool {
	stored := d.entry.Hold.Reason
	switch {
	case bindsOnlyPeople(d.id, live):
		return false
	case c.recent, stored == ledger.Queued, stored == ledger.Confirmed:
		return true
	case (stored == ledger.Unreleased || stored == ledger.Moved) && d.run.reconciler.moves.leftTogether(d.id, c.id):
		return true // It has waited for an heir, and so missed the pass that tried the other.
	case !c.terminating:
		return false
	case stageOf(d.id.GroupKind) == containerStage:
		entry, _ := d.run.ledger.Get(c.id)
		return d.run.contains(ctx, d.id, c.id, entry.Version)
	}
	return mayRunController(d.id, live)
}

// mayRunController reports whether a controller could be running on an object.
func mayRunController(id object.ID, live *kube.Live) bool {
	if stageOf(id.GroupKind) == workloadStage {
		return id.IsRelease() || object.PodSpec(live.Fields()).Text("serviceAccountName") != ""
	}
	return stageOf(id.GroupKind) == accessStage && !bindsOnlyPeople(id, live)
}

// bindsOnlyPeople recognises a binding that serves no controller. The rights of people must end at once.
func bindsOnlyPeople(id object.ID, live *kube.Live) bool {
	if id.Group != rbacGroup {
		return false
	}
	subjects := live.Fields().Maps("subjects")
	return len(subjects) > 0 && !slices.ContainsFunc(subjects, func(subject object.Fields) bool {
		return subject.Text("kind") == object.ServiceAccount.Kind || strings.HasPrefix(subject.Text("name"), "system:")
	})
}

// endsHold reports whether news of an object may end a hold, which the next pass then looks at afresh.
func (r *Reconciler) endsHold(id object.ID) bool {
	if id.IsRelease() && r.moves.awaitsRelease.Swap(false) {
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
