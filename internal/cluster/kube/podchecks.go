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

// CheckPods keeps the health of the store's workloads informed by their pods, until ctx ends. To watch pods would
// cost in proportion to the cluster, so it polls, and only for the workloads that are not healthy.
func (s *Store) CheckPods(ctx context.Context, client *Client) {
	s.checkPods(ctx, client.Diagnose)
}

func (s *Store) checkPods(ctx context.Context, diagnose func(context.Context, State) State) {
	for s.awaitPodChecks(ctx) && pace.Sleep(ctx, podCheckPause) {
		id, state, due := s.nextPodCheck()
		if !due {
			continue
		}
		began := time.Now()
		diagnosed := diagnose(ctx, state)
		if s.putDiagnosis(id, diagnosed, time.Since(began)) {
			s.changed(id, HealthChanged)
		}
	}
}

// awaitPodChecks blocks while no check is scheduled. It reports false if ctx ends first.
func (s *Store) awaitPodChecks(ctx context.Context) bool {
	s.mu.RLock()
	scheduled := len(s.podChecks)
	s.mu.RUnlock()
	if scheduled > 0 {
		return true
	}
	select {
	case <-s.podCheckAdded:
		return true
	case <-ctx.Done():
		return false
	}
}

// schedulePodCheck brings a check forward when a workload has changed. The caller holds the lock.
func (s *Store) schedulePodCheck(id object.ID) {
	check := s.podChecks[id]
	check.due, check.count = pace.Earliest(check.due, time.Now().Add(firstPodCheck)), 0
	if check.due.Before(check.rested) {
		check.due = check.rested
	}
	s.podChecks[id] = check
	s.podCheckAdded.Fire()
}

// nextPodCheck gives the workload whose check is the longest overdue, and forgets those that need none any more.
func (s *Store) nextPodCheck() (next object.ID, state State, due bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	earliest := time.Now()
	for id, check := range s.podChecks {
		if stored := s.states[id]; stored.unready == nil || stored.Gone {
			delete(s.podChecks, id)
		} else if !check.due.After(earliest) {
			next, state, due, earliest = id, stored.State, true, check.due
		}
	}
	return next, state, due
}

// putDiagnosis reports whether the workload's health has changed by it.
func (s *Store) putDiagnosis(id object.ID, diagnosed State, took time.Duration) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	check := podCheck{count: s.podChecks[id].count + 1, rested: now.Add(min(podCheckRest*took, slowestPodCheck))}
	old := s.states[id]
	check.due = check.rested.Add(pace.Doubling(firstPodCheck, slowestPodCheck, check.count))
	s.podChecks[id] = check
	if old.unready == nil || !old.sameSpec(diagnosed) {
		return false
	}
	if old.Ended != "" && diagnosed.Ended != "" {
		// The pods of a Job that has ended have nothing more to tell.
		delete(s.podChecks, id)
	}
	state := old.WithTrouble(diagnosed.Trouble()).settledAfter(old.State)
	s.states[id] = stored{state, old.at}
	return state.Health != old.Health
}
