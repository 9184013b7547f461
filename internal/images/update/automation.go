package update

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-gitops/weir/internal/artifact/image"
	"github.com/weir-gitops/weir/internal/artifact/registry"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
)

const (
	// scansAtOnce is for each host, so that one which hangs holds up only its own.
	scansAtOnce = 8
	// secretsLast is how long pull secrets are remembered, while no registry refuses them.
	secretsLast = 10 * time.Minute
)

// Automation scans the images of the automated workloads, and commits what it finds. Only Run's goroutine uses its state.
type Automation struct {
	Runner   *Runner
	Interval time.Duration
	// Passed rings after each pass.
	Passed <-chan struct{}
	// Pushed brings the repositories that are said to have a new image.
	Pushed <-chan string
	// Released is given each commit, and Changed the problems. Stale is called when git is found to have moved.
	// None may block.
	Released func(Outcome)
	Changed  func([]object.Problem)
	Stale    func()

	summary atomic.Pointer[summary]

	desired  *engine.Desired
	subjects []*subject
	watches  map[watchKey]*watch
	hosts    map[string]chan struct{}
	scanner  *scanner
	renewed  time.Time
	// scanning counts the scans under way. The batch began at found, and a scan of its round last succeeded at heard.
	scanning     int
	found, heard time.Time
	// began is where the rounds are counted from.
	began time.Time
}

type watchKey struct {
	id        object.ID
	container string
}

// watch is an automated container, for as long as its image and its policy stay the same.
type watch struct {
	query
	signature, host string

	due, scanned time.Time
	// again is set if news came while it was busy.
	busy, again bool
	failures    int
	err         error
	next        image.Ref
	stall       string
	// tried is the image that was last offered to git, and at which commit.
	tried   string
	triedAt time.Time
	// proposed is set while the branch for review has it.
	proposed bool
	// refusal is why no edit was safe, and pushErr why the whole commit failed.
	refusal, pushErr error
}

type scanResult struct {
	began   time.Time
	watches []*watch
	answers []answer
}

// Run works until ctx ends.
func (a *Automation) Run(ctx context.Context) {
	a.watches, a.hosts, a.began = map[watchKey]*watch{}, map[string]chan struct{}{}, time.Now()
	results := make(chan scanResult)
	var scans sync.WaitGroup
	defer scans.Wait()
	for {
		a.refresh()
		next := a.dispatch(ctx, &scans, results)
		if at := a.commitAt(); !at.IsZero() && time.Until(at) <= 0 {
			a.commit(ctx)
		} else {
			next = pace.Earliest(next, at)
		}
		a.publish()
		var due <-chan time.Time
		if !next.IsZero() {
			due = time.After(time.Until(next))
		}
		select {
		case <-ctx.Done():
			return
		case <-a.Passed:
		case <-due:
		case repository := <-a.Pushed:
			for _, w := range a.watches {
				if w.err == nil && w.container.Ref.Repository() == repository {
					w.due, w.again = w.scanned.Add(time.Second), w.busy
				}
			}
		case result := <-results:
			a.take(result)
			a.gather(results)
		}
	}
}

// gather takes the results that come close together, since each turn of the loop goes through every watch.
func (a *Automation) gather(results <-chan scanResult) {
	for over := time.After(100 * time.Millisecond); a.scanning > 0; {
		select {
		case result := <-results:
			a.take(result)
		case <-over:
			return
		}
	}
}

// refresh brings the watches up to date with the latest pass. It reads only the workloads that have changed.
func (a *Automation) refresh() {
	pass := a.Runner.session.Latest()
	if pass == nil || pass.Desired == a.desired {
		return
	}
	known, old := make(map[*object.Object]*subject, len(a.subjects)), a.watches
	for _, s := range a.subjects {
		known[s.item.Object] = s
	}
	a.desired, a.subjects, a.watches = pass.Desired, nil, make(map[watchKey]*watch, len(old))
	for _, item := range pass.Desired.Items {
		if !item.MayAutomate {
			continue
		}
		s := known[item.Object]
		if s == nil {
			s = a.Runner.subject(pass.Desired, item)
		} else {
			s = &subject{s.Workload, item, s.name} // the old item would keep a whole pass in memory
		}
		if s != nil {
			a.subjects = append(a.subjects, s)
			a.watch(s, old)
		}
	}
}

