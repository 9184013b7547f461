package helmrelease

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"helm.sh/helm/v4/pkg/release/common"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-gitops/weir/internal/cluster/health"
	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/helm"
	"github.com/weir-gitops/weir/internal/helm/sdk"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
)

// runStep runs one step. It returns no error for a failure that it has recorded in the status.
func (r *reconciliation) runStep(ctx context.Context, next step) error {
	switch next {
	case test:
		return r.test(ctx)
	case rollBack:
		return r.rollBack(ctx)
	case uninstall:
		return r.undoByUninstall(ctx)
	default:
		return r.deploy(ctx)
	}
}

// act runs one of Helm's actions on a release. It writes the status beforehand, except for an install, where it does so
// only if the action has to wait.
func (r *reconciliation) act(
	ctx context.Context, release *sdk.Release, action helm.Action, timeout time.Duration, do func() error,
) error {
	doing := fmt.Sprintf("%s%s' action with timeout of %s", runningPrefix, action, timeout)
	releases := action == helm.Install || action == helm.Upgrade
	r.progress(doing, releases)
	r.view.acting = true
	defer func() { r.view.acting = false }()
	r.publish()
	writeStatus := func() { _ = r.flush(ctx) } // The end of the reconciliation tries again, and reports a failure.
	if action != helm.Install {
		writeStatus()
	}

	// The callbacks below are for this action alone, so the earlier ones are put back.
	defer func(before sdk.Release) {
		release.WithoutSlot, release.Meanwhile, release.Waiting = before.WithoutSlot, before.Meanwhile, before.Waiting
		release.Superseded, release.Awaited, release.Wanted = before.Superseded, before.Awaited, before.Wanted
	}(*release)
	held := &slot{slots: r.m.cluster.slots}
	held.acquire(ctx)
	defer func() { held.release() }()
	release.WithoutSlot = func(wait func()) { held.without(ctx, wait) }
	release.Meanwhile = writeStatus
	release.Waiting = func(what string) {
		r.progress(doing+": "+r.explain(errors.New(what)), releases)
		writeStatus()
	}
	if !r.hr.WaitsAsHelm3() {
		release.Readiness = func(m sdk.Member, live *kube.Live) object.Health { return r.readiness(ctx, m, live) }
	}
	r.followMoves(ctx, release, action)
	if action != helm.Uninstall && action != helm.Test {
		release.Superseded = r.overtaken(ctx)
	}

	began := time.Now()
	err := do()
	r.m.kept, release.Kept = append(r.m.kept, release.Kept...), nil
	r.secrets = append(r.secrets, release.Secrets...)
	r.rs.controller.HelmActed(action, err == nil, time.Since(began))
	return err
}

// readiness passes whatever kstatus calls current, since charts are written to pass Flux's wait.
func (r *reconciliation) readiness(ctx context.Context, m sdk.Member, live *kube.Live) object.Health {
	healthy := object.Health{Condition: object.Healthy}
	if live == nil && m.Fields.Get("spec", "ttlSecondsAfterFinished") != nil {
		return healthy
	} else if live == nil {
		return object.Health{Condition: object.Progressing, Reason: "it does not exist"}
	}

	fields := live.Fields()
	switch {
	case r.checks.health.Covers(m.GroupKind):
		return r.checks.health.Judge(ctx, m.GroupKind, fields)
	case health.Current(m.GroupKind, fields), m.GroupKind == object.Deployment && fields.Get("spec", "paused") == true:
		return healthy
	}
	seen := r.client.HealthOf(ctx, m.Resource, live)
	if seen.Retrying {
		seen.Condition = object.Progressing
	}
	return seen
}

func (r *reconciliation) deploy(ctx context.Context) error {
	s, before := &r.hr.Status, r.m.records
	action, options := actionAfter(before), r.hr.Upgrade()
	success, failed := helmv2.UpgradeSucceededReason, helmv2.UpgradeFailedReason
	if action == helmv2.ReleaseActionInstall {
		options, success, failed = r.hr.Install(), helmv2.InstallSucceededReason, helmv2.InstallFailedReason
	}
	options.Labels = map[string]string{stampLabel: r.stampPrefix(before.Back(0).Revision+1) + r.inputsDigest()}
	options.Admit = r.noteRendered
	s.LastAttemptedReleaseAction = action
	if r.forced {
		s.LastHandledForceAt, r.forced = r.o.Request(), false
	}
	r.drop(helmv2.TestSuccessCondition, helmv2.RemediatedCondition)

	// Until the others see the new inventory, they go by what has been rendered.
	defer r.m.rendered.Store(nil)
	defer r.publish()
	began := time.Now()
	failure := r.act(ctx, r.release, helm.Action(action), options.Timeout, func() error {
		if err := r.applyCRDs(ctx, action); err != nil {
			return err
		}
		if err := r.createNamespace(ctx, action); err != nil {
			return err
		}
		_, err := r.release.Deploy(ctx, r.inputs.chart, r.inputs.values, before, options)
		return err
	})
	s.LastAttemptedReleaseActionDuration = &metav1.Duration{Duration: time.Since(began)}
	recorded, err := r.noteOutcome(ctx, action, before, failure, nil)
	switch {
	case errors.Is(failure, sdk.ErrOvertaken):
		return cmp.Or(err, r.restart(failure))
	case failure != nil && ctx.Err() == nil:
		r.countFailure(recorded)
		r.report(helmv2.ReleasedCondition, false, failed, fmt.Sprintf("Helm %s failed for release %s with chart %s@%s: %s",
			action, r.release.Name, r.inputs.chart.Name, r.inputs.chart.Version, r.explain(failure)))
		return err
	case err != nil:
		return err
	}
	r.m.attempt.due = time.Time{}
	r.report(helmv2.ReleasedCondition, true, success, succeeded(string(action), latestOf(s.History)))
	return nil
}

