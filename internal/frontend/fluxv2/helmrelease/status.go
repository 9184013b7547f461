package helmrelease

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/pace"
)

const (
	// heldReason is for an uninstall that waits for a person, or is left out. Flux has no such reason.
	heldReason           = "UninstallHeld"
	conflictReason       = "ReleaseConflict"
	invalidSpecReason    = "InvalidSpec"
	pendingReleaseReason = "PendingRelease"
	// runningPrefix begins the message of the Reconciling condition during an action, as in Flux.
	runningPrefix = "Running '"
)

// set gives the status a condition, and reports whether its status, reason or message has changed.
func (r *reconciliation) set(kind string, value metav1.ConditionStatus, reason, message string) bool {
	old := r.condition(kind)
	news := old == nil || old.Status != value || old.Reason != reason || old.Message != message
	r.drop(kind)
	c := toolkit.Conditions{Generation: r.o.Generation, Old: r.stored.Conditions, New: r.hr.Status.Conditions}
	c.Set(kind, value, reason, message)
	r.hr.Status.Conditions = c.New
	return news
}

// condition returns a copy of the condition of a type, or nil.
func (r *reconciliation) condition(kind string) *metav1.Condition {
	return apimeta.FindStatusCondition(r.hr.Status.Conditions, kind).DeepCopy()
}

func (r *reconciliation) drop(kinds ...string) {
	for _, kind := range kinds {
		apimeta.RemoveStatusCondition(&r.hr.Status.Conditions, kind)
	}
}

// report sets the condition for an action's outcome, and records an Event.
func (r *reconciliation) report(kind string, succeeded bool, reason, message string) {
	value := metav1.ConditionFalse
	if succeeded {
		value = metav1.ConditionTrue
	}
	changed := r.set(kind, value, reason, message)
	if changed || succeeded {
		r.event(!succeeded, reason, message)
	}
}

// progress sets the conditions for work that is under way. A Ready condition that is False stays so, unless the work
// makes a new release.
func (r *reconciliation) progress(message string, releases bool) {
	r.drop(meta.StalledCondition)
	r.set(meta.ReconcilingCondition, metav1.ConditionTrue, meta.ProgressingReason, message)
	if releases || !apimeta.IsStatusConditionFalse(r.hr.Status.Conditions, meta.ReadyCondition) {
		r.set(meta.ReadyCondition, metav1.ConditionUnknown, meta.ProgressingReason, message)
	}
}

// noteReleased sets the Released condition when the last revision is the wanted one, whoever has made it.
func (r *reconciliation) noteReleased() {
	r.drop(helmv2.RemediatedCondition)
	if apimeta.IsStatusConditionTrue(r.hr.Status.Conditions, helmv2.ReleasedCondition) {
		return
	}
	latest := latestOf(r.hr.Status.History)
	action, reason := helmv2.ReleaseActionUpgrade, helmv2.UpgradeSucceededReason
	if latest.Action == helmv2.ReleaseActionInstall {
		action, reason = latest.Action, helmv2.InstallSucceededReason
	}
	r.set(helmv2.ReleasedCondition, metav1.ConditionTrue, reason, succeeded(string(action), latest))
}

// concludeIdle sets the conditions of a release that needs no action, or has stalled.
func (r *reconciliation) concludeIdle(why step) {
	s := &r.hr.Status
	r.drop(meta.ReconcilingCondition, meta.StalledCondition)
	switch why {
	case exhausted:
		message := fmt.Sprintf("Failed to %s after %d attempt(s)",
			s.LastAttemptedReleaseAction, max(s.InstallFailures, s.UpgradeFailures))
		r.set(meta.StalledCondition, metav1.ConditionTrue, "RetriesExceeded", message)
	case noTarget:
		r.set(meta.StalledCondition, metav1.ConditionTrue, "MissingRollbackTarget",
			"Failed to perform remediation: there is nothing to roll back to")
	default:
		r.noteReleased()
		s.ObservedPostRenderersDigest, s.ObservedCommonMetadataDigest = r.renderingDigests()
		r.m.attempt = attempt{}
		if latest := latestOf(s.History); r.hr.GetTest().Enable && !latest.HasTestInPhase(string(helmrelease.HookPhaseFailed)) {
			r.set(helmv2.TestSuccessCondition, metav1.ConditionTrue, helmv2.TestSucceededReason, testsPassed(latest))
		}
	}
	r.summarise()
	s.ObservedGeneration = r.o.Generation
}

// retryAt sets the conditions of a release that has failed, and schedules the next try.
func (r *reconciliation) retryAt(due time.Time) {
	r.summarise()
	r.drop(meta.StalledCondition)
	r.set(meta.ReconcilingCondition, metav1.ConditionTrue, meta.ProgressingWithRetryReason,
		"the last try failed, and it is tried again")
	r.wakeAt(cmp.Or(due, time.Now().Add(pollInterval)))
	if r.retry() != nil {
		r.hr.Status.ObservedGeneration = r.o.Generation
	}
}

