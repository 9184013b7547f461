package fluxv2

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	watcher "github.com/fluxcd/source-watcher/api/v2/v1beta1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/helmrelease"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/kustomization"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/notification"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/source"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// HandBack gives the objects that a daemon has run back to Flux, or if the cluster has no Flux, to nobody.
type HandBack struct {
	flux installed
	name object.Owner
}

// PlanHandBack gives nil unless a daemon has run Flux's resources, and no other runs them now.
func PlanHandBack(ctx context.Context, client *kube.Client, daemon object.Owner) (*HandBack, error) {
	scope, isFleet, err := app.FindFleet(ctx, client, daemon)
	if !isFleet {
		return nil, err
	}
	settings, err := toolkit.ParseFlags(daemon.Namespace, scope)
	if err == nil {
		settings, err = settings.WithFlux(ctx, client)
	}
	if err != nil {
		return nil, err
	}
	h := &HandBack{flux: installed{client, settings}, name: daemon}
	_, holder, err := h.flux.lease(ctx, toolkit.KustomizeController)
	if err != nil || strings.HasPrefix(holder, holderPrefix) && holder != holderOf(daemon) {
		return nil, err
	}
	return h, nil
}

// Notes tell a person what the hand-back will do.
func (h HandBack) Notes(ctx context.Context) (notes []string, err error) {
	live, _, err := h.flux.deployment(ctx, toolkit.KustomizeController)
	notes = []string{"Flux's controllers are started again, and go on with the same objects."}
	if live == nil {
		notes = []string{
			"The cluster has no Flux, so the Kustomizations stay with nothing to run them, and lose their finalizer.",
		}
	}
	orphans, errOrphans := h.flux.unattended(ctx, func(deployment *kube.Live, _ int64) bool { return deployment == nil })
	if len(orphans) > 0 {
		notes = append(notes, "The cluster has no controller for these, so nothing will run them: "+strings.Join(orphans, ", "))
	}
	shared, errControls := ledger.Controls(h.flux.client, h.name).Read(ctx)
	// An uninstall that was cut short has left a suspension of its own.
	byPerson := func(s status.Suspension) bool { return s.Reason != status.Uninstalling }
	if slices.ContainsFunc(shared.At(time.Now()).Suspensions, byPerson) {
		notes = append(notes, "All apps are suspended in weir, and Flux will not obey that. To keep them suspended, first run: "+
			"flux suspend kustomization --all -n NAMESPACE")
	}
	returns, errReturns := h.returns(ctx)
	if len(returns) > 0 {
		notes = append(notes, "The ledger, controls and history of each Kustomization are deleted too.")
	}
	for _, r := range returns {
		for _, note := range r.Notes {
			notes = append(notes, toolkit.Name(r.ID())+": "+note)
		}
	}
	suspended, errSources := h.suspendedSources(ctx)
	if len(suspended) > 0 {
		notes = append(notes, "Flux will have no artifact of these sources until they are resumed: "+object.FirstFew(suspended))
	}
	held, errHeld := h.heldReleases(ctx)
	for _, r := range held {
		notes = append(notes, toolkit.Name(r.ID())+": "+r.Note())
	}
	return notes, cmp.Or(err, errOrphans, errControls, errReturns, errSources, errHeld)
}

// fetchedKinds are the kinds whose artifacts source-controller makes.
var fetchedKinds = []object.GroupKind{toolkit.GitRepository, toolkit.OCIRepository, toolkit.HelmRepository, toolkit.HelmChart}

// suspendedSources are those whose artifacts only weir has.
func (h HandBack) suspendedSources(ctx context.Context) (names []string, err error) {
	for _, kind := range fetchedKinds {
		resource, all, errList := h.flux.selected(ctx, kind)
		for _, live := range all {
			if source.IsStranded(resource, live) {
				names = append(names, toolkit.Name(resource.At(live.Namespace, live.Name).ID()))
			}
		}
		err = cmp.Or(err, errList)
	}
	return names, err
}

func (h HandBack) heldReleases(ctx context.Context) (held []helmrelease.HandBack, err error) {
	resource, all, err := h.flux.as(toolkit.HelmController).selected(ctx, toolkit.HelmRelease)
	for _, live := range all {
		if r, isHeld := helmrelease.FindReturn(resource, live); isHeld {
			held = append(held, r)
		}
	}
	return held, err
}

// keepHeldReleases goes on until none is held, since a finalizer is not removed from an object that has just changed.
func (h HandBack) keepHeldReleases(ctx context.Context, writer kube.Writer) error {
	return await(ctx, func() (bool, error) {
		held, err := h.heldReleases(ctx)
		for _, r := range held {
			if err := r.Write(ctx, writer); err != nil && !apierrors.IsNotFound(err) {
				return false, fmt.Errorf("cannot keep Flux from uninstalling the release of %s: %w", toolkit.Name(r.ID()), err)
			}
		}
		return len(held) == 0, err
	})
}

