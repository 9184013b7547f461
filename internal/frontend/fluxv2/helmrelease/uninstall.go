package helmrelease

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/helm"
	"github.com/weir-gitops/weir/internal/helm/sdk"
	"github.com/weir-gitops/weir/internal/object"
)

// uninstall runs Helm's action. A failure that comes after the release has gone gets an Event, and is not returned.
func (r *reconciliation) uninstall(ctx context.Context, release *sdk.Release, given helm.Answer) error {
	options := r.hr.Uninstall()
	options.DisableHooks = options.DisableHooks || given == helm.WithoutHooks
	release.Superseded = func(bool) bool {
		o, exists := r.rs.objects.Get(r.m.id)
		return exists && o.Annotations[object.UninstallAnnotation] != r.o.Annotations[object.UninstallAnnotation]
	}
	r.m.untrack()
	err := r.act(ctx, release, helm.Uninstall, options.Timeout, func() error { return release.Uninstall(ctx, options) })
	if _, late := errors.AsType[sdk.LateError](err); late {
		r.event(true, helmv2.UninstallFailedReason,
			fmt.Sprintf("release %s has gone, but not cleanly: %s", release.Name, r.explain(err)))
		return nil
	}
	return err
}

// finalise uninstalls the release of a HelmRelease that is being deleted. The finalizer stays for as long as that is held.
func (r *reconciliation) finalise(ctx context.Context) error {
	if !slices.Contains(r.o.Finalizers, toolkit.Finalizer) {
		r.m.release()
		return errSuperseded
	}
	uninstalling, err := r.rs.env.CRDIsBeingDeleted(ctx, &r.o.Head)
	if err != nil {
		return err
	}
	if !r.o.Spec.Suspend && !uninstalling {
		if err := r.uninstallOnDeletion(ctx); err != nil {
			return err
		}
		if err := r.deleteHelmChart(ctx); err != nil {
			return err
		}
	}
	return cmp.Or(toolkit.RemoveFinalizer(ctx, r.writer(), &r.o.Head, toolkit.Finalizer), errSuperseded)
}

// uninstallOnDeletion uninstalls the release of a deleted HelmRelease. As in Flux, the release stays if the account or
// the kubeconfig has gone.
func (r *reconciliation) uninstallOnDeletion(ctx context.Context) error {
	given, err := helm.AnswerIn(r.o.Annotations)
	if err != nil || given == helm.Declined {
		return err
	}
	t, recorded := recordedTarget(r.hr.Status)
	err = r.open(ctx)
	switch {
	case err != nil && !recorded:
		return nil // It has never had a release.
	case apierrors.IsNotFound(err), err == nil && toolkit.HasGone(ctx, r.m.cluster.helm.Client, r.account):
		r.event(true, helmv2.UninstallFailedReason, "the release is left as it is, since its account or its kubeconfig has gone")
		return nil
	case isPending(err):
		return err
	case err != nil:
		return toolkit.Fail(helmv2.UninstallFailedReason,
			fmt.Errorf("%s. %s", err.Error(), helm.Declined.Hint(r.m.id, "To leave its release")))
	case recorded:
		return r.uninstallIfSafe(ctx, r.openRelease(t), t)
	}

	// A restart may have kept its first install out of the status.
	records, err := r.release.Records(ctx)
	if _, stamped := r.stampOn(records.Back(0)); !stamped {
		return nil // With no sign of a release, a cluster that cannot be read is no reason to keep the finalizer.
	}
	return cmp.Or(err, r.uninstallIfSafe(ctx, r.release, targetOf(r.o)))
}

// uninstallIfSafe uninstalls a release unless another HelmRelease names it. If that would delete data, it waits for a
// person to confirm.
func (r *reconciliation) uninstallIfSafe(ctx context.Context, release *sdk.Release, t target) error {
	given, _ := helm.AnswerIn(r.o.Annotations) // It has been checked.
	records, err := release.Records(ctx)
	if !records.Installed() || given == helm.Declined {
		return err
	}
	if why := r.forbids(release.RecordID(1)); why != "" {
		return r.suspended(why)
	}
	members, err := release.MembersOf(ctx, records.Back(0))
	if err != nil && len(members) == 0 {
		return toolkit.Fail(helmv2.UninstallFailedReason, err)
	}
	// The status names the old release, and whoever may write that could name any.
	if t != targetOf(r.o) && !r.hasMade(records.Back(0), members) {
		r.event(true, helmv2.UninstallFailedReason, fmt.Sprintf("release %s stays, since it is not this HelmRelease's", t.Name))
		return nil
	}
	if err := r.awaitNeighbours(ctx); err != nil {
		return pending{err}
	}
	if heir := cmp.Or(r.holderOf(records, t), r.awaitHeir(ctx, t)); heir != nil {
		r.event(false, meta.SucceededReason, fmt.Sprintf("release %s is left to %s", t.Name, toolkit.Name(heir.ID())))
		return nil
	}
	if err := r.checkData(ctx, release, records.Back(0), given); err != nil {
		return err
	}

	// A hook that cleans up after the release could destroy what another is to take over.
	if slices.ContainsFunc(members, func(m sdk.Member) bool { return release.Wanted(m.ID()) || r.isWanted(m.ID()) }) {
		given = helm.WithoutHooks
	}
	if err := r.uninstall(ctx, release, given); err != nil {
		return toolkit.Fail(helmv2.UninstallFailedReason, &object.HintedError{
			Err: fmt.Errorf("cannot uninstall release %s: %w", t.Name, err), Hint: given.HooksHint(r.m.id, release),
		})
	}
	r.event(false, helmv2.UninstallSucceededReason, succeeded("uninstall", latestOf(r.hr.Status.History)))
	return r.sweepAfterUninstall(ctx, release)
}

func (r *reconciliation) checkData(ctx context.Context, release *sdk.Release, last sdk.Record, given helm.Answer) error {
	if given == helm.Confirmed {
		return nil
	}
	asked := *release
	asked.Wanted = func(id object.ID) bool { return release.Wanted(id) || r.isWanted(id) }
	asked.Going = r.rs.going(nil)
	if why := helm.WhyHeld(asked.UninstallRisk(ctx, last)); why != "" {
		return toolkit.Fail(heldReason, helm.HoldError(r.m.id, release.Name, why))
	}
	return nil
}

// going returns a function that reports whether an object belongs to a HelmRelease that is being deleted, or to one of
// some more.
func (rs *Releases) going(more []object.ID) func(*kube.Live) bool {
	return func(live *kube.Live) bool {
		o, exists := rs.objects.Get(releaseIn(live.Labels))
		return exists && (o.Deleted() || slices.Contains(more, o.ID())) && !sdk.Stays(live)
	}
}

// annotate changes the HelmRelease's annotations. A nil one is removed.
func (r *reconciliation) annotate(ctx context.Context, changes map[string]*string) error {
	if err := helm.Writer(r.rs.env.Client).Annotate(ctx, r.o.Ref, r.o.UID, changes); err != nil {
		return fmt.Errorf("cannot annotate it: %w", err)
	}
	annotated := *r.o
	annotated.Annotations = maps.Clone(r.o.Annotations)
	if annotated.Annotations == nil {
		annotated.Annotations = map[string]string{}
	}
	for key, value := range changes {
		delete(annotated.Annotations, key)
		if value != nil {
			annotated.Annotations[key] = *value
		}
	}
	r.o = &annotated
	return nil
}
