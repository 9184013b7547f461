package kustomization

import (
	"context"
	"errors"
	"time"

	"github.com/fluxcd/pkg/apis/meta"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/controller"
	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/replica"
	"github.com/weir-gitops/weir/internal/status"
)

const finalizerRetry = 10 * time.Second

// reconcile runs the app that a Kustomization asks for, or none, and brings its verdict up to date.
func (k *Kustomizations) reconcile(ctx context.Context, m *member) {
	if k.member(m.id) != m {
		return
	}
	defer k.waiters.changed.Fire()
	o, exists := k.objects.Get(m.id)
	if r := m.run.Load(); r != nil && exists && r.UID != o.UID {
		k.idle(m) // The app belongs to an earlier object of the same name.
	}
	switch {
	case !exists:
		k.forget(m)
		return
	case !k.env.Selects(&o.Head):
		k.idle(m)
	case k.isForAnotherReplica(ctx, m, o):
		k.leave(m, o)
	case o.Deleted():
		k.conclude(ctx, m, o, k.finalise(ctx, m, o))
	case o.Spec.Suspend:
		k.idle(m)
		// Add the finalizer now. Otherwise a pin that is set during the suspension would later be deleted as left-over state.
		if _, err := k.ensureFinalizer(ctx, o); err != nil {
			k.reconciles.AddAt(m, time.Now().Add(finalizerRetry))
		}
	default:
		ready, err := k.ensureFinalizer(ctx, o)
		if !ready && err == nil {
			return // The watch brings the version that has the finalizer.
		}
		if err == nil {
			err = k.keepRunning(ctx, m, o)
		} else {
			m.outdated.Store(0) // The next try reads all that it names.
		}
		k.conclude(ctx, m, o, err)
	}
	old := m.seen.Swap(o)
	if old == nil || old.Generation != o.Generation {
		k.wakeGated(m.id)
		if !k.mayLend(m.id) {
			k.recheckLentRights()
		}
	}
}

// idle stops an app, and leaves its status as it is.
func (k *Kustomizations) idle(m *member) {
	k.stop(m)
	k.setGated(m, nil)
	m.closeSource()
	m.verdict.Store(nil)
	m.outdated.Store(0)
}

func (k *Kustomizations) forget(m *member) {
	k.idle(m)
	k.mu.Lock()
	if _, recreated := k.objects.Get(m.id); !recreated {
		delete(k.members, m.id)
		delete(k.dependencies, nameOf(m.id))
	}
	k.mu.Unlock()
	k.env.Durations.Forget(m.id)
	k.wakeGated(m.id)
}

func (k *Kustomizations) writer() kube.Writer {
	return kube.Writer{Client: k.env.Client, Manager: "gotk-" + toolkit.KustomizeController}
}

// ensureFinalizer gives a Kustomization its finalizer, and reports whether it had that already. It first deletes the
// ledger of an earlier object of the same name whose finalizer was removed by hand. Otherwise the new one would prune
// what the earlier one was meant to leave.
func (k *Kustomizations) ensureFinalizer(ctx context.Context, o *kustomization) (bool, error) {
	owner := OwnerOf(k.env.Namespace, o.ID())
	if len(o.Finalizers) == 0 && o.Status.Inventory == nil && k.controller.App(owner) == nil && k.controller.HasState(owner) {
		if err := ledger.Delete(ctx, k.env.Client, owner); err != nil {
			return false, err
		}
	}
	return toolkit.SetFinalizer(ctx, k.writer(), &o.Head, toolkit.Finalizer, true)
}

// keepRunning starts or restarts the app as needed, or has it read its ConfigMaps and Secrets again. The error says why
// it cannot run.
func (k *Kustomizations) keepRunning(ctx context.Context, m *member, o *kustomization) error {
	r := m.run.Load()
	requested := r != nil && o.Request() != r.requested
	changes := m.outdated.Load()
	due := changes > 0 || !time.Now().Before(m.due)
	if r != nil && !requested && !due && r.sameApp(r.with(o)) {
		return nil
	}
	defer m.outdated.Add(-changes)
	if last := m.seen.Load(); last != nil && last.Request() != o.Request() {
		k.env.References.Forget(referencesOf(o)...)
	}

	p, err := k.newPlan(ctx, m, o)
	if err != nil {
		// A request that has failed is no reason to stop repairing drift.
		if r == nil || !r.sameApp(r.with(o)) || !kube.Undecided(err) && !errors.Is(err, replica.ErrNoAnswer) {
			k.stop(m)
		}
		return err
	}
	m.due = time.Now().Add(max(o.Spec.Interval.Duration, toolkit.MinInterval))
	if r == nil || !r.sameApp(p) {
		k.stop(m)
		return k.start(m, p)
	}

	r.progress.round++
	if changes > 0 {
		r.app.Load().InputsChanged()
	}
	if requested {
		k.syncOnRequest(ctx, m, r, o.Request())
	} else {
		r.app.Load().RequestFetch()
		r.app.Load().RequestPass()
	}
	return nil
}

// with returns a copy of the plan for another version of the object, without resolving anything again.
func (p *plan) with(o *kustomization) *plan {
	other := *p
	other.kustomization = o
	return &other
}

// syncOnRequest syncs an app for the reconcile annotation, and then has the status report the request as handled.
func (k *Kustomizations) syncOnRequest(ctx context.Context, m *member, r *run, request string) {
	r.requested = request
	k.requests.Go(func() {
		// The verdict says how it went.
		_, _ = r.app.Load().Sync(ctx, controller.SyncRequest{}, func(status.Event) {})
		if o, exists := k.objects.Get(m.id); exists && o.Request() == request {
			r.handled.Store(&request)
			k.reconciles.Add(m)
		}
	})
}

// conclude gives a Kustomization its verdict, and schedules its next reconciliation. Err is why its app does not run.
func (k *Kustomizations) conclude(ctx context.Context, m *member, o *kustomization, err error) {
	v := &verdict{head: &o.Head, request: o.Request()}
	var again time.Time
	r := m.run.Load()
	pending, isPending := errors.AsType[pendingError](err)
	switch {
	case ctx.Err() != nil, errors.Is(err, errFinalised):
		return
	case isPending:
		v.progress, v.starting = "Reconciliation in progress: "+pending.Error(), true
	case err != nil:
		v.failure = toolkit.Fail(meta.ReconciliationFailedReason, err)
	case r == nil:
		return
	default:
		v.request = *r.handled.Load()
		again = k.judge(ctx, m, r, v)
		if v.of != nil && v.progress == "" {
			v.took = r.progress.duration(v.of)
		}
	}

	k.setVerdict(m, v)
	m.scheduleRetry(o, v)
	if v.failure == nil || !v.failure.Stalls {
		k.reconciles.AddAt(m, pace.Earliest(again, m.due))
	}
}

// scheduleRetry brings the next reconciliation forward after a failure. The wait doubles up to spec.retryInterval,
// since a missing Secret or a refused credential is often put right within moments.
func (m *member) scheduleRetry(o *kustomization, v *verdict) {
	const mostDoublings = 12
	switch now := time.Now(); {
	case v.failure == nil && !v.starting:
		m.failures = 0
	case v.failure == nil && m.due.After(now):
	case m.failures == 0 || !m.due.After(now) || m.due.After(m.retryAt):
		m.failures++
		wait := min(time.Second<<min(m.failures, mostDoublings), max(typed(o).GetRetryInterval(), toolkit.MinInterval))
		m.retryAt = now.Add(wait)
		m.due = m.retryAt
	}
}