func (a *Automation) watch(s *subject, old map[watchKey]*watch) {
	if !s.automatic() || a.whyOff() != "" {
		return
	}
	for i := range s.Containers {
		c := &s.Containers[i]
		key, q := watchKey{s.item.ID, c.Name}, query{s, c}
		w := old[key]
		if w == nil || w.container != c && w.signature != q.signature() {
			if cmp.Or(c.Unreadable, c.BadRule, a.Runner.Registry.Excludes(c.Ref)) != "" {
				continue
			}
			w = &watch{signature: q.signature(), host: c.Ref.Host()}
		}
		a.watches[key], w.query = w, q
	}
}

func (s *subject) automatic() bool { return s.Automated && !s.Locked && !s.Ignored }

func (a *Automation) whyOff() string {
	return cmp.Or(a.Runner.Registry.Off(), a.Runner.whyReadOnly())
}

// dispatch starts the scans that are due, and gives the time of the next.
func (a *Automation) dispatch(ctx context.Context, scans *sync.WaitGroup, results chan<- scanResult) (next time.Time) {
	now := time.Now()
	if now.Sub(a.renewed) > secretsLast {
		a.scanner, a.renewed = &scanner{runner: a.Runner}, now
	}
	groups := map[string][]*watch{}
	for _, w := range a.watches {
		if !w.busy && w.due.After(now) {
			next = pace.Earliest(next, w.due)
		} else if !w.busy {
			w.busy, groups[w.access()] = true, append(groups[w.access()], w)
		}
	}
	for _, watches := range groups {
		var queries []query
		for _, w := range watches {
			queries = append(queries, w.query)
		}
		host := watches[0].host
		if a.hosts[host] == nil {
			a.hosts[host] = make(chan struct{}, scansAtOnce)
		}
		a.scanning++
		slots, scanner := a.hosts[host], a.scanner
		scans.Go(func() {
			slots <- struct{}{} // each holder ends with ctx
			answers := scanner.choose(ctx, queries)
			<-slots
			select {
			case results <- scanResult{now, watches, answers}:
			case <-ctx.Done():
			}
		})
	}
	return next
}

func (a *Automation) take(result scanResult) {
	now := time.Now()
	a.scanning--
	for i, w := range result.watches {
		// All fall due together, so that one round makes one commit.
		w.busy = false
		w.err = result.answers[i].err
		w.next = result.answers[i].Next
		w.due = now.Add(a.Interval - now.Sub(a.began)%a.Interval)
		if w.err != nil {
			a.retry(w, now)
			continue
		}
		if w.again {
			w.due, w.again = now.Add(time.Second), false
		}
		w.failures, w.scanned, w.stall = 0, now, result.answers[i].Stall
		if a.found.IsZero() || result.began.Before(a.found) {
			a.heard = now
		}
		if w.next == (image.Ref{}) {
			w.refusal, w.pushErr, w.proposed = nil, nil, false
		} else if a.found.IsZero() && a.offers(w) {
			a.found = now
		}
	}
}

func (a *Automation) retry(w *watch, now time.Time) {
	failure, known := errors.AsType[*registry.Error](w.err)
	if known && failure.Refused() { // to press a wrong password could lock the account, so it waits for the next round
		a.renewed = time.Time{}
		return
	}
	w.failures++
	w.due = pace.Earliest(w.due, now.Add(pace.Backoff(w.failures)))
	if known && failure.RetryAt.After(w.due) {
		w.due = failure.RetryAt
	}
}
