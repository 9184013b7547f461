package kustomization

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/status"
)

// HeldCondition is true while deletions wait for a person. Flux has no such condition.
const HeldCondition = "DeletionsHeld"

// WaitingCondition is true while a commit waits for approval or a window. Flux has no such condition either.
const WaitingCondition = toolkit.WaitingReason

var waitReasons = map[status.Wait]string{
	status.ApprovalWait: "ApprovalNeeded", status.WindowWait: "WindowClosed", status.FreezeWait: "Frozen",
}

// reportState is what is known of a Kustomization's status and Events.
type reportState struct {
	mu sync.Mutex
	// changes are those that are not in an Event yet.
	changes []status.Change

	// These belong to the write that runs.
	writer   toolkit.StatusWriter
	failures int
	// postponedSince is when a routine write was first put off, or zero.
	postponedSince time.Time
}

// postpone notes whether a write could wait, and reports whether it does. None waits longer than backlogDelay in all.
func (s *reportState) postpone(could bool) bool {
	s.postponedSince = cmp.Or(s.postponedSince, time.Now())
	if could && time.Since(s.postponedSince) < backlogDelay {
		return true
	}
	s.postponedSince = time.Time{}
	return false
}

func (s *reportState) addChanges(changes []status.Change) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.changes = append(s.changes, changes...)
}

func (s *reportState) hasChanges() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.changes) > 0
}

func (s *reportState) takeChanges() []status.Change {
	s.mu.Lock()
	defer s.mu.Unlock()
	changes := s.changes
	s.changes = nil
	return changes
}

// statusOf is what a Kustomization's status is about to be, but for its inventory and history.
func (m *member) statusOf(o *kustomization) kustomizev1.KustomizationStatus {
	return m.verdict.Load().applyTo(o, o.Status)
}

// applyTo gives the status that follows from a verdict, which may be nil or for another version.
func (v *verdict) applyTo(o *kustomization, next kustomizev1.KustomizationStatus) kustomizev1.KustomizationStatus {
	if v == nil || v.head.UID != o.UID || v.head.Generation != o.Generation {
		return next
	}
	ready := apimeta.FindStatusCondition(next.Conditions, meta.ReadyCondition)
	if v.starting && ready != nil && ready.ObservedGeneration == o.Generation {
		return next
	}

	c := toolkit.Conditions{Generation: o.Generation, Old: next.Conditions}
	switch {
	case v.failure != nil:
		c.Failed(v.failure, "the last try failed, and it is tried again")
	case v.progress != "":
		c.Set(meta.ReconcilingCondition, metav1.ConditionTrue, meta.ProgressingReason, v.progress)
		c.Set(meta.ReadyCondition, metav1.ConditionUnknown, meta.ProgressingReason, v.progress)
	default:
		c.Set(meta.ReadyCondition, metav1.ConditionTrue, meta.ReconciliationSucceededReason,
			"Applied revision: "+v.label.Revision)
		next.LastAppliedRevision, next.LastAppliedOriginRevision = v.label.Revision, v.label.Origin
	}
	v.setHealthy(&c, o)
	if v.held != "" {
		c.Set(HeldCondition, metav1.ConditionTrue, "ConfirmationNeeded", v.held)
	}
	if v.waiting != nil {
		c.Set(WaitingCondition, metav1.ConditionTrue, waitReasons[v.waiting.Awaits], v.describeWait())
	}

	next.Conditions = c.New
	if v.isReady() || v.failure != nil && v.failure.Stalls {
		next.ObservedGeneration = o.Generation
	}
	if !v.starting {
		next.LastHandledReconcileAt = v.request
	}
	if v.label.Revision != "" {
		next.LastAttemptedRevision = v.label.Revision
	}
	return next
}

func (v *verdict) setHealthy(c *toolkit.Conditions, o *kustomization) {
	switch old := apimeta.FindStatusCondition(c.Old, meta.HealthyCondition); {
	case !o.Spec.Wait && len(o.Spec.HealthChecks) == 0:
	case v.health == "":
		c.Keep(meta.HealthyCondition)
	case v.failure != nil:
		c.Set(meta.HealthyCondition, metav1.ConditionFalse, meta.HealthCheckFailedReason, v.health)
	case v.progress != "":
		c.Set(meta.HealthyCondition, metav1.ConditionUnknown, meta.ProgressingReason, v.health)
	case old != nil && old.Status == metav1.ConditionTrue:
		// The time that a check took is no reason for a write.
		c.Set(meta.HealthyCondition, metav1.ConditionTrue, meta.SucceededReason, old.Message)
	default:
		c.Set(meta.HealthyCondition, metav1.ConditionTrue, meta.SucceededReason, v.health)
	}
}

