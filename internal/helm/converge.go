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
	}
	if !r.host.Allows(object.ID{Namespace: r.release.Namespace}) {
		return fmt.Errorf("targetNamespace %s is outside the namespaces of --k8s-allow-namespace", r.release.Namespace)
	}
	errInputs := r.gather(ctx)
	if errors.Is(errInputs, ErrNoCommit) {
		errInputs = pause{error: ErrNoCommit}
	}
	if r.memory.hr.recorded() != r.release.Name {
		if errInputs != nil {
			return errInputs
		}
		if err := r.rename(ctx); err != nil {
			return err
		}
	}
	unlock, err := r.controller.lock(ctx, r.release.Name)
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
	errInspect := r.inspect(ctx)
	errDropped := r.deleteDropped(ctx)
	return cmp.Or(err, errInspect, errDropped)
}

func (r *reconciliation) reread(ctx context.Context) error {
	records, err := r.release.Records(ctx)
	if err == nil {
		r.records = records
	}
	return err
}

// act installs or upgrades the release, unless it is up to date, was rolled back from these inputs, or is backing off.
func (r *reconciliation) act(ctx context.Context) error {
	if err := r.abandonUnfinished(ctx); err != nil {
		return err
	}
	last := r.records.Back(0)
	if last.Deployed() && !r.adopting {
		current, err := r.madeFromInputs(ctx, last)
		if err != nil {
			return err
		}
		if current {
			return r.settleCurrent(ctx)
		}
	}
	again, err := r.wasRolledBack(ctx)
	switch {
	case err != nil:
		return err
	case again && !r.mayRetry():
		r.restoreRollbackCause()
		return nil
	case r.backingOff():
		return nil
	}
	if err := r.pauseIfBehind(); err != nil {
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

// pauseIfBehind returns a pause while only part of a commit is applied, since a new chart would otherwise meet old values.
func (r *reconciliation) pauseIfBehind() error {
	ids := []object.ID{r.id}
	for _, source := range r.inputs.sources {
		ids = append(ids, source.ID())
	}
	r.worker.locked(func() { r.worker.awaitsPass = true }) // first, so that a pass which ends now is not missed
	if why, doomed := r.host.Behind(ids, r.inputs.chart.Revision); why != "" {
		return pause{error: errors.New(why), doomed: doomed, noRequeue: true}
	}
	r.worker.locked(func() { r.worker.awaitsPass = false })
	return nil
}

func (r *reconciliation) madeFromInputs(ctx context.Context, record sdk.Record) (bool, error) {
	return madeFrom(ctx, r.release, record, r.inputs, r.memory.hr.Spec.Deploy.ReuseValues)
}

// abandonUnfinished marks a revision that was left pending as failed. If a person's helm may still be at work on it, it first
// waits for the release's timeout.
func (r *reconciliation) abandonUnfinished(ctx context.Context) error {
	last := r.records.Back(0)
	if !last.Unfinished() {
		return nil
	}
	ours := stamped(last) && last.Status != common.StatusUninstalling ||
		last.Status == common.StatusPendingRollback && r.status.Phase == rollingBack
	if until := last.Written.Add(r.memory.hr.Spec.Deploy.Timeout); !ours && time.Now().Before(until) {
		return pause{
			publish: true,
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

// settleCurrent brings the labels, CRDs and status of a release that needs no upgrade up to date. It runs again the tests that
// were cut short, or that failed and are not ignored.
func (r *reconciliation) settleCurrent(ctx context.Context) error {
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

// retest runs the tests again. If they fail and their last run was cut short, it makes the rollback that that run would
// have made.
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

// restoreRollbackCause puts the cause of a rollback back in the status, where a temporary failure to fetch may have replaced it.
func (r *reconciliation) restoreRollbackCause() {
	for _, p := range []phase{testFailed, deployFailed} {
		if c := r.status.get(phases[p].sets); c.Status == no {
			r.status.fail(p, r.release.Name, health.ReleaseCause(c.Message))
		}
	}
	r.status.Phase = rolledBack
}

// backingOff reports whether the next try must wait, and if so schedules it. If not, it notes that a try begins.
// New inputs or a new spec start a new count of failures.
func (r *reconciliation) backingOff() bool {
	const justTried = time.Second // A sync must not at once repeat the try that it has brought about.
	last := &r.memory.attempt
	of := fmt.Sprint(r.inputs.digest(), r.live.Generation, r.adopts())
	if last.of != of || r.triggers&resetBackoff != 0 {
		*last = attempt{of: of}
	}
	asked := r.triggers&retry != 0 && last.began.Before(r.began.Add(-justTried))
	if asked || !time.Now().Before(last.due) {
		last.began = time.Now()
		return false
	}
	r.memory.due = last.due
	return true
}
