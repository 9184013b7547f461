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
		return s.keep()
	case <-ctx.Done():
		return func() {}
	}
}

// TryAcquire is Acquire for a slot that is free at once. It reports whether there was one.
func (s TimedSlots) TryAcquire() (release func(), acquired bool) {
	select {
	case s.taken <- struct{}{}:
		return s.keep(), true
	default:
		return func() {}, false
	}
}

// keep starts the time of a slot that has just been taken.
func (s TimedSlots) keep() (release func()) {
	expiry := time.AfterFunc(s.hold, func() { <-s.taken })
	return func() {
		if expiry.Stop() {
			<-s.taken
		}
	}
}
