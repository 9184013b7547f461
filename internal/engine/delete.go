package engine

import (
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/cluster/safety"
	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/show"
	"github.com/weir-gitops/weir/internal/status"
)

// deletion is the work on one orphan.
type deletion struct {
	run *run
	orphan
	// named is set if a person has named the object, and so allowed what its deletion puts at risk.
	named bool
	// checker and finalizers are shared with the other deletions of its stage.
	checker    *safety.Checker
	finalizers *finalizers

	ref kube.Ref
	// live is the object as it was last read.
	live *kube.Live
	// draining is set if the last try found only pods that are shutting down in its way.
	draining bool
	took     time.Duration
}

// try makes the deletion, or finds its hold. One that has to wait its turn is left for the caller to finish.
func (d *deletion) try(ctx context.Context) {
	if why := d.run.pass.Guard.Forbids(d.id); why != "" {
		d.run.set(d.id, outcome{action: status.Skipped, detail: why, behind: true})
		return
	}
	began := time.Now()
	d.draining = false
	o, err := retryConflicts(ctx, d.attempt)
	d.took = time.Since(began)
	if err != nil && ctx.Err() != nil {
		return
	} else if err != nil {
		o = d.failed(err)
	}
	d.run.set(d.id, o)
	if !d.waits() {
		d.record(o)
	}
}

func (d *deletion) failed(err error) outcome {
	secrets := d.run.pass.Secrets
	if d.live != nil {
		secrets = slices.Concat(secrets, show.SecretValues(d.live.Fields(), d.entry.SecretPaths()))
	}
	o := failure(d.id, err, secrets)
	o.detail = "cannot be deleted: " + o.detail
	return o.retried()
}

// waits reports whether all that is in the deletion's way may be gone in a moment.
func (d *deletion) waits() bool {
	hold := d.run.outcomeOf(d.id).hold
	return hold == ledger.Queued || hold == ledger.ContentsHeld || hold == ledger.Needed && d.draining
}

// record stores the deletion's outcome, and tells of it.
func (d *deletion) record(o outcome) {
	d.run.storeHold(d.id, o)
	subject := status.Subject{ID: d.id, Version: d.entry.Version, UID: d.entry.UID}
	d.run.conclude(d.id, o, inputsOf("", d.state), d.took, subject)
}

func (d *deletion) attempt(ctx context.Context) (outcome, error) {
	live, err := d.read(ctx)
	if err != nil {
		return outcome{}, err
	}
	if live == nil {
		return d.forget(outcome{action: leftAlone}), nil
	}
	d.live = live
	if why := d.notOurs(live); why != "" {
		return d.forget(outcome{action: status.Abandoned, detail: why}), nil
	}
	d.run.store.Observe(d.ref, live)
	switch abandon := d.whyAbandoned(live); {
	case live.DeletionTimestamp != nil:
		return stillTerminating(kube.Terminating(live)), nil
	case d.gone(): // the verdict was for an object that is gone
		return outcome{action: untried}, nil
	case abandon != "":
		return d.forget(outcome{action: status.Abandoned, detail: abandon}), nil
	case d.run.config.Aliases.Pauses(live.Labels, live.Annotations):
		return held(ledger.Ignored, "it is "+pausedLive), nil
	}
	if verdict, queued, err := d.awaitsFinalizer(ctx, live); queued || err != nil {
		return verdict, err
	}
	if verdict, unsafe := d.unsafe(ctx, live); unsafe && (!d.named || verdict.hold == ledger.InUse) {
		return verdict, nil
	}
	return d.remove(ctx, live)
}

// whyAbandoned says why an object is to be dropped from the ledger and left in the cluster, or gives "".
func (d *deletion) whyAbandoned(live *kube.Live) string {
	config := &d.run.config
	switch {
	case d.entry.Keep, config.Aliases.ForbidsPruning(live.Labels, live.Annotations):
		return "it is marked not to be pruned"
	case config.Abandon:
		return "it left git, and pruning is off"
	}
	return config.Migration.whyNotPruned(d.ref, live)
}

