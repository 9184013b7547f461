package helmrelease

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	"helm.sh/helm/v4/pkg/release/common"
	apimeta "k8s.io/apimachinery/pkg/api/meta"

	"github.com/weir-gitops/weir/internal/frontend/fluxv2/dependency"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/helm/sdk"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
)

// converge takes the release's next steps, until it is as it should be or must wait.
func (r *reconciliation) converge(ctx context.Context) error {
	if err := r.refuseShared(); err != nil {
		r.m.untrack()
		r.m.records = nil
		return err
	}
	if err := r.followRename(ctx); err != nil {
		return err
	}
	r.noteAttempt()
	if err := r.recoverUnfinished(ctx); err != nil {
		return err
	}

	for deployed := false; ; {
		next, foreign, err := r.next(ctx)
		switch {
		case err != nil:
			return err
		case !next.acts():
			r.concludeIdle(next)
			return nil
		case next == deploy && deployed, r.backsOff(next):
			r.retryAt(r.m.attempt.due)
			return nil
		}
		err = r.mayAct(ctx, next)
		if err == nil && foreign && !r.forced {
			err = r.paceOverwrite()
		}
		if err != nil {
			return err
		}
		deployed = deployed || next == deploy
		if err := r.runStep(ctx, next); err != nil {
			return err
		}
	}
}

// noteAttempt records in the status what is being attempted. It resets the failure counts if the spec, the chart or the
// values are new, or a person asks for that.
func (r *reconciliation) noteAttempt() {
	s, in := &r.hr.Status, r.inputs
	reset := helmv2.ShouldHandleResetRequest(r.hr.HelmRelease)
	if reset || s.LastAttemptedGeneration != r.o.Generation || s.LastAttemptedRevision != in.chart.Version ||
		s.LastAttemptedConfigDigest != in.valuesDigest {
		s.ClearFailures()
	}
	s.StorageNamespace, s.LastAttemptedGeneration = r.release.Storage, r.o.Generation
	s.LastAttemptedRevision, s.LastAttemptedRevisionDigest = in.chart.Version, in.ociDigest
	s.LastAttemptedConfigDigest = in.valuesDigest

	force := r.o.Annotations[meta.ForceRequestAnnotation]
	r.forced = force != s.LastHandledForceAt && force == r.o.Request() && force != ""
	if !r.forced {
		s.LastHandledForceAt = cmp.Or(force, s.LastHandledForceAt)
	}

	if of := fmt.Sprint(r.inputsDigest(), r.o.Generation); r.m.attempt.of != of {
		r.m.attempt = attempt{of: of}
		if latest := latestOf(s.History); s.Failures > 0 && latest != nil && r.retry() != nil { // It has failed before a restart.
			r.m.attempt.due = latest.LastDeployed.Add(r.retry().GetRetryInterval())
		}
	}
	if r.forced || r.isRequested() || r.triggers&retryNow != 0 {
		r.m.attempt.due = time.Time{}
	}
}

// retry is nil unless a failure of the last action is tried again with no remediation.
func (r *reconciliation) retry() helmv2.Retry {
	return r.hr.GetActiveRetry(r.rs.settings.Gate("DefaultToRetryOnFailure", false))
}

// next decides on the next step. Foreign is set if the last revision is missing from the history, as when another
// program has made it.
func (r *reconciliation) next(ctx context.Context) (_ step, foreign bool, err error) {
	last := r.m.records.Back(0)
	s := state{installed: r.m.records.Installed(), failed: !last.Deployed(), forced: r.forced, retries: r.retry() != nil}
	if s.installed {
		s.known, err = r.isKnown(ctx, last)
		s.current = s.known && r.isCurrent(last)
	}
	return decide(r.hr.HelmRelease, s), s.installed && !s.known, err
}

// isCurrent compares a revision that is in the history with the inputs. It makes no render, and compares no content.
func (r *reconciliation) isCurrent(last sdk.Record) bool {
	if made, stamped := r.stampOn(last); stamped {
		return made == r.inputsDigest()
	}
	s, latest := r.hr.Status, latestOf(r.hr.Status.History)
	postRenderers, commonMetadata := r.renderingDigests()
	sameRendering := s.ObservedPostRenderersDigest == postRenderers && s.ObservedCommonMetadataDigest == commonMetadata
	return latest.ChartName == r.inputs.chart.Name && latest.ChartVersion == r.inputs.chart.Version &&
		latest.ConfigDigest == r.inputs.valuesDigest &&
		(sameRendering || dependency.IsReady(&r.o.Head, s.ObservedGeneration, s.Conditions))
}

// backsOff reports whether a step must wait after a failure. A remediation follows its failure at once.
func (r *reconciliation) backsOff(next step) bool {
	isFirstRemediation := next.remediates() && r.condition(helmv2.RemediatedCondition) == nil
	return time.Now().Before(r.m.attempt.due) && !isFirstRemediation
}

