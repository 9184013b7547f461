package update

import (
	"cmp"
	"time"

	"github.com/weir-gitops/weir/internal/object"
)

// soakPause is how long a workload may be progressing, as when it is scaled, and keep the time that it has soaked.
const soakPause = 2 * time.Minute

// soak measures the unbroken health of some images. The zero value has seen none. It is only in memory, so the time
// in which no daemon watched never counts.
type soak struct {
	// since is when it began, moved on by the pauses.
	since, paused time.Time
}

// see records a change of health.
func (s *soak) see(h object.Health, now time.Time) {
	switch {
	case h.Condition == object.Progressing && !h.Retrying && !s.since.IsZero():
		s.paused = cmp.Or(s.paused, now)
	case h.Condition != object.Healthy:
		*s = soak{}
	case s.since.IsZero(), !s.paused.IsZero() && now.Sub(s.paused) > soakPause:
		*s = soak{since: now}
	case !s.paused.IsZero():
		*s = soak{since: s.since.Add(now.Sub(s.paused))}
	}
}

// end returns when a soak of some length will be complete. It is zero while the workload is not healthy.
func (s *soak) end(length time.Duration) time.Time {
	if s.since.IsZero() || !s.paused.IsZero() {
		return time.Time{}
	}
	return s.since.Add(length)
}

const (
	// retriedFor is how long a container may crash, or fail to be pulled, before its release has failed.
	// It is as long as --wait gives it.
	retriedFor = 45 * time.Second
	// confirmedFor lets a controller take back a failure that was about the version before.
	confirmedFor = 5 * time.Second
)

// failure measures a run of failures. A container that crashes looks well for a moment after each restart, so only a
// long quiet ends the run.
type failure struct {
	first, last time.Time
	// grace is zero while the workload does not fail.
	grace time.Duration
}

// see records a change of health.
func (f *failure) see(h object.Health, now time.Time) {
	if f.grace > 0 {
		f.last = now
	}
	f.grace = 0
	if !h.InTrouble() {
		return
	}
	if now.Sub(f.last) > retriedFor {
		f.first = now
	}
	f.last, f.grace = now, confirmedFor
	if h.Retrying {
		f.grace = retriedFor
	}
}

// confirmedAt is when the failure counts. It is zero while the workload does not fail.
func (f *failure) confirmedAt() time.Time {
	if f.grace == 0 {
		return time.Time{}
	}
	return f.first.Add(f.grace)
}