// read returns nil if the object, or its kind, is surely gone.
func (d *deletion) read(ctx context.Context) (*kube.Live, error) {
	resource, err := d.run.reconciler.resource(ctx, d.id)
	if err == nil && resource.Namespaced != (d.id.Namespace != "") {
		return nil, nil // the kind was defined anew, with another scope
	}
	var live *kube.Live
	if err == nil {
		d.ref = resource.At(d.id.Namespace, d.id.Name)
		live, err = d.run.client.Get(ctx, d.ref)
	}
	if kube.PathNotServed(err) {
		// Only the version may be gone, which discovery will tell.
		d.run.client.ForgetGroup(d.id.Group)
		_, lookupErr := d.run.reconciler.resource(ctx, d.id)
		if lookupErr == nil {
			return nil, fmt.Errorf("the server no longer serves %s: %w", d.id.APIVersion(resource.Version), err)
		}
		err = lookupErr
	}
	if apierrors.IsNotFound(err) || kindIsGone(err) {
		return nil, nil
	}
	return live, err
}

// notOurs says why the live object is not the one that the ledger lists.
func (d *deletion) notOurs(live *kube.Live) string {
	if other := d.run.reconciler.otherOwner(d.id, live, d.entry.UID); other != "" {
		return "it belongs to " + other
	}
	switch {
	case string(live.UID) != d.entry.UID && (!d.entry.Pending || live.Applied(d.run.writer.Manager) == nil):
		return "it is not the object that weir created"
	case d.run.config.missingLabel(live) != "" && !d.entry.Inherited:
		return "it no longer has the label " + d.run.config.missingLabel(live)
	}
	return ""
}

func (d *deletion) forget(o outcome) outcome {
	d.run.forget(d.id)
	return o
}

func (x *run) forget(id object.ID) {
	if !x.pass.DryRun {
		x.ledger.Remove(id)
		x.reconciler.judgements.forget(id)
		x.store.MarkDirty(id)
	}
}

func (d *deletion) remove(ctx context.Context, live *kube.Live) (outcome, error) {
	if d.named && d.id.IsRelease() && !d.run.pass.DryRun {
		var err error
		live, err = d.run.config.Releases.Confirm(ctx, live)
		if err != nil {
			return outcome{}, err
		}
	}
	if err := d.run.writer.Delete(ctx, d.ref, live); err != nil && !apierrors.IsNotFound(err) {
		return outcome{}, err
	}
	o := outcome{action: status.Deleted}
	if d.run.pass.DryRun {
		before := show.Side{Label: "live/" + d.run.name(d.id), Fields: Content(live)}
		o.diff = show.Diff(before, show.Side{}, show.Hidden{Paths: d.entry.SecretPaths(), Values: d.run.pass.Secrets})
		return o, nil
	}
	d.unscale(live)
	if len(live.Finalizers) == 0 && tierOf(d.id.GroupKind) != definitions && d.id.GroupKind != object.Pod {
		return d.forget(o), nil
	}
	// It stays in the ledger until it is gone, so that status can say what holds it.
	after, err := d.run.client.Get(ctx, d.ref)
	if apierrors.IsNotFound(err) || err == nil && after.UID != live.UID {
		return d.forget(o), nil
	}
	d.run.edit(d.id, func(e *ledger.Entry) { e.Hold, e.UID = ledger.Hold{}, string(live.UID) })
	if err == nil {
		d.run.store.Observe(d.ref, after)
		o.detail = kube.Terminating(after)
	}
	return o, nil
}

// unscale has the target of a deleted autoscaler applied again, so that it gets the replicas that git gives it.
func (d *deletion) unscale(live *kube.Live) {
	if d.id.GroupKind != object.Autoscaler {
		return
	}
	target := object.ScaleTarget(live.Fields()).In(d.id.Namespace)
	if _, listed := d.run.ledger.Get(target); listed && d.run.desired.Get(target) != nil {
		d.run.edit(target, func(e *ledger.Entry) { e.Digest = "" })
		d.run.reconciler.wake(false)
	}
}
