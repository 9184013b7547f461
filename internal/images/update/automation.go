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
	// secretsTTL is how long pull secrets are remembered, while no registry refuses them.
	secretsTTL = 10 * time.Minute
)

// Automation scans the images of the automated workloads, and commits the newer ones that it finds. Only the goroutine
// of Run uses its unexported fields, except for summary.
type Automation struct {
	Runner   *Runner
	Interval time.Duration
	// Passed fires after each pass.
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
	tracked  map[containerKey]*trackedImage
	hosts    map[string]chan struct{}
	scanner  *scanner
	// scannerMade is when the scanner, which caches pull secrets, was last replaced.
	scannerMade time.Time
	// scanning counts the scans under way.
	scanning int
	// batchBegan is when the first image of the next commit was found, or zero if none has been. lastScanEnded is when
	// a scan that began before then last succeeded.
	batchBegan, lastScanEnded time.Time
	// began is the time that the intervals are counted from.
	began time.Time
}

type containerKey struct {
	id        object.ID
	container string
}

// trackedImage is an automated container, for as long as its image and its policy stay the same.
type trackedImage struct {
	query
	signature, host string

	due, scanned time.Time
	// again is set if its registry reported a push while it was being scanned.
	busy, again bool
	failures    int
	err         error
	next        image.Ref
	// stall is why no newer image can be chosen, although the scan worked.
	stall string
	// tried is what was last offered to git.
	tried   offer
	triedAt time.Time
	// proposed is set while the branch for review has it.
	proposed bool
	// refusal is why no edit was safe, and pushErr why the whole commit failed.
	refusal, pushErr error
}

// offer is an image for git, and the commit that was synced when it was offered.
type offer struct {
	image  image.Ref
	commit string
}

type scanResult struct {
	began   time.Time
	tracked []*trackedImage
	answers []answer
}

// Run works until ctx ends.
func (a *Automation) Run(ctx context.Context) {
	a.tracked, a.hosts, a.began = map[containerKey]*trackedImage{}, map[string]chan struct{}{}, time.Now()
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
		select {
		case <-ctx.Done():
			return
		case <-a.Passed:
		case <-alarm(next):
		case repository := <-a.Pushed:
			a.rescan(repository)
		case result := <-results:
			a.take(result)
			a.gather(results)
		}
	}
}

// alarm returns a channel that receives at a time, or never if the time is zero.
func alarm(at time.Time) <-chan time.Time {
	if at.IsZero() {
		return nil
	}
	return time.After(time.Until(at))
}

// rescan makes the images of a repository due, at most once a second. Those that fail keep their backoff.
func (a *Automation) rescan(repository string) {
	for _, img := range a.tracked {
		if img.err == nil && img.container.Ref.Repository() == repository {
			img.due, img.again = img.scanned.Add(time.Second), img.busy
		}
	}
}

// gather takes the results that come close together, since each turn of the loop goes through every image.
func (a *Automation) gather(results <-chan scanResult) {
	over := time.After(100 * time.Millisecond)
	for a.scanning > 0 {
		select {
		case result := <-results:
			a.take(result)
		case <-over:
			return
		}
	}
}

// refresh brings the tracked images up to date with the latest pass. It reads only the workloads that have changed.
func (a *Automation) refresh() {
	pass := a.Runner.session.Latest()
	if pass == nil || pass.Desired == a.desired {
		return
	}
	known, old := make(map[*object.Object]*subject, len(a.subjects)), a.tracked
	for _, s := range a.subjects {
		known[s.item.Object] = s
	}
	a.desired, a.subjects, a.tracked = pass.Desired, nil, make(map[containerKey]*trackedImage, len(old))
	for _, item := range pass.Desired.Items {
		if !item.MayAutomate {
			continue
		}
		s := known[item.Object]
		if s == nil {
			s = a.Runner.subject(pass.Desired, item)
		} else {
			s = s.withItem(item)
		}
		if s != nil {
			a.subjects = append(a.subjects, s)
			a.trackImages(s, old)
		}
	}
}

// trackImages keeps the old state of each container whose image and policy have not changed.
func (a *Automation) trackImages(s *subject, old map[containerKey]*trackedImage) {
	if !s.isAutomated() || a.whyOff() != "" {
		return
	}
	for i := range s.Containers {
		c := &s.Containers[i]
		key, q := containerKey{s.item.ID, c.Name}, query{s, c}
		img := old[key]
		if img == nil || img.container != c && img.signature != q.signature() {
			if cmp.Or(c.Unreadable, c.BadRule, a.Runner.Registry.Excludes(c.Ref)) != "" {
				continue
			}
			img = &trackedImage{signature: q.signature(), host: c.Ref.Host()}
		}
		img.query = q
		a.tracked[key] = img
	}
}

func (a *Automation) whyOff() string {
	return cmp.Or(a.Runner.Registry.Off(), a.Runner.whyReadOnly())
}

// dispatch starts the scans that are due, and gives the time of the next.
func (a *Automation) dispatch(ctx context.Context, scans *sync.WaitGroup, results chan<- scanResult) (next time.Time) {
	now := time.Now()
	if now.Sub(a.scannerMade) > secretsTTL {
		a.scanner, a.scannerMade = a.Runner.newScanner(), now
	}
	groups := map[string][]*trackedImage{}
	for _, img := range a.tracked {
		switch {
		case img.busy:
		case img.due.After(now):
			next = pace.Earliest(next, img.due)
		default:
			img.busy = true
			groups[img.access()] = append(groups[img.access()], img)
		}
	}
	for _, tracked := range groups {
		var queries []query
		for _, img := range tracked {
			queries = append(queries, img.query)
		}
		host := tracked[0].host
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
			case results <- scanResult{now, tracked, answers}:
			case <-ctx.Done():
			}
		})
	}
	return next
}

func (a *Automation) take(result scanResult) {
	now := time.Now()
	a.scanning--
	for i, img := range result.tracked {
		img.busy = false
		img.err = result.answers[i].err
		img.next = result.answers[i].Next
		// All fall due together, so that one interval makes one commit.
		img.due = now.Add(a.Interval - now.Sub(a.began)%a.Interval)
		if img.err != nil {
			a.retry(img, now)
			continue
		}
		if img.again {
			img.due, img.again = now.Add(time.Second), false
		}
		img.failures, img.scanned, img.stall = 0, now, result.answers[i].Stall
		if a.batchBegan.IsZero() || result.began.Before(a.batchBegan) {
			a.lastScanEnded = now
		}
		if img.next == (image.Ref{}) {
			img.refusal, img.pushErr, img.proposed = nil, nil, false
		} else if a.batchBegan.IsZero() && a.offers(img) {
			a.batchBegan = now
		}
	}
}

func (a *Automation) retry(img *trackedImage, now time.Time) {
	failure, known := errors.AsType[*registry.Error](img.err)
	if known && failure.Refused() {
		// Retrying a wrong password could lock the account. So it waits a whole interval, and reads the Secrets again.
		a.scannerMade = time.Time{}
		return
	}
	img.failures++
	img.due = pace.Earliest(img.due, now.Add(pace.Backoff(img.failures)))
	if known && failure.RetryAt.After(img.due) {
		img.due = failure.RetryAt
	}
}
