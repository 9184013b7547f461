package kustomization

import (
	"fmt"
	"slices"
	"strings"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"
	apimeta "k8s.io/apimachinery/pkg/api/meta"

	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

func (v *verdict) event(o *kustomization, reason, message string) toolkit.Event {
	return toolkit.Event{
		Of: &o.Head, Controller: toolkit.KustomizeController, Reason: reason, Message: message,
		Metadata: map[string]string{"revision": v.label.Revision, "originRevision": v.label.Origin},
	}
}

// recordChanges records an Event for the objects that have changed since the last call, and reports whether there were
// any.
func (k *Kustomizations) recordChanges(m *member, o *kustomization, v *verdict) bool {
	const maxLines = 200
	changes := m.report.takeChanges()
	var lines []string
	for _, change := range changes {
		action := change.Action
		if action == status.Abandoned {
			action = status.Skipped
		}
		lines = append(lines, toolkit.Name(change.Subject.ID)+" "+string(action))
	}
	lines = object.Cut(lines, maxLines)
	if len(lines) > 0 {
		k.env.Events.Record(v.event(o, meta.ProgressingReason, strings.Join(slices.Compact(lines), "\n")))
	}
	return len(lines) > 0
}

// announce records the Events for a status that has been written.
func (k *Kustomizations) announce(m *member, o *kustomization, v *verdict, old, next kustomizev1.KustomizationStatus) {
	changed := k.recordChanges(m, o, v)
	// Holds that follow from a failure end with it, and their Event would lead away from the cause.
	if v.failure == nil && differs(old.Conditions, next.Conditions, HeldCondition) {
		event := v.event(o, HeldCondition, v.held)
		event.Failure = true
		k.env.Events.Record(event)
	}
	if v.waiting != nil && differs(old.Conditions, next.Conditions, WaitingCondition) {
		event := v.event(o, toolkit.WaitingReason, v.describeWait())
		event.Metadata = map[string]string{"revision": v.waiting.Commit}
		k.env.Events.Record(event)
	}
	if v.isReady() && differs(old.Conditions, next.Conditions, meta.HealthyCondition) {
		k.env.Events.Record(v.event(o, meta.ProgressingReason, v.health))
	}
	asked := old.LastHandledReconcileAt != next.LastHandledReconcileAt
	if v.progress != "" || !asked && !differs(old.Conditions, next.Conditions, meta.ReadyCondition) {
		return
	}

	k.env.Durations.Observe(m.id, v.took)
	if v.failure != nil {
		k.announceFailure(m, o, v)
		return
	}
	message := fmt.Sprintf("Reconciliation finished in %s, next run in %s",
		v.took.Round(time.Millisecond), o.Spec.Interval.Duration)
	event := v.event(o, meta.ReconciliationSucceededReason, message)
	event.Metadata["commit_status"] = "update"
	wasReady := apimeta.IsStatusConditionTrue(old.Conditions, meta.ReadyCondition)
	event.Routine = wasReady && !changed && !asked
	k.env.Events.Record(event)
}

func (k *Kustomizations) announceFailure(m *member, o *kustomization, v *verdict) {
	event := v.event(o, v.failure.Reason, v.failure.Error())
	event.Failure = v.failure.Reason != meta.DependencyNotReadyReason
	k.env.Events.Record(event)
	// The controller has logged the errors of a pass.
	if event.Failure && (v.of == nil || v.failure.Reason == meta.HealthCheckFailedReason) {
		k.env.Log.Error(v.failure.Error(), "app", nameOf(m.id), "reason", v.failure.Reason)
	}
}
