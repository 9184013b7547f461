package kube

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-gitops/weir/internal/cluster/health"
	"github.com/weir-gitops/weir/internal/object"
)

// podCheckRig is a store with StatefulSets whose one pod crashes whenever it is looked at.
type podCheckRig struct {
	t       *testing.T
	store   *Store
	version int
	checks  atomic.Int32
	told    atomic.Int32
}

func newPodCheckRig(t *testing.T) *podCheckRig {
	r := &podCheckRig{t: t}
	r.store = NewLiveCache(nil, Applied()).Open("", func(object.ID, Change) { r.told.Add(1) })
	pod, err := object.Decode([]byte(`{"metadata": {"name": "db-0", "ownerReferences": [{"controller": true, "uid": "u"}]},
		"status": {"containerStatuses": [{"name": "main", "state": {"waiting": {"reason": "CrashLoopBackOff"}}}]}}`))
	if err != nil {
		t.Fatal(err)
	}
	go r.store.cache.checkPods(t.Context(), func(_ context.Context, state State) State {
		r.checks.Add(1)
		return state.WithTrouble(state.unready.workload.Diagnose([]health.Pod{health.PodOf(pod)}))
	})
	return r
}

var podCheckKind = Resource{GroupKind: object.StatefulSet, Version: "v1", Namespaced: true, HasStatus: true}

func (r *podCheckRig) observe(name string, generation, ready int) {
	r.version++
	live, err := parseLive(fmt.Appendf(nil, `{"metadata": {"uid": "u", "resourceVersion": "%d", "generation": %d},
		"spec": {"selector": {"matchLabels": {"app": "db"}}},
		"status": {"observedGeneration": %[2]d, "replicas": 1, "currentReplicas": 1, "readyReplicas": %d}}`,
		r.version, generation, ready))
	if err != nil {
		r.t.Fatal(err)
	}
	r.store.Observe(podCheckKind.At("shop", name), live)
}

// after lets time pass, and gives the number of checks in it.
func (r *podCheckRig) after(d time.Duration) int32 {
	time.Sleep(d)
	synctest.Wait()
	return r.checks.Swap(0)
}

func (r *podCheckRig) expect(when string, want object.Condition) {
	r.t.Helper()
	if state, _ := r.store.Get(podCheckKind.At("shop", "db").ID()); state.Health.Condition != want {
		r.t.Errorf("%s: it is %s, want %s", when, state.Health, want)
	}
}

func TestPodsAreCheckedOnlyWhileTheirWorkloadIsNotHealthy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newPodCheckRig(t)
		r.observe("db", 1, 0)
		r.after(time.Second)
		r.observe("db", 1, 1)
		if n := r.after(time.Hour); n != 0 {
			t.Errorf("a quick rollout and a healthy hour took %d checks", n)
		}
		r.observe("db", 1, 0)
		if n := r.after(10 * time.Minute); n < 20 || n > 25 {
			t.Errorf("ten minutes of trouble took %d checks, want about one in 30 seconds", n)
		}
		if n := r.told.Load(); n != 1 {
			t.Errorf("one trouble was told %d times", n)
		}
		for i := range 1000 {
			r.observe(fmt.Sprint("db", i), 1, 0)
		}
		if n := r.after(10 * time.Second); n == 0 || n > 50 {
			t.Errorf("1,000 workloads took %d checks in ten seconds, want at most 50", n)
		}
	})
}

func TestCrashIsAFailureOnceTheSpecHasBeenHealthy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newPodCheckRig(t)
		r.observe("db", 1, 0)
		r.after(5 * time.Second)
		r.expect("in its first rollout", object.Progressing)
		r.observe("db", 1, 1)
		r.expect("once ready", object.Healthy)
		r.observe("db", 1, 0)
		r.after(5 * time.Second)
		r.expect("after a crash", object.Failing)
		r.observe("db", 1, 0)
		r.expect("at its next version, before another check", object.Failing)
		r.observe("db", 2, 0)
		r.expect("with a new spec", object.Progressing)
	})
}
