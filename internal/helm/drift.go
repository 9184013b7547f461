package helm

import (
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-gitops/weir/internal/helm/sdk"
	"github.com/weir-gitops/weir/internal/kube"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/reconcile"
	"github.com/weir-gitops/weir/internal/status"
)

// repair is the work on one object of a release.
type repair struct {
	*reconciliation
	*member
	manifest   sdk.Member
	serverSide bool
	// object is the live one, or nil.
	object *kube.Live
}

func (r *reconciliation) examine(ctx context.Context, m *member, manifest sdk.Member, serverSide bool) {
	const conflictRetries = 5
	fix := &repair{reconciliation: r, member: m, manifest: manifest, serverSide: serverSide}
	m.drift, m.trouble, m.repairAt = nil, "", time.Time{}
	err := fix.attempt(ctx)
	for try := 1; apierrors.IsConflict(err) && try < conflictRetries; try++ {
		err = fix.attempt(ctx)
	}
	if err == nil {
		m.failures = 0
	} else {
		m.failures++
		m.trouble, m.repairAt = "cannot be repaired: "+r.explain(err), time.Now().Add(pace.Backoff(m.failures))
	}
	m.fingerprint = absent
	if fix.object == nil {
		r.members.store.Forget(m.ID())
		return
	}
	m.health = r.host.Client.HealthOf(ctx, m.Resource, fix.object)
	if state := r.members.store.Observe(m.Ref, fix.object); !state.Gone {
		m.fingerprint = state.Fingerprint
	}
}

func (r *repair) attempt(ctx context.Context) (err error) {
	r.object, err = r.release.Find(ctx, r.Ref)
	if err != nil {
		return err
	}
	fields := object.Fields(sdk.Clone(r.manifest.Fields))
	directives, err := object.New(fields, object.Origin{})
	if err != nil {
		return err
	}
	object.Prepare(fields)
	r.release.Mark(fields)
	if r.Namespaced {
		fields.Set(r.Namespace, "metadata", "namespace")
	}
	r.health = (object.Health{})
	switch {
	case r.object == nil && (directives.Expires || directives.Ignore):
		return nil
	case r.object == nil:
		r.health = object.Health{Condition: object.Progressing, Reason: "it does not exist"}
		return r.restore(ctx, fields, status.Drift{Kind: "deleted"})
	case !r.release.Owns(r.object):
		r.trouble = "has been taken by another release or by a weir source, and is left to it"
		return nil
	}
	paused := directives.Ignore || directives.CreateOnly || object.ForbidsRepair(r.object.Labels, r.object.Annotations) ||
		r.host.Aliases.Pauses(r.object.Labels, r.object.Annotations)
	if err := r.adopt(ctx); err != nil || paused || r.object.DeletionTimestamp != nil {
		return err
	}
	r.leave(fields, directives.IgnoreFields)
	drift, err := r.compare(ctx, fields)
	if drift == nil {
		return err
	}
	return r.restore(ctx, fields, *drift)
}

// adopt gives weir's marks to an object that Helm wrote without it, and ends the offer of one that is back in the chart.
func (r *repair) adopt(ctx context.Context) error {
	marks := object.Fields{}
	r.release.Mark(marks)
	offered := !r.withheld && reconcile.WithdrawOffer(r.object, marks)
	if !offered && sdk.Covers(r.object.Fields(), marks) {
		return nil
	}
	written, err := r.writer().Merge(ctx, r.Ref, marks, r.object.ResourceVersion)
	if err == nil {
		r.object = written.Live
	}
	return err
}

// leave puts in the live values of the fields that are others' to set. The write's precondition keeps them current.
func (r *repair) leave(fields object.Fields, ignored []object.Path) {
	autoscaled := slices.ContainsFunc(r.object.ManagedFields, func(entry kube.Entry) bool {
		return entry.Subresource == "scale" && !r.host.ManualManagers.Include(entry.Manager)
	})
	if autoscaled {
		ignored = append(slices.Clip(ignored), object.Path{"spec", "replicas"})
	}
	live := r.object.Fields()
	for _, path := range ignored {
		reconcile.PreserveField(fields, path, live)
	}
}

// compare gives nil if restoring the object would change nothing.
func (r *repair) compare(ctx context.Context, fields object.Fields) (*status.Drift, error) {
	if sdk.Covers(r.object.Fields(), fields) {
		return nil, nil
	}
	trial, err := r.apply(ctx, fields, true)
	if kube.Invalid(err) && !r.serverSide {
		return r.patch(ctx, fields)
	} else if err != nil || reconcile.SameContent(r.object, trial.Live) {
		return nil, err
	}
	return new(reconcile.Undone(r.object, trial.Live, sdk.Manager)), nil
}

func (r *repair) apply(ctx context.Context, fields object.Fields, dryRun bool) (kube.Written, error) {
	return r.release.Apply(ctx, sdk.Member{Ref: r.Ref, Fields: fields}, r.object, dryRun)
}

// patch is for an object that only the client's side can apply. Whether it had drifted shows only afterwards.
func (r *repair) patch(ctx context.Context, fields object.Fields) (*status.Drift, error) {
	if r.host.Drift == reconcile.Report || time.Now().Before(r.fight.Until) {
		return nil, nil
	}
	before := r.object
	err := r.release.Patch(ctx, sdk.Member{Ref: r.Ref, Fields: fields})
	if err == nil {
		r.object, err = r.release.Find(ctx, r.Ref)
	}
	if err == nil && (before == nil || !reconcile.SameContent(before, r.object)) {
		r.repaired(status.Drift{Kind: "changed"})
	}
	return nil, err
}

func (r *repair) restore(ctx context.Context, fields object.Fields, drift status.Drift) error {
	drift.ID = r.ID().String()
	r.drift = &drift
	if r.host.Drift == reconcile.Report {
		return nil
	}
	if time.Now().Before(r.fight.Until) {
		r.trouble, r.repairAt = "is in a fight, so repairs have slowed down: "+drift.String(), r.fight.Until
		return nil
	}
	written, err := r.apply(ctx, fields, false)
	if kube.Invalid(err) && !r.serverSide {
		_, err = r.patch(ctx, fields)
	} else if err == nil {
		r.object = written.Live
		r.repaired(drift)
	}
	return err
}

func (r *repair) repaired(drift status.Drift) {
	r.drift = nil
	r.fight = r.fight.Repaired(!r.host.ManualManagers.IncludeAll(drift.Managers))
	change := status.Change{
		ID: r.ID().String(), Action: status.Configured, Repair: true, Detail: reconcile.Repaired(drift),
		Subject: status.Subject{ID: r.ID(), Version: r.Version, UID: string(r.object.UID)},
	}
	if drift.Kind == "deleted" {
		change.Action = status.Created
	}
	r.publish(News{Repair: &change})
}
