package daemon

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/weir-gitops/weir/internal/controller/source"
	"github.com/weir-gitops/weir/internal/images/update"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

func newAutomation(t *session) *update.Automation {
	var told loggedProblems
	return &update.Automation{
		Runner: t.updates, Interval: t.daemon.AutomationInterval, Passed: t.afterPass, Pushed: t.pushed,
		Stale:    t.fetcher.requestFetch,
		Released: func(o update.Outcome) { go t.follow(o, 0, func(status.Event) {}) },
		Changed: func(problems []object.Problem) {
			for _, problem := range told.news(t.daemon.Log, status.Outstanding{Problems: problems}) {
				if problem.Severity == object.Error {
					t.daemon.events.sourceFailed("AutomationFailed", problem)
				}
			}
		},
	}
}

// Workloads lists them as the last pass had them.
func (d *Daemon) Workloads(ctx context.Context, listing update.Listing) ([]status.Workload, error) {
	t, latest, err := d.lastPass(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := t.bound(ctx, source.DefaultTimeout)
	defer cancel()
	return t.updates.List(ctx, latest, listing)
}

// Release serves a request that has been checked. The observer is called from the caller's goroutine, and may block.
// Once the commit is pushed it is followed to its end, whether or not the caller waits.
func (d *Daemon) Release(
	ctx context.Context, request update.Request, observer status.Observer,
) (status.ImageUpdate, error) {
	t, err := d.currentSession(ctx)
	if err != nil {
		return status.ImageUpdate{}, err
	}
	request.User = status.AskedBy(ctx, request.User)
	timeout := time.Duration(request.TimeoutSeconds * float64(time.Second))
	k := &syncRequest{}
	var step atomic.Pointer[status.Step]
	step.Store(&status.Step{Name: "starting", Since: time.Now()})
	tell := func(event status.Event) {
		if event.Step != nil {
			step.Store(event.Step)
		} else if event.Change == nil {
			k.tell(event)
		}
	}
	go func() {
		bounded, cancel := t.bound(ctx, orDefault(timeout))
		defer cancel()
		t.follow(t.updates.Do(bounded, request, tell), timeout, tell)
	}()

	var report status.ImageUpdate
	for tick := time.Tick(20 * time.Millisecond); !report.Done; observer(status.Event{Step: step.Load()}) {
		select {
		case <-ctx.Done():
			return report, context.Cause(ctx)
		case <-tick:
		}
		k.flush(func(event status.Event) {
			if report.Done {
				return
			} else if event.Release != nil {
				report = *event.Release
				report.Done = report.Done || !request.Wait && len(report.Stages) > 1
			}
			if !report.Done {
				observer(event)
			}
		})
	}
	return report, nil
}

func orDefault(timeout time.Duration) time.Duration {
	if timeout > 0 {
		return timeout
	}
	return source.DefaultTimeout
}

// follow tells of a job's outcome, and of each later stage. The last report is Done.
func (t *session) follow(o update.Outcome, timeout time.Duration, observer status.Observer) {
	staged := func(report status.ImageUpdate, last bool) {
		report.Done = last
		t.announce(report)
		observer(status.Event{Release: &report})
	}
	staged(o.ImageUpdate, !o.Follows())
	if !o.Follows() {
		return
	}
	ctx, cancel := t.bound(context.Background(), orDefault(timeout))
	defer cancel()
	sync := func(ctx context.Context) []object.Problem {
		report, result := t.await(ctx, false, orDefault(timeout), observer.Steps)
		if result != nil {
			return nil
		}
		return slices.DeleteFunc(slices.Clone(report.Problems), func(p object.Problem) bool {
			return p.Severity != object.Error || p.Where() != ""
		})
	}
	update.Follower{Runner: t.updates, Sync: sync, Patient: timeout > 0, Observer: observer, Staged: staged}.Follow(ctx, o)
}

// announce logs the newest stage of a commit, and records it.
func (t *session) announce(report status.ImageUpdate) {
	if report.Revision.Commit == "" {
		return
	}
	logUpdate(t.daemon.Log, report)
	t.daemon.publish(News{Release: &report})
	stage := report.Stages[len(report.Stages)-1]
	t.daemon.metrics.staged(report.Kind, stage)
	if report.Done {
		t.daemon.events.released(report)
	} else if stage.Name == status.Committed {
		return // the pass that applies it should not wait for this
	}
	// The session's end costs only the record.
	_ = t.writer.runBetweenPasses(context.Background(), func(ctx context.Context) { t.app.NoteUpdate(ctx, report) })
}
