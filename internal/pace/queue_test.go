package pace

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// runs serves a queue whose every run takes as long as its key says, and counts them.
type runs struct {
	*Queue[job]
	begun, running, most atomic.Int32
	ended                chan struct{}
}

type job struct {
	id    int
	takes time.Duration
}

func serve(ctx context.Context, limits Limits) *runs {
	r := &runs{Queue: NewQueue[job](limits), ended: make(chan struct{})}
	var mu sync.Mutex
	go func() {
		defer close(r.ended)
		r.Run(ctx, func(j job) {
			mu.Lock()
			r.begun.Add(1)
			r.most.Store(max(r.most.Load(), r.running.Add(1)))
			mu.Unlock()
			time.Sleep(j.takes)
			r.running.Add(-1)
		})
	}()
	return r
}

func TestHowManyRunAtOnce(t *testing.T) {
	for name, c := range map[string]struct {
		limits Limits
		takes  time.Duration
		most   int32
	}{
		"quick runs keep to the workers": {Limits{Workers: 2, Slow: 5}, slowRun / 2, 2},
		"slow runs make room":            {Limits{Workers: 2, Slow: 5}, time.Minute, 7},
		"no limit":                       {Limits{}, time.Minute, 20},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := serve(t.Context(), c.limits)
			for id := range 20 {
				r.Add(job{id, c.takes})
			}
			time.Sleep(time.Hour)
			if r.begun.Load() != 20 || r.most.Load() != c.most {
				t.Errorf("%s: %d runs, at most %d at once", name, r.begun.Load(), r.most.Load())
			}
		})
	}
}

func TestAKeyThatIsAddedDuringItsRunGetsOneMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := serve(t.Context(), Limits{})
		for range 10 {
			r.Add(job{takes: time.Minute})
			synctest.Wait()
		}
		time.Sleep(time.Hour)
		if r.begun.Load() != 2 || r.most.Load() != 1 {
			t.Errorf("%d runs, at most %d at once", r.begun.Load(), r.most.Load())
		}
	})
}

func TestAStoppedQueueWaitsForItsRunsAndBeginsNoMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		r := serve(ctx, Limits{Workers: 1})
		r.Add(job{1, time.Minute})
		r.Add(job{2, time.Minute})
		r.AddAt(job{id: 3}, time.Now().Add(time.Second))
		synctest.Wait()
		stop()
		<-r.ended
		if r.begun.Load() != 1 || r.running.Load() != 0 {
			t.Errorf("%d runs have begun, and %d are running", r.begun.Load(), r.running.Load())
		}
	})
}

func TestAGroupThatHangsLeavesRoomForOthersAndLosesNoRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := NewQueue[job](Limits{Workers: 2, Slow: 2})
		q.LimitGroups(func(j job) string { return j.takes.String() }, 3)
		var ended atomic.Int32
		go q.Run(t.Context(), func(j job) {
			time.Sleep(j.takes)
			ended.Add(1)
		})
		for id := range 20 {
			q.Add(job{id, time.Hour})
		}
		q.Add(job{})
		for _, want := range []int32{1, 21} {
			time.Sleep(time.Duration(want) * 30 * time.Minute)
			if ended.Load() != want {
				t.Errorf("%d runs have ended, want %d", ended.Load(), want)
			}
		}
	})
}

func TestQueuesThatAreAdmittedGoNoFasterThanWhatTheirRunsNeed(t *testing.T) {
	const queues, keys, requestsPerRun, slotCount = 10, 200, 5, 16
	synctest.Test(t, func(t *testing.T) {
		slots, server := NewTimedSlots(slotCount, time.Minute), make(chan struct{}, 1)
		request := func() {
			defer slots.Acquire(t.Context())()
			server <- struct{}{}
			time.Sleep(10 * time.Millisecond)
			<-server
		}
		var mu sync.Mutex
		var done int
		var longest time.Duration
		for range queues {
			q := NewQueue[int](Limits{Workers: 16, Slow: 256})
			q.AdmitBy(slots)
			for key := range keys {
				q.Add(key)
			}
			go q.Run(t.Context(), func(int) {
				began := time.Now()
				for range requestsPerRun {
					request()
				}
				mu.Lock()
				defer mu.Unlock()
				done, longest = done+1, max(longest, time.Since(began))
			})
		}
		// That is what the server needs if it never rests. With no admission, a run takes most of it.
		time.Sleep(queues*keys*requestsPerRun*10*time.Millisecond + time.Second)
		mu.Lock()
		defer mu.Unlock()
		if done != queues*keys || longest > 10*time.Second {
			t.Errorf("%d runs have ended, and the longest took %s", done, longest)
		}
	})
}