// restart queues another reconciliation for an action that newer inputs have interrupted.
func (r *reconciliation) restart(why error) error {
	r.rs.enqueue(r.m, newInputs)
	return pending{why}
}

func succeeded(action string, revision *helmv2.Snapshot) string {
	return fmt.Sprintf("Helm %s succeeded for release %s with chart %s",
		action, revision.FullReleaseName(), revision.VersionedChartName())
}

// noteOutcome puts the revision that an action has made in the history, and reports whether it has made one.
func (r *reconciliation) noteOutcome(
	ctx context.Context, action helmv2.ReleaseAction, before sdk.Records, failure error, restored *helmv2.Snapshot,
) (recorded bool, err error) {
	if failure != nil {
		if err := cmp.Or(context.Cause(ctx), r.reread(ctx)); err != nil {
			return false, err
		}
		last := r.m.records.Back(0)
		// Another program may have made the revision. A rollback has no stamp of its own, since it copies its target's labels.
		_, stamped := r.stampOn(last)
		if last.Revision == before.Back(0).Revision || !stamped && action != helmv2.ReleaseActionRollback {
			return false, nil
		}
	}
	// Helm leaves a rollback pending if its hook fails.
	if last := r.m.records.Back(0); last.Unfinished() && action == helmv2.ReleaseActionRollback {
		if err := r.release.Abandon(ctx, last); err != nil {
			return true, err
		}
	}
	return true, r.noteRevision(ctx, action, restored)
}

// countFailure counts against the spec's retries only if the action has made a revision, as Flux does. Any other
// failure is retried without limit.
func (r *reconciliation) countFailure(recorded bool) {
	r.hr.Status.Failures++
	if remediation := r.hr.GetActiveRemediation(); remediation != nil && recorded {
		remediation.IncrementFailureCount(r.hr.HelmRelease)
	}
	r.failed(recorded)
}

// overtaken returns a function that tells Helm's wait to stop once the HelmRelease has been deleted or has other
// inputs, so that a fix need not wait for a timeout.
func (r *reconciliation) overtaken(ctx context.Context) func(harmless bool) bool {
	checked, own := time.Now(), digestOf(r.o.Spec)
	return func(harmless bool) bool {
		o, exists := r.rs.objects.Get(r.m.id)
		enqueuedAt := *r.m.enqueuedAt.Load()
		switch {
		case !exists || o.Deleted():
			return harmless
		case !harmless || o.Spec.Suspend || !enqueuedAt.After(checked):
			return false
		}
		checked = enqueuedAt
		newest := r.m.source.Load().Current()
		if digestOf(o.Spec) != own || newest != nil && newest.Revision != r.inputs.artifact.Revision {
			return true
		}
		if triggers(r.m.triggers.Load())&newInputs == 0 {
			return false
		}
		values, _, err := helm.FluxValues(r.hr, func(id object.ID) (*helm.ValuesObject, error) { return r.findValues(ctx, id) })
		return err == nil && helm.FluxDigest(values) != r.inputs.valuesDigest
	}
}

func (r *reconciliation) applyCRDs(ctx context.Context, action helmv2.ReleaseAction) error {
	policy := r.hr.CRDs(action)
	if policy == helmv2.Skip {
		return nil
	}
	_, err := r.release.ApplyCRDs(ctx, r.inputs.chart, r.inputs.values, sdk.CRDOptions{
		Upgrade: policy == helmv2.CreateReplace, Labels: r.hr.OriginLabels(), OnlyCRDs: true,
		Orphaned: func(object.ID, *kube.Live) bool { return false },
		Admit:    func(context.Context, []sdk.Member) ([]object.ID, error) { return nil, nil },
	})
	return err
}

