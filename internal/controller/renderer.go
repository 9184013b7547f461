package controller

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/status"
)

// renderer turns the head of an app's source, or its pinned commit, into a rendering.
type renderer struct {
	session   *session
	spec      *app.Spec
	rendering activity

	mu sync.Mutex
	// next is the newest fetch that has not been rendered, and requests are those that wait for it.
	next     *fetch
	requests []*syncWaiter

	// chosen is the last rendering, for other goroutines to read.
	chosen atomic.Pointer[app.Rendering]

	// The rest belongs to the render that runs.
	last     *app.Rendering
	pin      status.Pin
	bases    []string
	failures int
	// retryAt is when a render that may pass is made again, or zero.
	retryAt time.Time
	// verified is the head, or the last commit before it that has a good signature.
	verified status.Revision
	// fetchErr is that of the last fetch, or says why its head is not verified.
	fetchErr error
}

func newRenderer(s *session) *renderer {
	return &renderer{
		session: s,
		spec:    s.app.spec,
		pin:     s.app.controls.Known().Pin,
		bases:   s.opened.Engine.Ledger().Head().Bases,
	}
}

// fetched takes the outcome of a fetch. It does not block.
func (r *renderer) fetched(f *fetch, requests []*syncWaiter) {
	for _, request := range requests {
		request.at.Store(&r.rendering)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.next, r.requests = f, append(r.requests, requests...)
	r.rendering.await()
	r.session.leadership.renders.Add(r.session)
}

// run renders if there is a new fetch, or another commit is to be chosen. That does not wait for a fetch, which may hang.
func (r *renderer) run(ctx context.Context) {
	r.mu.Lock()
	f, requests := r.next, r.requests
	r.next, r.requests = nil, nil
	r.mu.Unlock()
	defer r.showIdle()
	defer r.awaitOpening()

	pin := r.session.app.controls.Known().Pin
	if f == nil && pin.Commit == r.pin.Commit && (r.last == nil || !r.session.opened.Outdated(r.last)) {
		r.retryIfDue()
		return
	}
	r.pin = pin
	if f != nil {
		r.takeHead(ctx, f, len(requests) > 0)
	}
	r.renderAndSubmit(ctx, requests)
	if f == nil {
		r.session.requestFetch()
	}
}

func (r *renderer) retryIfDue() {
	if r.retryAt.IsZero() || time.Now().Before(r.retryAt) {
		r.session.leadership.renders.AddAt(r.session, r.retryAt)
		return
	}
	r.retryAt = time.Time{}
	r.session.requestFetch()
}

// showIdle ends the step that status shows, or shows that the next render is queued.
func (r *renderer) showIdle() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.rendering.set(nil)
	if r.next != nil {
		r.rendering.await()
	}
}

// takeHead verifies what was fetched. It has the generators run again if someone has asked for the sync.
func (r *renderer) takeHead(ctx context.Context, f *fetch, asked bool) {
	r.fetchErr = f.err
	if f.err != nil {
		return
	}
	if r.spec.Verifies() {
		r.rendering.begin("verifying signatures")
	}
	var verified status.Revision
	verified, r.fetchErr = r.session.opened.Verify(ctx, f.head)
	if verified.Commit != "" {
		r.verified = verified
	}
	r.session.locked(func() { r.session.fetched = status.Reached{Revision: f.head, At: f.ended} })
	r.spec.Expire(asked)
}

// renderAndSubmit hands a rendering to the writer.
func (r *renderer) renderAndSubmit(ctx context.Context, requests []*syncWaiter) {
	rendering, err := r.render(ctx)
	if ctx.Err() != nil {
		return
	}
	if r.fetchErr != nil && (err == nil || r.pin.Commit == "") {
		err = r.fetchErr
	}
	problem := r.note(err)
	r.scheduleRetry(err != nil || rendering.Retry)
	if rendering != nil {
		r.noteChosen(rendering)
	}
	r.session.app.publish(News{Fetch: &FetchNews{Head: r.session.head(), Err: err, Rendering: rendering}})
	for _, request := range requests {
		request.fetchProblem = problem
		if rendering == nil {
			request.finish(status.Failure(*problem))
		}
	}
	if rendering != nil {
		r.last, r.bases = rendering, rendering.Bases
		r.session.writer.submit(rendering, requests)
	}
}

