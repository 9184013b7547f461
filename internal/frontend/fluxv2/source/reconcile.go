package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
)

const (
	// defaultTimeout is that of Flux's CRDs.
	defaultTimeout = time.Minute
	// reportDelay lets the apps apply a new artifact before its archive and status take any time from them.
	reportDelay = 300 * time.Millisecond
	// inputRetry is how soon a source that waits for an input is tried again. A new artifact or failure of the input has
	// it tried at once, but an input that is missing or suspended settles with neither.
	inputRetry = time.Second
)

// outcome is how the last try of a source ended.
type outcome struct {
	head    *toolkit.Head
	failure *toolkit.Failure
	// artifact is the source's newest, which after a failure is an earlier one or nil.
	artifact *Artifact
	// fetchedFor is the generation that the artifact was fetched for, if that was by this process.
	fetchedFor int64
	// outputs are the artifacts of a generator.
	outputs []output
	// foreign is set if another program or the leader makes the artifact and writes the status.
	foreign bool
	// suspended is set if the conditions are to stay as they are.
	suspended bool
}

// failedDownload reports whether a copy could not be made. Only the source's apps can report that, since this process
// does not write its status. The outcome may be nil.
func (last *outcome) failedDownload() bool { return last != nil && last.foreign && last.failure != nil }

// awaitsInput reports whether the try has stopped at an input that has not been fetched yet.
func (last *outcome) awaitsInput() bool {
	return last.failure != nil && errors.Is(last.failure, ErrSettling)
}

// fetcher gets the artifacts of one version of an object.
type fetcher interface {
	// check refuses a spec that cannot work.
	check() *toolkit.Failure
	// fetch gets the newest artifact. It returns the previous one if nothing has changed.
	fetch(ctx context.Context, previous *Artifact) (*Artifact, error)
	// restore makes the artifact of the revision that the status names. It verifies that again, since the spec may have
	// changed.
	restore(ctx context.Context, revision string) (*Artifact, error)
}

// fetcherOf gives nil for a kind that has none.
func (s *Sources) fetcherOf(source *Source, o *sourceObject) fetcher {
	switch {
	case o.git != nil:
		return &gitFetcher{sources: s, source: source, gitRepository: o.git}
	case o.oci != nil:
		return &ociFetcher{sources: s, ociRepository: o.oci}
	case o.index != nil:
		return &indexFetcher{sources: s, helmRepository: o.index}
	case o.chart != nil:
		return &chartFetcher{sources: s, source: source, helmChart: o.chart}
	}
	return nil
}

// reconcile brings one source up to date, if there is a reason to.
func (s *Sources) reconcile(ctx context.Context, id object.ID) {
	o := s.objects.get(id)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	source, stale, asked := s.begin(id, o, cancel)
	if source == nil {
		return
	}
	defer s.end(ctx, source)

	switch {
	case id.GroupKind == toolkit.ExternalArtifact && s.isGenerated(source, o):
		source.due = time.Time{}
	case o == nil || o.Deleted():
		s.removeArtifact(ctx, source)
	case o.isOCIHelmRepository:
		s.noteOCIRepository(ctx, source, o)
	case s.isForeign(o):
		s.download(ctx, source, o, asked)
	case stale || asked || source.isDue(o):
		s.try(ctx, source, o)
	}
	if o != nil && !s.isForeign(o) {
		s.reports.AddAt(id, time.Now().Add(reportDelay))
	}
	s.fetches.AddAt(id, source.due)
}

// begin moves a source's stale and asked flags to the reconciliation that starts, and returns them. The source is nil
// if it has been forgotten.
func (s *Sources) begin(id object.ID, o *sourceObject, cancel context.CancelFunc) (source *Source, stale, asked bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	source = s.sources[id]
	if source == nil {
		return nil, false, false
	}
	source.settling, source.answering = source.stale, source.asked || source.requested != ""
	stale, asked = source.stale, source.asked
	source.stale, source.asked, source.cancel = false, false, cancel
	if o != nil {
		source.fetching = o.Head
	}
	if newest := s.objects.get(id); newest != nil && (o == nil || newest.Head != o.Head) {
		source.stale = stale // It may be stale for a newer version than this fetch has read.
	}
	return source, stale, asked
}

