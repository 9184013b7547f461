package controller

import (
	"context"
	"time"

	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/status"
)

// restoredWarningFor is how long status warns that state was deleted. The history keeps it for longer.
const restoredWarningFor = time.Hour

// storedState is what status has to say of the state Secrets. The session's mu guards it.
type storedState struct {
	// restored has when each Secret was last written again.
	restored map[object.ID]time.Time
	// failure is why a deleted Secret cannot be written again.
	failure  *object.Problem
	failures int
	retry    *time.Timer
}

// stateChanged passes news of the state's watch to the app that it is about.
func (c *Controller) stateChanged(change ledger.StateChange) {
	if change.Pushes && c.config.Webhooks && change.Owner == c.config.Name && c.Leads() {
		c.fetchAll()
	}
	if change.Controls && !c.config.SingleApp && change.Owner == c.config.Name {
		c.sharedStale.Fire()
	}
	a := c.App(change.Owner)
	if a == nil || change.Pushes {
		return
	}
	if change.Controls {
		a.controlsStale.Store(true)
	} else {
		a.stateDeleted.Store(true)
	}
	if s := a.session.Load(); s != nil {
		s.followState()
	}
}

// readShared reads the controls of all apps until that works, since nothing may be written before they are known.
func (c *Controller) readShared(ctx context.Context) {
	for failures := 1; ctx.Err() == nil; failures++ {
		err := c.shared.Refresh(ctx)
		if err == nil {
			return
		}
		logProblem(c.config.Log, app.Problem(err))
		pace.Sleep(ctx, pace.Backoff(failures))
	}
}

// followShared keeps the controls of all apps current until ctx ends.
func (c *Controller) followShared(ctx context.Context) {
	c.shared.Retain(func(secret object.ID) { logProblem(c.config.Log, restoredProblem(secret)) })
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.sharedStale:
			c.readShared(ctx)
		}
	}
}

func (c *Controller) sharedChanged(before status.Controls) {
	logControls(c.config.Log, before, c.shared.Known())
	for _, s := range c.sessions() {
		s.controlsChanged()
	}
}

// followState acts on the news that the app has kept.
func (s *session) followState() {
	if s.app.controlsStale.Swap(false) {
		s.leadership.controls.Add(s)
	}
	if s.app.stateDeleted.Swap(false) {
		s.requestRestore()
	}
}

func (s *session) refreshControls(ctx context.Context) {
	// Until this works, each pass that would write fails on the same read.
	if s.app.controls.Refresh(ctx) != nil {
		s.leadership.controls.AddAt(s, time.Now().Add(time.Second))
	}
}

func (s *session) reportLostControls() {
	if problem, lost := s.opened.LostControls(s.app.options.Name); lost {
		logProblem(s.app.log, problem)
		s.app.recordFailure("StateLost", problem)
	}
}

func (s *session) requestRestore() {
	s.writer.add(true, func(next *pendingWork) { next.jobs = append(next.jobs, s.restoreState) })
}

// restoreState writes the ledger and the history again where their Secrets have been deleted.
func (s *session) restoreState(ctx context.Context) {
	secrets, err := s.opened.RestoreState(ctx)
	s.reportRestored(secrets)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.state.retry != nil {
		s.state.retry.Stop()
	}
	if err == nil || ctx.Err() != nil {
		s.state.failure, s.state.failures = nil, 0
		return
	}
	s.state.failure = new(app.Problem(err))
	s.state.failures++
	s.state.retry = time.AfterFunc(pace.Backoff(s.state.failures), s.requestRestore)
	logProblem(s.app.log, *s.state.failure)
}

// reportRestored tells of Secrets that have been written again: in the log, an Event, status and the history.
func (s *session) reportRestored(secrets []object.ID) {
	if len(secrets) == 0 {
		return
	}
	report := status.NewSync()
	for _, id := range secrets {
		problem := restoredProblem(id)
		logProblem(s.app.log, problem)
		s.app.recordFailure("StateRestored", problem)
		s.locked(func() {
			if s.state.restored == nil {
				s.state.restored = map[object.ID]time.Time{}
			}
			s.state.restored[id] = time.Now()
		})
		change := status.Change{
			ID: id.String(), Action: status.Created, Detail: "weir's own state was deleted", Repair: true,
		}
		report.Changes = append(report.Changes, change)
		report.Counts.Created++
	}
	record := status.NewRecord(status.RepairRecord, "", report)
	s.writer.addJob(func(context.Context) { s.opened.Note(record) })
}

func restoredProblem(secret object.ID) object.Problem {
	return object.Problem{
		Severity: object.Warning, ID: secret.String(),
		Message: "this part of weir's state was deleted, and has been written again",
		Hint:    "Find what deleted it. To end a suspension or a pin, use weir resume; to retire the source, weir uninstall.",
	}
}

// stateProblems tell of the Secrets that were deleted: those lately written again, and those that could not be.
func (s *session) stateProblems() []object.Problem {
	var problems []object.Problem
	if problem, lost := s.opened.LostControls(s.app.options.Name); lost {
		problems = append(problems, problem)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, at := range s.state.restored {
		if time.Since(at) < restoredWarningFor {
			problems = append(problems, restoredProblem(id))
		}
	}
	if s.state.failure != nil {
		problems = append(problems, *s.state.failure)
	}
	return problems
}

// Suspends gives the suspension of all apps that covers an object, or "".
func (c *Controller) Suspends(id object.ID) string { return c.shared.Suspends(id) }