// failed sets the time of the next try. The backoff is longer than for a failed request, since each try may run hooks
// and add a revision.
func (r *reconciliation) failed(recorded bool) {
	a := &r.m.attempt
	a.tries++
	wait := pace.Exponential(2*time.Second, 5*time.Minute, a.tries)
	if retry := r.retry(); retry != nil && recorded {
		wait = max(retry.GetRetryInterval(), toolkit.MinInterval)
	}
	a.due = time.Now().Add(wait)
}

// mayAct returns why a step must wait, or nil. Only a deploy waits for the parent and the dependencies.
func (r *reconciliation) mayAct(ctx context.Context, next step) error {
	switch why := r.forbids(r.release.RecordID(1)); {
	case why != "":
		return r.suspended(why)
	case next != deploy:
		return nil
	case r.inputs.unapplied != nil:
		return r.inputs.unapplied
	case r.parent.HasDropped(r.m.id): // Its values may have gone with it.
		r.rs.setWaiting(r.m, r.parent.ID)
		return toolkit.Fail(meta.DependencyNotReadyReason,
			fmt.Errorf("it has left %s, so its release stays as it is", toolkit.Name(r.parent.ID)))
	}
	return r.checkDependencies(ctx)
}

// forbids gives the suspension that covers the HelmRelease or one of its objects, or "".
func (r *reconciliation) forbids(id object.ID) string {
	return cmp.Or(r.parent.Forbids(r.m.id), r.parent.Forbids(id))
}

func (r *reconciliation) suspended(why string) error {
	r.wake(pollInterval)
	return toolkit.Fail(meta.SuspendedReason, errors.New("its change is not released: "+why))
}

func (r *reconciliation) checkDependencies(ctx context.Context) error {
	var ids []object.ID
	for _, d := range r.checks.dependencies {
		ids = append(ids, d.ID)
	}
	r.rs.setWaiting(r.m, ids...) // Before the check, so that no change is missed.
	for _, d := range r.checks.dependencies {
		why, undecided := r.whyNotReady(ctx, d)
		if why == "" {
			continue
		}
		if dependency.DependsOn(d.ID, r.m.id, r.rs.dependsOn) {
			r.rs.setWaiting(r.m) // Or each would wake the other for ever.
			return dependency.Failure(d.ID, dependency.Cyclic)
		} else if undecided {
			return pending{dependency.Failure(d.ID, why)}
		}
		r.view.blocker = d.ID
		return dependency.Failure(d.ID, why)
	}
	r.rs.setWaiting(r.m)
	return nil
}

// whyNotReady also waits for a dependency that may be about to change, so that one commit upgrades the two in order.
func (r *reconciliation) whyNotReady(ctx context.Context, d dependency.Dependency) (why string, undecided bool) {
	o, exists := r.rs.objects.Get(d.ID)
	m := r.rs.member(d.ID)
	if !exists || m == nil {
		return dependency.NotFound, false
	}
	if r.rs.settings.Selects(&o.Head) && !r.rs.isOnOtherReplica(o, r.view.Server) && m.isUndecided(o) {
		return dependency.NotReady, true
	}
	switch current := m.statusOf(o); {
	case d.HasExpression():
		return d.WhyNot(ctx, r.o.FieldsWith(r.hr.Status), o.FieldsWith(current)), false
	case !dependency.IsReady(&o.Head, current.ObservedGeneration, current.Conditions):
		return dependency.NotReady, false
	}
	return "", false
}

func (rs *Releases) dependsOn(id object.ID) []meta.DependencyReference {
	if o, exists := rs.objects.Get(id); exists {
		return o.Spec.DependsOn
	}
	return nil
}

// recoverUnfinished marks a revision as failed if its action was cut short. If a person's helm command may still be at
// work on it, it first waits for the release's timeout.
func (r *reconciliation) recoverUnfinished(ctx context.Context) error {
	last := r.m.records.Back(0)
	if !last.Unfinished() {
		return nil
	}
	_, stamped := r.stampOn(last)
	doing := apimeta.FindStatusCondition(r.hr.Status.Conditions, meta.ReconcilingCondition)
	ours := stamped && last.Status != common.StatusUninstalling || doing != nil && strings.HasPrefix(doing.Message, runningPrefix)
	if until := last.Written.Add(r.hr.Upgrade().Timeout); !ours && time.Now().Before(until) {
		r.wakeAt(until)
		return toolkit.Fail(pendingReleaseReason, fmt.Errorf("revision %d is %s, by another helm, which has until %s",
			last.Revision, last.Status, until.UTC().Format("15:04:05 UTC")))
	}
	if err := r.mayAct(ctx, rollBack); err != nil {
		return err
	}

	if err := r.release.Abandon(ctx, last); err != nil {
		return toolkit.Fail(pendingReleaseReason, fmt.Errorf("revision %d is stuck as %s: %w", last.Revision, last.Status, err))
	}
	r.event(false, pendingReleaseReason,
		fmt.Sprintf("Unlocked Helm release %s.v%d in %s state", r.release.Name, last.Revision, last.Status))
	if ours && last.Status == common.StatusPendingRollback {
		return r.noteRevision(ctx, helmv2.ReleaseActionRollback, nil)
	}
	return r.reread(ctx)
}