func (h HandBack) returns(ctx context.Context) (returns []kustomization.HandBack, err error) {
	resource, all, err := h.flux.selected(ctx, toolkit.Kustomization)
	for _, live := range all {
		r, err := kustomization.FindReturn(ctx, h.flux.client, h.name.Namespace, resource, live)
		if err != nil {
			return nil, err
		}
		returns = append(returns, r)
	}
	return returns, err
}

// Run hands the objects back. The daemon must have stopped. If it is cut short, it can be run again.
func (h HandBack) Run(ctx context.Context, tell func(status.Change)) error {
	writer := h.flux.writer()
	returns, err := h.returns(ctx)
	if err != nil {
		return err
	}
	for _, r := range returns {
		if err := r.Write(ctx, writer); err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("cannot write the inventory of %s: %w", toolkit.Name(r.ID()), err)
		}
	}
	if err := h.keepHeldReleases(ctx, writer); err != nil {
		return err
	}
	if err := ledger.DeleteApps(ctx, h.flux.client, h.name.Namespace); err != nil {
		return err
	}

	for _, controller := range toolkit.Controllers() {
		errFinalizers := h.dropFinalizers(ctx, writer, controller)
		errRelease := h.flux.release(ctx, controller, h.name, tell)
		if err := cmp.Or(errFinalizers, errRelease); err != nil {
			return err
		}
	}
	if err := markManaged(ctx, h.flux.client, false); err != nil {
		return err
	}
	return h.flux.pauseOperator(ctx, false, tell)
}

// dropFinalizers is for a controller that the cluster lacks, whose objects could otherwise never be deleted.
func (h HandBack) dropFinalizers(ctx context.Context, writer kube.Writer, controller string) error {
	live, _, err := h.flux.deployment(ctx, controller)
	if live != nil || err != nil {
		return err
	}
	for _, kind := range controlledKinds {
		if toolkit.ControllerOf(kind) != controller {
			continue
		}
		if err := h.flux.as(controller).dropFinalizer(ctx, writer, kind); err != nil {
			return err
		}
	}
	return nil
}

func (i installed) dropFinalizer(ctx context.Context, writer kube.Writer, kind object.GroupKind) error {
	finalizer := toolkit.Finalizer
	if kind == toolkit.ArtifactGenerator {
		finalizer = watcher.Finalizer
	}
	return await(ctx, func() (bool, error) {
		resource, all, err := i.selected(ctx, kind)
		all = slices.DeleteFunc(all, func(live *kube.Live) bool { return !slices.Contains(live.Finalizers, finalizer) })
		for _, live := range all {
			head := &toolkit.Head{ObjectMeta: live.ObjectMeta, Ref: resource.At(live.Namespace, live.Name)}
			err = cmp.Or(err, toolkit.RemoveFinalizer(ctx, writer, head, finalizer))
		}
		return len(all) == 0, err
	})
}

// lease reads that of a controller. Its holder is "" if it has none.
func (i installed) lease(ctx context.Context, controller string) (live *kube.Live, holder string, err error) {
	ref, err := i.leaseOf(ctx, controller)
	if err == nil {
		live, err = i.client.Get(ctx, ref)
	}
	if apierrors.IsNotFound(err) {
		return nil, "", nil
	} else if err != nil {
		return nil, "", err
	}
	return live, live.Fields().Text("spec", "holderIdentity"), nil
}

// release gives a controller its Lease back, and starts it.
func (i installed) release(ctx context.Context, controller string, daemon object.Owner, tell func(status.Change)) error {
	live, holder, err := i.lease(ctx, controller)
	if holder == holderOf(daemon) {
		if err := i.withdraw(ctx, controller, tell); err != nil {
			return err
		}
		live.ResourceVersion = ""
		err = i.writer().Delete(ctx, kube.Leases.At(live.Namespace, live.Name), live)
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	return i.scale(ctx, controller, true, tell)
}

// withdraw removes what leads others to weir in a controller's place.
func (i installed) withdraw(ctx context.Context, controller string, tell func(status.Change)) error {
	if controller == toolkit.NotificationController {
		return notification.WithdrawEndpoints(ctx, i.writer(), i.Namespace, tell)
	}
	return i.withdrawArtifacts(ctx, controller)
}

// withdrawArtifacts takes those that weir has served in a controller's place out of their sources' status.
func (i installed) withdrawArtifacts(ctx context.Context, controller string) error {
	kinds := map[string][]object.GroupKind{
		toolkit.SourceController: fetchedKinds,
		toolkit.SourceWatcher:    {toolkit.ExternalArtifact},
	}
	for _, kind := range kinds[controller] {
		resource, all, err := i.selected(ctx, kind)
		for _, live := range all {
			err = cmp.Or(err, source.Withdraw(ctx, kube.Writer{Client: i.client, Manager: controller}, resource, live))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
