package source

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"

	"github.com/weir-gitops/weir/internal/artifact"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// keptArtifacts is how many earlier artifacts a source keeps, for the renders and downloads that are under way, and for
// a pin.
const keptArtifacts = 3

// Source is one source, by kind, namespace and name. It outlives changes to its object, so that its apps need not
// restart. It implements artifact.Source.
type Source struct {
	ID      object.ID
	sources *Sources

	// These are guarded by the mu of Sources.
	users   int
	inputs  []*Source
	current *Artifact
	older   []*Artifact
	last    *outcome
	repo    *artifact.Repo
	// stale is set while its artifact is likely to be out of date, and asked while a person waits for a fetch. A
	// reconciliation clears them as it starts, and holds their values in settling and answering until it ends.
	stale, asked, settling, answering bool
	// unchecked is set from a follower's promotion until its copy of the artifact has been confirmed or replaced.
	unchecked bool
	// fetching is the version of the object that is being reconciled, and cancel ends that reconciliation.
	fetching *toolkit.Head
	cancel   context.CancelFunc

	// These belong to the fetch that runs.
	due               time.Time
	failures, commits int
	// requested is the value of the reconcile annotation that weir has set, until the other program has handled it.
	requested string

	// These belong to the report that runs.
	writer           toolkit.StatusWriter
	announced        string
	announcedFailure bool
	reportFailures   int

	// building is held while an earlier commit is turned into an artifact.
	building sync.Mutex
}

// ErrSettling means that a source has no artifact only because it has yet to be tried.
var ErrSettling = errors.New("has not been fetched yet")

// Current is the newest artifact, or nil.
func (s *Source) Current() *Artifact {
	s.sources.mu.Lock()
	defer s.sources.mu.Unlock()
	return s.current
}

// Failure is why the last fetch has failed, whichever program made it, or nil.
func (s *Source) Failure() error {
	if last := s.lastOutcome(); last != nil && last.failure != nil {
		return last.failure
	}
	o := s.sources.objects.get(s.ID)
	if o != nil && apimeta.IsStatusConditionFalse(o.conditions, meta.ReadyCondition) {
		return errors.New(apimeta.FindStatusCondition(o.conditions, meta.ReadyCondition).Message)
	}
	return nil
}

// Outdated returns an error if the artifact was not made from the source's current spec.
func (s *Source) Outdated() error {
	o, last := s.sources.objects.get(s.ID), s.lastOutcome()
	if o == nil || last == nil || o.suspended || o.external != nil {
		return nil
	}
	current := o.observed == o.Generation
	switch {
	case last.foreign:
		current = current && (o.stored == nil || last.artifact != nil && last.artifact.Revision == o.stored.Revision)
	case last.failure == nil:
		current = sameSpec(last.head, o.Head)
	default:
		current = !last.failure.Stalls && (current || last.fetchedFor == o.Generation)
	}
	if current {
		return nil
	}
	return fmt.Errorf("%s has no artifact for its newest spec: its status says why", toolkit.Name(s.ID))
}

func (s *Source) lastOutcome() *outcome {
	s.sources.mu.Lock()
	defer s.sources.mu.Unlock()
	return s.last
}

// Artifact returns the newest artifact, even if the last fetch has failed. The error says why there is none.
func (s *Source) Artifact() (*Artifact, error) {
	settling := s.Settling() // Read this first: it turns false once the artifact is there.
	if current := s.Current(); current != nil {
		return current, nil
	}
	name, last, o := toolkit.Name(s.ID), s.lastOutcome(), s.sources.objects.get(s.ID)
	switch {
	case last.failedDownload():
		return nil, fmt.Errorf("%s: %w", name, last.failure)
	case last != nil && last.failure != nil:
		// The cause stays in the source's own status, since it may be in another namespace.
		return nil, fmt.Errorf("%s has no artifact: its status says why (%s)", name, last.failure.Reason)
	case settling:
		return nil, fmt.Errorf("%s %w", name, ErrSettling)
	case o == nil:
		return nil, fmt.Errorf("%s not found", name)
	case !s.sources.env.Selects(o.Head):
		return nil, fmt.Errorf("%s has no artifact, and its labels leave it to another shard (see --watch-label-selector)", name)
	}
	return nil, fmt.Errorf("%s has no artifact", name)
}

// ArtifactToStartFrom is Artifact for an app that is about to start, and for a source that is made from this one.
// A new leader's copy may be older than what the last leader has applied, so those wait for the first fetch, as they
// would after a restart.
func (s *Source) ArtifactToStartFrom() (*Artifact, error) {
	s.sources.mu.Lock()
	unchecked := s.unchecked
	s.sources.mu.Unlock()
	if unchecked {
		return nil, fmt.Errorf("%s %w", toolkit.Name(s.ID), ErrSettling)
	}
	return s.Artifact()
}

// visitInputs visits the source and all that it is made from, each once. The caller holds the mu of Sources.
func (s *Source) visitInputs(visit func(*Source)) {
	seen := []*Source{s}
	for i := 0; i < len(seen); i++ {
		visit(seen[i])
		for _, input := range seen[i].inputs {
			if !slices.Contains(seen, input) {
				seen = append(seen, input)
			}
		}
	}
}

