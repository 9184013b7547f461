package helm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"time"

	"helm.sh/helm/v4/pkg/release/common"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-gitops/weir/internal/artifact/chart"
	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/cluster/safety"
	"github.com/weir-gitops/weir/internal/helm/sdk"
)

// deploy installs or upgrades, tests, and undoes what fails. Such a failure goes to the status, and is not returned.
func (r *reconciliation) deploy(ctx context.Context) error {
	before, last := r.records.Good(), r.records.Back(0)
	action, p := Upgrade, upgrading
	if before.Revision == 0 {
		action, p = Install, installing
		if err := r.controller.checkTiller(ctx, r.release.Name); err != nil {
			return err
		}
	}
	r.status.LastAttemptedRevision = r.inputs.chart.Revision
	r.status.drop(isTested)
	r.memory.knownSecrets.tried = r.memory.knownSecrets.gathered
	r.begin(ctx, p)
	p, err := r.rollOut(ctx, action)
	errRecords := r.reread(ctx)
	if errRecords != nil || ctx.Err() != nil {
		return cmp.Or(context.Cause(ctx), errRecords)
	}
	switch recorded := r.records.Back(0).Revision > last.Revision; {
	case err == nil:
		r.status.Revision = r.inputs.chart.Revision
		r.succeed()
		r.controller.withoutSlot(func() { r.host.Deployed(ctx) })
		return nil
	case errors.Is(err, sdk.ErrOvertaken):
		r.worker.enqueue(checkAll, time.Now())
		return pause{error: err}
	case recorded && action == Install:
		r.failed(p, err)
		r.undoInstall(ctx)
	case (recorded || last.Status == common.StatusFailed) && before.Deployed() && r.memory.hr.Spec.Rollback.Enable:
		r.failed(p, err)
		r.rollBack(ctx, before)
	default:
		r.failed(p, err)
		return nil
	}
	return r.reread(ctx)
}

// rollOut installs or upgrades, and runs the tests. With an error, it returns the phase that reports it.
func (r *reconciliation) rollOut(ctx context.Context, action Action) (phase, error) {
	options := r.memory.hr.Spec.Deploy
	options.Labels = r.labelsFor(r.records.Back(0).Revision + 1)
	options.Admit = r.admit
	r.release.Superseded = r.superseded(ctx)
	defer func() { r.release.Superseded = r.deleting }()
	r.release.Meanwhile = func() { r.repairMeanwhile(ctx) }
	err := r.run(r.release, action, func() error {
		if err := r.applyCRDs(ctx); err != nil {
			return err
		}
		_, err := r.release.Deploy(ctx, r.inputs.chart, r.inputs.values, r.records, options)
		return err
	})
	if err != nil {
		return deployFailed, err
	}
	r.status.enter(deployed, r.release.Name, "")
	if r.memory.hr.Spec.Test.Enable {
		// Tests take long, and a restart must not forget the dropped objects. After a failure, the end of the reconcile
		// stores them.
		_ = r.storeDropped(ctx, r.droppedObjects())
		err = r.test(ctx)
	}
	return testFailed, err
}

// superseded returns the sdk.Release.Superseded of an install or upgrade. It gathers the inputs again whenever the worker
// has been triggered, so that a fix need not wait for a timeout.
func (r *reconciliation) superseded(ctx context.Context) func(bool) bool {
	checked := r.began
	return func(harmless bool) bool {
		if !harmless {
			return r.deleting(harmless)
		}
		var seen summary
		var triggeredAt time.Time
		var since chart.Since
		r.controller.gate.wait(ctx)
		r.worker.locked(func() { seen, triggeredAt, since = r.worker.seen, r.worker.triggeredAt, r.worker.since })
		if seen.deleting || seen.generation > r.live.Generation {
			return true
		}
		if !triggeredAt.After(checked) {
			return false
		}
		checked = triggeredAt
		g := r.gatherer()
		err := g.gather(ctx, since)
		return err == nil && g.digest() != r.inputs.digest()
	}
}

func (r *reconciliation) applyCRDs(ctx context.Context) error {
	if r.memory.hr.Spec.SkipCRDs {
		return nil
	}
	changed, err := r.release.ApplyCRDs(ctx, r.inputs.chart, r.inputs.values,
		r.admission().crdOptions(r.memory.hr.upgradesCRDs()))
	for _, id := range changed {
		r.publish(News{Note: "applied " + id.String()})
	}
	if err == nil && r.memory.hr.upgradesCRDs() {
		r.memory.crdsFor = r.inputs.digest()
	}
	return err
}

