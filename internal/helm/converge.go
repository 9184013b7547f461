package helm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"helm.sh/helm/v4/pkg/release/common"

	"github.com/weir-gitops/weir/internal/cluster/health"
	"github.com/weir-gitops/weir/internal/helm/sdk"
	"github.com/weir-gitops/weir/internal/object"
)

// converge makes the release what the spec asks for. Its objects are repaired even while its inputs cannot be had.
func (r *reconciliation) converge(ctx context.Context) error {
	if err := r.memory.hr.check(); err != nil {
		return err
	} else if !r.host.Allows(object.ID{Namespace: r.release.Namespace}) {
		return fmt.Errorf("targetNamespace %s is outside the namespaces of --k8s-allow-namespace", r.release.Namespace)
	}
	errInputs := r.gather(ctx)
	if errors.Is(errInputs, ErrNoCommit) {
		errInputs = pause{error: ErrNoCommit}
	}
	if r.memory.hr.recorded() != r.release.Name {
		if errInputs != nil {
			return errInputs
		} else if err := r.rename(ctx); err != nil {
			return err
		}
	}
	unlock, err := r.controller.lock(ctx, r.release.Name, r.controller.withoutSlot)
	if err != nil {
		return err
	}
	defer unlock()
	if err := r.claim(ctx); err != nil {
		return err
	}
	err = errInputs
	if err == nil {
		err = r.act(ctx)
	}
	return cmp.Or(err, r.inspect(ctx), r.deleteDropped(ctx))
}

func (r *reconciliation) reread(ctx context.Context) error {
	records, err := r.release.Records(ctx)
	if err == nil {
		r.records = records
	}
	return err
}

// act decides whether Helm has anything to do.
func (r *reconciliation) act(ctx context.Context) error {
	if err := r.recover(ctx); err != nil {
		return err
	}
	last := r.records.Back(0)
	if last.Deployed() && !r.adopting {
		if current, err := r.madeFromInputs(ctx, last); err != nil {
			return err
		} else if current {
			return r.keep(ctx)
		}
	}
	again, err := r.wasRolledBack(ctx)
	switch {
	case err != nil:
		return err
	case again && !r.mayRetry():
		r.restate()
		return nil
	case r.backingOff():
		return nil
	}
	if err := r.behind(); err != nil {
		return err
	}
	if !again && r.memory.attempt.failures == 0 {
		r.status.drop(isRolledBack)
		r.status.RollbackCount = 0
	}
	return r.deploy(ctx)
}

// mayRetry reports whether an upgrade that has been rolled back is tried again.
func (r *reconciliation) mayRetry() bool {
	retries := r.memory.hr.Spec.Rollback.Retries
	return retries > 0 && r.status.RollbackCount <= retries
}

// behind holds Helm back while only part of a commit is applied, or a new chart would meet old values.
func (r *reconciliation) behind() error {
	ids := []object.ID{r.id}
	for _, source := range r.inputs.sources {
		ids = append(ids, source.ID())
	}
	r.worker.locked(func() { r.worker.awaitsPass = true }) // first, so that a pass which ends now is not missed
	if why, doomed := r.host.Behind(ids, r.inputs.chart.Revision); why != "" {
		return pause{error: errors.New(why), doomed: doomed, called: true}
	}
	r.worker.locked(func() { r.worker.awaitsPass = false })
	return nil
}

func (r *reconciliation) madeFromInputs(ctx context.Context, record sdk.Record) (bool, error) {
	return madeFrom(ctx, r.release, record, r.inputs, r.memory.hr.Spec.Deploy.ReuseValues)
}

// recover ends an action that was cut short. One that may be a person's helm is first given the release's timeout.
func (r *reconciliation) recover(ctx context.Context) error {
	last := r.records.Back(0)
	if !last.Unfinished() {
		return nil
	}
	ours := stamped(last) && last.Status != common.StatusUninstalling ||
		last.Status == common.StatusPendingRollback && r.status.Phase == rollingBack
	if until := last.Written.Add(r.memory.hr.Spec.Deploy.Timeout); !ours && time.Now().Before(until) {
		return pause{
			told: true,
			error: fmt.Errorf("revision %d is %s, by another helm, which has until %s", last.Revision, last.Status,
				until.UTC().Format("15:04:05 UTC")),
		}
	}
	began := time.Now()
	err := r.release.Abandon(ctx, last)
	news := News{
		Action:    Recover,
		Succeeded: err == nil,
		Took:      time.Since(began),
		Found:     fmt.Sprintf("revision %d was left %s", last.Revision, last.Status),
	}
	if err != nil {
		news.Cause = r.explain(err)
	}
	r.publish(news)
	if err != nil {
		return fmt.Errorf("revision %d is stuck as %s: %w", last.Revision, last.Status, err)
	}
	return r.reread(ctx)
}

