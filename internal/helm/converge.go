package helm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"helm.sh/helm/v4/pkg/release/common"

	"github.com/weir-gitops/weir/internal/health"
	"github.com/weir-gitops/weir/internal/helm/sdk"
	"github.com/weir-gitops/weir/internal/object"
)

// converge makes the release what the spec asks for. Its objects are repaired even while its inputs cannot be had.
func (t *turn) converge(ctx context.Context) error {
	if err := t.hr.check(); err != nil {
		return err
	} else if !t.host.Allows(object.ID{Namespace: t.release.Namespace}) {
		return fmt.Errorf("targetNamespace %s is outside the namespaces of --k8s-allow-namespace", t.release.Namespace)
	}
	errInputs := t.gather(ctx)
	if errors.Is(errInputs, ErrNoCommit) {
		errInputs = pause{error: ErrNoCommit}
	}
	if t.hr.recorded() != t.release.Name {
		if errInputs != nil {
			return errInputs
		} else if err := t.rename(ctx); err != nil {
			return err
		}
	}
	unlock, err := t.lock(ctx, t.release.Name, t.idle)
	if err != nil {
		return err
	}
	defer unlock()
	if err := t.claim(ctx); err != nil {
		return err
	}
	err = errInputs
	if err == nil {
		err = t.act(ctx)
	}
	return cmp.Or(err, t.inspect(ctx), t.deleteDropped(ctx))
}

func (t *turn) reread(ctx context.Context) error {
	records, err := t.release.Records(ctx)
	if err == nil {
		t.records = records
	}
	return err
}

// act decides whether Helm has anything to do.
func (t *turn) act(ctx context.Context) error {
	if err := t.recover(ctx); err != nil {
		return err
	}
	last := t.records.Back(0)
	if last.Deployed() && !t.adopting {
		if current, err := t.madeFromInputs(ctx, last); err != nil {
			return err
		} else if current {
			return t.keep(ctx)
		}
	}
	again, err := t.wasRolledBack(ctx)
	switch {
	case err != nil:
		return err
	case again && !t.hr.Spec.retries(t.status.RollbackCount):
		t.restate()
		return nil
	case t.backingOff():
		return nil
	}
	if err := t.behind(); err != nil {
		return err
	}
	if !again && t.attempt.failures == 0 {
		t.status.drop(isRolledBack)
		t.status.RollbackCount = 0
	}
	return t.deploy(ctx)
}

// behind holds Helm back while only part of a commit is applied, or a new chart would meet old values.
func (t *turn) behind() error {
	ids := []object.ID{t.id}
	for _, source := range t.inputs.sources {
		ids = append(ids, source.ID())
	}
	t.with(func() { t.awaitsPass = true }) // first, so that a pass which ends now is not missed
	if why, doomed := t.host.Behind(ids, t.inputs.chart.Revision); why != "" {
		return pause{error: errors.New(why), doomed: doomed, called: true}
	}
	t.with(func() { t.awaitsPass = false })
	return nil
}

func (t *turn) madeFromInputs(ctx context.Context, record sdk.Record) (bool, error) {
	return madeFrom(ctx, t.release, record, t.inputs, t.hr.Spec.options().ReuseValues)
}

// recover ends an action that was cut short. One that may be a person's helm is first given the release's timeout.
func (t *turn) recover(ctx context.Context) error {
	last := t.records.Back(0)
	if !last.Unfinished() {
		return nil
	}
	ours := stamped(last) && last.Status != common.StatusUninstalling || last.Status == common.StatusPendingRollback && t.status.Phase == rollingBack
	if until := last.Written.Add(t.hr.Spec.Timeout.duration()); !ours && time.Now().Before(until) {
		return pause{told: true, error: fmt.Errorf("revision %d is %s, by another helm, which has until %s", last.Revision, last.Status, until.UTC().Format("15:04:05 UTC"))}
	}
	began := time.Now()
	err := t.release.Abandon(ctx, last)
	news := News{Action: Recover, Succeeded: err == nil, Took: time.Since(began), Found: fmt.Sprintf("revision %d was left %s", last.Revision, last.Status)}
	if err != nil {
		news.Cause = t.explain(err)
	}
	t.tell(news)
	if err != nil {
		return fmt.Errorf("revision %d is stuck as %s: %w", last.Revision, last.Status, err)
	}
	return t.reread(ctx)
}

