package daemon

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-gitops/weir/internal/controller/source"
	"github.com/weir-gitops/weir/internal/images/update"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/status"
)

// session is the daemon's state while it holds the Lease.
type session struct {
	app    *source.Session
	daemon *Daemon
	// over is closed when the loops have stopped.
	over chan struct{}

	fetcher           *fetcher
	writer            *writer
	fetching, writing activity
	updates           *update.Runner
	automation        *update.Automation
	// afterPass wakes the automation.
	afterPass pace.Trigger
	pushed    chan string
	// commit is that of the pass that runs, or ran last.
	commit atomic.Pointer[string]

	mu sync.Mutex
	// fetched is the head, and synced the commit of the last pass.
	fetched, synced status.Reached
	// fetchProblem and passProblem are why the last fetch or pass could not be made.
	fetchProblem, passProblem *object.Problem
	state                     storedState
}

func newSession(d *Daemon, begun *source.Session) *session {
	t := &session{
		app:       begun,
		daemon:    d,
		over:      make(chan struct{}),
		afterPass: pace.NewTrigger(),
		pushed:    make(chan string, 100),
		updates:   update.New(d.Commits, d.source, begun),
	}
	t.state.restored = map[object.ID]time.Time{}
	t.fetcher, t.writer = newFetcher(t), newWriter(t)
	t.automation, t.app.Releases = newAutomation(t), newReleases(t)
	return t
}

// run works until ctx ends. StateDeleted rings when a Secret of the source's state is deleted.
func (t *session) run(ctx context.Context, stateDeleted pace.Trigger) {
	t.app.Engine.Follow(t.writer.requestPass)
	t.daemon.session.Store(t)
	var loops sync.WaitGroup
	loops.Go(func() {
		t.daemon.controls.Follow(ctx, func(secret object.ID) { t.reportRestored([]object.ID{secret}) })
	})
	loops.Go(func() { t.keepState(ctx, stateDeleted) })
	if t.app.Releases != nil {
		_ = t.app.Releases.Define(ctx) // so that the first pass finds the kind; Run tries again, and status has the error
		loops.Go(func() { t.app.Releases.Run(ctx) })
	}
	if t.daemon.Webhooks {
		loops.Go(func() { t.followPushes(ctx) })
	}
	loops.Go(func() { t.fetcher.run(ctx) })
	loops.Go(func() { t.writer.run(ctx) })
	loops.Go(func() { t.automation.Run(ctx) })
	loops.Go(func() { t.logWatches(ctx) })
	loops.Go(func() { t.checkPods(ctx) })
	loops.Wait()
	t.daemon.session.Store(nil)
	t.app.Engine.Close()
	close(t.over)
}

func (t *session) locked(change func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change()
}

func (t *session) head() (head status.Revision) {
	t.locked(func() { head = t.fetched.Revision })
	return head
}

func (t *session) controlsChanged() {
	controls := t.daemon.controls.Known()
	logControls(t.daemon.Log, controls)
	t.fetcher.repin(controls.Pin.Commit)
	t.writer.requestPass(true)
	if t.app.Releases != nil {
		t.app.Releases.Check()
	}
}

// activity is the step that a loop is in.
type activity struct {
	mu       sync.Mutex
	step     *status.Step
	progress time.Time
}

func (a *activity) set(step *status.Step) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.step, a.progress = step, time.Now()
}

func (a *activity) begin(name string) { a.set(&status.Step{Name: name, Since: time.Now()}) }

// current is nil if the loop is idle.
func (a *activity) current() *status.Step {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.step
}

// stalled says how long a step has gone with no progress.
func (a *activity) stalled(now time.Time) (*status.Step, time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.step == nil {
		return nil, 0
	}
	return a.step, now.Sub(a.progress)
}
