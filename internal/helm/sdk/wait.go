package sdk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	helmkube "helm.sh/helm/v4/pkg/kube"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/cli-runtime/pkg/resource"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
)

// ErrOvertaken ends a wait for objects that are about to be replaced.
var ErrOvertaken = errors.New("overtaken by a newer change")

var done = object.Health{Condition: object.Healthy}

// waiter implements helmkube.Waiter, and says what it was waiting for.
type waiter struct {
	client    *client
	readiness bool
}

// awaited is an object, and a way to ask how it is doing.
type awaited struct {
	kube.Ref
	ask func() object.Health
}

// wait is for objects, one after another.
type wait struct {
	release *Release
	pending []awaited
	// hook is set if they are hooks, which are left to finish unless they cannot start.
	hook   bool
	health object.Health
}

// await gives the worker up as soon as it has to sleep.
func (r *Release) await(ctx context.Context, all []awaited, timeout time.Duration, hook bool) (err error) {
	w := &wait{release: r, pending: all, hook: hook}
	if !w.over() {
		r.WithoutSlot(func() { err = w.follow(ctx, time.Now().Add(timeout)) })
	}
	if err = cmp.Or(context.Cause(ctx), err); err != nil || len(w.pending) == 0 {
		return err
	} else if w.health.Condition == object.Failing {
		return fmt.Errorf("%s has failed: %s", w.pending[0].ID(), w.reason(ctx))
	}
	return fmt.Errorf("%s is not ready after %s: %s", w.pending[0].ID(), timeout, w.reason(ctx))
}

func (w *wait) over() bool {
	for ; len(w.pending) > 0; w.pending = w.pending[1:] {
		w.health = w.pending[0].ask()
		if w.health.Condition != object.Healthy && w.health.Condition != object.Unknown {
			return w.health.Condition == object.Failing
		}
	}
	return true
}

func (w *wait) reason(ctx context.Context) string {
	return strings.Trim(w.health.Reason+"; "+w.release.cluster.Client.PodTrouble(ctx, w.pending[0].Ref), "; ")
}

var cannotStart = regexp.MustCompile(`ImagePull|ErrImage|InvalidImageName|CreateContainer|Unschedulable`)

func (w *wait) follow(ctx context.Context, deadline time.Time) error {
	const tellEvery = 3 * time.Second
	told, stuck := time.Now(), false
	for looks := 1; time.Now().Before(deadline); looks++ {
		if time.Since(told) > tellEvery {
			reason := w.reason(ctx)
			told, stuck = time.Now(), cannotStart.MatchString(reason)
			w.release.Waiting(w.pending[0].ID().String() + ": " + reason)
		}
		if w.release.Overtaken(!w.hook || stuck) {
			return ErrOvertaken
		}
		if !pace.Sleep(ctx, min(pace.Doubling(25*time.Millisecond, time.Second, looks), time.Until(deadline))) || w.over() {
			break
		}
	}
	return nil
}

// polled asks the server each time.
func (r *Release) polled(ctx context.Context, ref kube.Ref, judge func(*kube.Live) object.Health) awaited {
	return awaited{ref, func() object.Health {
		live, err := r.Find(ctx, ref)
		if err != nil {
			return object.Health{Condition: object.Progressing, Reason: "it cannot be read: " + err.Error()}
		}
		return judge(live)
	}}
}

func (r *Release) ready(ctx context.Context, ref kube.Ref) awaited {
	return r.polled(ctx, ref, func(live *kube.Live) object.Health {
		if live == nil {
			return object.Health{Condition: object.Progressing, Reason: "it does not exist"}
		} else if ref.GroupKind == object.Deployment && live.Fields().Get("spec", "paused") == true {
			return done
		}
		return r.cluster.Client.HealthOf(ctx, ref.Resource, live)
	})
}

