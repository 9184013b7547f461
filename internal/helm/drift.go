package helm

import (
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/helm/sdk"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/status"
)

// repair is the work on one object of a release.
type repair struct {
	parent     *reconciliation
	member     *member
	manifest   sdk.Member
	serverSide bool
	// object is the live one, or nil.
	object *kube.Live
}

func (r *reconciliation) examine(ctx context.Context, m *member, manifest sdk.Member, serverSide bool) {
	const conflictRetries = 5
	fix := &repair{parent: r, member: m, manifest: manifest, serverSide: serverSide}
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
		r.controller.members.store.Forget(m.ID())
		return
	}
	m.health = r.host.Client.HealthOf(ctx, m.Resource, fix.object)
	if state := r.controller.members.store.Observe(m.Ref, fix.object); !state.Gone {
		m.fingerprint = state.Fingerprint
	}
}

func (r *repair) attempt(ctx context.Context) (err error) {
	r.object, err = r.parent.release.Find(ctx, r.member.Ref)
	if err != nil {
		return err
	}
	fields := object.Fields(sdk.Clone(r.manifest.Fields))
	directives, err := object.New(fields, object.Origin{})
	if err != nil {
		return err
	}
	object.Prepare(fields)
	r.parent.release.Mark(fields)
	if r.member.Namespaced {
		fields.Set(r.member.Namespace, "metadata", "namespace")
	}
	r.member.health = (object.Health{})
	switch {
	case r.object == nil && (directives.Expires || directives.Ignore):
		return nil
	case r.object == nil:
		r.member.health = object.Health{Condition: object.Progressing, Reason: "it does not exist"}
		return r.restore(ctx, fields, status.Drift{Kind: "deleted"})
	case !r.parent.release.Owns(r.object):
		r.member.trouble = "has been taken by another release or by a weir source, and is left to it"
		return nil
	}
	paused := directives.Ignore || directives.CreateOnly || object.ForbidsRepair(r.object.Labels, r.object.Annotations) ||
		r.parent.host.Aliases.Pauses(r.object.Labels, r.object.Annotations)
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
	r.parent.release.Mark(marks)
	offered := !r.parent.memory.withheld && engine.WithdrawOffer(r.object, marks)
	if !offered && sdk.Covers(r.object.Fields(), marks) {
		return nil
	}
	written, err := r.parent.controller.writer().Merge(ctx, r.member.Ref, marks, r.object.ResourceVersion)
	if err == nil {
		r.object = written.Live
	}
	return err
}

// leave puts in the live values of the fields that are others' to set. The write's precondition keeps them current.
func (r *repair) leave(fields object.Fields, ignored []object.Path) {
	autoscaled := slices.ContainsFunc(r.object.ManagedFields, func(entry kube.Entry) bool {
		return entry.Subresource == "scale" && !r.parent.host.ManualManagers.Include(entry.Manager)
	})
	if autoscaled {
		ignored = append(slices.Clip(ignored), object.Path{"spec", "replicas"})
	}
	live := r.object.Fields()
	for _, path := range ignored {
		engine.PreserveField(fields, path, live)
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
	} else if err != nil || engine.SameContent(r.object, trial.Live) {
		return nil, err
	}
	return new(engine.Undone(r.object, trial.Live, sdk.Manager)), nil
}

func (r *repair) apply(ctx context.Context, fields object.Fields, dryRun bool) (kube.Written, error) {
	return r.parent.release.Apply(ctx, sdk.Member{Ref: r.member.Ref, Fields: fields}, r.object, dryRun)
}

// patch is for an object that only the client's side can apply. Whether it had drifted shows only afterwards.
func (r *repair) patch(ctx context.Context, fields object.Fields) (*status.Drift, error) {
	if r.parent.host.Drift == engine.Report || time.Now().Before(r.member.fight.Until) {
		return nil, nil
	}
	before := r.object
	err := r.parent.release.Patch(ctx, sdk.Member{Ref: r.member.Ref, Fields: fields})
	if err == nil {
		r.object, err = r.parent.release.Find(ctx, r.member.Ref)
	}
	if err == nil && (before == nil || !engine.SameContent(before, r.object)) {
		r.repaired(status.Drift{Kind: "changed"})
	}
	return nil, err
}

func (r *repair) restore(ctx context.Context, fields object.Fields, drift status.Drift) error {
	drift.ID = r.member.ID().String()
	r.member.drift = &drift
	if r.parent.host.Drift == engine.Report {
		return nil
	}
	if time.Now().Before(r.member.fight.Until) {
		r.member.trouble = "is in a fight, so repairs have slowed down: " + drift.String()
		r.member.repairAt = r.member.fight.Until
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
	r.member.drift = nil
	r.member.fight = r.member.fight.Repaired(!r.parent.host.ManualManagers.IncludeAll(drift.Managers))
	change := status.Change{
		ID: r.member.ID().String(), Action: status.Configured, Repair: true, Detail: engine.Repaired(drift),
		Subject: status.Subject{ID: r.member.ID(), Version: r.member.Version, UID: string(r.object.UID)},
	}
	if drift.Kind == "deleted" {
		change.Action = status.Created
	}
	r.parent.publish(News{Repair: &change})
}
