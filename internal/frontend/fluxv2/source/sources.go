// Package source does the job of Flux's source-controller and source-watcher. It turns each source object into an
// artifact, which apps read from the process's own store and other programs download.
//
// One queue fetches, and tells the apps at once. A second writes the archives and the status afterwards.
package source

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/weir-gitops/weir/internal/artifact"
	"github.com/weir-gitops/weir/internal/artifact/cosign"
	"github.com/weir-gitops/weir/internal/artifact/registry"
	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/status"
)

// Hooks are how the sources reach the rest of the process. Only Vouches may block.
type Hooks struct {
	// Changed is told when a source has a new artifact, has lost it, or has settled.
	Changed func(*Source)
	// Fetched is told of each fetch.
	Fetched func(took time.Duration, err error)
	// Vouches reports whether an app that has weir's own rights has a manifest for an object that passes a test.
	Vouches func(ctx context.Context, h *toolkit.Head, same func(manifest []byte) bool) bool
}

// Sources are all the sources of a process.
type Sources struct {
	env   *toolkit.Env
	hooks Hooks
	// address is the host and port in each artifact's URL.
	address string

	objects objects
	dir     string
	blobs   *artifact.Blobs
	repos   artifact.Repos
	clouds  *registry.Client
	roots   *cosign.RootCache
	tokens  appTokens

	fetches, reports *pace.Queue[object.ID]

	// mu guards the map, and the state of each source in it.
	mu      sync.Mutex
	sources map[object.ID]*Source
}

// New returns the sources of a process, whose artifacts are served at an address. The caller must close them.
func New(env *toolkit.Env, address string, hooks Hooks) (*Sources, error) {
	// The repos of one namespace may all hang, and still leave most of the room to others.
	const perNamespace, reportsPerNamespace = 32, 8
	s := &Sources{
		env: env, hooks: hooks, address: address,
		clouds:  registry.New(registry.Config{Timeout: defaultTimeout, UserAgent: env.UserAgent}),
		roots:   cosign.NewRootCache(env.UserAgent),
		fetches: pace.NewQueue[object.ID](pace.Limits{Workers: 16, Slow: 256}),
		reports: pace.NewQueue[object.ID](pace.Limits{Workers: 4, Slow: 16}),
		sources: map[object.ID]*Source{},
	}
	namespaceOf := func(id object.ID) string { return id.Namespace }
	s.fetches.LimitGroups(namespaceOf, perNamespace)
	s.reports.LimitGroups(namespaceOf, reportsPerNamespace)
	s.objects = newObjects(env, s.objectChanged)

	var err error
	s.dir = filepath.Join(env.CacheDir, "artifacts")
	if env.CacheDir == "" {
		s.dir, err = os.MkdirTemp("", "weir-artifacts-")
	}
	if err == nil {
		s.blobs, err = artifact.OpenBlobs(s.dir)
	}
	return s, err
}

// Close frees what the sources keep on disk. It must come after Run has returned.
func (s *Sources) Close() {
	for _, source := range s.all() {
		source.setRepo(nil)
	}
	s.clouds.Close()
	_ = os.RemoveAll(s.dir) // The next start clears it too.
}

// Run follows the objects until ctx ends.
func (s *Sources) Run(ctx context.Context) {
	var loops sync.WaitGroup
	defer loops.Wait()
	for _, informer := range s.objects.informers() {
		loops.Go(func() { informer.Run(ctx) })
	}
	s.Await(ctx)
	loops.Go(func() { s.fetches.Run(ctx, func(id object.ID) { s.reconcile(ctx, id) }) })
	loops.Go(func() { s.reports.Run(ctx, func(id object.ID) { s.report(ctx, id) }) })
}

// Await waits until each kind has been listed, or has failed to be.
func (s *Sources) Await(ctx context.Context) {
	for _, informer := range s.objects.informers() {
		informer.Await(ctx)
	}
}

// Watches gives the status of each kind's watch.
func (s *Sources) Watches() (watches []kube.WatchStatus) {
	for _, informer := range s.objects.informers() {
		watches = append(watches, informer.Status())
	}
	return watches
}

// Open returns the source of an ID, whose object need not exist yet. The caller must close it.
func (s *Sources) Open(id object.ID) *Source {
	s.mu.Lock()
	defer s.mu.Unlock()
	source := s.ensure(id)
	source.users++
	if source.users == 1 && source.current == nil {
		source.stale = true // Another program's artifact is downloaded only once it is wanted.
		s.fetches.Add(id)
	}
	return source
}

// ensure finds or adds a source. The caller holds mu.
func (s *Sources) ensure(id object.ID) *Source {
	if s.sources[id] == nil {
		s.sources[id] = &Source{ID: id, sources: s, stale: true, cancel: func() {}}
	}
	return s.sources[id]
}

