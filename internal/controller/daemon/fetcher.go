package daemon

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/weir-gitops/weir/internal/controller/source"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/status"
)

// fetcher is the loop that turns the head, or the pinned commit, into a rendering.
type fetcher struct {
	session *session
	repo    *source.Repo
	wake    pace.Trigger

	rendering *source.Rendering
	bases     []string
	failures  int
	// commits counts those since the mirror was last tidied.
	commits int

	// verified is the head, or the last commit before it that has a good signature.
	verified status.Revision
	// fetchErr is that of the last fetch, or says why its head is not verified.
	fetchErr error

	queue    sync.Mutex
	requests []*syncRequest
	// hurried is set if a fetch is wanted before its time.
	hurried bool
	// pin is that of the last round, and abandon ends that round's fetch.
	pin     string
	abandon context.CancelFunc
}

func newFetcher(t *session) *fetcher {
	return &fetcher{
		session: t,
		repo:    t.daemon.source.Repo,
		wake:    pace.NewTrigger(),
		abandon: func() {},
		bases:   t.app.Engine.Ledger().Head().Bases,
	}
}

func (f *fetcher) submit(requests ...*syncRequest) {
	f.queue.Lock()
	defer f.queue.Unlock()
	for _, t := range requests {
		t.at.Store(&f.session.fetching)
	}
	f.requests = append(f.requests, requests...)
	f.wake.Fire()
}

// requestFetch asks for a fetch that nobody waits for.
func (f *fetcher) requestFetch() {
	f.queue.Lock()
	defer f.queue.Unlock()
	f.hurried = true
	f.wake.Fire()
}

// repin has a change of pin take effect at once. It must not wait for a fetch, which may hang.
func (f *fetcher) repin(pin string) {
	f.queue.Lock()
	defer f.queue.Unlock()
	if pin != f.pin {
		f.abandon()
		f.wake.Fire()
	}
}

func (f *fetcher) run(ctx context.Context) {
	f.queue.Lock()
	f.pin = f.session.daemon.controls.Known().Pin.Commit
	f.queue.Unlock()
	poll := time.NewTimer(0)
	defer poll.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-poll.C:
			f.requestFetch()
			continue
		case <-f.wake:
		}
		if next, fetched := f.runOnce(ctx); fetched {
			poll.Reset(next)
		}
		f.tidy(ctx)
		f.session.fetching.set(nil)
	}
}

// runOnce makes the round that is called for, if any. If that fetched, it gives the time until the next poll.
func (f *fetcher) runOnce(ctx context.Context) (time.Duration, bool) {
	fetchCtx, abandon := context.WithCancel(ctx)
	defer abandon()
	f.queue.Lock()
	pin, requests, wanted := f.session.daemon.controls.Known().Pin.Commit, f.requests, f.hurried || len(f.requests) > 0
	repinned := pin != f.pin
	f.pin, f.abandon = pin, abandon
	if !repinned {
		f.requests, f.hurried = nil, false
	}
	f.queue.Unlock()
	switch {
	case repinned: // first with what the mirror has
		f.renderAndSubmit(ctx, nil, pin)
		f.requestFetch()
		return 0, false
	case !wanted:
		return 0, false
	}
	f.fetch(fetchCtx, len(requests) > 0)
	if fetchCtx.Err() != nil {
		f.submit(requests...)
		return 0, false
	}
	return f.renderAndSubmit(ctx, requests, pin), true
}

// renderAndSubmit renders, and hands the result to the writer. It returns the time until the next.
func (f *fetcher) renderAndSubmit(ctx context.Context, requests []*syncRequest, pin string) time.Duration {
	rendering, err := f.render(ctx, pin)
	if ctx.Err() != nil {
		return f.session.daemon.PollInterval
	}
	if f.fetchErr != nil && (err == nil || pin == "") {
		err = f.fetchErr
	}
	problem := f.note(err)
	f.session.daemon.publish(News{Fetch: &FetchNews{Head: f.session.head(), Err: err}})
	for _, t := range requests {
		t.fetchProblem = problem
		if rendering == nil {
			t.finish(status.Failure(*problem))
		}
	}
	if rendering != nil {
		f.rendering, f.bases = rendering, rendering.Bases
		f.session.writer.submit(rendering, requests)
	}
	if err == nil && !rendering.Retry {
		f.failures = 0
		return f.session.daemon.PollInterval
	}
	f.failures++
	return min(pace.Backoff(f.failures), f.session.daemon.PollInterval)
}