// createNamespace creates the target namespace if the spec asks for that. It is no part of the release, and so is never
// deleted.
func (r *reconciliation) createNamespace(ctx context.Context, action helmv2.ReleaseAction) error {
	name := r.o.Spec.TargetNamespace
	if action != helmv2.ReleaseActionInstall || !r.hr.GetInstall().CreateNamespace || name == "" {
		return nil
	}
	ref := kube.Namespaces.At("", name)
	if live, _ := r.release.Find(ctx, ref); live != nil { // An account may be able to read its own, and to create none.
		return nil
	}
	metadata := map[string]any{"name": name, "labels": map[string]any{"name": name}}
	namespace := object.Fields{"apiVersion": "v1", "kind": ref.Kind, "metadata": metadata}
	_, err := kube.Writer{Client: r.client, Manager: toolkit.HelmController}.Create(ctx, ref, namespace)
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

func (r *reconciliation) test(ctx context.Context) error {
	tests := r.hr.Tests()
	r.noteReleased()
	failure := r.act(ctx, r.release, helm.Test, tests.Timeout, func() error { return r.release.Test(ctx, tests) })
	if err := cmp.Or(context.Cause(ctx), r.noteTests(ctx)); err != nil {
		return err
	}

	latest := latestOf(r.hr.Status.History)
	if failure == nil {
		r.report(helmv2.TestSuccessCondition, true, helmv2.TestSucceededReason, testsPassed(latest))
		return nil
	}
	if !latest.HasBeenTested() || !ignoresTests(r.hr.HelmRelease) {
		r.countFailure(latest.HasBeenTested())
	}
	r.report(helmv2.TestSuccessCondition, false, helmv2.TestFailedReason,
		fmt.Sprintf("Helm test failed for release %s with chart %s: %s",
			latest.FullReleaseName(), latest.VersionedChartName(), r.explain(failure)))
	return nil
}

func testsPassed(revision *helmv2.Snapshot) string {
	outcome := fmt.Sprint(len(revision.GetTestHooks()), " test hooks completed successfully")
	switch len(revision.GetTestHooks()) {
	case 0:
		outcome = "no test hooks"
	case 1:
		outcome = "1 test hook completed successfully"
	}
	return succeeded("test", revision) + ": " + outcome
}

func (r *reconciliation) rollBack(ctx context.Context) error {
	before, options := r.m.records, r.hr.Rollback()
	previous := r.hr.Status.History.Previous(ignoresTests(r.hr.HelmRelease))
	failure := r.act(ctx, r.release, helm.Rollback, options.Timeout, func() error {
		return r.release.Rollback(ctx, before.Back(0), sdk.Record{Revision: previous.Version}, options)
	})
	recorded, err := r.noteOutcome(ctx, helmv2.ReleaseActionRollback, before, failure, previous)
	switch {
	case err != nil:
		return err
	case errors.Is(failure, sdk.ErrOvertaken):
		return r.restart(failure)
	case failure != nil && !recorded: // It has changed nothing, so it is tried again.
		return toolkit.Fail(helmv2.RollbackFailedReason,
			fmt.Errorf("cannot roll back to %s: %w", previous.FullReleaseName(), failure))
	}

	what := fmt.Sprintf("Helm rollback to previous release %s with chart %s",
		previous.FullReleaseName(), previous.VersionedChartName())
	if failure != nil {
		r.countFailure(false)
		r.report(helmv2.RemediatedCondition, false, helmv2.RollbackFailedReason, what+" failed: "+r.explain(failure))
		return nil
	}
	r.report(helmv2.RemediatedCondition, true, helmv2.RollbackSucceededReason, what+" succeeded")
	return nil
}

// undoByUninstall is the uninstall remediation. It is skipped if the release's objects hold data, are in use or were
// there before it. The next try then upgrades them.
func (r *reconciliation) undoByUninstall(ctx context.Context) error {
	last, latest := r.m.records.Back(0), latestOf(r.hr.Status.History)
	what := fmt.Sprintf("Helm uninstall remediation for release %s with chart %s",
		latest.FullReleaseName(), latest.VersionedChartName())
	why := helm.WhyHeld(r.release.UninstallRisk(ctx, last))
	began := pace.Earliest(r.m.records[0].Created, latest.FirstDeployed.Truncate(time.Second)) // Old records are dropped.
	if older, err := r.release.Predates(ctx, last, began); why == "" && (older || err != nil) {
		why = "it has objects that may have been there before it"
	}
	if why != "" {
		r.report(helmv2.RemediatedCondition, false, heldReason, what+" is left out, since "+why)
		return nil
	}

	failure := r.uninstall(ctx, r.release, helm.Unasked)
	if err := cmp.Or(context.Cause(ctx), r.reread(ctx)); err != nil {
		return err
	}
	if failure != nil {
		r.countFailure(false)
		r.report(helmv2.RemediatedCondition, false, helmv2.UninstallFailedReason, what+" failed: "+r.explain(failure))
		return nil
	}
	latest.Status, latest.Deleted = string(common.StatusUninstalled), metav1.Now()
	latest.Action = helmv2.ReleaseActionUninstallRemediation
	latest.APIVersion, r.hr.Status.Inventory = "", nil
	r.report(helmv2.RemediatedCondition, true, helmv2.UninstallSucceededReason, what+" succeeded")
	return nil
}
