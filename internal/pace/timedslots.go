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
		return s.Keep()
	case <-ctx.Done():
		return func() {}
	}
}

// Line is for a select, in place of Acquire. A send to it takes a slot, and Keep must follow.
func (s TimedSlots) Line() chan<- struct{} { return s.taken }

// Keep starts the time of a slot that has just been taken.
func (s TimedSlots) Keep() (release func()) {
	expiry := time.AfterFunc(s.hold, func() { <-s.taken })
	return func() {
		if expiry.Stop() {
			<-s.taken
		}
	}
}
