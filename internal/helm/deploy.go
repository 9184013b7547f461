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

	"github.com/weir-gitops/weir/internal/chart"
	"github.com/weir-gitops/weir/internal/helm/sdk"
	"github.com/weir-gitops/weir/internal/kube"
	"github.com/weir-gitops/weir/internal/safety"
)

// deploy installs or upgrades, tests, and undoes what fails. Such a failure is no error: it goes to the status.
func (t *turn) deploy(ctx context.Context) error {
	before, last := t.records.Good(), t.records.Back(0)
	action, p := Upgrade, upgrading
	if before.Revision == 0 {
		action, p = Install, installing
		if err := t.checkTiller(ctx, t.release.Name); err != nil {
			return err
		}
	}
	t.status.LastAttemptedRevision = t.inputs.chart.Revision
	t.status.drop(isTested)
	t.knownSecrets.tried = t.knownSecrets.gathered
	t.begin(ctx, p)
	p, err := t.rollOut(ctx, action)
	if errRecords := t.reread(ctx); errRecords != nil || ctx.Err() != nil {
		return cmp.Or(context.Cause(ctx), errRecords)
	}
	switch recorded := t.records.Back(0).Revision > last.Revision; {
	case err == nil:
		t.status.Revision = t.inputs.chart.Revision
		t.succeed()
		t.idle(func() { t.host.Deployed(ctx) })
		return nil
	case errors.Is(err, sdk.ErrOvertaken):
		t.call(checkAll, time.Now())
		return pause{error: err}
	case recorded && action == Install:
		t.failed(p, err)
		t.undoInstall(ctx)
	case (recorded || last.Status == common.StatusFailed) && before.Deployed() && t.hr.Spec.Rollback.Enable:
		t.failed(p, err)
		t.rollBack(ctx, before)
	default:
		t.failed(p, err)
		return nil
	}
	return t.reread(ctx)
}

// rollOut gives the phase of its failure.
func (t *turn) rollOut(ctx context.Context, action Action) (phase, error) {
	options := t.hr.Spec.options()
	options.Labels = t.labelsFor(t.records.Back(0).Revision + 1)
	options.Admit = t.admit
	t.release.Overtaken = t.overtaken(ctx)
	defer func() { t.release.Overtaken = t.deleting }()
	err := t.run(t.release, action, func() error {
		if err := t.applyCRDs(ctx); err != nil {
			return err
		}
		_, err := t.release.Deploy(ctx, t.inputs.chart, t.inputs.values, t.records, options)
		return err
	})
	if err != nil {
		return deployFailed, err
	}
	t.status.enter(deployed, t.release.Name, "")
	if t.hr.Spec.Test.Enable {
		_ = t.storeDropped(ctx, t.droppedObjects()) // Tests take long, and a restart must not lose these. The turn's end tries again.
		err = t.test(ctx)
	}
	return testFailed, err
}

// overtaken looks at the inputs again whenever the follower has been called, so that a fix need not wait for a timeout.
func (t *turn) overtaken(ctx context.Context) func(bool) bool {
	checked := t.began
	return func(harmless bool) bool {
		if !harmless {
			return t.deleting(harmless)
		}
		var seen summary
		var called time.Time
		var since chart.Since
		t.gate.pass(ctx)
		t.with(func() { seen, called, since = t.seen, t.called, t.since })
		if seen.deleting || seen.generation > t.live.Generation {
			return true
		} else if !called.After(checked) {
			return false
		}
		checked = called
		g := t.gatherer()
		return g.gather(ctx, since) == nil && g.digest() != t.inputs.digest()
	}
}

func (t *turn) applyCRDs(ctx context.Context) error {
	if t.hr.Spec.SkipCRDs {
		return nil
	}
	changed, err := t.release.ApplyCRDs(ctx, t.inputs.chart, t.inputs.values, t.admission().crdOptions(t.hr.upgradesCRDs()))
	for _, id := range changed {
		t.tell(News{Note: "applied " + id.String()})
	}
	if err == nil && t.hr.upgradesCRDs() {
		t.crdsFor = t.inputs.digest()
	}
	return err
}

