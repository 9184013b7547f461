package worker

import (
	"slices"
	"sync"
	"time"
)

const (
	// keepWarm is how long one worker stays after its last job, so that the next commit need not wait for a start.
	keepWarm = 5 * time.Minute
	// keepSpare is how long the others stay.
	keepSpare = 2 * time.Second
)

// pool has the idle workers of one job.
type pool struct {
	mu sync.Mutex
	// idle is ordered by when each finished its last job.
	idle  []idleChild
	timer *time.Timer
}

type idleChild struct {
	*child
	since time.Time
}

// take gives the worker that was used last, or starts one.
func (p *pool) take(job string) (*child, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = slices.DeleteFunc(p.idle, idleChild.hasExited)
	if len(p.idle) == 0 {
		return startChild(job)
	}
	c := p.idle[len(p.idle)-1].child
	p.idle = p.idle[:len(p.idle)-1]
	return c, nil
}

func (p *pool) put(c *child) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, idleChild{c, time.Now()})
	if p.timer == nil {
		p.timer = time.AfterFunc(keepSpare, p.trim)
	}
	p.timer.Reset(keepSpare)
}

// trim ends all idle workers but the last, and that one too when its time is up.
func (p *pool) trim() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.idle) > 0 {
		left := keepWarm - time.Since(p.idle[0].since)
		if len(p.idle) == 1 && left > 0 {
			p.timer.Reset(left)
			return
		}
		p.idle[0].kill()
		p.idle = p.idle[1:]
	}
}

// Warm starts some workers now, so that jobs that are about to run need not wait for them to start.
func (j *Job[In, Out, Query, Answer]) Warm(workers int) {
	for range workers {
		if c, err := startChild(j.name); err == nil { // The job itself reports a worker that cannot start.
			j.idle.put(c)
		}
	}
}
