package controller

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-gitops/weir/internal/status"
)

// ledSync is a follower's part.
type ledSync struct {
	ctx    context.Context
	cancel context.CancelFunc
	expiry *time.Timer
	// fetch begins to bring its sources to the leader's revisions, and fetched is set once they are.
	fetch   func()
	fetched atomic.Bool

	// mu keeps a look that has timed out apart from the next.
	mu   sync.Mutex
	sync *fleetSync

	eventsMu sync.Mutex
	events   []status.Event
}

func (l *ledSync) observe(event status.Event) {
	l.eventsMu.Lock()
	defer l.eventsMu.Unlock()
	l.events = append(l.events, event)
}

func (l *ledSync) takeEvents() []status.Event {
	l.eventsMu.Lock()
	defer l.eventsMu.Unlock()
	events := l.events
	l.events = nil
	return events
}

func (l *ledSync) look(stuck bool) lookAnswer {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.expiry.Reset(abandonedAfter)
	l.sync.stuck.Store(stuck)
	l.fetch()
	var answer lookAnswer
	if l.fetched.Load() && l.ctx.Err() == nil {
		answer.Progress = l.sync.look(l.ctx)
	}
	answer.Step, answer.Events = l.sync.narrator.currentStep(), l.takeEvents()
	return answer
}

func (l *ledSync) finish() finishAnswer {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.expiry.Stop()
	l.cancel()
	part := l.sync.finish()
	return finishAnswer{part, l.takeEvents()}
}

// ledSyncs are the parts that a follower has open, by their IDs.
type ledSyncs struct {
	mu   sync.Mutex
	open map[string]*ledSync
}

// begin finds a part, or makes it. Ctx gives it its caller.
func (all *ledSyncs) begin(ctx context.Context, f *Fleet, r partRequest) *ledSync {
	all.mu.Lock()
	defer all.mu.Unlock()
	if l := all.open[r.ID]; l != nil {
		return l
	}
	l := &ledSync{}
	l.ctx, l.cancel = context.WithCancel(context.WithoutCancel(ctx))
	l.sync = f.newSync(r.Only, r.Sync.request(), l.observe)
	abandon := func() { _, _ = all.finish(r.ID) } // Nobody wants the report.
	// The leader's own fetch, which comes before its first look, may take all the time that the sync has.
	l.expiry = time.AfterFunc(l.sync.request.timeout()+abandonedAfter, abandon)
	refresh := func() {
		f.frontend.Refresh(l.ctx, r.Only)
		l.fetched.Store(true)
	}
	l.fetch = sync.OnceFunc(func() { l.sync.running.Go(refresh) })
	all.open[r.ID] = l
	return l
}

func (all *ledSyncs) finish(id string) (finishAnswer, error) {
	all.mu.Lock()
	l := all.open[id]
	delete(all.open, id)
	all.mu.Unlock()
	if l == nil {
		return finishAnswer{}, errors.New("a follower has given up its part of the sync, since it had not heard from the leader")
	}
	return l.finish(), nil
}

func (f *Fleet) serveSyncs() {
	all := &ledSyncs{open: map[string]*ledSync{}}
	askListen.serveFleet(f, func(f *Fleet, ctx context.Context, r partRequest) (struct{}, error) {
		all.begin(ctx, f, r)
		return struct{}{}, nil
	})
	askLook.serveFleet(f, func(f *Fleet, ctx context.Context, r lookRequest) (lookAnswer, error) {
		if err := f.whole().CatchUp(ctx, r.Versions); err != nil {
			return lookAnswer{}, err
		}
		return all.begin(ctx, f, r.partRequest).look(r.Stuck), nil
	})
	askFinish.serveFleet(f, func(_ *Fleet, _ context.Context, id string) (finishAnswer, error) { return all.finish(id) })
}
