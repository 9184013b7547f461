package helm

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/cluster/safety"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/helm/sdk"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
)

// dropped is what a worker knows of the objects that have left its chart, besides what the annotation has.
type dropped struct {
	// unstored are those that Helm's actions have kept since the annotation was written.
	unstored []object.ID
	// tries counts the reconciles in a row that could not delete them all.
	tries int
	// told is the last note published of each, so that none is repeated.
	told map[object.ID]string
}

// noteKept takes note of the objects that an action did not delete.
func (r *reconciliation) noteKept(release *sdk.Release) {
	if len(release.Kept) > 0 {
		r.memory.dropped.unstored = append(r.memory.dropped.unstored, release.Kept...)
		r.memory.dropped.tries = 0
	}
	r.worker.locked(func() { r.worker.leaving = slices.Concat(r.worker.leaving, release.Kept) })
	release.Kept = nil
}

func (r *reconciliation) droppedObjects() []object.ID {
	return Dropped(r.live.Annotations, r.memory.dropped.unstored)
}

// deleteDropped deletes the objects that have left the chart and are no longer needed, and asks for another reconcile
// if any is left. It waits for a deployed revision, since a rollback may want them back.
func (r *reconciliation) deleteDropped(ctx context.Context) error {
	ids := r.droppedObjects()
	last := r.records.Back(0)
	if len(ids) > 0 && last.Deployed() {
		members, err := r.release.MembersOf(ctx, last)
		if err != nil {
			return err
		}
		ids = slices.DeleteFunc(ids, func(id object.ID) bool {
			return slices.ContainsFunc(members, func(m sdk.Member) bool { return m.ID() == id })
		})
		ids = r.deleteUnused(ctx, r.release, ids, safety.Safe)
		if len(ids) > 0 {
			r.memory.dropped.tries++
			r.memory.due = pace.Earliest(r.memory.due, time.Now().Add(pace.Backoff(r.memory.dropped.tries)))
		}
	}
	return r.storeDropped(ctx, ids)
}

// storeDropped writes the annotation if it has changed.
func (r *reconciliation) storeDropped(ctx context.Context, ids []object.ID) error {
	if len(ids) == 0 {
		r.memory.dropped.told = nil
	}
	if marks := MarkDropped(r.live.Annotations, ids); marks != nil {
		if err := r.mark(ctx, r.live.Finalizers, marks); err != nil {
			return err
		}
	}
	r.memory.dropped.unstored = nil
	r.worker.locked(func() {
		r.worker.leaving = ids
		maps.DeleteFunc(r.worker.view.held, func(id object.ID, _ ledger.Hold) bool { return !slices.Contains(ids, id) })
	})
	return nil
}

// deleteUnused deletes those of some dropped objects that are within the allowed risk, and returns those that are to go
// later.
func (r *reconciliation) deleteUnused(
	ctx context.Context, release *sdk.Release, ids []object.ID, allowed safety.Verdict,
) []object.ID {
	s := Sweep{
		Release: release, Writer: r.controller.writer(), Allows: r.host.Allows, Allowed: allowed,
		Explain: func(err error) string { return r.explain(err) }, Keeps: r.keeps,
	}
	var left []object.ID
	for _, swept := range s.Run(ctx, ids) {
		r.worker.locked(func() {
			delete(r.worker.view.held, swept.ID)
			if swept.Hold.Reason != "" {
				r.worker.view.held[swept.ID] = swept.Hold
			}
		})
		r.publishDropped(release, swept.ID, swept.Note)
		if !swept.Done {
			left = append(left, swept.ID)
		}
	}
	slices.SortFunc(left, object.ID.Compare)
	return left
}

// keeps says why the source wants an object to stay for now.
func (r *reconciliation) keeps(ctx context.Context, release *sdk.Release, ref kube.Ref, live *kube.Live) (SweepResult, error) {
	if why := r.host.Guard.Forbids(ref.ID()); why != "" {
		return SweepResult{Note: "stays for now: " + why}, nil
	}
	if release.Wanted(ref.ID()) {
		return SweepResult{Note: "stays, since it has moved"}, nil
	}
	hold, err := r.holdOf(ctx, ref.ID(), live)
	if hold.Reason == ledger.Moved && err == nil {
		err = r.offer(ctx, ref, live)
	}
	if hold.Reason == "" {
		return SweepResult{}, err
	}
	return Held(hold), err
}

func (r *reconciliation) publishDropped(release *sdk.Release, id object.ID, note string) {
	if note == "" || note == r.memory.dropped.told[id] {
		return
	}
	if r.memory.dropped.told == nil {
		r.memory.dropped.told = map[object.ID]string{}
	}
	r.memory.dropped.told[id] = note
	r.publish(News{Release: release.Name, Note: id.String() + " has left the chart, and " + note})
}

func (r *reconciliation) holdOf(ctx context.Context, id object.ID, live *kube.Live) (ledger.Hold, error) {
	return r.host.HoldOf(ctx, engine.Dropped{ID: id, From: r.id, Live: live})
}

// Leaving implements engine.ReleaseController.
func (c *Controller) Leaving() []object.ID {
	var ids []object.ID
	for _, w := range c.allWorkers() {
		w.locked(func() { ids = append(ids, w.leaving...) })
	}
	slices.SortFunc(ids, object.ID.Compare)
	return ids
}

// offer lets another source take an object, if that is where it has moved.
func (r *reconciliation) offer(ctx context.Context, ref kube.Ref, live *kube.Live) error {
	heir, err := r.host.NewOwner(ctx, ref.ID())
	if !heir.Named() {
		return err
	}
	return engine.Offer(ctx, r.controller.writer(), ref, live, heir)
}
