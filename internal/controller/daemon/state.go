package daemon

import (
	"context"
	"time"

	"github.com/weir-gitops/weir/internal/controller/source"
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
	failure *object.Problem
}

// keepState writes the ledger and the history again whenever one of their Secrets is deleted, until ctx ends.
func (t *session) keepState(ctx context.Context, deleted pace.Trigger) {
	if problem, lost := t.app.LostControls(); lost {
		logProblem(t.daemon.Log, problem)
		t.daemon.events.sourceFailed("StateLost", problem)
	}
	for failures := 0; ; {
		var retry <-chan time.Time
		if failures > 0 {
			retry = time.After(pace.Backoff(failures))
		}
		select {
		case <-ctx.Done():
			return
		case <-deleted:
		case <-retry:
		}
		var err error
		stopped := t.writer.runBetweenPasses(ctx, func(ctx context.Context) {
			var secrets []object.ID
			secrets, err = t.app.RestoreState(ctx)
			t.reportRestored(secrets)
		})
		if stopped != nil {
			return
		}
		var failure *object.Problem
		if err == nil {
			failures = 0
		} else {
			failures++
			failure = new(source.Problem(err))
			logProblem(t.daemon.Log, *failure)
		}
		t.locked(func() { t.state.failure = failure })
	}
}

// reportRestored tells of Secrets that have been written again: in the log, an Event, status and the history.
func (t *session) reportRestored(secrets []object.ID) {
	if len(secrets) == 0 {
		return
	}
	report := status.NewSync()
	for _, id := range secrets {
		problem := restoredProblem(id)
		logProblem(t.daemon.Log, problem)
		t.daemon.events.sourceFailed("StateRestored", problem)
		t.locked(func() { t.state.restored[id] = time.Now() })
		change := status.Change{
			ID: id.String(), Action: status.Created, Detail: "weir's own state was deleted", Repair: true,
		}
		report.Changes = append(report.Changes, change)
		report.Counts.Created++
	}
	record := status.NewRecord(status.RepairRecord, "", report)
	t.writer.add(false, func(a *pendingWork) { a.jobs = append(a.jobs, func(context.Context) { t.app.Note(record) }) })
}

func restoredProblem(secret object.ID) object.Problem {
	return object.Problem{
		Severity: object.Warning, ID: secret.String(),
		Message: "this part of weir's state was deleted, and has been written again",
		Hint:    "Find what deleted it. To end a suspension or a pin, use weir resume; to retire the source, weir uninstall.",
	}
}

// stateProblems tell of the Secrets that were deleted: those lately written again, and those that could not be.
func (t *session) stateProblems() []object.Problem {
	var problems []object.Problem
	if problem, lost := t.app.LostControls(); lost {
		problems = append(problems, problem)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for id, at := range t.state.restored {
		if time.Since(at) < restoredWarningFor {
			problems = append(problems, restoredProblem(id))
		}
	}
	if t.state.failure != nil {
		problems = append(problems, *t.state.failure)
	}
	return problems
}