// keep is for a release that is as it should be. Tests that were cut short, or failed and are not ignored, are run again.
func (t *turn) keep(ctx context.Context) error {
	if err := t.label(ctx, t.labelsFor(t.records.Back(0).Revision)); err != nil {
		return err
	}
	if t.hr.upgradesCRDs() && t.crdsFor != t.inputs.digest() {
		if err := t.applyCRDs(ctx); err != nil {
			return err
		}
	}
	cutShort := t.status.Phase.running() && t.status.Phase != rollingBack
	if t.status.get(isRolledBack).Status != "" || !t.hr.Spec.Test.Enable { // any test was of another revision
		t.status.drop(isTested)
	}
	if t.status.get(isDeployed).Status != yes {
		t.status.set(deployed.condition(t.release.Name, ""))
	}
	untested := t.hr.Spec.Test.Enable && (cutShort || t.status.get(isTested).Status == no && !t.hr.Spec.Test.IgnoreFailures)
	if untested {
		if passed, err := t.retest(ctx, cutShort); !passed {
			return err
		}
	}
	if cutShort || untested || t.status.Revision == "" {
		t.status.Revision, t.status.LastAttemptedRevision = t.inputs.chart.Revision, t.inputs.chart.Revision
	}
	t.succeed()
	return nil
}

// retest makes the rollback too, if the test that was cut short would have.
func (t *turn) retest(ctx context.Context, cutShort bool) (passed bool, err error) {
	if t.backingOff() {
		return false, nil
	}
	failure := t.test(ctx)
	if failure == nil || ctx.Err() != nil {
		return failure == nil, context.Cause(ctx)
	}
	t.failed(testFailed, failure)
	if cutShort && t.hr.Spec.Rollback.Enable && t.records.Back(1).Status == common.StatusSuperseded {
		t.rollBack(ctx, t.records.Back(1))
	}
	return false, t.reread(ctx)
}

func (t *turn) succeed() {
	note := ""
	if t.edited {
		note = editIgnored
	}
	t.status.enter(succeeded, t.release.Name, note)
	t.knownSecrets.release()
	t.with(func() { t.rendered = nil })
	t.attempt = attempt{}
}

// wasRolledBack reports whether the last rollback was from these very inputs and this spec.
func (t *turn) wasRolledBack(ctx context.Context) (bool, error) {
	if t.status.get(isRolledBack).Status != yes || t.status.ObservedGeneration != t.live.Generation || len(t.records) < 2 || !t.records.Back(0).Deployed() {
		return false, nil
	}
	return t.madeFromInputs(ctx, t.records.Back(1))
}

// restate puts back the cause of a rollback, which a passing failure to fetch may have replaced.
func (t *turn) restate() {
	for _, p := range []phase{testFailed, deployFailed} {
		if c := t.status.get(phases[p].sets); c.Status == no {
			t.status.fail(p, t.release.Name, health.ReleaseCause(c.Message))
		}
	}
	t.status.Phase = rolledBack
}

// backingOff starts a new count of failures if the inputs or the spec are new.
func (t *turn) backingOff() bool {
	const justTried = time.Second // so that a sync does not at once repeat the try that it brought about
	if of := fmt.Sprint(t.inputs.digest(), t.live.Generation, t.adopts()); t.attempt.of != of || t.calls&afresh != 0 {
		t.attempt = attempt{of: of}
	}
	if t.calls&retry != 0 && t.attempt.began.Before(t.began.Add(-justTried)) || !time.Now().Before(t.attempt.due) {
		t.attempt.began = time.Now()
		return false
	}
	t.due = t.attempt.due
	return true
}
