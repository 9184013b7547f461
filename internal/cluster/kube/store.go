package kube

import (
	"maps"
	"slices"

	"github.com/weir-gitops/weir/internal/object"
)

// Store is one owner's part of a live cache. To it, an object of any other owner is gone.
type Store struct {
	cache   *LiveCache
	route   string
	manager string
	changed func(object.ID, Change)
	// The cache's mu guards dirty and epoch, which is the cache's as of the last TakeDirty.
	dirty dirtySet
	epoch uint64
}

// Open gives the store of a route, which no other may have open. The store of the empty route has no watch, and holds
// whatever it is told. Changed hears what the watches bring, and must not block.
func (c *LiveCache) Open(route string, changed func(object.ID, Change)) *Store {
	s := &Store{cache: c, route: route, manager: c.selection.Manager(route), changed: changed}
	s.dirty.all = true
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stores[route] = s
	return s
}

// Close ends the watches that no other store needs. The last store takes all that the cache knows with it.
func (s *Store) Close() {
	c := s.cache
	c.setWatches(s, nil, false)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stores[s.route] == s {
		delete(c.stores, s.route)
	}
	if len(c.stores) == 0 {
		clear(c.states)
	}
}

// Get returns an object's state, and false if nothing is known of it.
func (s *Store) Get(id object.ID) (State, bool) {
	c := s.cache
	c.mu.RLock()
	defer c.mu.RUnlock()
	entry := c.states[id]
	if entry != nil && entry.route == s.route {
		return entry.State, true
	}
	return State{Gone: true}, c.follows(id)
}

// Follows reports whether an object's kind could be listed when that was last tried.
// If not, what Get has of it is only what was last seen.
func (s *Store) Follows(id object.ID) bool {
	s.cache.mu.RLock()
	defer s.cache.mu.RUnlock()
	return s.cache.follows(id)
}

// FollowsKind reports whether Follows holds for every object of a kind that is within bounds.
func (s *Store) FollowsKind(kind object.GroupKind) bool {
	c := s.cache
	c.mu.RLock()
	defer c.mu.RUnlock()
	if len(c.selection.Namespaces) == 0 || c.listed[scope{kind, ""}] {
		return c.listed[scope{kind, ""}]
	}
	unlisted := func(namespace string) bool { return !c.listed[scope{kind, namespace}] }
	return !slices.ContainsFunc(c.selection.Namespaces, unlisted)
}

// Manager is the field manager of the store's owner.
func (s *Store) Manager() string { return s.manager }

// Fingerprint is the one that the object's state would have.
func (s *Store) Fingerprint(live *Live) string { return s.cache.selection.Fingerprint(live, s.manager) }

// StateOf reduces an object as the store would, and stores nothing.
func (s *Store) StateOf(resource Resource, live *Live) State {
	return s.cache.selection.stateOf(resource, live, s.manager)
}

// Observe records the answer to one of the owner's requests, and returns the state that a watch would give.
func (s *Store) Observe(ref Ref, live *Live) State {
	if s.route != "" && s.cache.selection.routeOf(live) != s.route {
		s.Forget(ref.ID())
		return State{Gone: true, UID: string(live.UID)}
	}
	state := s.StateOf(ref.Resource, live)
	_, former := s.cache.put(ref.ID(), s.route, state, 0)
	deliver(former)
	return state
}

// Forget records that an object was found not to exist, or not to be the owner's.
func (s *Store) Forget(id object.ID) {
	c := s.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	version := ""
	entry := c.states[id]
	if entry != nil && entry.route != s.route {
		return
	}
	if entry != nil {
		version = entry.Version
	}
	c.clock++
	c.states[id] = &cached{State: State{Gone: true, Version: version}, route: s.route, at: c.clock}
	s.dirty.add(id)
}

// MarkDirty has the next TakeDirty give an object, of which something else has changed than its state.
func (s *Store) MarkDirty(id object.ID) {
	s.cache.mu.Lock()
	defer s.cache.mu.Unlock()
	s.dirty.add(id)
}

// TakeDirty gives the objects of which Get or Follows may answer differently than before the last call.
// If all is set, that may be any.
func (s *Store) TakeDirty() (ids []object.ID, all bool) {
	s.cache.mu.Lock()
	defer s.cache.mu.Unlock()
	ids, all = slices.Collect(maps.Keys(s.dirty.ids)), s.dirty.all || s.epoch != s.cache.epoch
	s.dirty, s.epoch = dirtySet{}, s.cache.epoch
	return ids, all
}

// dirtySet is a set of objects, which stands for all once it is large. The zero value is empty.
type dirtySet struct {
	ids map[object.ID]struct{}
	all bool
}

func (d *dirtySet) add(id object.ID) {
	// With this many to look at, a look at all the others adds little.
	const limit = 2000
	switch {
	case d.all:
	case len(d.ids) >= limit:
		*d = dirtySet{all: true}
	case d.ids == nil:
		d.ids = map[object.ID]struct{}{id: {}}
	default:
		d.ids[id] = struct{}{}
	}
}