// addHistory counts a reconciliation if it has ended in a new way, or a person has asked for it. Unlike Flux's, a periodic
// one that changes nothing is not counted, and so costs no write.
func (v *verdict) addHistory(old kustomizev1.KustomizationStatus, next *kustomizev1.KustomizationStatus) {
	if v.digest == "" || v.progress != "" || v.head.Deleted() {
		return
	}
	reason := meta.ReconciliationSucceededReason
	if v.failure != nil {
		reason = v.failure.Reason
	}
	last := old.History.Latest()
	if last != nil && last.Digest == v.digest && last.LastReconciledStatus == reason &&
		last.Metadata["revision"] == v.label.Revision &&
		old.LastHandledReconcileAt == v.request {
		return
	}
	metadata := map[string]string{"revision": v.label.Revision}
	if v.label.Origin != "" {
		metadata["originRevision"] = v.label.Origin
	}
	next.History = old.History.DeepCopy()
	next.History.Upsert(v.digest, time.Now(), v.took, reason, metadata)
}

// write brings a Kustomization's status up to its verdict, and records the Events for the difference.
func (k *Kustomizations) write(ctx context.Context, m *member) {
	o, exists := k.objects.Get(m.id)
	v := m.verdict.Load()
	if !exists || v == nil || v.head.UID != o.UID || v.head.Generation != o.Generation {
		return
	}

	if k.isQueued(m, v) {
		k.reports.AddAt(m, time.Now().Add(progressDelay))
		return
	}

	old := toolkit.LatestStatus(&m.report.writer, &o.Head, o.Status)
	// A dependent on another replica goes by the status.
	canWait := v.isRoutine(old) && !m.report.hasChanges() && !k.hasDependents(m.id)
	postponed := m.report.postpone(canWait && k.controller.HasBacklog())
	if postponed {
		k.reports.AddAt(m, time.Now().Add(routineDelay))
		return
	}

	next := v.applyTo(o, old)
	v.addHistory(old, &next)
	if r := m.run.Load(); r != nil && v.of != nil && v.of.Result != nil && v.of == r.passed.Load() {
		if reconciler := r.engine(); reconciler != nil {
			next.Inventory = inventoryOf(reconciler, v.of.Result)
		}
	}
	err := toolkit.WriteStatus(ctx, &m.report.writer, k.writer(), &o.Head, o.Status, next)
	if err == nil {
		m.report.failures = 0
		k.announce(m, o, v, old, next)
	} else if ctx.Err() == nil {
		m.report.failures++
		k.env.Log.Warn("cannot write the status", "app", nameOf(m.id), "error", err.Error())
		k.reports.AddAt(m, time.Now().Add(pace.Backoff(m.report.failures)))
	}
}

// isRoutine reports whether a verdict only says that an app is still ready, perhaps at another revision.
func (v *verdict) isRoutine(old kustomizev1.KustomizationStatus) bool {
	was := func(condition string) bool { return apimeta.IsStatusConditionTrue(old.Conditions, condition) }
	wasReady := was(meta.ReadyCondition) && old.ObservedGeneration == v.head.Generation
	involvesHold := v.held != "" || was(HeldCondition)
	involvesWait := v.waiting != nil || was(WaitingCondition)
	return wasReady && v.isReady() && v.request == old.LastHandledReconcileAt && !involvesHold && !involvesWait
}

// isQueued reports whether an app has yet to make its first pass while others are making theirs. Writing that to its
// status would only slow them all down.
func (k *Kustomizations) isQueued(m *member, v *verdict) bool {
	r, concluded := m.run.Load(), k.concluded.Load()
	return v.starting && r != nil && time.Since(r.started) < time.Minute &&
		concluded != nil && time.Since(*concluded) < progressDelay
}

// differs reports whether the next conditions have one of a type that the old ones lack, or have with another content.
func differs(old, next []metav1.Condition, kind string) bool {
	now := apimeta.FindStatusCondition(next, kind)
	return now != nil && !slices.ContainsFunc(old, func(was metav1.Condition) bool {
		return was.Type == kind && was.Status == now.Status && was.Reason == now.Reason && was.Message == now.Message
	})
}
