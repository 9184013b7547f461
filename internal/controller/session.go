package controller

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/images/update"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/status"
)

// session is an app's state while the controller holds the Lease.
type session struct {
	app        *App
	leadership *leadership
	opened     *app.Session

	poller *poller
	// passes is the queue of the app's cluster.
	passes   *pace.Queue[*session]
	renderer *renderer
	writer   *writer
	updates  *update.Runner
	// automation is nil unless the app updates images.
	automation *automation
	// delivery is nil unless the app may commit promotions and rollbacks.
	delivery *update.Delivery
	// tagger is nil unless it moves a tag.
	tagger *tagger
	// commit is that of the pass that runs, or ran last.
	commit atomic.Pointer[string]

	// ctx ends with the Lease, or when the app is removed. The queues' runs for the app take it.
	ctx  context.Context
	stop func()
	// queued is held for reading by each of those runs, so that close can wait for them.
	queued sync.RWMutex
	// loops are those of Helm, of image automation and of promotion, which few apps have.
	loops sync.WaitGroup
	// over is closed when all of that has stopped.
	over chan struct{}

	mu sync.Mutex
	// fetched is the head, and synced the commit of the last pass.
	fetched, synced status.Reached
	// fetchProblem and passProblem are why the last fetch or pass could not be made.
	fetchProblem, passProblem *object.Problem
	state                     storedState
}

func newSession(a *App, l *leadership, opened *app.Session) *session {
	s := &session{app: a, leadership: l, opened: opened, over: make(chan struct{})}
	s.renderer, s.writer, s.tagger = newRenderer(s), newWriter(s), newTagger(s)
	s.updates = update.New(a.options.Commits, a.spec, opened)
	s.automation = newAutomation(s)
	opened.Releases = newReleases(s)
	s.delivery = newDelivery(s)
	return s
}

// start makes the session its app's, and has it fetched and synced. Stop ends ctx.
func (s *session) start(ctx context.Context, stop func()) {
	s.ctx, s.stop = ctx, stop
	s.poller, s.passes = s.leadership.join(s)
	s.opened.Engine.Observe(s.observe)
	s.opened.Engine.Follow(s.writer.requestPass)
	s.app.controls.Retain(func(secret object.ID) { s.reportRestored([]object.ID{secret}) })
	s.resumeUnfinished()
	s.app.session.Store(s)
	s.reportLostControls()
	s.followState()
	if releases := s.opened.Releases; releases != nil {
		_ = releases.Define(ctx) // The first pass must find the kind. Run tries again, and status has the error.
		s.loops.Go(func() { releases.Run(ctx) })
		s.loops.Go(func() { logWatches(ctx, s.app.log, releases.Watches, true) })
	}
	if s.automation != nil {
		s.loops.Go(func() { s.automation.loop.Run(ctx) })
	}
	if s.tagger != nil {
		s.loops.Go(func() { s.tagger.run(ctx) })
	}
	s.poller.add(s)
	// The lists need not wait for the first render.
	s.writer.addJob(s.opened.Engine.EnsureWatches)
}

// do is a queue's run for the session, which does nothing once that has ended.
func (s *session) do(work func(context.Context)) {
	if s.ctx.Err() != nil {
		return
	}
	s.queued.RLock()
	defer s.queued.RUnlock()
	if s.ctx.Err() == nil {
		work(s.ctx)
	}
}

// close ends the session, and waits for all its work.
func (s *session) close() {
	s.stop()
	s.queued.Lock()
	close(s.writer.stopped) // A loop may be waiting for a job.
	s.queued.Unlock()
	s.loops.Wait()
	s.keepInterrupted()
	history := s.opened.History()
	s.app.lastKnown.Store(&status.History{Synced: history.Synced, Applied: history.Applied})
	s.app.session.Store(nil)
	s.app.controls.Retain(nil)
	s.opened.Engine.Close()
	s.leadership.leave(s)
	close(s.over)
}

func (s *session) locked(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

func (s *session) head() (head status.Revision) {
	s.locked(func() { head = s.fetched.Revision })
	return head
}

// requestFetch asks for a fetch that nobody waits for.
func (s *session) requestFetch() { s.poller.ask(s) }

func (s *session) controlsChanged() {
	s.leadership.renders.Add(s)
	s.writer.requestPass(true)
	if s.opened.Releases != nil {
		s.opened.Releases.Check()
	}
}

func (s *session) activities() []*activity {
	return []*activity{&s.poller.fetching, &s.renderer.rendering, &s.writer.writing}
}