// end sets those flags again if the reconciliation was cancelled. It forgets a source that has neither object nor user.
func (s *Sources) end(ctx context.Context, source *Source) {
	s.mu.Lock()
	settled := source.settling
	if ctx.Err() != nil {
		source.stale, source.asked = source.stale || source.settling, source.asked || source.answering
	}
	source.settling, source.answering, source.fetching = false, source.requested != "", nil
	unused := source.users == 0 && source.current == nil && len(source.inputs) == 0 && s.objects.get(source.ID) == nil
	if unused {
		delete(s.sources, source.ID)
	}
	s.mu.Unlock()

	if unused {
		source.setRepo(nil)
		s.env.Durations.Forget(source.ID)
	} else if settled {
		s.notifyUsers(source)
	}
}

// notifyUsers calls the Changed hook for a source, and for each source that is made from it.
func (s *Sources) notifyUsers(source *Source) {
	for _, other := range s.all() {
		if other.anyInput(func(input *Source) bool { return input == source }) {
			s.hooks.Changed(other)
		}
	}
}

// isForeign reports whether another program, or the leader, makes the object's artifact.
func (s *Sources) isForeign(o *sourceObject) bool {
	return s.env.Follows() || s.isMadeByAnotherProgram(o)
}

// isMadeByAnotherProgram reports whether no replica of this daemon fetches the object's artifact.
func (s *Sources) isMadeByAnotherProgram(o *sourceObject) bool {
	return o.external != nil || !s.env.Selects(o.Head) || s.env.KeepSourceController && o.generator == nil && !s.env.Preview
}

func (s *Source) isDue(o *sourceObject) bool {
	last := s.lastOutcome()
	if last == nil || last.foreign || !sameSpec(last.head, o.Head) ||
		last.head.Request() != o.Request() || last.suspended != o.suspended {
		return true
	}
	return !s.due.IsZero() && !time.Now().Before(s.due)
}

// removeArtifact clears a source whose object has gone.
func (s *Sources) removeArtifact(ctx context.Context, source *Source) {
	source.due, source.requested = time.Time{}, ""
	_, _ = s.useInputs(source, nil) // With none, it cannot fail.
	s.publish(ctx, source, nil)
}

// noteOCIRepository has the charts of a HelmRepository of type oci fetched again when its spec changes, or a person
// asks.
func (s *Sources) noteOCIRepository(ctx context.Context, source *Source, o *sourceObject) {
	source.due = time.Time{}
	if last := source.lastOutcome(); last == nil || !sameSpec(last.head, o.Head) || last.head.Request() != o.Request() {
		s.publish(ctx, source, nil)
		s.publish(ctx, source, &outcome{head: o.Head, foreign: true})
	}
}

// try makes a source's artifact in this process, publishes the outcome, and schedules the next try.
func (s *Sources) try(ctx context.Context, source *Source, o *sourceObject) {
	began := time.Now()
	next := &outcome{head: o.Head, artifact: source.Current(), suspended: o.suspended}
	if next.artifact != nil && next.artifact.isCopy {
		next.artifact = nil // A copy lacks the details that the next fetch and the status need.
	}
	if last := source.lastOutcome(); last != nil {
		next.fetchedFor = last.fetchedFor
	}
	switch f := s.fetcherOf(source, o); {
	case f != nil:
		s.fetchWith(ctx, o, f, next)
	case o.generator != nil:
		s.generate(ctx, source, o, next)
	case !s.env.KeepSourceController:
		next.failure = toolkit.Unsupported(o.Ref.Kind + ": keep Flux's source-controller for it, with --keep-source-controller")
	}
	if ctx.Err() != nil {
		return
	}
	if next.awaitsInput() {
		source.due = time.Now().Add(inputRetry)
		return
	}

	s.publish(ctx, source, next)
	s.env.Durations.Observe(source.ID, time.Since(began))
	source.schedule(next, o.interval)
}

// schedule sets the time of the next try.
func (s *Source) schedule(last *outcome, interval time.Duration) {
	s.due = time.Time{}
	if interval > 0 && !last.suspended {
		s.due = time.Now().Add(max(interval, toolkit.MinInterval))
	}
	if last.failure == nil || last.failure.Stalls {
		s.failures = 0
		return
	}
	s.failures++
	s.due = pace.Earliest(s.due, time.Now().Add(pace.Backoff(s.failures)))
}