// test runs the chart's tests. A failure that is to be ignored goes to the status, and is not returned.
func (r *reconciliation) test(ctx context.Context) error {
	r.begin(ctx, runningTests)
	err := r.run(r.release, Test, func() error { return r.release.Test(ctx, r.memory.hr.Spec.Test.Tests) })
	if err == nil {
		r.status.enter(tested, r.release.Name, "")
	} else if r.memory.hr.Spec.Test.IgnoreFailures {
		r.status.enter(testFailed, r.release.Name, r.explain(err))
		return context.Cause(ctx)
	}
	return err
}

// failed puts a failure in the status, and schedules the next try. The message keeps the first cause, since a later
// one may only follow from it.
func (r *reconciliation) failed(p phase, err error) {
	last, cause := &r.memory.attempt, r.explain(err)
	last.first = cmp.Or(last.first, cause)
	if alike(cause, last.first) {
		cause = last.first
	} else {
		cause += "\nAt first: " + last.first
	}
	r.status.fail(p, r.release.Name, cause)
	last.failures++
	last.due = time.Now().Add(backoff(last.failures))
	r.memory.due = last.due
}

var podName = regexp.MustCompile(`pod \S+:`)

// alike reports whether two causes differ only in the names of pods, since each try makes new ones.
func alike(a, b string) bool {
	return podName.ReplaceAllString(a, "") == podName.ReplaceAllString(b, "")
}

// undoInstall uninstalls a failed install, so that the next try starts afresh. It does not if any of the objects was
// there before, holds data or is in use. The next try then replaces them.
func (r *reconciliation) undoInstall(ctx context.Context) {
	var risk safety.Risk
	older, err := r.release.Predates(ctx, r.records.Back(0), r.records.Back(0).Created)
	older = older || len(r.release.Taken) > 0 // The server's times have whole seconds.
	if err == nil && !older {
		risk, err = r.release.UninstallRisk(ctx, r.records.Back(0))
	}
	if risk.Verdict == safety.Safe && !older && err == nil {
		err = r.run(r.release, Uninstall, func() error { return r.release.Uninstall(ctx, r.memory.hr.Spec.Uninstall()) })
	}
	if _, late := errors.AsType[sdk.LateError](err); late {
		r.publish(News{Note: "the failed install has gone, but not cleanly: " + r.explain(err)})
	} else if err != nil {
		r.publish(News{Note: "cannot remove the failed install: " + r.explain(err)})
	}
}

func (r *reconciliation) rollBack(ctx context.Context, to sdk.Record) {
	r.begin(ctx, rollingBack)
	err := r.run(r.release, Rollback, func() error {
		rollback := r.memory.hr.Spec.Rollback
		err := r.release.Rollback(ctx, r.records.Back(0), to, rollback.Options)
		if err != nil || !rollback.RecreatePods {
			return err
		}
		return r.recreatePods(ctx, to)
	})
	if err != nil {
		r.status.enter(rollbackFailed, r.release.Name, r.explain(err))
		// Helm leaves a rollback pending if its hook fails.
		errRecords := r.reread(ctx)
		if errRecords == nil && r.records.Back(0).Unfinished() {
			_ = r.release.Abandon(ctx, r.records.Back(0)) // or else a later reconcile does
		}
		return
	}
	r.status.enter(rolledBack, r.release.Name, "")
	r.status.RollbackCount++
	if !r.mayRetry() {
		r.memory.due = time.Time{}
	}
}

// recreatePods does what Helm 3's --recreate-pods did.
func (r *reconciliation) recreatePods(ctx context.Context, of sdk.Record) error {
	members, err := r.release.MembersOf(ctx, of)
	if err != nil {
		return err
	}
	for _, m := range members {
		if m.Group != "apps" {
			continue
		}
		workload, err := r.release.Find(ctx, m.Ref)
		if workload != nil {
			err = r.deletePods(ctx, workload)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *reconciliation) deletePods(ctx context.Context, workload *kube.Live) (failure error) {
	pods, runs := kube.PodsOf(workload)
	if !runs {
		return nil
	}
	_, err := r.host.Client.List(ctx, pods, func(pod *kube.Live) bool {
		pod.ResourceVersion = "" // its status may have moved on
		err := r.controller.writer().Delete(ctx, kube.Pods.At(pod.Namespace, pod.Name), pod)
		if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
			failure = fmt.Errorf("cannot recreate pod %s: %w", pod.Name, err)
		}
		return failure == nil
	})
	return cmp.Or(failure, err)
}
