package pace

import "time"

// TimedSlots is a semaphore whose slots free themselves after a time, so that work that hangs blocks no other work.
type TimedSlots struct {
	taken chan struct{}
	hold  time.Duration
}

// NewTimedSlots returns count slots, each of which is held for hold at most.
func NewTimedSlots(count int, hold time.Duration) TimedSlots {
	return TimedSlots{make(chan struct{}, count), hold}
}

// Acquire waits for a slot. Calling release after the slot has freed itself does nothing.
func (s TimedSlots) Acquire() (release func()) {
	s.taken <- struct{}{}
	expiry := time.AfterFunc(s.hold, func() { <-s.taken })
	return func() {
		if expiry.Stop() {
			<-s.taken
		}
	}
}
