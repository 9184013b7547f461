package helm

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/cluster/safety"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/helm/sdk"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// droppedAnnotation lists on a HelmRelease, as JSON, the objects that have left its chart and are yet to be deleted.
// Helm's records forget them with the next revision.
const droppedAnnotation = "weir.dev/helm-dropped"

// Dropped returns the objects that a HelmRelease's annotations list, with some more added, sorted and without repeats.
func Dropped(annotations map[string]string, more []object.ID) []object.ID {
	var ids []object.ID
	_ = json.Unmarshal([]byte(annotations[droppedAnnotation]), &ids) // a damaged list deletes nothing
	ids = append(ids, more...)
	slices.SortFunc(ids, object.ID.Compare)
	return slices.Compact(ids)
}

// MarkDropped returns the change that makes the annotations list these objects, or nil if they do already. A nil value
// removes the annotation.
func MarkDropped(annotations map[string]string, ids []object.ID) map[string]*string {
	var list *string
	text := ""
	if len(ids) > 0 {
		encoded, _ := json.Marshal(ids) // they are only strings
		text = string(encoded)
		list = &text
	}
	if text == annotations[droppedAnnotation] {
		return nil
	}
	return map[string]*string{droppedAnnotation: list}
}

// Sweep is one try at deleting the objects that have left a chart.
type Sweep struct {
	Release *sdk.Release
	Writer  kube.Writer
	Allows  func(object.ID) bool
	// Allowed is the highest risk that does not stop a deletion.
	Allowed safety.Verdict
	// Keeps gives a note for an object that must stay for now, whatever its risk.
	Keeps   func(context.Context, *sdk.Release, kube.Ref, *kube.Live) (SweepResult, error)
	Explain func(error) string

	checker *safety.Checker
	// left is set once any object is to go later, and finalizing is one of those whose finalizer is running.
	left       bool
	finalizing object.ID
}

// SweepResult is what has become of an object.
type SweepResult struct {
	ID object.ID
	// Note goes after "it has left the chart, and". It is empty if there is nothing to tell.
	Note string
	Hold ledger.Hold
	// Done is set unless it is to go later.
	Done bool
	// HoldsData is set if that is why it stays.
	HoldsData bool
}

// Held returns the outcome for an object that a hold keeps for now.
func Held(hold ledger.Hold) SweepResult {
	return SweepResult{Note: "stays for now, since " + hold.Detail, Hold: hold}
}

// HoldOnDropped returns the status of a hold on an object that has left a chart. Such an object is in no ledger, so its
// deletion cannot be confirmed.
func HoldOnDropped(release, id object.ID, hold ledger.Hold) status.Hold {
	return status.Hold{
		ID: id.String(), Object: id, Reason: string(hold.Reason), Blocked: true, Passing: hold.Reason.Passing(),
		Detail: "it has left the chart of " + release.String() + ", and " + hold.Detail,
	}
}

// Run deletes what it may, in the order of a prune.
func (s *Sweep) Run(ctx context.Context, ids []object.ID) (all []SweepResult) {
	for _, stage := range engine.InStages(ids, func(id object.ID) object.GroupKind { return id.GroupKind }) {
		s.checker = s.Release.Checker(ids) // What an earlier stage read is out of date.
		awaited := s.finalizing
		for _, id := range stage {
			swept := Held(ledger.Hold{Reason: ledger.Queued, Detail: "the finalizer of " + awaited.String() + " may need it"})
			var err error
			if awaited.Name == "" {
				swept, err = s.deleteOne(ctx, id)
			}
			if err != nil {
				swept = Held(ledger.Hold{Reason: ledger.Unchecked, Detail: "it cannot be deleted: " + s.Explain(err)})
			}
			swept.ID = id
			s.left = s.left || !swept.Done
			all = append(all, swept)
		}
	}
	return all
}

func (s *Sweep) deleteOne(ctx context.Context, id object.ID) (SweepResult, error) {
	ref, live, err := s.find(ctx, id)
	if live == nil {
		return SweepResult{Done: true}, err
	}
	if kept, err := s.Keeps(ctx, s.Release, ref, live); kept.Note != "" || err != nil {
		return kept, err
	}
	risk, err := s.checker.Check(ctx, id, live)
	switch {
	case err != nil:
		return SweepResult{}, err
	case risk.Verdict == safety.Data: // It may be a Namespace whose contents are yet to go.
		return SweepResult{Note: "is not deleted, since it " + risk.Why, Done: !s.left, HoldsData: true}, nil
	case risk.Verdict > s.Allowed:
		return Held(ledger.Hold{Reason: ledger.Needed, Detail: "it " + risk.Why}), nil
	}
	finalizer := safety.Finalizer(live)
	if finalizer != "" {
		s.finalizing = id
	}
	if live.DeletionTimestamp == nil {
		err = s.Writer.Delete(ctx, ref, live)
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return SweepResult{}, err
	}
	return SweepResult{Note: "is deleted", Done: finalizer == ""}, nil
}

// find gives nil unless the object is still the release's to delete. Anyone who may edit the HelmRelease can write the
// list, so the object must have the release's marks.
func (s *Sweep) find(ctx context.Context, id object.ID) (kube.Ref, *kube.Live, error) {
	if !s.Allows(id) || !kube.IsSegment(id.Group) || !kube.IsSegment(id.Namespace) || !kube.IsSegment(id.Name) {
		return kube.Ref{}, nil, nil
	}
	resource, err := s.Writer.Client.AnyVersion(ctx, id.GroupKind, "v1")
	if _, unserved := errors.AsType[*kube.NotServedError](err); unserved {
		return kube.Ref{}, nil, nil
	} else if err != nil {
		return kube.Ref{}, nil, err
	}
	ref := resource.At(id.Namespace, id.Name)
	live, err := s.Release.Find(ctx, ref)
	if live == nil || !s.Release.Marks(live) || !s.Release.Owns(live) || sdk.Stays(live) || sdk.Paused(live) {
		return ref, nil, err
	}
	return ref, live, nil
}
