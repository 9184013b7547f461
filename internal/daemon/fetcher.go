package daemon

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/reconcile"
	"github.com/weir-gitops/weir/internal/source"
	"github.com/weir-gitops/weir/internal/status"
)

// fetcher is the loop that turns the head, or the pinned commit, into a rendering.
type fetcher struct {
	*term
	repo *source.Repo
	wake bell

	rendering *source.Rendering
	bases     []string
	failures  int
	// commits counts those since the mirror was last tidied.
	commits int

	queue   sync.Mutex
	tickets []*ticket
}

func newFetcher(t *term) *fetcher {
	return &fetcher{term: t, repo: t.daemon.source.Repo, wake: newBell(), bases: t.Ledger().Head().Bases}
}

func (f *fetcher) submit(tickets ...*ticket) {
	f.queue.Lock()
	defer f.queue.Unlock()
	for _, t := range tickets {
		t.at.Store(&f.fetching)
	}
	f.tickets = append(f.tickets, tickets...)
	f.wake.ring()
}

func (f *fetcher) take() (tickets []*ticket) {
	f.queue.Lock()
	defer f.queue.Unlock()
	tickets, f.tickets = f.tickets, nil
	return tickets
}

func (f *fetcher) run(ctx context.Context) {
	poll := time.NewTimer(0)
	defer poll.Stop()
	for {
		polled := false
		select {
		case <-ctx.Done():
			return
		case <-poll.C:
			polled = true
		case <-f.wake:
		}
		tickets := f.take()
		pin := f.daemon.controls.Known().Pin.Commit
		if !polled && len(tickets) == 0 && (f.rendering == nil || f.rendering.Pin == pin) {
			continue
		}
		// A new pin does not wait for the head, which a dead server would never give.
		poll.Reset(f.round(ctx, tickets, pin, polled || len(tickets) > 0 || pin == ""))
		f.tidy(ctx)
		f.fetching.set(nil)
	}
}

// round fetches, renders, and hands the result to the writer. It returns the time until the next.
func (f *fetcher) round(ctx context.Context, tickets []*ticket, pin string, fetch bool) time.Duration {
	var fetchErr error
	if fetch {
		fetchErr = f.fetch(ctx)
	}
	rendering, err := f.render(ctx, pin, fetchErr == nil)
	if ctx.Err() != nil {
		return f.daemon.PollInterval
	}
	if fetchErr != nil && (err == nil || pin == "") {
		err = fetchErr
	}
	problem := f.note(err)
	for _, t := range tickets {
		if t.fetchProblem = problem; rendering == nil {
			t.finish(status.Failure(*problem))
		}
	}
	if rendering != nil {
		f.rendering, f.bases = rendering, rendering.Bases
		f.writer.submit(rendering, tickets)
	}
	if err == nil && !rendering.Retry {
		f.failures = 0
		return f.daemon.PollInterval
	}
	f.failures++
	return min(reconcile.Backoff(f.failures), f.daemon.PollInterval)
}

func (f *fetcher) fetch(ctx context.Context) error {
	f.fetching.begin("fetching")
	began := time.Now()
	head, err := f.repo.Fetch(ctx)
	if ctx.Err() != nil {
		return err
	}
	if f.daemon.metrics.fetched(time.Since(began), err); err != nil {
		return err
	}
	f.update(func() {
		if head.Commit != f.fetched.Commit {
			f.commits++
			f.daemon.Log.Info("fetched", "commit", head.Short(), "ref", head.Ref, "subject", head.Subject)
		}
		f.fetched = status.Reached{Revision: head, At: time.Now()}
	})
	f.repo.Expire()
	return nil
}

func (f *fetcher) render(ctx context.Context, pin string, fresh bool) (*source.Rendering, error) {
	revision, err := f.target(ctx, pin)
	if err != nil {
		return nil, err
	}
	// With git down, a mirror that had to be wiped could only turn a good rendering into a bad one.
	if last := f.rendering; !fresh && last != nil && !last.Retry && last.Revision.Commit == revision.Commit && last.Pin == pin {
		return last, nil
	}
	f.fetching.begin("rendering")
	rendering, err := f.daemon.source.Render(ctx, revision, f.bases)
	if err != nil {
		return nil, err
	}
	rendering.Pin = pin
	return rendering, nil
}

// target is the commit to keep the cluster at. Until a fetch has worked, it is
// the one that the cluster was last synced to, if the mirror has it.
func (f *fetcher) target(ctx context.Context, pin string) (head status.Revision, err error) {
	f.update(func() { head = f.fetched.Revision })
	switch {
	case pin != "" && f.rendering != nil && f.rendering.Pin == pin && !f.rendering.Retry:
		return f.rendering.Revision, nil
	case pin != "":
		f.fetching.begin("fetching the pinned commit")
		if head, err = f.repo.Resolve(ctx, pin); err != nil {
			err = &object.HintedError{Err: fmt.Errorf("nothing is applied while the pinned commit is missing: %w", err), Hint: "Pin another, or end the pin with: weir resume"}
		}
		return head, err
	case head.Commit != "":
		return head, nil
	}
	if last := f.History().Synced.Commit; last != "" && f.repo.Follows(f.Ledger().Head().Origin) {
		return f.repo.Lookup(ctx, last)
	}
	return head, errors.New("no commit has been fetched")
}

// note keeps the round's problem for status, and tells of it if it is new.
func (f *fetcher) note(err error) *object.Problem {
	var old, problem *object.Problem
	if err != nil {
		problem = new(source.Problem(err))
	}
	f.update(func() { old, f.fetchProblem = f.fetchProblem, problem })
	if problem != nil && (old == nil || *old != *problem) {
		logProblem(f.daemon.Log, *problem)
		f.daemon.events.sourceFailed("FetchFailed", *problem)
	} else if problem == nil && old != nil {
		f.daemon.Log.Info("fetching works again")
	}
	return problem
}

func (f *fetcher) tidy(ctx context.Context) {
	const every = 100
	if f.commits < every {
		return
	}
	f.commits = 0
	f.fetching.begin("tidying the git mirror")
	if err := f.repo.Tidy(ctx); err != nil && ctx.Err() == nil {
		f.daemon.Log.Warn("cannot tidy the git mirror", "error", err.Error())
	}
}
