package kustomization

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-gitops/weir/internal/cluster/health"
	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/status"
)

// An object that no watch shows is read this often: during the timeout, and after it.
const (
	readEvery        = time.Second
	readEveryTooLate = 10 * time.Second
)

// healthWait is the state of the health checks for one set of manifests.
type healthWait struct {
	round int
	began time.Time
	// pending has the version of each object that has yet to be seen healthy, and last what was last read of some.
	pending map[object.ID]string
	last    map[object.ID]reading
	// passed is the message once all objects have been seen healthy. Failed is set once any verdict has been a failure.
	passed string
	failed bool
}

type reading struct {
	health object.Health
	at     time.Time
}

// checksOf lists the objects that must be healthy.
func checksOf(o *kustomization, result *engine.Result) map[object.ID]string {
	checks := map[object.ID]string{}
	if o.Spec.Wait {
		for _, item := range result.Desired.Items {
			if action, _ := result.ActionOf(item.ID); action != status.Skipped && item.Hook == nil {
				checks[item.ID] = item.Version
			}
		}
	} else {
		for _, check := range o.Spec.HealthChecks {
			group, version := object.SplitAPIVersion(cmp.Or(check.APIVersion, "apps/v1"))
			kind := object.GroupKind{Group: group, Kind: check.Kind}
			checks[object.ID{GroupKind: kind, Namespace: check.Namespace, Name: check.Name}] = version
		}
	}
	if o.Spec.KubeConfig == nil {
		delete(checks, o.ID())
	}
	return checks
}

// judgeHealth fills in the verdict of an app whose objects are all applied. A check that has failed goes on, and may
// yet pass.
func (k *Kustomizations) judgeHealth(ctx context.Context, r *run, v *verdict) (again time.Time) {
	if !r.Spec.Wait && len(r.Spec.HealthChecks) == 0 {
		return again
	}
	w := r.progress.health
	if w == nil || w.round != r.progress.round && w.passed != "" {
		w = &healthWait{
			round: r.progress.round, began: time.Now(),
			pending: checksOf(r.kustomization, v.of.Result), last: map[object.ID]reading{},
		}
		r.progress.health = w
	}
	timeout := typed(r.kustomization).GetTimeout()
	deadline := w.began.Add(timeout)

	r.awaitsHealth.Store(true) // Before the check, so that no change is missed.
	problems, terminal, again := w.check(ctx, r, v.of.Desired)
	if len(problems) == 0 {
		r.awaitsHealth.Store(false)
		w.passed = cmp.Or(w.passed, "Health check passed in "+time.Since(w.began).Round(time.Millisecond).String())
		w.round, v.health = r.progress.round, w.passed
		return time.Time{}
	}

	w.failed = w.failed || terminal || !time.Now().Before(deadline)
	switch {
	case terminal:
		v.health = "health check failed: " + listSome(problems, "\n")
	case w.failed:
		v.health = fmt.Sprintf("health check failed after %s: %s", timeout, listSome(problems, "\n"))
	default:
		v.health = fmt.Sprintf("Running health checks for revision %s with a timeout of %s", v.label.Revision, timeout)
		v.progress = v.health
		if r.cluster.isHome {
			v.pending = slices.Collect(maps.Keys(w.pending))
		}
		return pace.Earliest(again, deadline)
	}
	v.failure = toolkit.Fail(meta.HealthCheckFailedReason, errors.New(v.health))
	return again
}

// check returns what is wrong with each pending object, whether any has failed for good, and when to check again.
func (w *healthWait) check(
	ctx context.Context, r *run, desired *engine.Desired,
) (problems []string, terminal bool, again time.Time) {
	reconciler := r.engine()
	if reconciler == nil {
		return []string{"its app has stopped"}, false, again
	}
	for _, id := range slices.SortedFunc(maps.Keys(w.pending), object.ID.Compare) {
		seen, next := w.healthOf(ctx, r, reconciler, id)
		if seen.Condition == object.Healthy {
			delete(w.pending, id)
			continue
		}
		problem := object.Problem{ID: toolkit.Name(id), Message: cmp.Or(seen.Reason, string(seen.Condition))}
		if item := desired.Get(id); item != nil {
			problem.Origin = item.Origin
		}
		problems, again = append(problems, problem.String()), pace.Earliest(again, next)
		terminal = terminal || seen.Condition == object.Failing && !seen.Retrying
	}
	return problems, terminal, again
}

// healthOf returns an object's health, and the time of the next read if no watch will report a change. Whatever kstatus
// calls current passes, since repos are written to pass Flux's checks.
func (w *healthWait) healthOf(
	ctx context.Context, r *run, reconciler *engine.Reconciler, id object.ID,
) (object.Health, time.Time) {
	var state kube.State
	watched := reconciler.Watched(id)
	if watched {
		state = reconciler.LiveState(ctx, id).State
	}
	switch {
	case watched && state.Gone:
		return object.Health{Condition: object.Progressing, Reason: "it does not exist"}, time.Time{}
	case watched && state.Current:
		return object.Health{Condition: object.Healthy}, time.Time{}
	case watched && r.rules.Covers(id.GroupKind): // A rule reads the object, and no watch retries a read that fails.
		return reconciler.Health(ctx, id, state), time.Now().Add(readEveryTooLate)
	case watched:
		return reconciler.Health(ctx, id, state), time.Time{}
	}

	every := readEvery
	if w.failed {
		every = readEveryTooLate
	}
	last, read := w.last[id]
	if !read || time.Since(last.at) >= every {
		last = reading{health: r.readHealth(ctx, id, w.pending[id]), at: time.Now()}
		w.last[id] = last
	}
	return last.health, last.at.Add(every)
}

// readHealth asks as the app's identity, so that a check shows a tenant nothing that it may not read.
func (r *run) readHealth(ctx context.Context, id object.ID, version string) object.Health {
	client := r.spec.Client
	resource, err := client.AnyVersion(ctx, id.GroupKind, version)
	if err == nil && (!kube.IsSegment(id.Name) || resource.Namespaced && (id.Namespace == "" || !kube.IsSegment(id.Namespace))) {
		return object.Health{Condition: object.Failing, Reason: "its entry in spec.healthChecks needs a name and a namespace"}
	}
	var live *kube.Live
	if err == nil && resource.Namespaced {
		live, err = client.Get(ctx, resource.At(id.Namespace, id.Name))
	} else if err == nil {
		live, err = client.Get(ctx, resource.At("", id.Name))
	}

	switch {
	case apierrors.IsNotFound(err):
		return object.Health{Condition: object.Progressing, Reason: "it does not exist"}
	case err != nil:
		client.ForgetMisses()
		return object.Health{Condition: object.Progressing, Reason: "cannot be read: " + err.Error()}
	case r.rules.Covers(id.GroupKind):
		return r.rules.Judge(ctx, id.GroupKind, live.Fields())
	case health.Current(id.GroupKind, live.Fields()):
		return object.Health{Condition: object.Healthy}
	}
	return client.HealthOf(ctx, resource, live)
}
