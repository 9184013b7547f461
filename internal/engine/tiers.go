package engine

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
)

const (
	// maxPerKind keeps the server busy across 150 ms of latency.
	maxPerKind = 64
	// maxInFlight leaves room beside a kind whose requests hang, and is under the 100 streams of an HTTP/2 connection.
	maxInFlight = 80
	// minPerKind requests of any kind may run even then, so that several kinds which hang cannot stop the others.
	minPerKind = 4
	// stragglerWait is how long a tier's slowest requests may hold the next tier up.
	stragglerWait = 2 * time.Second
	// slowRequest is the time from which a request may not keep newer work waiting.
	slowRequest = time.Second
)

// task is the work on one object.
type task struct {
	id   object.ID
	tier tier
	do   func()
}

// stragglers are the tasks that were still running when runTiers gave way.
type stragglers struct {
	ids []object.ID
	// ended is closed when all of them have.
	ended chan struct{}
}

// runTiers runs many tasks at once, but begins a tier only when the one before has ended or stalled.
// Each task takes one of the slots, which other apps share. While none is free, it runs one task at a time without.
// It returns nil when all that it began has ended, and waits for that even if ctx ends first.
//
// Once giveWay is closed, it returns as soon as any task is slow.
// It then begins no more, and leaves the stragglers running.
func runTiers(ctx context.Context, slots pace.TimedSlots, tasks []task, giveWay <-chan struct{}) *stragglers {
	d := newDispatcher(slots, tasks)
	stalled := time.NewTimer(stragglerWait)
	defer stalled.Stop()
	var look <-chan time.Time
	for {
		if ctx.Err() == nil && d.startAll() {
			stalled.Reset(stragglerWait)
		}
		if len(d.running) == 0 {
			return nil
		}
		var line chan<- struct{}
		if d.needsSlot != nil && ctx.Err() == nil {
			line = slots.Line()
		}
		select {
		case id := <-d.ended:
			d.finish(id)
		case line <- struct{}{}:
			d.start(d.needsSlot, slots.Keep())
			stalled.Reset(stragglerWait)
		case <-stalled.C:
			if d.needsSlot == nil { // A task that has not been sent is no straggler.
				d.openNextTier()
			}
			stalled.Reset(stragglerWait)
		case <-giveWay:
			giveWay, look = nil, time.After(0)
		case <-look:
			left := slowRequest - d.longestRunning()
			if left <= 0 {
				return d.leave()
			}
			look = time.After(left)
		}
	}
}

// dispatcher is the state of runTiers. Only that function's goroutine uses it.
type dispatcher struct {
	// closed has the lanes of each tier that has not begun, and open those of the others, in order.
	closed [][]*lane
	open   []*lane
	// newest are the lanes of the tier that began last.
	newest []*lane
	// needsSlot is the first lane whose next task lacks only a slot, or nil.
	needsSlot *lane

	slots   pace.TimedSlots
	running map[object.ID]runningTask
	ended   chan object.ID
	workers sync.WaitGroup
}

// lane has the tasks of one kind.
type lane struct {
	queued  []task
	running int
}

func (l *lane) busy() bool { return len(l.queued)+l.running > 0 }

type runningTask struct {
	lane  *lane
	began time.Time
}

func newDispatcher(slots pace.TimedSlots, tasks []task) *dispatcher {
	var byTier [tiers][]*lane
	lanes := map[object.GroupKind]*lane{}
	for _, t := range tasks {
		l := lanes[t.id.GroupKind]
		if l == nil {
			l = &lane{}
			lanes[t.id.GroupKind] = l
			byTier[t.tier] = append(byTier[t.tier], l)
		}
		l.queued = append(l.queued, t)
	}
	return &dispatcher{
		closed:  slices.DeleteFunc(byTier[:], func(lanes []*lane) bool { return len(lanes) == 0 }),
		slots:   slots,
		running: map[object.ID]runningTask{},
		ended:   make(chan object.ID, maxInFlight+minPerKind*len(lanes)),
	}
}

func (d *dispatcher) openNextTier() {
	if len(d.closed) > 0 {
		d.newest, d.closed = d.closed[0], d.closed[1:]
		d.open = append(d.open, d.newest...)
	}
}

// startAll starts each task that may start, and reports whether one of them was of the newest tier.
func (d *dispatcher) startAll() (progress bool) {
	if !slices.ContainsFunc(d.newest, (*lane).busy) {
		d.openNextTier()
	}
	d.open = slices.DeleteFunc(d.open, func(l *lane) bool { return len(l.queued) == 0 })
	d.needsSlot = nil
	for _, l := range d.open {
		for len(l.queued) > 0 && d.hasRoom(l) {
			select {
			case d.slots.Line() <- struct{}{}:
				d.start(l, d.slots.Keep())
			default:
				if len(d.running) > 0 {
					d.needsSlot = l
					return progress
				}
				d.start(l, func() {})
			}
			progress = progress || slices.Contains(d.newest, l)
		}
	}
	return progress
}

func (d *dispatcher) hasRoom(l *lane) bool {
	return l.running < minPerKind || l.running < maxPerKind && len(d.running) < maxInFlight
}

func (d *dispatcher) start(l *lane, release func()) {
	t := l.queued[0]
	l.queued = l.queued[1:]
	l.running++
	d.running[t.id] = runningTask{l, time.Now()}
	d.workers.Go(func() {
		t.do()
		release()
		d.ended <- t.id
	})
}

func (d *dispatcher) finish(id object.ID) {
	d.running[id].lane.running--
	delete(d.running, id)
}

func (d *dispatcher) longestRunning() (longest time.Duration) {
	for _, t := range d.running {
		longest = max(longest, time.Since(t.began))
	}
	return longest
}

// leave hands the running tasks to the caller.
func (d *dispatcher) leave() *stragglers {
	s := &stragglers{ids: slices.Collect(maps.Keys(d.running)), ended: make(chan struct{})}
	go func() {
		d.workers.Wait()
		close(s.ended)
	}()
	return s
}