func (w waiter) each(
	list helmkube.ResourceList, timeout time.Duration, hook bool, pick func(*resource.Info) bool, how func(kube.Ref) awaited,
) error {
	var all []awaited
	for _, info := range list.Filter(pick) {
		ref, err := w.client.refOf(info)
		if err != nil {
			return err
		}
		all = append(all, how(ref))
	}
	return w.client.release.await(w.client.ctx, all, timeout, hook)
}

// Wait is for the kinds that Helm 3 waits for. A Job or a custom resource may itself wait for a later hook.
func (w waiter) Wait(list helmkube.ResourceList, timeout time.Duration) error {
	return w.each(list, timeout, false, func(info *resource.Info) bool {
		kind := idOf(info).GroupKind
		return w.readiness &&
			(kind.Group == "apps" ||
				slices.Contains([]object.GroupKind{object.Pod, object.Claim, object.Service, object.CRD}, kind))
	}, func(ref kube.Ref) awaited { return w.client.release.ready(w.client.ctx, ref) })
}

// WaitWithJobs is never asked for, since a HelmRelease has no field for it.
func (w waiter) WaitWithJobs(list helmkube.ResourceList, timeout time.Duration) error {
	return w.Wait(list, timeout)
}

// WaitForDelete waits only for a hook, which may be about to be made again.
func (w waiter) WaitForDelete(list helmkube.ResourceList, timeout time.Duration) error {
	return w.each(list, timeout, true, func(info *resource.Info) bool {
		annotations, _ := meta.NewAccessor().Annotations(info.Object) // it is unstructured
		return annotations[hookAnnotation] != ""
	}, func(ref kube.Ref) awaited {
		return w.client.release.polled(w.client.ctx, ref, func(live *kube.Live) object.Health {
			if live == nil {
				return done
			}
			return object.Health{Condition: object.Progressing, Reason: "its last run is " + kube.Terminating(live)}
		})
	})
}

// WatchUntilReady waits for hooks to end. It watches, since a TTL may remove one the moment that it has.
func (w waiter) WatchUntilReady(list helmkube.ResourceList, timeout time.Duration) error {
	var watches sync.WaitGroup
	defer watches.Wait()
	ctx, stop := context.WithCancel(w.client.ctx)
	defer stop()
	runs := func(info *resource.Info) bool {
		return idOf(info).GroupKind == object.Job || idOf(info).GroupKind == object.Pod
	}
	return w.each(list, timeout, true, runs, func(ref kube.Ref) awaited {
		var last atomic.Pointer[object.Health]
		cache := kube.NewCache(w.client.release.cluster.Client, kube.Query{
			Resource: ref.Resource, Namespace: ref.Namespace, Name: ref.Name,
		}, func(live *kube.Live) bool {
			last.Store(new(w.hookHealth(ref, live)))
			return true
		}, func(object.ID) {})
		watches.Go(func() { cache.Run(ctx) })
		return awaited{ref, func() object.Health {
			status := cache.Status()
			_, exists := cache.Get(ref.ID())
			switch health := last.Load(); {
			case health != nil && (exists || health.Condition != object.Progressing):
				return *health
			case status.Err != nil:
				return object.Health{Condition: object.Progressing, Reason: "it cannot be watched: " + status.Err.Error()}
			case status.Heard.IsZero():
				return object.Health{Condition: object.Progressing, Reason: "it has not been seen yet"}
			}
			return object.Health{Condition: object.Failing, Reason: "it was deleted before it was seen to end"}
		}}
	})
}

func (w waiter) hookHealth(ref kube.Ref, live *kube.Live) object.Health {
	health := w.client.release.cluster.Client.HealthOf(w.client.ctx, ref.Resource, live)
	switch fields := live.Fields(); {
	case fields.Text("status", "phase") == "Succeeded", fields.Get("status", "completionTime") != nil:
		return done
	case health.Condition == object.Healthy, health.Condition == object.Unknown:
		return object.Health{Condition: object.Progressing, Reason: cmp.Or(health.Reason, "it is still running")}
	}
	return health
}
