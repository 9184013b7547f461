package helm

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/cluster/safety"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/helm/sdk"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
)

// droppedAnnotation lists on a HelmRelease, as JSON, the objects that have left its chart and are yet to be deleted.
// Helm's records forget them with the next revision.
const droppedAnnotation = "weir.dev/helm-dropped"

// dropped is what a worker knows of the objects that have left its chart, besides what the annotation has.
type dropped struct {
	// unstored are those that Helm's actions have kept since the annotation was written.
	unstored []object.ID
	// looks counts the reconciles in a row that have had to leave some.
	looks int
	// told is what has been said of each, so that it is said once.
	told map[object.ID]string
}

// noteKept takes note of the objects that an action did not delete.
func (r *reconciliation) noteKept(release *sdk.Release) {
	if len(release.Kept) > 0 {
		r.memory.dropped.unstored, r.memory.dropped.looks = append(r.memory.dropped.unstored, release.Kept...), 0
	}
	r.worker.locked(func() { r.worker.leaving = slices.Concat(r.worker.leaving, release.Kept) })
	release.Kept = nil
}

func (r *reconciliation) droppedObjects() []object.ID {
	var ids []object.ID
	_ = json.Unmarshal([]byte(r.live.Annotations[droppedAnnotation]), &ids) // a damaged list deletes nothing
	ids = append(ids, r.memory.dropped.unstored...)
	slices.SortFunc(ids, object.ID.Compare)
	return slices.Compact(ids)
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
			r.memory.dropped.looks++
			r.memory.due = pace.Earliest(r.memory.due, time.Now().Add(pace.Backoff(r.memory.dropped.looks)))
		}
	}
	return r.storeDropped(ctx, ids)
}

// storeDropped writes the annotation if it has changed.
func (r *reconciliation) storeDropped(ctx context.Context, ids []object.ID) error {
	var list *string
	text := ""
	if len(ids) > 0 {
		encoded, _ := json.Marshal(ids) // they are only strings
		text = string(encoded)
		list = &text
	} else {
		r.memory.dropped.told = nil
	}
	if text != r.live.Annotations[droppedAnnotation] {
		if err := r.mark(ctx, r.live.Finalizers, map[string]*string{droppedAnnotation: list}); err != nil {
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

// sweep is one look at the objects that have left a chart.
type sweep struct {
	release *sdk.Release
	checker *safety.Checker
	// allowed is the highest risk that does not stop a deletion.
	allowed safety.Verdict
	// left are the objects that are to go later, and finalizing is one of them whose finalizer is running.
	left       []object.ID
	finalizing object.ID
}

// deleteUnused deletes, in the order of a prune, the objects whose risk is no higher than allowed.
// It returns those that are to go later.
func (r *reconciliation) deleteUnused(
	ctx context.Context, release *sdk.Release, ids []object.ID, allowed safety.Verdict,
) []object.ID {
	s := &sweep{release: release, allowed: allowed}
	for _, stage := range engine.InStages(ids, func(id object.ID) object.GroupKind { return id.GroupKind }) {
		s.checker = release.Checker(ids) // What an earlier stage read is out of date.
		awaited := s.finalizing
		for _, id := range stage {
			var note string
			var done bool
			if awaited.Name == "" {
				var err error
				note, done, err = r.deleteOne(ctx, s, id)
				if err != nil {
					note = r.stays(id, ledger.Hold{
						Reason: ledger.Unchecked, Detail: "it cannot be deleted: " + r.explain(err),
					})
				}
			} else {
				note = r.stays(id, ledger.Hold{
					Reason: ledger.Queued, Detail: "the finalizer of " + awaited.String() + " may need it",
				})
			}
			r.tellOfDropped(release, id, note)
			if !done {
				s.left = append(s.left, id)
			}
		}
	}
	slices.SortFunc(s.left, object.ID.Compare)
	return s.left
}

// stays shows a hold in the status, and words it for the log.
func (r *reconciliation) stays(id object.ID, hold ledger.Hold) string {
	r.worker.locked(func() { r.worker.view.held[id] = hold })
	return "stays for now, since " + hold.Detail
}

func (r *reconciliation) tellOfDropped(release *sdk.Release, id object.ID, note string) {
	if note == "" || note == r.memory.dropped.told[id] {
		return
	}
	if r.memory.dropped.told == nil {
		r.memory.dropped.told = map[object.ID]string{}
	}
	r.memory.dropped.told[id] = note
	r.publish(News{Release: release.Name, Note: id.String() + " has left the chart, and " + note})
}

// deleteOne says what became of an object, and whether that is final.
func (r *reconciliation) deleteOne(ctx context.Context, s *sweep, id object.ID) (note string, done bool, err error) {
	r.worker.locked(func() { delete(r.worker.view.held, id) })
	ref, live, err := r.findDropped(ctx, s.release, id)
	if live == nil {
		return "", err == nil, err
	}
	if why := r.host.Guard.Forbids(id); why != "" {
		return "stays for now: " + why, false, nil
	}
	if s.release.Wanted(id) {
		return "stays, since it has moved", false, nil
	}
	hold, err := r.holdOf(ctx, id, live)
	if hold.Reason == ledger.Moved && err == nil {
		err = r.offer(ctx, ref, live)
	}
	if hold.Reason != "" || err != nil {
		return r.stays(id, hold), false, err
	}
	risk, err := s.checker.Check(ctx, id, live)
	switch {
	case err != nil:
		return "", false, err
	case risk.Verdict == safety.Data: // It may be a Namespace whose contents are yet to go.
		return "is not deleted, since it " + risk.Why, len(s.left) == 0, nil
	case risk.Verdict > s.allowed:
		return r.stays(id, ledger.Hold{Reason: ledger.Needed, Detail: "it " + risk.Why}), false, nil
	}
	finalizer := safety.Finalizer(live)
	if finalizer != "" {
		s.finalizing = id
	}
	if live.DeletionTimestamp == nil {
		err = r.controller.writer().Delete(ctx, ref, live)
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return "", false, err
	}
	return "is deleted", finalizer == "", nil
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

// findDropped gives nil unless the object is still the release's to delete. Anyone who may edit
// the HelmRelease can write the list, so the object must have the release's marks.
func (r *reconciliation) findDropped(
	ctx context.Context, release *sdk.Release, id object.ID,
) (kube.Ref, *kube.Live, error) {
	if !r.host.Allows(id) || !kube.IsSegment(id.Group) || !kube.IsSegment(id.Namespace) || !kube.IsSegment(id.Name) {
		return kube.Ref{}, nil, nil
	}
	resource, err := r.host.Client.AnyVersion(ctx, id.GroupKind, "v1")
	if _, unserved := errors.AsType[*kube.NotServedError](err); unserved {
		return kube.Ref{}, nil, nil
	} else if err != nil {
		return kube.Ref{}, nil, err
	}
	ref := resource.At(id.Namespace, id.Name)
	live, err := release.Find(ctx, ref)
	if live == nil || !release.Marks(live) || !release.Owns(live) || sdk.Stays(live) || sdk.Paused(live) {
		return ref, nil, err
	}
	return ref, live, nil
}
