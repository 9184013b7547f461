package helm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-gitops/weir/internal/artifact/chart"
	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/helm/sdk"
	"github.com/weir-gitops/weir/internal/helm/spec"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/redact"
	"github.com/weir-gitops/weir/internal/show"
)

// reconciliation is one reconcile of a HelmRelease. It belongs to the goroutine that runs the worker.
type reconciliation struct {
	worker *worker
	// These four are the worker's.
	controller *Controller
	host       *Host
	id         object.ID
	memory     *memory

	triggers triggers
	began    time.Time
	fresh    chart.Since
	wasFull  bool

	live *kube.Live
	// stored is the status as the reconcile found it.
	stored, status releaseStatus
	release        *sdk.Release
	records        sdk.Records
	inputs         inputs
	// secrets are the values to mask: those that the worker knows, and those that this reconcile comes across.
	secrets redact.Secrets
	// edited is set if the live spec is not the one from git, which is released in its place.
	edited bool
	// owns is set once the release is known not to be another HelmRelease's.
	owns bool
	// adopting is set if the release is Flux's, and is to be taken over. That takes an upgrade, to remove Flux's marks.
	adopting bool
}

// pause is a reason to do nothing yet that is no fault of the release, and is not written to its status.
type pause struct {
	error
	// publish is set if nothing else would report it.
	publish bool
	// doomed is set if it waits for something that has failed.
	doomed bool
	// noRequeue is set if its end triggers a reconcile, so that there is no need to poll.
	noRequeue bool
}

func (p pause) Unwrap() error { return p.error }

func (r *reconciliation) ref() kube.Ref {
	return kube.HelmReleases.At(r.id.Namespace, r.id.Name)
}

func (r *reconciliation) runOnce(ctx context.Context) {
	var err error
	defer func() {
		if ctx.Err() == nil {
			r.conclude(err)
		}
	}()
	defer RecoverLibrary(&err)
	r.wasFull = r.needsFullRead(ctx)
	switch {
	case r.wasFull:
		r.memory.due, r.memory.healthDue = time.Time{}, time.Time{}
		r.worker.locked(func() { r.worker.awaitsPass = false })
		err = r.reconcile(ctx)
	case r.triggers&checkObjects != 0 && r.forbidden() == nil:
		r.status = r.memory.hr.Status
		r.noteHealth(ctx)
		err = r.flush(ctx)
	case r.triggers&checkObjects != 0:
		r.memory.healthDue = time.Time{}
	}
}

// needsFullRead reports whether the triggers, or the changes that they reveal, need the HelmRelease and its records to
// be read.
func (r *reconciliation) needsFullRead(ctx context.Context) bool {
	switch {
	case r.memory.hr == nil, r.triggers&checkAll != 0, r.triggers&checkObjects != 0 && r.worker.edited():
		return true
	case r.triggers&retry != 0 && (!r.memory.due.IsZero() || r.memory.hr.Spec.Reads(spec.FromURL)):
		return true
	case r.triggers&checkChart == 0, r.memory.noSpec:
		return false
	case r.memory.chartDigest == "":
		return r.triggers&pollGit == 0 // a failure has its own backoff
	}
	var now chart.Chart
	var err error
	r.controller.withoutSlot(func() { now, err = r.controller.charts.Get(ctx, r.memory.chartRef, r.fresh) })
	readsFiles := now.Revision != r.memory.chartRevision && r.memory.hr.Spec.Reads(spec.FromChartFile)
	return err != nil || now.Digest != r.memory.chartDigest || readsFiles
}

// forbidden returns a pause while nothing may be done to the release.
func (r *reconciliation) forbidden() error {
	if err := r.controller.operators.checkNamespace(r.id.Namespace); err != nil {
		return pause{error: err}
	}
	var seen summary
	r.worker.locked(func() { seen = r.worker.seen })
	if seen.ignored && !seen.deleting {
		return pause{error: errors.New("it has the annotation " + object.IgnoreAnnotation), noRequeue: true}
	}
	why := cmp.Or(r.host.Guard.Forbids(r.id),
		r.host.Guard.Forbids(object.ID{GroupKind: object.Secret, Namespace: seen.release.Namespace}))
	if why != "" {
		return pause{error: errors.New(why)}
	}
	return nil
}

func (r *reconciliation) reconcile(ctx context.Context) (err error) {
	if err := r.forbidden(); err != nil {
		return err
	}
	live, err := r.host.Client.Get(ctx, r.ref())
	if apierrors.IsNotFound(err) || err == nil && (string(live.UID) != r.worker.uid || !r.controller.runs(live)) {
		return nil // the watch will end the worker
	} else if err != nil {
		return fmt.Errorf("cannot be read: %w", err)
	}
	r.memory.hr, err = parseLive(live)
	defer func() { r.memory.hr.Spec.Values = nil }()
	r.secrets = append(r.secrets, r.specSecrets(live)...)
	r.live, r.stored, r.status = live, r.memory.hr.Status, r.memory.hr.Status
	r.release = r.open(ctx, r.memory.hr.Spec.Name)
	if live.DeletionTimestamp != nil {
		err = r.finalizeFromGit(ctx)
	} else if err == nil {
		err = r.convergeFromGit(ctx)
	}
	return r.report(ctx, err)
}

// specSecrets are the HelmRelease's own values that were encrypted in git, or filled from secret variables.
func (r *reconciliation) specSecrets(live *kube.Live) redact.Secrets {
	secrets := show.ValuesAt(live.Fields(), r.host.SecretPaths(r.id))
	if item := r.host.Wanted(r.id).Item; item != nil && len(item.SecretPaths) > 0 {
		secrets = append(secrets, show.ValuesAt(item.Fields(""), item.SecretPaths)...)
	}
	return secrets
}

// open returns a release whose callbacks lead to this reconcile. It makes no request.
func (r *reconciliation) open(ctx context.Context, name sdk.Name) *sdk.Release {
	release := r.controller.cluster.Release(name)
	release.Labels = map[string]string{sourceMark: r.host.Owner.Label()}
	release.Annotations = map[string]string{antecedentAnnotation: r.id.String()}
	release.WithoutSlot, release.Since, release.Superseded = r.controller.withoutSlot, r.began, r.deleting
	release.Wanted = func(id object.ID) bool {
		return r.host.Wanted(id).Item != nil || name != r.release.Name && r.release.CanTake(ctx, id)
	}
	release.Awaited = func(id object.ID, live *kube.Live) bool {
		hold, err := r.holdOf(ctx, id, live)
		return hold.Reason != "" || err != nil
	}
	release.Going = fromRelease(func(id object.ID) bool { return r.controller.summaryOf(id).deleting })
	release.Waiting = func(what string) {
		r.waiting(ctx, strings.TrimSpace(slices.Concat(r.secrets, release.Secrets).Redact(what)))
	}
	return release
}

// deleting is the sdk.Release.Superseded of all actions but an install or upgrade.
func (r *reconciliation) deleting(bool) (deleting bool) {
	r.worker.locked(func() { deleting = r.worker.seen.deleting })
	return deleting
}