// test gives no error for a failure that is to be ignored.
func (t *turn) test(ctx context.Context) error {
	t.begin(ctx, runningTests)
	err := t.run(t.release, Test, func() error { return t.release.Test(ctx, t.hr.Spec.Test.Timeout.duration()) })
	if err == nil {
		t.status.enter(tested, t.release.Name, "")
	} else if t.hr.Spec.Test.IgnoreFailures {
		t.status.enter(testFailed, t.release.Name, t.explain(err))
		return context.Cause(ctx)
	}
	return err
}

// failed keeps the first cause in sight, since a later one may only follow from it.
func (t *turn) failed(p phase, err error) {
	cause := t.explain(err)
	t.attempt.first = cmp.Or(t.attempt.first, cause)
	if !alike(cause, t.attempt.first) {
		cause += "\nAt first: " + t.attempt.first
	} else {
		cause = t.attempt.first
	}
	t.status.fail(p, t.release.Name, cause)
	t.attempt.failures++
	t.attempt.due = time.Now().Add(backoff(t.attempt.failures))
	t.due = t.attempt.due
}

var podName = regexp.MustCompile(`pod \S+:`)

// alike allows for the new pods that each try makes.
func alike(a, b string) bool {
	return podName.ReplaceAllString(a, "") == podName.ReplaceAllString(b, "")
}

// undoInstall lets the next try start afresh, unless objects were there before it, hold data or are in use. Then that try replaces them.
func (t *turn) undoInstall(ctx context.Context) {
	var risk safety.Risk
	older, err := t.release.Predates(ctx, t.records.Back(0))
	older = older || len(t.release.Taken) > 0 // The server's times have whole seconds.
	if err == nil && !older {
		risk, err = t.release.UninstallRisk(ctx, t.records.Back(0))
	}
	if risk.Verdict == safety.Safe && !older && err == nil {
		err = t.run(t.release, Uninstall, func() error { return t.release.Uninstall(ctx, t.hr.Spec.options()) })
	}
	if _, late := errors.AsType[sdk.LateError](err); late {
		t.tell(News{Note: "the failed install has gone, but not cleanly: " + t.explain(err)})
	} else if err != nil {
		t.tell(News{Note: "cannot remove the failed install: " + t.explain(err)})
	}
}

func (t *turn) rollBack(ctx context.Context, to sdk.Record) {
	t.begin(ctx, rollingBack)
	err := t.run(t.release, Rollback, func() error {
		if err := t.release.Rollback(ctx, t.records.Back(0), to, t.hr.Spec.rollbackOptions()); err != nil || !t.hr.Spec.Rollback.Recreate {
			return err
		}
		return t.recreatePods(ctx, to)
	})
	if err != nil {
		t.status.enter(rollbackFailed, t.release.Name, t.explain(err))
		// Helm leaves a rollback pending if its hook fails.
		if t.reread(ctx) == nil && t.records.Back(0).Unfinished() {
			_ = t.release.Abandon(ctx, t.records.Back(0)) // or else a later turn does
		}
		return
	}
	t.status.enter(rolledBack, t.release.Name, "")
	t.status.RollbackCount++
	if !t.hr.Spec.retries(t.status.RollbackCount) {
		t.due = time.Time{}
	}
}

// recreatePods does what Helm 3's --recreate-pods did.
func (t *turn) recreatePods(ctx context.Context, of sdk.Record) error {
	members, err := t.release.MembersOf(ctx, of)
	for _, m := range members {
		if m.Group != "apps" || err != nil {
			continue
		}
		var workload *kube.Live
		workload, err = t.release.Find(ctx, m.Ref)
		if workload != nil {
			err = t.deletePods(ctx, workload)
		}
	}
	return err
}

func (t *turn) deletePods(ctx context.Context, workload *kube.Live) (failure error) {
	pods, runs := kube.PodsOf(workload)
	if !runs {
		return nil
	}
	_, err := t.host.Client.List(ctx, pods, func(pod *kube.Live) bool {
		pod.ResourceVersion = "" // its status may have moved on
		if err := t.writer().Delete(ctx, kube.Pods.At(pod.Namespace, pod.Name), pod); err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
			failure = fmt.Errorf("cannot recreate pod %s: %w", pod.Name, err)
		}
		return failure == nil
	})
	return cmp.Or(failure, err)
}
