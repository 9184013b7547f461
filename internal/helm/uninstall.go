package helm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/cluster/safety"
	"github.com/weir-gitops/weir/internal/helm/sdk"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/redact"
)

// errFinalized ends a reconcile whose HelmRelease has no status left to write.
var errFinalized = errors.New("it has been deleted")

func (r *reconciliation) finalize(ctx context.Context) error {
	if !slices.Contains(r.live.Finalizers, finalizer) {
		return errFinalized
	}
	// Once the watch has the deletion, it also has any HelmRelease that was made before it to take its place.
	if !r.controller.summaryOf(r.id).deleting {
		return pause{error: errors.New("it is being deleted")}
	}
	if err := r.uninstallRecorded(ctx, false); err != nil {
		return err
	}
	return cmp.Or(r.mark(ctx, withoutFinalizer(r.live), nil), errFinalized)
}

// rename uninstalls the old release, once there is good reason to think that the new one can be installed.
func (r *reconciliation) rename(ctx context.Context) error {
	if err := cmp.Or(r.pauseIfBehind(), r.checkOwner(ctx), r.controller.checkTiller(ctx, r.release.Name)); err != nil {
		return err
	}
	namespace, err := r.release.Find(ctx, kube.Namespaces.At("", r.release.Namespace))
	if namespace == nil && !apierrors.IsForbidden(err) {
		return cmp.Or(err, fmt.Errorf("targetNamespace %s does not exist", r.release.Namespace))
	}
	preview := sdk.Options{DryRun: true, Replacing: true, Timeout: r.memory.hr.Spec.Deploy.Timeout}
	if _, err := r.release.Deploy(ctx, r.inputs.chart, r.inputs.values, nil, preview); err != nil {
		return err
	}
	return r.uninstallRecorded(ctx, true)
}

// uninstallRecorded uninstalls the release that the HelmRelease stood for, if it is surely its own and no other wants it.
func (r *reconciliation) uninstallRecorded(ctx context.Context, renamed bool) error {
	release := r.open(ctx, r.memory.hr.recorded())
	r.worker.untrack()
	answer, err := r.memory.hr.answer()
	if err != nil || !r.host.Allows(object.ID{Namespace: release.Namespace}) {
		return err
	}
	unlock, err := r.controller.lock(ctx, release.Name)
	if err != nil {
		return err
	}
	defer unlock()
	f, err := decideUninstall(ctx, release, r.id, answer, r.controller.naming(release.Name, r.id))
	if f.heir.Name != "" {
		r.publish(News{Release: release.Name, Note: "handed the release over to " + f.heir.String()})
		r.controller.enqueueByRelease(release.Name)
	}
	if err != nil || f.last.Revision == 0 {
		return err
	}
	if err := r.hold(release.Name, f, renamed && !r.host.Prune && answer != Confirmed); err != nil {
		return err
	}
	if err := r.uninstall(ctx, release, answer); err != nil {
		return err
	}
	// No later reconcile will look after what earlier revisions dropped, so pods that are shutting down are not waited for.
	for _, id := range r.deleteUnused(ctx, release, r.droppedObjects(), safety.Draining) {
		r.publish(News{Release: release.Name, Note: id.String() + " is left in the cluster, and its release has gone"})
	}
	return r.storeDropped(ctx, nil)
}

// uninstall has a backoff of its own, since each try writes Helm's record, which triggers another reconcile.
func (r *reconciliation) uninstall(ctx context.Context, release *sdk.Release, answer Answer) error {
	last := &r.memory.removal
	if r.triggers&retry == 0 && time.Now().Before(last.due) {
		r.memory.due = last.due
		r.secrets = append(r.secrets, last.secrets...)
		return last.err
	}
	options := r.memory.hr.Spec.Uninstall()
	options.DisableHooks = answer == WithoutHooks
	release.Superseded = func(bool) bool { return r.answerChanged(answer) }
	r.doing("uninstalling")
	err := r.run(release, Uninstall, func() error { return release.Uninstall(ctx, options) })
	r.secrets = append(r.secrets, release.Secrets...)
	_, late := errors.AsType[sdk.LateError](err)
	if late {
		r.publish(News{
			Release: release.Name,
			Failure: fmt.Sprintf("release %s has gone, but not cleanly: %s", release.Name, r.explain(err)),
		})
	}
	if late || err == nil {
		*last = removal{}
		return nil
	}
	last.failures++
	last.due = time.Now().Add(backoff(last.failures))
	last.secrets = distinct(release.Secrets)
	last.err = &object.HintedError{
		Err: fmt.Errorf("cannot uninstall release %s: %w", release.Name, err), Hint: answer.HooksHint(r.id, release),
	}
	r.memory.due = last.due
	return last.err
}

// removal is a run of failures to uninstall.
type removal struct {
	failures int
	due      time.Time
	err      error
	// secrets are the values of the release's Secrets, which err may quote. The reconciles that report err again during
	// the backoff do not come across them.
	secrets redact.Secrets
}

// answerChanged reports whether the answer has changed, as it may while a hook of the uninstall runs.
func (r *reconciliation) answerChanged(was Answer) (is bool) {
	r.worker.locked(func() { is = r.worker.seen.answer != was })
	return is
}

// hold says why an uninstall must wait for a person, or gives nil.
func (r *reconciliation) hold(release sdk.Name, f uninstallDecision, unpruned bool) error {
	why := WhyHeld(f.risk, f.unchecked)
	if why == "" && unpruned {
		why = "pruning is off"
	}
	if why == "" {
		return nil
	}
	return HoldError(r.id, release, why)
}