// fetchWith fills in an outcome from a fetch. If that fails and the source has no artifact, it restores the revision in
// the status, so that the apps keep it through a restart during an outage.
func (s *Sources) fetchWith(ctx context.Context, o *sourceObject, f fetcher, next *outcome) {
	if !s.env.KeepSourceController {
		next.failure = cmp.Or(o.Refusal(), f.check())
	}
	if next.failure != nil {
		return
	}

	// A preview compares weir with Flux at the revision that Flux has.
	keepsRevision := o.suspended || s.env.Preview && o.stored != nil
	if !keepsRevision {
		began := time.Now()
		fetched, err := f.fetch(ctx, next.artifact)
		if !errors.Is(err, ErrSettling) {
			s.hooks.Fetched(time.Since(began), err)
		}
		if err == nil {
			next.artifact, next.fetchedFor = fetched, o.Generation
			return
		}
		next.failure = toolkit.Fail(fetchFailedReason(o), err)
	}
	if next.artifact != nil || o.stored == nil || ctx.Err() != nil || next.awaitsInput() {
		return
	}
	restored, err := f.restore(ctx, o.stored.Revision)
	if err == nil {
		next.artifact = restored
	} else if next.failure == nil {
		next.failure = toolkit.Fail(fetchFailedReason(o), err)
	}
}

// withTimeout bounds a fetch as a spec says.
func withTimeout(ctx context.Context, given *metav1.Duration) (context.Context, context.CancelFunc) {
	timeout := timeoutOf(given)
	return context.WithTimeoutCause(ctx, timeout, fmt.Errorf("it took longer than spec.timeout, %s", timeout))
}

func timeoutOf(given *metav1.Duration) time.Duration {
	if given == nil || given.Duration <= 0 {
		return defaultTimeout
	}
	return given.Duration
}

// publish makes an outcome the source's, or with nil takes its artifact away. A generator's artifacts all change in one
// step, and whatever is made from any of them is stale from then on.
//
// It does nothing if the reconciliation has been cancelled. Whoever cancels one holds mu, and queues the next.
func (s *Sources) publish(ctx context.Context, source *Source, next *outcome) {
	s.mu.Lock()
	if ctx.Err() != nil {
		s.mu.Unlock()
		return
	}
	changed := s.setOutputs(source, next)
	if s.set(source, next) {
		changed = append(changed, source)
	}
	for _, other := range s.sources {
		if slices.ContainsFunc(changed, other.mayChangeWith) {
			other.stale = true
			s.fetches.Add(other.ID)
		}
	}
	s.mu.Unlock()

	if len(changed) > 0 {
		s.env.References.Expire()
	}
	for _, other := range changed {
		s.hooks.Changed(other)
	}
}

// set stores an outcome, and reports whether the source's apps need to be told. The caller holds mu.
func (s *Sources) set(source *Source, next *outcome) bool {
	old, last, wasUnchecked := source.current, source.last, source.unchecked
	source.last, source.current, source.unchecked = next, nil, false
	if next != nil {
		source.current = next.artifact
	}
	switch {
	case source.current == nil:
		source.older = nil
		return old != nil || (last == nil) != (next == nil) || next != nil && next.failure != nil && last.failure == nil
	case source.current == old:
		return wasUnchecked || last.failedDownload() != next.failedDownload()
	case old != nil && old.identity == source.current.identity:
		source.keep(old)
	default:
		source.older = nil
	}
	source.current.of = source
	return true
}

// mayChangeWith reports whether a new artifact of another source is likely to change this one: it is made from that, or it
// follows the same branch of the same repo and has yet to see the commit. The caller holds the mu of Sources.
func (s *Source) mayChangeWith(other *Source) bool {
	if s.ID.GroupKind != toolkit.ExternalArtifact && slices.Contains(s.inputs, other) {
		return true
	}
	own, theirs := s.current, other.current
	if own == nil || theirs == nil || own.rebuild == nil || s.ID.Namespace != other.ID.Namespace {
		return false
	}
	return own.identity == theirs.identity && own.Head.Ref == theirs.Head.Ref && own.Head.Commit != theirs.Head.Commit
}
