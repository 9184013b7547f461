package kube

import (
	"context"
	"time"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
)

const (
	// A rollout that is over within firstPodCheck costs no request. One that is stuck is looked at less and less often.
	firstPodCheck, slowestPodCheck = 2 * time.Second, 30 * time.Second
	// podCheckPause bounds the rate of checks, however many workloads are not healthy.
	podCheckPause = 200 * time.Millisecond
	// podCheckRest is how many times longer than a check took the next one is put off, which spares the server a
	// workload with thousands of pods.
	podCheckRest = 10
)

// podCheck is when the pods of a workload are next looked at.
type podCheck struct {
	due time.Time
	// rested is the earliest that a change to the workload may bring that forward.
	rested time.Time
	// count is how many checks there have been since the workload last changed.
	count int
}

// CheckPods keeps the health of the cache's workloads informed by their pods, until ctx ends. To watch pods would
// cost in proportion to the cluster, so it polls, and only for the workloads that are not healthy.
func (c *LiveCache) CheckPods(ctx context.Context) {
	c.checkPods(ctx, c.client.Diagnose)
}

func (c *LiveCache) checkPods(ctx context.Context, diagnose func(context.Context, State) State) {
	for c.awaitPodChecks(ctx) && pace.Sleep(ctx, podCheckPause) {
		id, state, due := c.nextPodCheck()
		if !due {
			continue
		}
		began := time.Now()
		diagnosed := diagnose(ctx, state)
		deliver(c.putDiagnosis(id, diagnosed, time.Since(began)))
	}
}

// awaitPodChecks blocks while no check is scheduled. It reports false if ctx ends first.
func (c *LiveCache) awaitPodChecks(ctx context.Context) bool {
	c.mu.RLock()
	scheduled := len(c.podChecks)
	c.mu.RUnlock()
	if scheduled > 0 {
		return true
	}
	select {
	case <-c.podCheckAdded:
		return true
	case <-ctx.Done():
		return false
	}
}

// schedulePodCheck brings a check forward when a workload has changed. The caller holds the lock.
func (c *LiveCache) schedulePodCheck(id object.ID) {
	check := c.podChecks[id]
	check.due, check.count = pace.Earliest(check.due, time.Now().Add(firstPodCheck)), 0
	if check.due.Before(check.rested) {
		check.due = check.rested
	}
	c.podChecks[id] = check
	c.podCheckAdded.Fire()
}

// nextPodCheck gives the workload whose check is the longest overdue, and forgets those that need none any more.
func (c *LiveCache) nextPodCheck() (next object.ID, state State, due bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	earliest := time.Now()
	for id, check := range c.podChecks {
		entry := c.states[id]
		if entry == nil || entry.unready == nil || entry.Gone {
			delete(c.podChecks, id)
		} else if !check.due.After(earliest) && c.stores[entry.route] != nil {
			next, state, due = id, entry.State, true
			earliest = check.due
		}
	}
	return next, state, due
}

// putDiagnosis gives news if the workload's health has changed by it.
func (c *LiveCache) putDiagnosis(id object.ID, diagnosed State, took time.Duration) notice {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	check := podCheck{count: c.podChecks[id].count + 1, rested: now.Add(min(podCheckRest*took, slowestPodCheck))}
	entry := c.states[id]
	check.due = check.rested.Add(pace.Exponential(firstPodCheck, slowestPodCheck, check.count))
	c.podChecks[id] = check
	if entry == nil || entry.unready == nil || !entry.sameSpec(diagnosed) {
		return notice{}
	}
	old := entry.State
	if old.Ended != "" && diagnosed.Ended != "" {
		// The pods of a Job that has ended have nothing more to tell.
		delete(c.podChecks, id)
	}
	entry.State = old.WithTrouble(diagnosed.Trouble()).settledAfter(old)
	if entry.Health == old.Health {
		return notice{}
	}
	return c.markDirty(entry.route, id, HealthChanged)
}