// scheduleRetry has a failed fetch made again for all the source's apps, and a failed render for this one alone.
func (r *renderer) scheduleRetry(failed bool) {
	r.retryAt = time.Time{}
	if !failed {
		r.failures = 0
		return
	}
	r.failures++
	at := time.Now().Add(pace.Backoff(r.failures))
	if r.fetchErr != nil {
		r.session.poller.pollBy(at)
		return
	}
	r.retryAt = at
	r.session.leadership.renders.AddAt(r.session, at)
}

func (r *renderer) render(ctx context.Context) (*app.Rendering, error) {
	revision, err := r.target(ctx)
	if err != nil {
		return nil, err
	}
	// With git down, a mirror that had to be wiped could only turn a good rendering into a bad one.
	if r.fetchErr != nil && r.lastIsGood() && r.last.Wanted.Commit == revision.Commit && !r.session.opened.Outdated(r.last) {
		return r.last, nil
	}
	r.rendering.begin("rendering")
	return r.renderChosen(ctx, revision)
}

// lastIsGood reports whether the last rendering was made under this pin, and has no failure that may pass.
func (r *renderer) lastIsGood() bool {
	return r.last != nil && r.last.Pin.Commit == r.pin.Commit && !r.last.Retry
}

// isPinned is false for an app that is being deleted, which has no commit to be pinned to.
func (r *renderer) isPinned() bool { return r.pin.Commit != "" && !r.spec.Retire }

// target is the commit to keep the cluster at, unless it is held back. Until a fetch has worked, it is
// the one that the cluster was last synced to, if the mirror has it.
func (r *renderer) target(ctx context.Context) (status.Revision, error) {
	switch pinned := r.isPinned(); {
	case pinned && r.lastIsGood():
		return r.last.Wanted.Revision, nil
	case pinned:
		return r.pinned(ctx)
	case r.verified.Commit != "":
		return r.verified, nil
	}
	opened, repo := r.session.opened, r.spec.Repo()
	last := opened.Current().Commit
	if last == "" || repo == nil || !r.spec.Follows(ctx, opened.Engine.Ledger().Head().Origin) {
		return status.Revision{}, errors.New("no commit has been fetched")
	}
	revision, err := repo.Lookup(ctx, last)
	if err != nil {
		return revision, err
	}
	return revision, opened.VerifyAside(ctx, last)
}

// pinned finds the commit of a pin and checks it, since a pin can be stored with no daemon to ask.
func (r *renderer) pinned(ctx context.Context) (status.Revision, error) {
	r.rendering.begin("fetching the pinned commit")
	refuse := func(why string, err error) (status.Revision, error) {
		return status.Revision{}, &object.HintedError{
			Err:  fmt.Errorf("nothing is applied while the pinned commit is %s: %w", why, err),
			Hint: "Pin another, or end the pin with: " + status.UnpinCommand(r.session.app.options.Name),
		}
	}
	opened := r.session.opened
	revision, err := r.spec.ResolvePin(ctx, r.pin.Commit, "")
	if err != nil {
		return refuse("missing", err)
	}
	if err := r.spec.CheckPin(ctx, revision.Commit, r.session.head().Commit, opened.History()); err != nil {
		return refuse("not known to be merged", err)
	}
	if err := opened.VerifyAside(ctx, revision.Commit); err != nil {
		return refuse("not verified", err)
	}
	return revision, nil
}

// note keeps a render's problem for status, and tells of it if it is new.
func (r *renderer) note(err error) *object.Problem {
	var old, problem *object.Problem
	if err != nil {
		problem = new(app.Problem(err))
	}
	s := r.session
	s.locked(func() { old, s.fetchProblem = s.fetchProblem, problem })
	if problem != nil && (old == nil || *old != *problem) {
		logProblem(s.app.log, *problem)
		s.app.recordFailure("FetchFailed", *problem)
	} else if problem == nil && old != nil {
		s.app.log.Info("fetching works again")
	}
	return problem
}