// keep is for a release that is as it should be. Tests that were cut short, or failed and are not ignored, are run again.
func (r *reconciliation) keep(ctx context.Context) error {
	if err := r.label(ctx, r.labelsFor(r.records.Back(0).Revision)); err != nil {
		return err
	}
	if r.memory.hr.upgradesCRDs() && r.memory.crdsFor != r.inputs.digest() {
		if err := r.applyCRDs(ctx); err != nil {
			return err
		}
	}
	cutShort := r.status.Phase.running() && r.status.Phase != rollingBack
	if r.status.get(isRolledBack).Status != "" || !r.memory.hr.Spec.Test.Enable { // any test was of another revision
		r.status.drop(isTested)
	}
	if r.status.get(isDeployed).Status != yes {
		r.status.set(deployed.condition(r.release.Name, ""))
	}
	untested := r.memory.hr.Spec.Test.Enable &&
		(cutShort || r.status.get(isTested).Status == no && !r.memory.hr.Spec.Test.IgnoreFailures)
	if untested {
		if passed, err := r.retest(ctx, cutShort); !passed {
			return err
		}
	}
	if cutShort || untested || r.status.Revision == "" {
		r.status.Revision, r.status.LastAttemptedRevision = r.inputs.chart.Revision, r.inputs.chart.Revision
	}
	r.succeed()
	return nil
}

// retest makes the rollback too, if the test that was cut short would have.
func (r *reconciliation) retest(ctx context.Context, cutShort bool) (passed bool, err error) {
	if r.backingOff() {
		return false, nil
	}
	failure := r.test(ctx)
	if failure == nil || ctx.Err() != nil {
		return failure == nil, context.Cause(ctx)
	}
	r.failed(testFailed, failure)
	if cutShort && r.memory.hr.Spec.Rollback.Enable && r.records.Back(1).Status == common.StatusSuperseded {
		r.rollBack(ctx, r.records.Back(1))
	}
	return false, r.reread(ctx)
}

func (r *reconciliation) succeed() {
	note := ""
	if r.edited {
		note = editIgnored
	}
	r.status.enter(succeeded, r.release.Name, note)
	r.memory.knownSecrets.release()
	r.worker.locked(func() { r.worker.rendered = nil })
	r.memory.attempt = attempt{}
}

// wasRolledBack reports whether the last rollback was from these very inputs and this spec.
func (r *reconciliation) wasRolledBack(ctx context.Context) (bool, error) {
	if r.status.get(isRolledBack).Status != yes || r.status.ObservedGeneration != r.live.Generation ||
		len(r.records) < 2 || !r.records.Back(0).Deployed() {
		return false, nil
	}
	return r.madeFromInputs(ctx, r.records.Back(1))
}

// restate puts back the cause of a rollback, which a passing failure to fetch may have replaced.
func (r *reconciliation) restate() {
	for _, p := range []phase{testFailed, deployFailed} {
		if c := r.status.get(phases[p].sets); c.Status == no {
			r.status.fail(p, r.release.Name, health.ReleaseCause(c.Message))
		}
	}
	r.status.Phase = rolledBack
}

// backingOff starts a new count of failures if the inputs or the spec are new.
func (r *reconciliation) backingOff() bool {
	const justTried = time.Second // so that a sync does not at once repeat the try that it brought about
	of := fmt.Sprint(r.inputs.digest(), r.live.Generation, r.adopts())
	if r.memory.attempt.of != of || r.triggers&resetBackoff != 0 {
		r.memory.attempt = attempt{of: of}
	}
	if r.triggers&retry != 0 && r.memory.attempt.began.Before(r.began.Add(-justTried)) ||
		!time.Now().Before(r.memory.attempt.due) {
		r.memory.attempt.began = time.Now()
		return false
	}
	r.memory.due = r.memory.attempt.due
	return true
}
