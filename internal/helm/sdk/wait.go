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

// wait is the state of one await.
type wait struct {
	release *Release
	pending []awaited
	// hook is set if they are hooks, which are left to finish unless they cannot start.
	hook   bool
	health object.Health
}

// await waits for some objects in turn, until all are ready, one has failed, or the time is up. It gives the slot up
// unless they are ready at once.
func (r *Release) await(ctx context.Context, all []awaited, timeout time.Duration, hook bool) (err error) {
	w := &wait{release: r, pending: all, hook: hook}
	w.advance()
	if !w.over() {
		r.WithoutSlot(func() { err = w.poll(ctx, time.Now().Add(timeout)) })
	}
	err = cmp.Or(context.Cause(ctx), err)
	switch {
	case err != nil || len(w.pending) == 0:
		return err
	case w.health.Condition == object.Failing:
		return fmt.Errorf("%s has failed: %s", w.pending[0].ID(), w.reason(ctx))
	}
	return fmt.Errorf("%s is not ready after %s: %s", w.pending[0].ID(), timeout, w.reason(ctx))
}

// advance drops the pending objects up to the first that is not ready, and notes that one's health.
func (w *wait) advance() {
	for len(w.pending) > 0 {
		w.health = w.pending[0].ask()
		if w.health.Condition != object.Healthy && w.health.Condition != object.Unknown {
			return
		}
		w.pending = w.pending[1:]
	}
}

func (w *wait) over() bool { return len(w.pending) == 0 || w.health.Condition == object.Failing }

func (w *wait) reason(ctx context.Context) string {
	return strings.Trim(w.health.Reason+"; "+w.release.cluster.Client.PodTrouble(ctx, w.pending[0].Ref), "; ")
}

var cannotStart = regexp.MustCompile(`ImagePull|ErrImage|InvalidImageName|CreateContainer|Unschedulable`)

func (w *wait) poll(ctx context.Context, deadline time.Time) error {
	const tellEvery = 3 * time.Second
	told, stuck := time.Now(), false
	for polls := 1; !w.over() && time.Now().Before(deadline); polls++ {
		if time.Since(told) > tellEvery {
			reason := w.reason(ctx)
			told, stuck = time.Now(), cannotStart.MatchString(reason)
			w.release.Waiting(w.pending[0].ID().String() + ": " + reason)
		}
		if w.release.Superseded(!w.hook || stuck) {
			return ErrOvertaken
		}
		delay := min(pace.Exponential(25*time.Millisecond, time.Second, polls), time.Until(deadline))
		if !pace.Sleep(ctx, delay) {
			break
		}
		w.advance()
	}
	return nil
}

// polled returns an awaited that gets the object from the server each time that it is asked.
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

func (w waiter) each(list helmkube.ResourceList, timeout time.Duration, hook bool, how func(Member) awaited) error {
	var all []awaited
	for _, info := range list {
		ref, err := w.client.refOf(info)
		if err != nil {
			return err
		}
		all = append(all, how(Member{Ref: ref, Fields: fieldsOf(info)}))
	}
	return w.client.release.await(w.client.ctx, all, timeout, hook)
}

// Wait implements helmkube.Waiter.
func (w waiter) Wait(list helmkube.ResourceList, timeout time.Duration) error {
	return w.WaitWithJobs(list.Filter(func(info *resource.Info) bool { return idOf(info).GroupKind != object.Job }), timeout)
}

// awaitedByHelm3 are the kinds that Helm 3 waits for, besides those of the group apps. An object of any other kind may
// itself wait for a later hook.
var awaitedByHelm3 = []object.GroupKind{object.Pod, object.Claim, object.Service, object.CRD, object.Job}

// WaitWithJobs implements helmkube.Waiter.
func (w waiter) WaitWithJobs(list helmkube.ResourceList, timeout time.Duration) error {
	r, ctx := w.client.release, w.client.ctx
	if !w.readiness {
		return nil
	}
	if r.Readiness != nil {
		return w.each(list, timeout, false, func(m Member) awaited { return r.judged(ctx, m) })
	}
	list = list.Filter(func(info *resource.Info) bool {
		return idOf(info).Group == "apps" || slices.Contains(awaitedByHelm3, idOf(info).GroupKind)
	})
	return w.each(list, timeout, false, func(m Member) awaited { return r.ready(ctx, m.Ref) })
}

// judged returns an awaited that Readiness judges. It makes no request if the answer to the object's write is healthy
// already, as it is for most.
func (r *Release) judged(ctx context.Context, written Member) awaited {
	if written.Fields.Text("metadata", "uid") != "" {
		answer, err := kube.LiveOf(written.Fields)
		if err == nil && r.Readiness(written, answer).Condition == object.Healthy {
			return awaited{written.Ref, func() object.Health { return done }}
		}
	}
	return r.polled(ctx, written.Ref, func(live *kube.Live) object.Health { return r.Readiness(written, live) })
}

// WaitForDelete always waits for a hook, which may be about to be made again.
func (w waiter) WaitForDelete(list helmkube.ResourceList, timeout time.Duration) error {
	list = list.Filter(func(info *resource.Info) bool { return w.readiness || Member{Fields: fieldsOf(info)}.isHook() })
	return w.each(list, timeout, true, func(m Member) awaited {
		return w.client.release.polled(w.client.ctx, m.Ref, func(live *kube.Live) object.Health {
			switch {
			case live == nil, live.DeletionTimestamp == nil && !m.isHook(): // The second was not deleted: it has another owner.
				return done
			case m.isHook():
				return object.Health{Condition: object.Progressing, Reason: "its last run is " + kube.Terminating(live)}
			}
			return object.Health{Condition: object.Progressing, Reason: "it is " + kube.Terminating(live)}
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
	return w.each(list.Filter(runs), timeout, true, func(m Member) awaited {
		ref := m.Ref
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
