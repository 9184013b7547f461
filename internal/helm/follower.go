package helm

import (
	"context"
	"sync"
	"time"

	"github.com/weir-gitops/weir/internal/chart"
	"github.com/weir-gitops/weir/internal/helm/sdk"
	"github.com/weir-gitops/weir/internal/ledger"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
)

// calls are the reasons for a follower's next turn.
type calls uint8

const (
	// checkObjects and checkChart make no request unless they find a change, and then go on as checkAll.
	checkObjects calls = 1 << iota
	checkChart
	checkAll
	// retry does not wait for a failure's backoff.
	retry
	// afresh forgets the failures so far.
	afresh
	// pollGit and pollVersions make what is known of a git ref, or of a repository, too old.
	pollGit
	pollVersions
	leave
)

// follower looks after one HelmRelease.
type follower struct {
	*Controller
	id   object.ID
	uid  string
	wake pace.Bell
	// memory belongs to its goroutine.
	memory

	state sync.Mutex
	// next are the calls that wait, and serving those of the turn that runs.
	next, serving calls
	called        time.Time
	since         chart.Since
	seen          summary
	view          view
	awaitsPass    bool
	// git is what the last whole turn went by.
	git gitState
	// rendered are the objects of a manifest that is not deployed yet. It is nil if there is none for the newest commit.
	rendered map[object.ID]bool
	// leaving are the objects that have left the chart, and are not gone yet.
	leaving []object.ID
	// contested is set if the last try found an object to be another's, which any commit may change.
	contested bool
	progress  progress
}

// memory is what a follower keeps from turn to turn. It is all rebuilt after a restart.
type memory struct {
	// hr is as it was last read or written, less its values.
	hr *helmRelease
	// chartRef, chartDigest and chartRevision are those of the last inputs that were whole.
	chartRef                   chart.Ref
	chartDigest, chartRevision string
	attempt                    attempt
	removal                    removal
	// crdsFor are the inputs whose CRDs have been brought up to date.
	crdsFor string
	roster  roster
	dropped dropped
	// fromGit is set if the last turn found that the HelmRelease came from git, and withheld if it had no spec to release.
	fromGit, withheld bool
	knownSecrets      knownSecrets
	// due is when a whole turn is wanted, and look when the health of the release's objects is to be judged again.
	due, look time.Time
	failures  int
}

// attempt is a run of failures to release the same thing.
type attempt struct {
	of         string
	failures   int
	first      string
	began, due time.Time
}

// backoff is slower than that of a request, since each try may run hooks and add a revision.
func backoff(failures int) time.Duration {
	return pace.Doubling(2*time.Second, 5*time.Minute, failures)
}

func newFollower(c *Controller, id object.ID, uid string) *follower {
	return &follower{Controller: c, id: id, uid: uid, wake: pace.NewBell(), view: view{held: map[object.ID]ledger.Hold{}}}
}

func (f *follower) with(change func()) {
	f.state.Lock()
	defer f.state.Unlock()
	change()
}

func (f *follower) call(what calls, now time.Time) {
	f.with(func() {
		f.next |= what
		if what != checkObjects {
			f.called = now
		}
		if what&pollGit != 0 {
			f.since.Git = now
		}
		if what&pollVersions != 0 {
			f.since.Versions = now
		}
	})
	f.wake.Ring()
}

// see takes news from the watch. A new spec may go with a chart that has only just been pushed.
func (f *follower) see(s summary, now time.Time) {
	var old summary
	f.with(func() { old, f.seen = f.seen, s })
	if s.generation != old.generation {
		f.call(checkAll|pollGit|pollVersions, now)
	} else if s.answer != old.answer || s.upgradeCRDs != old.upgradeCRDs || s.adopt != old.adopt ||
		s.deleting != old.deleting || s.ignored != old.ignored {
		f.call(checkAll|retry, now)
	}
}

func (f *follower) standsFor(release sdk.Name) (stands bool) {
	f.with(func() { stands = f.seen.release == release })
	return stands
}

func (f *follower) run(ctx context.Context) {
	defer f.forget()
	for {
		var timer <-chan time.Time
		if at := pace.Earliest(f.due, f.look); !at.IsZero() {
			timer = time.After(time.Until(at))
		}
		select {
		case <-ctx.Done():
			return
		case <-f.wake:
		case now := <-timer:
			f.call(f.dueAt(now), now)
			<-f.wake
		}
		if !f.serve(ctx) {
			return
		}
	}
}

func (f *follower) dueAt(now time.Time) calls {
	switch {
	case f.due.IsZero() || now.Before(f.due):
		return checkObjects
	case f.chartDigest == "":
		return checkAll | pollGit | pollVersions
	}
	return checkAll
}

// serve makes one turn, and reports whether there may be another.
func (f *follower) serve(ctx context.Context) bool {
	f.gate.pass(ctx)
	f.acquire()
	defer f.yield()
	t := &turn{follower: f, secrets: f.knownSecrets.all()}
	f.with(func() { t.calls, t.began, t.fresh, f.serving, f.next = f.next, f.called, f.since, f.next, 0 })
	if t.calls&leave != 0 || ctx.Err() != nil {
		return false
	}
	t.take(ctx)
	t.noteProgress()
	f.with(func() { f.serving, f.view.step = 0, "" })
	f.host.TurnEnded()
	return true
}

// forget drops the watches, and lets any other HelmRelease of the same release have it.
func (f *follower) forget() {
	f.sources.follow(context.Background(), f, nil)
	f.members.enrol(f, nil)
	var release sdk.Name
	f.with(func() { release = f.seen.release })
	f.callNaming(release)
}

func (c *Controller) acquire() {
	c.queued.Add(1)
	c.workers <- struct{}{}
	c.queued.Add(-1)
}

func (c *Controller) yield() { <-c.workers }

func (c *Controller) idle(wait func()) {
	c.yield()
	defer c.acquire()
	wait()
}