// fetch runs the generators again if someone has asked for it.
func (f *fetcher) fetch(ctx context.Context, asked bool) {
	f.session.fetching.begin("fetching")
	began := time.Now()
	head, err := f.repo.Fetch(ctx)
	if ctx.Err() != nil {
		return
	}
	f.session.daemon.metrics.fetched(time.Since(began), err)
	f.fetchErr = err
	if err != nil {
		return
	}
	if f.repo.Trust.Verifies() {
		f.session.fetching.begin("verifying signatures")
	}
	var verified status.Revision
	verified, f.fetchErr = f.session.app.Verify(ctx, head)
	if verified.Commit != "" {
		f.verified = verified
	}
	f.session.locked(func() {
		if head.Commit != f.session.fetched.Commit {
			f.commits++
			f.session.daemon.Log.Info("fetched", "commit", head.Short(), "ref", head.Ref, "subject", head.Subject)
		}
		f.session.fetched = status.Reached{Revision: head, At: time.Now()}
	})
	f.repo.Expire(asked)
}

func (f *fetcher) render(ctx context.Context, pin string) (*source.Rendering, error) {
	revision, err := f.target(ctx, pin)
	if err != nil {
		return nil, err
	}
	// With git down, a mirror that had to be wiped could only turn a good rendering into a bad one.
	last := f.rendering
	if f.fetchErr != nil && last != nil && !last.Retry && last.Revision.Commit == revision.Commit && last.Pin == pin {
		return last, nil
	}
	f.session.fetching.begin("rendering")
	rendering, err := f.session.daemon.source.Render(ctx, revision, f.bases)
	if err != nil {
		return nil, err
	}
	rendering.Pin = pin
	return rendering, nil
}

// target is the commit to keep the cluster at. Until a fetch has worked, it is
// the one that the cluster was last synced to, if the mirror has it.
func (f *fetcher) target(ctx context.Context, pin string) (head status.Revision, err error) {
	head = f.verified
	switch {
	case pin != "" && f.rendering != nil && f.rendering.Pin == pin && !f.rendering.Retry:
		return f.rendering.Revision, nil
	case pin != "":
		return f.pinned(ctx, pin)
	case head.Commit != "":
		return head, nil
	}
	last := f.session.app.History().Synced.Commit
	if last != "" && f.repo.Follows(f.session.app.Engine.Ledger().Head().Origin) {
		head, err = f.repo.Lookup(ctx, last)
		if err == nil {
			err = f.session.app.VerifyAside(ctx, last)
		}
		return head, err
	}
	return head, errors.New("no commit has been fetched")
}

// pinned finds the commit of a pin and checks it, since a pin can be stored with no daemon to ask.
func (f *fetcher) pinned(ctx context.Context, pin string) (status.Revision, error) {
	f.session.fetching.begin("fetching the pinned commit")
	refuse := func(why string, err error) (status.Revision, error) {
		return status.Revision{}, &object.HintedError{
			Err:  fmt.Errorf("nothing is applied while the pinned commit is %s: %w", why, err),
			Hint: "Pin another, or end the pin with: weir resume",
		}
	}
	revision, err := f.repo.Resolve(ctx, pin, "")
	if err != nil {
		return refuse("missing", err)
	}
	if err := f.repo.CheckPin(ctx, revision.Commit, f.session.head().Commit, f.session.app.History()); err != nil {
		return refuse("not known to be merged", err)
	}
	if err := f.session.app.VerifyAside(ctx, revision.Commit); err != nil {
		return refuse("not verified", err)
	}
	return revision, nil
}

// note keeps the round's problem for status, and tells of it if it is new.
func (f *fetcher) note(err error) *object.Problem {
	var old, problem *object.Problem
	if err != nil {
		problem = new(source.Problem(err))
	}
	f.session.locked(func() { old, f.session.fetchProblem = f.session.fetchProblem, problem })
	if problem != nil && (old == nil || *old != *problem) {
		logProblem(f.session.daemon.Log, *problem)
		f.session.daemon.events.sourceFailed("FetchFailed", *problem)
	} else if problem == nil && old != nil {
		f.session.daemon.Log.Info("fetching works again")
	}
	return problem
}

func (f *fetcher) tidy(ctx context.Context) {
	const every = 100
	if f.commits < every {
		return
	}
	f.commits = 0
	f.session.fetching.begin("tidying the git mirror")
	if err := f.repo.Tidy(ctx); err != nil && ctx.Err() == nil {
		f.session.daemon.Log.Warn("cannot tidy the git mirror", "error", err.Error())
	}
}
