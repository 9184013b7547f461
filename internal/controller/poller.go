package controller

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/weir-gitops/weir/internal/artifact"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/status"
)

// poller fetches one source for all the apps that use it.
type poller struct {
	leadership *leadership
	source     artifact.Source
	fetching   activity
	// users is guarded by the leadership's mu.
	users int
	// head and commits belong to the fetch that runs. Commits counts those since the mirror was last tidied.
	head    string
	commits int

	mu      sync.Mutex
	members map[*session]bool
	// asking are the members that want a fetch now, each with the requests that wait for it.
	asking map[*session][]*syncWaiter
	// due is when all members get one.
	due time.Time
	// stale is set when the source has said that it has changed, until the next fetch begins.
	stale bool
	last  *fetch
	// abandon ends the fetch that runs.
	abandon context.CancelFunc
}

// fetch is the outcome of one fetch of a source.
type fetch struct {
	head         status.Revision
	err          error
	began, ended time.Time
}

func newPoller(l *leadership, source artifact.Source) *poller {
	return &poller{
		leadership: l,
		source:     source,
		members:    map[*session]bool{},
		asking:     map[*session][]*syncWaiter{},
		abandon:    func() {},
	}
}

// add gives a session the last fetch if that began after its app was added, and else asks for one.
func (p *poller) add(s *session) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.members[s] = true
	if p.last != nil && p.last.began.After(s.app.added) {
		s.renderer.fetched(p.last, nil)
		return
	}
	if _, asked := p.asking[s]; !asked {
		p.asking[s] = nil
	}
	p.leadership.fetches.Add(p)
}

func (p *poller) remove(s *session) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.members, s)
	delete(p.asking, s)
	if len(p.members) == 0 {
		p.abandon()
	}
}

// ask has a session get a fetch that begins after now. Others hear of it only if it brings something new.
func (p *poller) ask(s *session, requests ...*syncWaiter) {
	for _, request := range requests {
		request.at.Store(&p.fetching)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.asking[s] = append(p.asking[s], requests...)
	p.leadership.fetches.Add(p)
}

// shared reports whether the source has several apps.
func (p *poller) shared() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.members) > 1
}

// pollBy brings the next poll forward.
func (p *poller) pollBy(at time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.due = pace.Earliest(p.due, at)
	p.leadership.fetches.AddAt(p, p.due)
}

// expire has all members get a fetch that begins after now.
func (p *poller) expire() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stale = true
	p.leadership.fetches.Add(p)
}

// run makes a fetch if one is asked for or due.
func (p *poller) run(ctx context.Context) {
	ctx, abandon := context.WithCancel(ctx)
	defer abandon()
	defer p.fetching.set(nil)
	asking, polling := p.take(abandon)
	if len(asking) == 0 && !polling {
		return
	}
	f := &fetch{began: time.Now()}
	f.head, f.err = p.source.Fetch(ctx)
	f.ended = time.Now()
	if ctx.Err() != nil {
		return
	}
	p.note(f)
	p.deliver(f, asking, polling)
	p.tidy(ctx)
}

// take gives the reasons for a fetch. If there is none, it schedules the next poll.
func (p *poller) take(abandon context.CancelFunc) (asking map[*session][]*syncWaiter, polling bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.members) == 0 {
		return nil, false
	}
	asking, polling = p.asking, p.stale || !time.Now().Before(p.due)
	if len(asking) == 0 && !polling {
		p.leadership.fetches.AddAt(p, p.due)
		return nil, false
	}
	p.asking, p.abandon, p.stale = map[*session][]*syncWaiter{}, abandon, false
	p.fetching.begin("fetching")
	return asking, polling
}

func (p *poller) note(f *fetch) {
	c := p.leadership.controller
	if c.frontend != nil {
		return // It makes the real fetches, and tells of them.
	}
	c.metrics.fetched(f.ended.Sub(f.began), f.err)
	if f.err == nil && f.head.Commit != p.head {
		p.head, p.commits = f.head.Commit, p.commits+1
		c.config.Log.Info("fetched", "commit", f.head.Short(), "ref", f.head.Ref, "subject", f.head.Subject)
	}
}

// deliver hands a fetch to those who asked for it, or to all if it is a poll or has something new.
func (p *poller) deliver(f *fetch, asking map[*session][]*syncWaiter, polling bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	isNews := p.last == nil || p.last.head.Commit != f.head.Commit || (p.last.err == nil) != (f.err == nil)
	p.last = f
	told := maps.Clone(p.members)
	if !polling && !isNews {
		maps.DeleteFunc(told, func(s *session, _ bool) bool {
			_, asked := asking[s]
			return !asked
		})
	}
	if len(told) == len(p.members) {
		p.due = f.ended.Add(p.leadership.controller.config.PollInterval)
	}
	p.leadership.fetches.AddAt(p, p.due)
	for s := range told {
		if f.err == nil {
			s.app.spec.Renders.Expire()
		}
	}
	for s := range told {
		s.renderer.fetched(f, asking[s])
	}
}

// tidy keeps a git mirror small.
func (p *poller) tidy(ctx context.Context) {
	repo, isGit := p.source.(*artifact.Repo)
	if !isGit || p.commits < artifact.TidyEvery {
		return
	}
	p.commits = 0
	p.fetching.begin("tidying the git mirror")
	err := repo.Tidy(ctx)
	if err != nil && ctx.Err() == nil {
		p.leadership.controller.config.Log.Warn("cannot tidy the git mirror", "error", err.Error())
	}
}
