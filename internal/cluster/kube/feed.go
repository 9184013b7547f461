package kube

import "github.com/weir-gitops/weir/internal/object"

// feed brings one watch's news to the cache.
type feed struct {
	cache *LiveCache
	query Query
	// since is the cache's clock when the last list began.
	since uint64
}

func (f *feed) scope() scope { return scope{f.query.GroupKind, f.query.Namespace} }

func (f *feed) BeginList() {
	f.cache.mu.Lock()
	defer f.cache.mu.Unlock()
	f.cache.clock++
	f.since = f.cache.clock
}

func (f *feed) Listed(live *Live) { f.observe(live, false, f.since) }

// EndList drops the objects that a whole list did not have, unless they were stored since it began.
func (f *feed) EndList(whole bool) {
	c := f.cache
	var lost []notice
	c.mu.Lock()
	c.setListed(f.scope(), whole)
	for id, entry := range c.states {
		if whole && entry.at < f.since && f.scope().covers(id) {
			delete(c.states, id)
			news := c.markDirty(entry.route, id, Edited)
			if !entry.Gone {
				lost = append(lost, news)
			}
		}
	}
	c.mu.Unlock()
	deliver(lost...)
}

func (f *feed) Event(live *Live, deleted bool) { f.observe(live, deleted, 0) }

func (f *feed) observe(live *Live, gone bool, since uint64) {
	c, id := f.cache, f.query.At(live.Namespace, live.Name).ID()
	if c.confirm(id, live.ResourceVersion, gone) {
		return
	}
	route := c.selection.Route(live)
	state := c.selection.stateOf(f.query.Resource, live, c.selection.Manager(route))
	state.Gone = gone
	deliver(c.put(id, route, state, since))
}

// confirm reports whether the cache has this very version, which then counts as just stored.
func (c *LiveCache) confirm(id object.ID, version string, gone bool) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	entry := c.states[id]
	if entry == nil || entry.Version != version || entry.Gone != gone {
		return false
	}
	entry.at = c.clock
	return true
}

// drop forgets all that the feed brought.
func (f *feed) drop() {
	c := f.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	c.setListed(f.scope(), false)
	for id, entry := range c.states {
		if f.scope().covers(id) {
			delete(c.states, id)
			c.markDirty(entry.route, id, Edited)
		}
	}
}
