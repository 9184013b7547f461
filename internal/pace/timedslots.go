package pace

import (
	"context"
	"time"
)

// TimedSlots is a semaphore whose slots free themselves after a time, so that work that hangs blocks no other work.
type TimedSlots struct {
	taken chan struct{}
	hold  time.Duration
}

// NewTimedSlots returns count slots, each of which is held for hold at most.
func NewTimedSlots(count int, hold time.Duration) TimedSlots {
	return TimedSlots{make(chan struct{}, count), hold}
}

// Acquire waits for a slot, in the order of the calls, or until ctx ends. Release does nothing if no slot is held any more.
func (s TimedSlots) Acquire(ctx context.Context) (release func()) {
	select {
	case s.taken <- struct{}{}:
	case <-ctx.Done():
		return func() {}
	}
	expiry := time.AfterFunc(s.hold, func() { <-s.taken })
	return func() {
		if expiry.Stop() {
			<-s.taken
		}
	}
}

// Await waits behind those who wait for a slot, and keeps none. It comes before work that would add to them.
func (s TimedSlots) Await(ctx context.Context) { s.Acquire(ctx)() }
