package controller

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

// openPart is a follower's part of a sync that the leader is running.
type openPart struct {
	ctx    context.Context
	cancel context.CancelFunc
	expiry *time.Timer
	// fetch begins to bring its sources to the leader's revisions, and fetched is set once they are.
	fetch   func()
	fetched atomic.Bool

	// mu keeps a look that the leader has given up on from overlapping the next.
	mu   sync.Mutex
	sync *fleetSync

	events eventQueue
}

func (p *openPart) look(stuck bool) lookAnswer {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.expiry.Reset(abandonedAfter)
	p.sync.stuck.Store(stuck)
	p.fetch()
	var answer lookAnswer
	if p.fetched.Load() && p.ctx.Err() == nil {
		answer.Progress = p.sync.look(p.ctx)
	}
	answer.Step = p.sync.narrator.currentStep() // First, since it queues the changes so far.
	answer.Events = p.events.take()
	return answer
}

func (p *openPart) finish() finishAnswer {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.expiry.Stop()
	p.cancel()
	part := p.sync.finish()
	return finishAnswer{part, p.events.take()}
}

// openParts are the parts that a follower has open, by their IDs.
type openParts struct {
	mu   sync.Mutex
	open map[string]*openPart
}

// begin finds a part, or opens it. A new part keeps the caller that ctx names, and outlives ctx.
func (all *openParts) begin(ctx context.Context, f *Fleet, r partRequest) *openPart {
	all.mu.Lock()
	defer all.mu.Unlock()
	if p := all.open[r.ID]; p != nil {
		return p
	}
	p := &openPart{}
	p.ctx, p.cancel = context.WithCancel(context.WithoutCancel(ctx))
	p.sync = f.newSync(r.Only, r.Sync.request(), p.events.tell)
	abandon := func() { _, _ = all.finish(r.ID) } // Nobody wants the report.
	// The leader's own fetch, which comes before its first look, may take all the time that the sync has.
	p.expiry = time.AfterFunc(p.sync.request.timeout()+abandonedAfter, abandon)
	refresh := func() {
		f.frontend.Refresh(p.ctx, r.Only)
		p.fetched.Store(true)
	}
	p.fetch = sync.OnceFunc(func() { p.sync.running.Go(refresh) })
	all.open[r.ID] = p
	return p
}

func (all *openParts) finish(id string) (finishAnswer, error) {
	all.mu.Lock()
	p := all.open[id]
	delete(all.open, id)
	all.mu.Unlock()
	if p == nil {
		return finishAnswer{}, errors.New("a follower has given up its part of the sync, since it had not heard from the leader")
	}
	return p.finish(), nil
}

func (f *Fleet) serveSyncs() {
	all := &openParts{open: map[string]*openPart{}}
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