func (s *Source) anyInput(holds func(*Source) bool) (found bool) {
	s.sources.mu.Lock()
	defer s.sources.mu.Unlock()
	s.visitInputs(func(input *Source) { found = found || holds(input) })
	return found
}

// Settling reports whether there is reason to expect a new artifact in a moment.
func (s *Source) Settling() bool {
	return s.anyInput(func(input *Source) bool {
		return input.stale || input.settling || input.unchecked || input.awaitsLeader()
	})
}

func (s *Source) busy() bool {
	return s.anyInput(func(input *Source) bool { return input.stale || input.settling || input.asked || input.answering })
}

// HelmChart gives the spec and the metadata of a source of that kind, or nil.
func (s *Source) HelmChart() *sourcev1.HelmChart {
	o := s.sources.objects.get(s.ID)
	if o == nil || o.chart == nil {
		return nil
	}
	return &sourcev1.HelmChart{ObjectMeta: o.ObjectMeta, Spec: o.chart.Spec}
}

// Fetch implements artifact.Source. It makes no request, since the source keeps to its own interval.
func (s *Source) Fetch(context.Context) (status.Revision, error) {
	current, err := s.Artifact()
	if last := s.lastOutcome(); last.failedDownload() {
		return status.Revision{}, fmt.Errorf("%s: %w", toolkit.Name(s.ID), last.failure)
	} else if err != nil {
		return status.Revision{}, err
	}
	return current.Head, nil
}

// Open implements artifact.Source.
func (s *Source) Open(ctx context.Context, commit string) (artifact.Tree, error) {
	found, err := s.at(ctx, commit)
	if err != nil {
		return artifact.Tree{}, err
	}
	files, err := found.files()
	if err != nil {
		return artifact.Tree{}, fmt.Errorf("cannot read the artifact of %s: %w", toolkit.Name(s.ID), err)
	}
	return artifact.Tree{Files: files, Commit: commit, Label: found.Label(), Close: func() {}}, nil
}

// at gives the artifact of a commit, which it builds if that is not kept and the source is a git repo.
func (s *Source) at(ctx context.Context, commit string) (*Artifact, error) {
	if kept := s.kept(commit); kept != nil {
		return kept, nil
	}
	s.building.Lock()
	defer s.building.Unlock()
	if kept := s.kept(commit); kept != nil {
		return kept, nil
	}

	current, err := s.Artifact()
	if err != nil {
		return nil, err
	}
	if current.rebuild == nil {
		return nil, fmt.Errorf("%s no longer has revision %.7s", toolkit.Name(s.ID), commit)
	}
	built, err := current.rebuild(ctx, commit)
	if err == nil {
		s.sources.mu.Lock()
		defer s.sources.mu.Unlock()
		s.keep(built)
	}
	return built, err
}

// kept returns the artifact of a commit if the source still has it, or nil. If the spec asks for a signature, it skips
// earlier artifacts that were not verified.
func (s *Source) kept(commit string) *Artifact {
	o := s.sources.objects.get(s.ID)
	verifies := o != nil && o.verifies && !s.sources.isMadeByAnotherProgram(o)
	for i, a := range s.artifacts() {
		if a.Head.Commit == commit && (i == 0 || !verifies || a.verified != "") {
			return a
		}
	}
	return nil
}

// artifacts returns those that the source has, newest first. There are none once the object has gone.
func (s *Source) artifacts() []*Artifact {
	s.sources.mu.Lock()
	defer s.sources.mu.Unlock()
	if s.current == nil {
		return nil
	}
	return append([]*Artifact{s.current}, s.older...)
}

// keep adds to the earlier artifacts. The caller holds the mu of Sources.
func (s *Source) keep(a *Artifact) {
	s.older = append([]*Artifact{a}, s.older[:min(len(s.older), keptArtifacts-1)]...)
}

// OpenNamed implements artifact.Source.
func (s *Source) OpenNamed(ctx context.Context, name string) (artifact.Tree, error) {
	return s.Open(ctx, name)
}

// Identity implements artifact.Source.
func (s *Source) Identity(context.Context) (string, error) {
	current, err := s.Artifact()
	if err != nil {
		return "", err
	}
	return current.identity, nil
}

// Repo implements artifact.Source. Once it has given one it never gives nil, so that a caller may ask twice.
func (s *Source) Repo() *artifact.Repo {
	s.sources.mu.Lock()
	defer s.sources.mu.Unlock()
	return s.repo
}

// setRepo closes the repo that the source had. Nil is only for a source that nobody uses any more.
func (s *Source) setRepo(repo *artifact.Repo) {
	s.sources.mu.Lock()
	old := s.repo
	s.repo = repo
	s.sources.mu.Unlock()
	if old != nil {
		old.Close()
	}
}

// Close implements artifact.Source. It undoes one call of Sources.Open.
func (s *Source) Close() {
	s.sources.mu.Lock()
	defer s.sources.mu.Unlock()
	s.users--
	if s.users == 0 {
		s.sources.fetches.Add(s.ID)
	}
}
