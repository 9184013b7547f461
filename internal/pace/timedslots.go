package pace

import "time"

// TimedSlots bound the work that has just begun. Each slot is free again after a time, so work that hangs stops no other.
type TimedSlots struct {
	taken chan struct{}
	hold  time.Duration
}

// NewTimedSlots makes so many, each of which is held for some time at most.
func NewTimedSlots(count int, hold time.Duration) TimedSlots {
	return TimedSlots{make(chan struct{}, count), hold}
}

// Acquire waits for a slot. Release may be called after its time is up.
func (s TimedSlots) Acquire() (release func()) {
	s.taken <- struct{}{}
	expiry := time.AfterFunc(s.hold, func() { <-s.taken })
	return func() {
		if expiry.Stop() {
			<-s.taken
		}
	}
}
