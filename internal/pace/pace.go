// Package pace says when a loop acts again: at a wake-up, after a failure, or in a fight with another writer.
package pace

import (
	"context"
	"time"
)

// Trigger wakes a loop. It has one slot, so a burst of calls is one wake-up.
type Trigger chan struct{}

// NewTrigger returns a trigger that has not been fired.
func NewTrigger() Trigger { return make(Trigger, 1) }

// Fire wakes the loop. It never blocks.
func (t Trigger) Fire() {
	select {
	case t <- struct{}{}:
	default:
	}
}

// Exponential is the wait after some failures in a row: first after one, and twice as long after each further one, up to
// most. It doubles ten times at most.
func Exponential(first, most time.Duration, failures int) time.Duration {
	return min(first<<min(max(failures-1, 0), 10), most)
}

// Backoff is the wait before a request is made again.
func Backoff(failures int) time.Duration { return Exponential(time.Second, time.Minute, failures) }

// Earliest returns the earlier of two times. The zero time stands for never.
func Earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

const (
	// A controller that undoes this many repairs in a row will undo the next. People get more tries.
	quickRepairs, patientRepairs = 5, 25
	// fightReset is how long a repair must last for the count to start again.
	fightReset                       = 30 * time.Second
	minFightBackoff, maxFightBackoff = 10 * time.Second, 5 * time.Minute
)

// Fight counts the repairs of an object that another writer keeps changing back, and spaces them out.
type Fight struct {
	repairs int
	// Until is when the next repair may be made.
	Until time.Time
}

// Over reports whether the last repair has held for long enough that the count starts again.
func (f Fight) Over(now time.Time) bool { return now.After(f.Until.Add(fightReset)) }

// Repaired counts one more repair, of a controller's edit or of anyone else's.
func (f Fight) Repaired(byController bool) Fight {
	now, limit := time.Now(), patientRepairs
	if byController {
		limit = quickRepairs
	}
	if f.Over(now) {
		f.repairs = 0
	}
	f.repairs++
	f.Until = now
	if f.repairs >= limit {
		f.Until = now.Add(Exponential(minFightBackoff, maxFightBackoff, f.repairs-limit+1))
	}
	return f
}

// Sleep waits, unless ctx ends first. It reports whether it slept to the end.
func Sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
		return false
	case <-timer.C:
		return true
	}
}
