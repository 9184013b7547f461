package kube

import (
	"sync"

	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
)

// Store is a source's picture of its live objects. Watches and the answers to
// its own writes both feed it, and the newer version wins.
type Store struct {
	selection Selection
	manual    ManualManagers
	aliases   object.Aliases

	mu     sync.RWMutex
	states map[object.ID]stored
	// listed are the scopes in which an object that the store lacks does not exist.
	listed map[scope]bool
	// clock counts writes, to tell a list from what was learnt after it began.
	clock   uint64
	changed func(object.ID, Change)
	// podChecks has the workloads that are not healthy.
	podChecks map[object.ID]podCheck
	// podCheckAdded wakes CheckPods, which sleeps while there is none.
	podCheckAdded pace.Trigger
}

// Selection says which objects a store holds, and what counts as an edit to one.
type Selection struct {
	// Label has Value on each of them. With no value, the store has only what it is told.
	Label, Value string
	Manager      string
	Fingerprint  func(*Live) string
}

// AppliedBy selects the objects that a source applies.
func AppliedBy(owner object.Owner) Selection {
	s := Selection{Label: object.OwnerLabel, Manager: owner.Manager()}
	s.Fingerprint = func(live *Live) string { return live.Fingerprint(s.Manager) }
	if owner.Named() {
		s.Value = owner.Label()
	}
	return s
}

type stored struct {
	State
	at uint64
}

// scope is a kind in one namespace, or in all.
type scope struct {
	kind      object.GroupKind
	namespace string
}

// Change says how much of an object's state changed.
type Change uint8

// The changes, each more telling than the last.
const (
	// Touched is any new version.
	Touched Change = iota
	// HealthChanged is a new condition, or a new reason for it.
	HealthChanged
	// Edited is a change that may call for a repair.
	Edited
)

// NewStore makes an empty store. Changed is told of what watches bring, and must not block.
func NewStore(selection Selection, hands ManualManagers, aliases object.Aliases, changed func(object.ID, Change)) *Store {
	return &Store{
		selection: selection, manual: hands, aliases: aliases, changed: changed,
		states: map[object.ID]stored{}, listed: map[scope]bool{},
		podChecks: map[object.ID]podCheck{}, podCheckAdded: pace.NewTrigger(),
	}
}

// Get returns an object's state, and false if nothing is known of it.
func (s *Store) Get(id object.ID) (State, bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if found, ok := s.states[id]; ok {
		return found.State, true
	}
	return State{Gone: true}, s.follows(id)
}

// Follows reports whether an object's kind could be listed when that was last tried.
// If not, what Get has of it is only what was last seen.
func (s *Store) Follows(id object.ID) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.follows(id)
}

func (s *Store) follows(id object.ID) bool {
	return s.listed[scope{id.GroupKind, ""}] || s.listed[scope{id.GroupKind, id.Namespace}]
}

// Observe records the answer to one of the source's own requests, and returns the state that a watch would give.
func (s *Store) Observe(ref Ref, live *Live) State {
	if s.selection.Value != "" && live.Labels[s.selection.Label] != s.selection.Value {
		s.Forget(ref.ID()) // no watch would keep it current
		return State{Gone: true, UID: string(live.UID)}
	}
	state := s.StateOf(ref.Resource, live)
	s.put(ref.ID(), state, 0)
	return state
}

// Forget records that an object was found not to exist.
func (s *Store) Forget(id object.ID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.clock++
	s.states[id] = stored{State{Gone: true, Version: s.states[id].Version}, s.clock}
}

// put stores a version unless a newer one is there, and reports what changed.
// A list that began at clock since overrules whatever is older than itself, so
// the store recovers even if the server's versions go back, as after a restore.
func (s *Store) put(id object.ID, state State, since uint64) (Change, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old, existed := s.states[id]
	order, err := resourceversion.CompareResourceVersion(old.Version, state.Version)
	if err == nil && order > 0 && old.at >= since {
		return Touched, false
	}
	state = state.after(old.State)
	if state.unready != nil {
		s.schedulePodCheck(id)
	}
	s.clock++
	s.states[id] = stored{state, s.clock}
	switch {
	case !existed, old.Gone != state.Gone, old.Fingerprint != state.Fingerprint, old.Ignored != state.Ignored, old.ByHand != state.ByHand:
		return Edited, true
	case old.Health != state.Health:
		return HealthChanged, true
	}
	return Touched, true
}

// feed brings one watch's news to the store.
type feed struct {
	store *Store
	query Query
	since uint64
	seen  map[object.ID]bool
}

func (f *feed) id(live *Live) object.ID { return f.query.At(live.Namespace, live.Name).ID() }

func (f *feed) BeginList() {
	f.store.mu.Lock()
	defer f.store.mu.Unlock()
	f.store.clock++
	f.since, f.seen = f.store.clock, map[object.ID]bool{}
}

func (f *feed) Listed(live *Live) {
	f.seen[f.id(live)] = true
	f.observe(live, false, f.since)
}

func (f *feed) EndList(whole bool) {
	var lost []object.ID
	f.store.mu.Lock()
	f.store.listed[scope{f.query.GroupKind, f.query.Namespace}] = whole
	for id, state := range f.store.states {
		if whole && f.covers(id) && state.at < f.since && !f.seen[id] {
			delete(f.store.states, id)
			if !state.Gone {
				lost = append(lost, id)
			}
		}
	}
	f.store.mu.Unlock()
	f.seen = nil
	for _, id := range lost {
		f.store.changed(id, Edited)
	}
}

func (f *feed) Event(live *Live, deleted bool) { f.observe(live, deleted, 0) }

func (f *feed) observe(live *Live, gone bool, since uint64) {
	id := f.id(live)
	if old, _ := f.store.Get(id); old.Version == live.ResourceVersion && old.Gone == gone {
		return
	}
	state := f.store.StateOf(f.query.Resource, live)
	state.Gone = gone
	if change, isNew := f.store.put(id, state, since); isNew {
		f.store.changed(id, change)
	}
}

func (f *feed) covers(id object.ID) bool {
	return id.GroupKind == f.query.GroupKind && (f.query.Namespace == "" || f.query.Namespace == id.Namespace)
}

// drop forgets all that the feed brought.
func (f *feed) drop() {
	f.store.mu.Lock()
	defer f.store.mu.Unlock()
	delete(f.store.listed, scope{f.query.GroupKind, f.query.Namespace})
	for id := range f.store.states {
		if f.covers(id) {
			delete(f.store.states, id)
		}
	}
}
