package engine

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
)

// timeline has tasks that only take time, and notes when each began. A bubble of synctest fails if one is left running.
type timeline struct {
	zero  time.Time
	slots pace.TimedSlots
	tasks []task

	mu    sync.Mutex
	began map[object.GroupKind][]time.Duration
	ended int
}

func newTimeline() *timeline {
	slots := pace.NewTimedSlots(kube.MaxObjectRequests, 2*time.Second)
	return &timeline{zero: time.Now(), slots: slots, began: map[object.GroupKind][]time.Duration{}}
}

func (l *timeline) add(kind object.GroupKind, n int, takes time.Duration) {
	for range n {
		id := object.ID{GroupKind: kind, Name: fmt.Sprint(len(l.tasks))}
		l.tasks = append(l.tasks, task{id: id, tier: tierOf(kind), do: func() {
			l.mu.Lock()
			l.began[kind] = append(l.began[kind], time.Since(l.zero))
			l.mu.Unlock()
			time.Sleep(takes)
			l.mu.Lock()
			l.ended++
			l.mu.Unlock()
		}})
	}
}

const (
	quick = 10 * time.Millisecond
	hangs = 10 * time.Second
)

func TestWhenATaskBegins(t *testing.T) {
	for name, c := range map[string]struct {
		// The task waits behind so many ConfigMaps, each of which takes so long.
		kind       object.GroupKind
		configMaps int
		take, want time.Duration
	}{
		"a later tier waits for an earlier one":    {object.Deployment, 3, quick, quick},
		"and for all of its rounds":                {object.Deployment, 5 * maxPerKind, time.Second, 5 * time.Second},
		"but not for a straggler":                  {object.Deployment, 1, hangs, stragglerWait},
		"nor for a queue behind stragglers":        {object.Deployment, 5 * maxPerKind, hangs, stragglerWait},
		"an earlier tier does not wait":            {object.Namespace, 3, quick, 0},
		"another kind of the tier has its slots":   {object.Service, 5 * maxPerKind, hangs, 0},
		"one of the same kind waits for its place": {object.ConfigMap, maxPerKind, hangs, hangs},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l := newTimeline()
				l.add(object.ConfigMap, c.configMaps, c.take)
				l.add(c.kind, 1, quick)
				left := runTiers(t.Context(), l.slots, l.tasks, nil)
				if got := slices.Max(l.began[c.kind]); got != c.want || left != nil || l.ended != len(l.tasks) {
					t.Errorf("it began after %s, want %s; %d of %d ended", got, c.want, l.ended, len(l.tasks))
				}
			})
		})
	}
}

func TestNoMoreThanTheLimitAreInFlight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newTimeline()
		l.add(object.ConfigMap, maxInFlight, quick)
		l.add(object.Service, maxInFlight, quick)
		runTiers(t.Context(), l.slots, l.tasks, nil)
		all := slices.Concat(l.began[object.ConfigMap], l.began[object.Service])
		atOnce := slices.DeleteFunc(all, func(began time.Duration) bool { return began > 0 })
		if len(atOnce) != maxInFlight {
			t.Errorf("%d began at once", len(atOnce))
		}
	})
}

func TestThePassesOfAClusterShareOneLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const apps = 16
		l := newTimeline()
		l.add(object.ConfigMap, apps*maxPerKind, quick)
		var passes sync.WaitGroup
		for tasks := range slices.Chunk(l.tasks, maxPerKind) {
			passes.Go(func() { runTiers(t.Context(), l.slots, tasks, nil) })
		}
		passes.Wait()
		atOnce := slices.DeleteFunc(l.began[object.ConfigMap], func(began time.Duration) bool { return began > 0 })
		if len(atOnce) < kube.MaxObjectRequests || len(atOnce) > kube.MaxObjectRequests+apps || l.ended != len(l.tasks) {
			t.Errorf("%d began at once, and %d of %d ended", len(atOnce), l.ended, len(l.tasks))
		}
	})
}

func TestAPassKeepsItsOrderWhileOtherAppsHaveEverySlot(t *testing.T) {
	for name, c := range map[string]struct {
		// The first of two Namespaces takes so long, and the slots are free after so long.
		first, free time.Duration
		// The second Namespace and a ConfigMap then begin at these times.
		second, configMap time.Duration
	}{
		"it goes one task at a time":   {quick, time.Hour, quick, 2 * quick},
		"it takes a slot once free":    {hangs, 5 * quick, 5 * quick, 5*quick + stragglerWait},
		"no tier begins for that wait": {hangs, 7 * time.Second, 7 * time.Second, 7*time.Second + stragglerWait},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l := newTimeline()
				l.slots = pace.NewTimedSlots(1, c.free)
				l.slots.Acquire(t.Context())
				l.add(object.Namespace, 1, c.first)
				l.add(object.Namespace, 1, quick)
				l.add(object.ConfigMap, 1, quick)
				runTiers(t.Context(), l.slots, l.tasks, nil)
				got := slices.Concat(l.began[object.Namespace], l.began[object.ConfigMap])
				if want := []time.Duration{0, c.second, c.configMap}; !slices.Equal(got, want) {
					t.Errorf("they began after %s, want %s", got, want)
				}
			})
		})
	}
}

func TestCancelledTiersWaitForTheirWorkers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		l := newTimeline()
		l.add(object.ConfigMap, 2*maxPerKind, hangs)
		l.add(object.Deployment, 1, quick)
		runTiers(ctx, l.slots, l.tasks, nil)
		if began := len(l.began[object.ConfigMap]) + len(l.began[object.Deployment]); began != maxPerKind || l.ended != began {
			t.Errorf("%d began and %d had ended, want %d of each", began, l.ended, maxPerKind)
		}
	})
}

func TestTiersGiveWayOnlyWhileATaskIsSlow(t *testing.T) {
	for name, c := range map[string]struct {
		take, newerAt, returnsAt time.Duration
		left                     int
	}{
		"quick tasks all run":     {take: slowRequest / 2, returnsAt: 5 * slowRequest / 2},
		"as soon as one is slow":  {take: hangs, returnsAt: slowRequest, left: maxPerKind},
		"at once if one has been": {take: hangs, newerAt: hangs / 2, returnsAt: hangs / 2, left: maxPerKind},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l := newTimeline()
				l.add(object.ConfigMap, 5*maxPerKind, c.take)
				newer := make(chan struct{})
				time.AfterFunc(c.newerAt, func() { close(newer) })
				left := runTiers(t.Context(), l.slots, l.tasks, newer)
				if took := time.Since(l.zero); took != c.returnsAt || (left != nil) != (c.left > 0) {
					t.Fatalf("it returned %v after %s", left, took)
				}
				if left == nil {
					return
				}
				<-left.ended
				if len(left.ids) != c.left || l.ended != c.left {
					t.Errorf("%d were left running and %d ended, want %d", len(left.ids), l.ended, c.left)
				}
			})
		})
	}
}