// summarise derives Ready from the outcomes of the last actions. As in Flux, a rollback sets its reason, and an
// uninstall does not.
func (r *reconciliation) summarise() {
	if !r.hr.GetTest().Enable {
		r.drop(helmv2.TestSuccessCondition)
	}
	ready := r.condition(helmv2.ReleasedCondition)
	if tested := r.condition(helmv2.TestSuccessCondition); tested != nil && !ignoresTests(r.hr.HelmRelease) {
		ready = tested
	}
	ready = cmp.Or(ready, &metav1.Condition{
		Status: metav1.ConditionFalse, Reason: meta.FailedReason, Message: "its last action has failed",
	})
	switch remediated := r.condition(helmv2.RemediatedCondition); {
	case remediated == nil:
	case remediated.Reason == helmv2.RollbackSucceededReason, remediated.Reason == helmv2.RollbackFailedReason:
		ready.Status, ready.Reason = metav1.ConditionFalse, remediated.Reason
		ready.Message = remediated.Message + "\n" + ready.Message
	default:
		ready.Status, ready.Message = metav1.ConditionFalse, ready.Message+"\n"+remediated.Message
	}
	r.set(meta.ReadyCondition, ready.Status, ready.Reason, ready.Message)
}

// conclude writes the status, and sets the time of the next reconciliation.
func (r *reconciliation) conclude(ctx context.Context, err error) {
	if wait, waits := errors.AsType[pending](err); waits {
		r.concludePending(ctx, wait)
		return
	}
	r.m.pendingSince = time.Time{}
	r.hr.Status.LastHandledReconcileAt = r.o.Request()
	r.wake(max(r.o.Spec.Interval.Duration, toolkit.MinInterval))
	retries := false
	if err != nil {
		failure := toolkit.Fail(meta.ReconciliationFailedReason, err)
		r.fail(failure)
		retries = !failure.Stalls
	}
	if errWrite := r.flush(ctx); errWrite != nil && ctx.Err() == nil {
		r.log(slog.LevelWarn, "cannot write the status: "+errWrite.Error())
		retries = true
	}
	if !retries {
		r.m.failures = 0
		return
	}
	r.m.failures++
	r.wake(pace.Backoff(r.m.failures))
}

// concludePending is for a release that waits. It keeps a Ready condition that is for this generation, since most such
// waits change nothing.
func (r *reconciliation) concludePending(ctx context.Context, wait pending) {
	r.view.pending, r.m.pendingSince = true, cmp.Or(r.m.pendingSince, time.Now())
	r.wake(pollInterval)
	ready := r.condition(meta.ReadyCondition)
	if ready == nil || ready.ObservedGeneration != r.o.Generation || ready.Status == metav1.ConditionUnknown {
		r.progress("Fulfilling prerequisites: "+wait.Error(), true)
	}
	// What an action has done must not be lost.
	if time.Since(r.m.pendingSince) < progressDelay && reflect.DeepEqual(r.hr.Status.History, r.stored.History) {
		r.publish()
		return
	}
	_ = r.flush(ctx) // The next look tries again.
}

// fail sets the conditions that say why the release cannot be acted on, and records an Event if the reason is new.
func (r *reconciliation) fail(failure *toolkit.Failure) {
	message := r.explain(failure.Err)
	news := r.set(meta.ReadyCondition, metav1.ConditionFalse, failure.Reason, message)
	r.drop(meta.ReconcilingCondition, meta.StalledCondition)
	if failure.Stalls {
		r.set(meta.StalledCondition, metav1.ConditionTrue, failure.Reason, message)
		r.hr.Status.ObservedGeneration = r.o.Generation
	} else {
		r.set(meta.ReconcilingCondition, metav1.ConditionTrue, meta.ProgressingWithRetryReason, "it is tried again")
	}
	waits := slices.Contains([]string{meta.DependencyNotReadyReason, meta.SuspendedReason, pendingReleaseReason}, failure.Reason)
	if news {
		r.event(!waits, failure.Reason, message)
	}
}

// publish lets the others see how the release stands, before its status is written.
func (r *reconciliation) publish() {
	published := r.view
	published.of, published.status = r.o, *r.hr.Status.DeepCopy()
	r.rs.byView.set(r.m.id, storageKey{published.status.StorageNamespace, targetOf(r.o).Name.Name})
	r.m.view.Store(&published)
}

// flush writes the status if it has changed.
func (r *reconciliation) flush(ctx context.Context) error {
	// The stored order is kept, so that it is no reason for a write.
	position := func(c metav1.Condition) uint {
		return uint(slices.IndexFunc(r.stored.Conditions, func(old metav1.Condition) bool { return old.Type == c.Type }))
	}
	slices.SortStableFunc(r.hr.Status.Conditions, func(a, b metav1.Condition) int {
		return cmp.Compare(position(a), position(b))
	})
	r.publish()
	err := toolkit.WriteStatus(ctx, &r.m.writer, r.writer(), &r.o.Head, r.o.Status, r.hr.Status)
	if err == nil {
		r.stored = *r.hr.Status.DeepCopy()
	}
	return err
}

// event records an Event as Flux would, and logs it.
func (r *reconciliation) event(failure bool, reason, message string) {
	event := toolkit.Event{Of: &r.o.Head, Controller: toolkit.HelmController, Failure: failure, Reason: reason, Message: message}
	event.Metadata = map[string]string{
		"revision": r.inputs.chart.Version, "token": r.inputs.valuesDigest, "oci-digest": r.inputs.ociDigest,
	}
	if latest := latestOf(r.hr.Status.History); latest != nil && latest.ChartVersion == r.inputs.chart.Version {
		event.Metadata["app-version"] = latest.AppVersion
	}
	r.rs.env.Events.Record(event)
	level := slog.LevelInfo
	if failure {
		level = slog.LevelError
	}
	r.log(level, message)
}

func (r *reconciliation) log(level slog.Level, message string) {
	r.rs.env.Log.Log(context.Background(), level, message, "object", toolkit.Name(r.m.id))
}
