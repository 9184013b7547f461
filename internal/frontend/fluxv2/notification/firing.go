package notification

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
)

// refreshInterval is well within the five minutes after which Alertmanager, by default, takes an alert for resolved.
const refreshInterval = 2 * time.Minute

// firing keeps Alertmanager's alerts up for as long as their objects fail, since weir records a failure only once.
type firing struct {
	alerts *alerts

	mu sync.Mutex
	// events has the last failure of each object.
	events map[object.ID]*toolkit.Event
}

// fluxObject is an object of any of Flux's kinds, with only the fields that show whether it fails.
type fluxObject = toolkit.Object[commonSpec, commonStatus]

type commonSpec struct {
	Suspend bool `json:"suspend"`
}

type commonStatus struct {
	Conditions            []metav1.Condition `json:"conditions"`
	LastAttemptedRevision string             `json:"lastAttemptedRevision"`
}

// unready gives nil if the object is ready, is suspended, or only waits for another.
func unready(o *fluxObject) *metav1.Condition {
	ready := apimeta.FindStatusCondition(o.Status.Conditions, meta.ReadyCondition)
	if o.Spec.Suspend || ready == nil || ready.Status == metav1.ConditionTrue ||
		ready.Reason == meta.DependencyNotReadyReason {
		return nil
	}
	return ready
}

func (f *firing) add(e *toolkit.Event) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.events[e.Of.ID()] = e
}

func (f *firing) run(ctx context.Context) {
	f.loadFailures(ctx)
	for {
		f.mu.Lock()
		events := maps.Clone(f.events)
		f.mu.Unlock()
		for _, e := range events {
			f.refresh(ctx, e)
		}
		if !pace.Sleep(ctx, refreshInterval) {
			return
		}
	}
}

// refresh sends a failure again, or forgets it if it is over.
func (f *firing) refresh(ctx context.Context, own *toolkit.Event) {
	live, err := f.alerts.env.Client.Get(ctx, own.Of.Ref)
	over := apierrors.IsNotFound(err)
	if err == nil {
		o := toolkit.Decode[commonSpec, commonStatus](own.Of.Ref.Resource, live)
		over = live.UID != own.Of.UID || unready(o) == nil
	}
	if over {
		f.mu.Lock()
		defer f.mu.Unlock()
		// A newer failure may have come meanwhile.
		if f.events[own.Of.ID()] == own {
			delete(f.events, own.Of.ID())
		}
		return
	}
	e := eventOf(own)
	e.refresh = true
	select {
	case f.alerts.posted <- e:
	case <-ctx.Done():
	}
}

// loadFailures finds the failures that began before this process became the leader.
func (f *firing) loadFailures(ctx context.Context) {
	env, watched := f.alerts.env, map[string]bool{}
	for _, r := range f.alerts.routes() {
		for _, entry := range r.alert.Spec.EventSources {
			watched[entry.Kind] = watched[entry.Kind] || providerTypes[r.provider.Spec.Type].expires
		}
	}
	for _, resource := range env.Resources {
		if !watched[resource.Kind] {
			continue
		}
		query := kube.Query{Resource: resource, Namespace: env.WatchedNamespace()}
		_, err := env.Client.List(ctx, query, func(live *kube.Live) bool {
			if e := failureOf(toolkit.Decode[commonSpec, commonStatus](resource, live)); e != nil && env.Selects(e.Of) {
				f.add(e)
			}
			return true
		})
		if err != nil && ctx.Err() == nil {
			env.Log.Warn("cannot look for failures to tell Alertmanager of", "kind", resource.Kind, "error", err.Error())
		}
	}
}

// failureOf gives the event that an object's status stands for, or nil if that is no failure.
func failureOf(o *fluxObject) *toolkit.Event {
	ready := unready(o)
	if ready == nil || ready.Status != metav1.ConditionFalse {
		return nil
	}
	// After a rollback, Ready tells of that, and Released of the failure.
	released := apimeta.FindStatusCondition(o.Status.Conditions, "Released")
	if released != nil && released.Status == metav1.ConditionFalse {
		ready = released
	}
	return &toolkit.Event{
		Of: &o.Head, Controller: toolkit.ControllerOf(o.Ref.GroupKind), Failure: true,
		Reason: ready.Reason, Message: ready.Message,
		Metadata: map[string]string{"revision": o.Status.LastAttemptedRevision},
	}
}
