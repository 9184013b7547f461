package source

import (
	"context"
	"slices"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	apimeta "k8s.io/apimachinery/pkg/api/meta"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/replica"
)

// Only the leader decides on a source's revision, and writes its status. A follower gets the revision that the status
// names, so it is never ahead of the leader.

// Promote makes this replica the leader, and has it fetch every source. Both happen in one step, since a deletion must
// never see a leader whose sources seem settled while they are only copies.
func (s *Sources) Promote() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.env.Following.Store(false)
	for id, source := range s.sources {
		source.stale, source.unchecked = true, source.current != nil
		source.cancel() // A download from the last leader may hang, and must not replace what this one makes.
		s.fetches.Add(id)
	}
}

// followGit makes a GitRepository's artifact from the follower's own mirror, since pins, approvals and promotions need
// its history.
func (s *Sources) followGit(ctx context.Context, source *Source, o *sourceObject) (*Artifact, error) {
	f := &gitFetcher{sources: s, source: source, gitRepository: o.git}
	if failure := f.check(); failure != nil {
		return nil, failure
	}
	if err := f.open(); err != nil {
		return nil, err
	}
	if commit := parseRevision(o.stored.Revision).Commit; git.IsCommitID(commit) {
		if _, missing := f.repo.Lookup(ctx, commit); missing != nil {
			_, _ = f.repo.Fetch(f.timed(ctx)) // If the ref does not bring it, restore asks for the commit itself.
			f.tidy(ctx)
		}
	}
	return f.restore(ctx, o.stored.Revision)
}

// awaitsLeader reports whether a follower has yet to hear how the leader's first try of a source's spec has ended.
func (s *Source) awaitsLeader() bool {
	if !s.sources.env.Follows() {
		return false
	}
	o := s.sources.objects.get(s.ID)
	if o == nil || o.isOCIHelmRepository || o.suspended || o.Deleted() || s.sources.isMadeByAnotherProgram(o) {
		return false
	}
	ready := apimeta.FindStatusCondition(o.conditions, meta.ReadyCondition)
	return ready == nil || ready.ObservedGeneration != o.Generation
}

// statusTrails reports whether a source has an artifact of its own making that its status does not name yet.
func (s *Source) statusTrails() bool {
	o, current := s.sources.objects.get(s.ID), s.Current()
	if o == nil || current == nil || current.isCopy || suffixes[s.ID.GroupKind] == "" {
		return false
	}
	served := current.served.Load()
	return served == nil || o.stored == nil || o.stored.Revision != current.Revision || o.stored.Digest != "sha256:"+served.Sum
}

// Unsettled lists the sources whose status is likely to name another artifact in a moment.
func (s *Sources) Unsettled() (ids []object.ID) {
	for _, source := range s.all() {
		if source.IsUnsettled() {
			ids = append(ids, source.ID)
		}
	}
	return ids
}

// IsUnsettled reports whether the source's status is likely to name another artifact in a moment.
func (s *Source) IsUnsettled() bool { return s.Settling() || s.statusTrails() }

// AwaitStatus waits a little until the followers can see each artifact that has been fetched.
func (s *Sources) AwaitStatus(ctx context.Context) {
	const patience = 10 * time.Second
	if s.env.Replicas == nil || len(s.env.Replicas.Followers()) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	trailing := s.all()
	for {
		trailing = slices.DeleteFunc(trailing, func(source *Source) bool { return !source.statusTrails() })
		if len(trailing) == 0 || !pace.Sleep(ctx, 10*time.Millisecond) {
			return
		}
	}
}

var fetchForFollower = replica.Method[object.ID, toolkit.Versions]{Name: "fetch"}

// ServeFollowers answers the followers' requests for a fetch until ctx ends.
func (s *Sources) ServeFollowers(ctx context.Context) {
	fetchForFollower.ServeAsLeader(ctx, s.env.Replicas, func(ctx context.Context, id object.ID) (toolkit.Versions, error) {
		if source := s.Find(id); source != nil {
			s.Refresh(ctx, source)
			s.AwaitStatus(ctx)
		}
		return s.env.Informers.Versions(), nil
	})
}

// Pushed is Refresh for a source to whose repo this replica has pushed, whichever replica fetches it.
func (s *Sources) Pushed(ctx context.Context, source *Source) {
	if s.env.Follows() {
		// A failure only leaves the commit to the source's next interval.
		versions, _ := fetchForFollower.Ask(ctx, s.env.Replicas.Leader(), source.ID)
		_ = s.env.Informers.CatchUp(ctx, versions)
	}
	s.Refresh(ctx, source)
}
