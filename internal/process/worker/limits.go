package worker

import (
	"context"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/weir-gitops/weir/internal/memlimit"
)

const (
	// smallJob is the memory that a job may use beside any number of others.
	smallJob = 128 << 20
	// defaultCap is the memory of a large job where the process itself has no limit.
	defaultCap = 2 << 30
	// maxStack is many times what the deepest nesting that weir accepts needs.
	maxStack = 32 << 20
)

// limits are the memory of a small job, and of the one large job, in bytes.
type limits struct{ Small, Large uint64 }

// currentLimits gives a large job two thirds of this process's Go memory limit, which is half of its cgroup's.
func currentLimits() limits {
	own := memlimit.GoLimit()
	if own == 0 {
		return limits{Small: smallJob, Large: defaultCap}
	}
	large := own * 2 / 3
	return limits{Small: min(smallJob, large/2), Large: large}
}

// Parallelism is how many jobs a caller should run at once.
func Parallelism() int {
	l := currentLimits()
	fitting := int(l.Large / 2 / smallJob)
	return max(min(runtime.GOMAXPROCS(0), fitting), 1)
}

// largeJobs lets one job at a time be large.
var largeJobs = make(chan struct{}, 1)

// evictLarge stops the current attempt of the large job. It is nil unless that job is Preemptible.
var evictLarge atomic.Pointer[func()]

// largeSlot is one job's claim on largeJobs.
type largeSlot struct{ held bool }

func (s *largeSlot) tryAcquire() bool {
	if !s.held {
		select {
		case largeJobs <- struct{}{}:
			s.held = true
		default:
		}
	}
	return s.held
}

// acquire waits for the slot. If evicts is set, it takes the slot from any job that is Preemptible.
func (s *largeSlot) acquire(ctx context.Context, evicts bool) error {
	for {
		if evict := evictLarge.Load(); evicts && evict != nil {
			(*evict)()
		}
		select {
		case largeJobs <- struct{}{}:
			s.held = true
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(100 * time.Millisecond): // Another job that yields may have been first in line.
		}
	}
}

func (s *largeSlot) release() {
	if s.held {
		evictLarge.Store(nil)
		s.held = false
		<-largeJobs
	}
}
