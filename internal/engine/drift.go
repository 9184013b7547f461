package engine

import (
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// undone says what an apply by a manager undid. It compares the owners of fields before and after: whoever
// changed a field took it, and the apply takes it back.
func undone(before, after *kube.Live, manager string) status.Drift {
	ours := func(entry kube.Entry) bool {
		return entry.Manager == manager && entry.Operation == metav1.ManagedFieldsOperationApply
	}
	regained := after.Owned(ours).Difference(before.Owned(ours))
	drift, taken := status.Drift{Kind: "changed"}, fieldpath.NewSet()
	for _, entry := range before.ManagedFields {
		kept := after.Owned(func(other kube.Entry) bool { return other.Manager == entry.Manager })
		lost := kube.FieldsOf(entry).Intersection(regained).Difference(kept)
		if !lost.Empty() && !slices.Contains(drift.Managers, entry.Manager) {
			drift.Managers = append(drift.Managers, entry.Manager)
			taken = taken.Union(lost)
		}
	}
	// A field that was removed, or scaled to zero, has no owner to tell of it.
	was, is, leaves := before.Fields(), after.Fields(), regained.Leaves()
	for field := range regained.All() {
		oldPath, existed := pathIn(was, field)
		newPath, _ := pathIn(is, field)
		old, _ := valueAt(was, oldPath)
		if restored, _ := valueAt(is, newPath); !existed || leaves.Has(field) && !reflect.DeepEqual(old, restored) {
			taken.Insert(field.Copy())
		}
	}
	drift.Fields = outline(taken)
	return drift
}

// describeRepair says what a repair has restored, and who had changed it.
func describeRepair(drift status.Drift) string {
	if drift.Kind == "deleted" {
		return "it had been deleted"
	}
	text := "restored it"
	if len(drift.Fields) > 0 {
		text = "restored " + enumerate(drift.Fields)
	}
	if len(drift.Managers) > 0 {
		text += ", changed by " + enumerate(drift.Managers)
	}
	return text
}

// noteRepair counts a repair towards a fight, and describes it.
func (a *application) noteRepair(after *kube.Live) string {
	drift := status.Drift{Kind: "deleted"}
	if a.live != nil {
		drift = undone(a.live, after, a.writer.Manager)
	}
	a.run.memory.repaired(a.ID, drift, !a.run.config.ManualManagers.IncludeAll(drift.Managers))
	return describeRepair(drift)
}

// reportDrift is the outcome where drift is not repaired, from a dry run of the repair.
func (a *application) reportDrift(after *kube.Live) outcome {
	o := outcome{action: status.Unchanged, drift: a.additions(after)}
	if !SameContent(a.live, after) {
		drift := undone(a.live, after, a.writer.Manager)
		drift.ID = a.run.name(a.ID)
		o.drift = append(o.drift, drift)
	}
	return o
}

func (a *application) reportDeletion() outcome {
	return outcome{action: status.Unchanged, drift: []status.Drift{{ID: a.run.name(a.ID), Kind: "deleted"}}}
}

// unrepaired is the drift of an object that cannot be applied for now, as far as the watches show it.
func (x *run) unrepaired(id object.ID, k known) []status.Drift {
	switch {
	case !k.seen || k.entry.UID == "" || k.entry.Inherited || k.ended() != "" || k.state.Terminating && !k.state.Gone:
		return nil
	case k.state.Gone:
		return []status.Drift{{ID: x.name(id), Kind: "deleted"}}
	case k.state.Fingerprint != k.entry.Fingerprint:
		return []status.Drift{{ID: x.name(id), Kind: "changed"}}
	}
	return nil
}
