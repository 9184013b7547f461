package pace

import (
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"
)

// slowRun is how long a run counts against Limits.Workers. After that it counts only against the total.
const slowRun = time.Second

// Limits bound the runs of a queue that are under way at once. The zero value sets no bound.
type Limits struct {
	// Workers is the bound on runs that have just begun.
	Workers int
	// Slow is how many more runs may be under way once they have lasted slowRun, so that a few that hang do not stop
	// the queue.
	Slow int
}

// Queue runs a function for each key that is added, and never twice at once for one key. A key that is added during
// its run gets one more. No goroutine or timer is kept for a key.
type Queue[K comparable] struct {
	keys   workqueue.TypedDelayingInterface[K]
	limits Limits
	// groups is nil unless LimitGroups has been called.
	groups *groups[K]
	// needs is nil unless AdmitBy has been called.
	needs *TimedSlots
}

// NewQueue returns a queue, which does nothing until Run is called.
func NewQueue[K comparable](limits Limits) *Queue[K] {
	return &Queue[K]{keys: workqueue.NewTypedDelayingQueue[K](), limits: limits}
}

// LimitGroups bounds the runs that are under way at once for the keys of one group. It must come before Run.
func (q *Queue[K]) LimitGroups(groupOf func(K) string, limit int) {
	q.groups = &groups[K]{of: groupOf, limit: limit, running: map[string]int{}, parked: map[string][]K{}}
}

// AdmitBy has each run begin only when there is room in some slots that all runs need. Without that, the queue would take
// their wait for a hang, and begin more. It must come before Run.
func (q *Queue[K]) AdmitBy(slots TimedSlots) { q.needs = &slots }

// Add asks for a run. It does not block.
func (q *Queue[K]) Add(key K) { q.keys.Add(key) }

// AddAt asks for a run at a time, and does nothing for the zero time. Of two such times for a key, only the earlier is
// kept, and none can be taken back. So each run must check what is due, and ask for the next.
func (q *Queue[K]) AddAt(key K, at time.Time) {
	if !at.IsZero() {
		q.keys.AddAfter(key, time.Until(at))
	}
}

// Len counts the keys that are due, and wait for room to run.
func (q *Queue[K]) Len() int { return q.keys.Len() }

// Run serves the queue until ctx ends, and waits for the runs that have begun.
func (q *Queue[K]) Run(ctx context.Context, run func(K)) {
	var runs sync.WaitGroup
	defer runs.Wait()
	defer q.keys.ShutDown()
	defer context.AfterFunc(ctx, q.keys.ShutDown)()

	workers, all := newSlots(q.limits.Workers), newSlots(q.limits.Workers+q.limits.Slow)
	for {
		if !all.acquire(ctx) || !workers.acquire(ctx) {
			return
		}
		key, _ := q.keys.Get()
		if q.needs != nil {
			release := q.needs.Acquire(ctx)
			release()
		}
		if ctx.Err() != nil {
			return
		}
		runs.Go(func() {
			defer all.release()
			defer q.keys.Done(key)
			slow := time.AfterFunc(slowRun, workers.release)
			if q.groups.enter(key) {
				run(key)
				q.groups.leave(key, q.Add)
			}
			if slow.Stop() {
				workers.release()
			}
		})
	}
}

// groups counts the runs of each group, and parks the keys whose group is full. A nil *groups has no limit.
type groups[K comparable] struct {
	of    func(K) string
	limit int

	mu      sync.Mutex
	running map[string]int
	parked  map[string][]K
}

// enter counts a run and reports true, or parks the key if its group is full.
func (g *groups[K]) enter(key K) bool {
	if g == nil {
		return true
	}
	group := g.of(key)
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.running[group] < g.limit {
		g.running[group]++
		return true
	}
	if !slices.Contains(g.parked[group], key) {
		g.parked[group] = append(g.parked[group], key)
	}
	return false
}

// leave ends a run, and queues the group's key that has been parked the longest.
func (g *groups[K]) leave(key K, add func(K)) {
	if g == nil {
		return
	}
	group := g.of(key)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.running[group]--
	if parked := g.parked[group]; len(parked) > 0 {
		add(parked[0])
		g.parked[group] = parked[1:]
	} else if g.running[group] == 0 {
		delete(g.running, group)
		delete(g.parked, group)
	}
}

// slots is a semaphore. Nil has no limit.
type slots chan struct{}

func newSlots(n int) slots {
	if n == 0 {
		return nil
	}
	return make(slots, n)
}

func (s slots) acquire(ctx context.Context) bool {
	if s == nil {
		return true
	}
	select {
	case s <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

func (s slots) release() {
	if s != nil {
		<-s
	}
}