// Find returns the source of an ID, or nil. Unlike Open, it neither keeps the source alive nor has it fetched.
func (s *Sources) Find(id object.ID) *Source {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.sources[id]
}

// Head returns the metadata of a source's object, or nil if the watch has not seen it.
func (s *Sources) Head(id object.ID) *toolkit.Head {
	if o := s.objects.get(id); o != nil {
		return o.Head
	}
	return nil
}

func (s *Sources) all() (all []*Source) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, source := range s.sources {
		all = append(all, source)
	}
	return all
}

// objectChanged queues a source. It cancels a fetch for an older spec, so that a fix does not wait for a server that
// hangs.
func (s *Sources) objectChanged(id object.ID) {
	o := s.objects.get(id)
	s.mu.Lock()
	source := s.ensure(id)
	if o == nil || source.fetching != nil && !sameSpec(source.fetching, o.Head) {
		source.cancel()
	}
	if o != nil && (source.last == nil || !sameSpec(source.last.head, o.Head)) {
		source.stale = true
	}
	// On a follower, any change to the status may be the one that its apps wait for.
	if source.lags(o) || s.env.Follows() && source.users > 0 {
		source.stale = true
	}
	s.mu.Unlock()
	s.fetches.Add(id)
}

func sameSpec(a, b *toolkit.Head) bool { return a.UID == b.UID && a.Generation == b.Generation }

// Refresh fetches some sources and their inputs, or every source if none is given. It waits for that until ctx ends.
func (s *Sources) Refresh(ctx context.Context, sources ...*Source) {
	if len(sources) == 0 {
		sources = s.all()
	}
	s.mu.Lock()
	for _, source := range sources {
		source.visitInputs(func(input *Source) {
			input.asked = true
			s.fetches.Add(input.ID)
		})
	}
	s.mu.Unlock()

	for slices.ContainsFunc(sources, (*Source).busy) && pace.Sleep(ctx, 2*time.Millisecond) {
		sources = slices.DeleteFunc(slices.Clone(sources), func(source *Source) bool { return !source.busy() })
	}
}

// Settle waits until each source has had its first try.
func (s *Sources) Settle(ctx context.Context) {
	for slices.ContainsFunc(s.all(), (*Source).busy) && pace.Sleep(ctx, 10*time.Millisecond) {
		continue
	}
}

// Describe sums up each source that is this process's to act on.
func (s *Sources) Describe() []status.Resource { return s.describe(s.all()) }

// DescribeInputs is Describe for one source and all that it is made from.
func (s *Sources) DescribeInputs(source *Source) []status.Resource {
	var inputs []*Source
	s.mu.Lock()
	source.visitInputs(func(input *Source) { inputs = append(inputs, input) })
	s.mu.Unlock()
	return s.describe(inputs)
}

func (s *Sources) describe(sources []*Source) []status.Resource {
	resources := []status.Resource{}
	for _, source := range sources {
		o := s.objects.get(source.ID)
		if o == nil || o.isOCIHelmRepository || !s.env.Selects(o.Head) {
			continue
		}
		conditions, revision := o.conditions, ""
		if o.stored != nil {
			revision = o.stored.Revision
		}
		// The last outcome may not have been written to the status yet.
		if last := source.lastOutcome(); last != nil && sameSpec(last.head, o.Head) && (!last.foreign || last.failure != nil) {
			conditions = last.conditions(o)
		}
		if current := source.Current(); current != nil {
			revision = current.Revision
		}
		resources = append(resources, toolkit.Describe(o.Head, conditions, revision, o.suspended))
	}
	toolkit.SortResources(resources)
	return resources
}

var errCycle = errors.New("it is made from itself, through the sources that it names")

// useInputs notes what a source is made from, and gives the artifact of each.
func (s *Sources) useInputs(source *Source, ids []object.ID) ([]*Artifact, error) {
	inputs, err := s.setInputs(source, ids)
	if err != nil {
		return nil, err
	}
	artifacts := make([]*Artifact, len(inputs))
	for i, input := range inputs {
		artifacts[i], err = input.ArtifactToStartFrom()
		if err != nil {
			return nil, err
		}
	}
	return artifacts, nil
}

// setInputs opens the sources that one is made from, and closes those that it was made from before.
func (s *Sources) setInputs(source *Source, ids []object.ID) ([]*Source, error) {
	inputs := make([]*Source, len(ids))
	for i, id := range ids {
		inputs[i] = s.Open(id)
	}
	s.mu.Lock()
	old, cyclic := source.inputs, false
	if source.ID.GroupKind == toolkit.ExternalArtifact {
		old = nil // It has not opened its generator.
	}
	source.inputs = inputs
	for _, input := range inputs {
		input.visitInputs(func(other *Source) { cyclic = cyclic || other == source })
	}
	s.mu.Unlock()
	for _, input := range old {
		input.Close()
	}
	if cyclic {
		return nil, errCycle
	}
	return inputs, nil
}
