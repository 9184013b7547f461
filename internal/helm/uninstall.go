package helm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-gitops/weir/internal/helm/sdk"
	"github.com/weir-gitops/weir/internal/kube"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/safety"
)

// errFinalized ends a turn whose HelmRelease has no status left to write.
var errFinalized = errors.New("it has been deleted")

func (t *turn) finalize(ctx context.Context) error {
	if !slices.Contains(t.live.Finalizers, finalizer) {
		return errFinalized
	}
	// Once the watch has the deletion, it also has any HelmRelease that was made before it to take its place.
	if !t.summaryOf(t.id).deleting {
		return pause{error: errors.New("it is being deleted")}
	}
	if err := t.retire(ctx, false); err != nil {
		return err
	}
	return cmp.Or(t.mark(ctx, withoutFinalizer(t.live), nil), errFinalized)
}

// rename uninstalls the old release, once there is good reason to think that the new one can be installed.
func (t *turn) rename(ctx context.Context) error {
	if err := cmp.Or(t.behind(), t.checkOwner(ctx), t.checkTiller(ctx, t.release.Name)); err != nil {
		return err
	}
	if namespace, err := t.release.Find(ctx, kube.Namespaces.At("", t.release.Namespace)); namespace == nil && !apierrors.IsForbidden(err) {
		return cmp.Or(err, fmt.Errorf("targetNamespace %s does not exist", t.release.Namespace))
	}
	if _, err := t.release.Deploy(ctx, t.inputs.chart, t.inputs.values, nil, sdk.Options{DryRun: true, Replacing: true}); err != nil {
		return err
	}
	return t.retire(ctx, true)
}

// retire uninstalls the release that the HelmRelease stood for, if it is surely its own and no other wants it.
func (t *turn) retire(ctx context.Context, renamed bool) error {
	release := t.open(ctx, t.hr.recorded())
	t.dismiss()
	answer, err := t.hr.answer()
	if err != nil || !t.host.Allows(object.ID{Namespace: release.Namespace}) {
		return err
	}
	unlock, err := t.lock(ctx, release.Name, t.idle)
	if err != nil {
		return err
	}
	defer unlock()
	f, err := fateOf(ctx, release, t.id, answer, t.naming(release.Name, t.id))
	if f.heir.Name != "" {
		t.tell(News{Release: release.Name, Note: "handed the release over to " + f.heir.String()})
		t.callNaming(release.Name)
	}
	if err != nil || f.last.Revision == 0 {
		return err
	}
	if err := t.hold(release.Name, f, renamed && !t.host.Prune && answer != confirmed); err != nil {
		return err
	}
	if err := t.uninstall(ctx, release, answer); err != nil {
		return err
	}
	// No later turn will look after what earlier revisions dropped, so pods that are shutting down are not waited for.
	for _, id := range t.deleteUnused(ctx, release, t.droppedObjects(), safety.Draining) {
		t.tell(News{Release: release.Name, Note: id.String() + " is left in the cluster, and its release has gone"})
	}
	return t.storeDropped(ctx, nil)
}

// uninstall has a backoff of its own, since each try writes the record, which calls for another turn.
func (t *turn) uninstall(ctx context.Context, release *sdk.Release, answer answer) error {
	if t.calls&retry == 0 && time.Now().Before(t.removal.due) {
		t.due = t.removal.due
		return t.removal.err
	}
	options := t.hr.Spec.options()
	options.DisableHooks, release.Overtaken = answer == withoutHooks, func(bool) bool { return t.answered(answer) }
	t.doing("uninstalling")
	err := t.run(release, Uninstall, func() error { return release.Uninstall(ctx, options) })
	t.secrets = append(t.secrets, release.Secrets...)
	_, late := errors.AsType[sdk.LateError](err)
	if late {
		t.tell(News{Release: release.Name, Failure: fmt.Sprintf("release %s has gone, but not cleanly: %s", release.Name, t.explain(err))})
	}
	if late || err == nil {
		t.removal = removal{}
		return nil
	}
	t.removal.failures++
	t.removal.due, t.removal.err = time.Now().Add(backoff(t.removal.failures)), &object.HintedError{
		Err: fmt.Errorf("cannot uninstall release %s: %w", release.Name, err), Hint: t.hooksHint(release.Name, answer),
	}
	t.due = t.removal.due
	return t.removal.err
}

// hooksHint does not offer an answer that would take back a confirmation, and so bring the hold back.
func (t *turn) hooksHint(release sdk.Name, given answer) string {
	if given == confirmed {
		return fmt.Sprintf("To skip its hooks: helm -n %s uninstall --no-hooks %s. %s", release.Namespace, release.Name, t.answerHint(declined, "To leave it as it is"))
	}
	return t.answerHint(withoutHooks, "To skip its hooks") + ". To leave it as it is, give false."
}

// removal is a run of failures to uninstall.
type removal struct {
	failures int
	due      time.Time
	err      error
}

// answered reports whether a person has said something new while a hook of the uninstall runs.
func (t *turn) answered(was answer) (is bool) {
	t.with(func() { is = t.seen.answer != was })
	return is
}

// hold says why an uninstall must wait for a person, or gives nil.
func (t *turn) hold(release sdk.Name, f fate, unpruned bool) error {
	var why string
	switch {
	case f.unchecked != nil:
		why = "what it would delete cannot be checked: " + f.unchecked.Error()
	case f.risk.Verdict != safety.Safe:
		why = "that would delete " + f.risk.Why
	case unpruned:
		why = "pruning is off"
	default:
		return nil
	}
	return &object.HintedError{
		Err:  fmt.Errorf("release %s is not uninstalled, since %s", release, why),
		Hint: t.answerHint(confirmed, "To uninstall it") + ". To keep it, give false.",
	}
}

func (t *turn) answerHint(answer answer, purpose string) string {
	return fmt.Sprintf("%s: kubectl -n %s annotate --overwrite helmreleases.helm.fluxcd.io %s %s=%s", purpose, t.id.Namespace, t.id.Name, object.UninstallAnnotation, answer)
}
