package kube

import (
	"context"
	"maps"
	"sync"

	"github.com/weir-gitops/weir/internal/object"
)

// Cache keeps what matters of each object that a query selects.
type Cache[T comparable] struct {
	*Watch
	// Removed, if it is set before the cache runs, is given what was kept of each object that goes.
	Removed func(T)
	reduce  func(*Live) T
	changed func(object.ID)

	mu      sync.Mutex
	objects map[object.ID]T
	listed  map[object.ID]bool
}

// NewCache returns a cache that is empty until it runs. Changed is told of each object that comes, goes or
// reduces to something new, and must not block.
func NewCache[T comparable](c *Client, query Query, reduce func(*Live) T, changed func(object.ID)) *Cache[T] {
	cache := &Cache[T]{reduce: reduce, changed: changed, objects: map[object.ID]T{}}
	cache.Watch = c.Watch(query, cache)
	return cache
}

// Versions follows one object, of which it keeps only the version.
func (c *Client) Versions(ref Ref, changed func()) *Cache[string] {
	query := Query{Resource: ref.Resource, Namespace: ref.Namespace, Name: ref.Name, MetadataOnly: true}
	return NewCache(c, query, func(live *Live) string { return live.ResourceVersion }, func(object.ID) { changed() })
}

// Await waits for the first list to end, in whatever way.
func (c *Cache[T]) Await(ctx context.Context) {
	select {
	case <-c.tried:
	case <-ctx.Done():
	}
}

// Get returns what is kept of one object, and false if the cache lacks it.
func (c *Cache[T]) Get(id object.ID) (T, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	value, found := c.objects[id]
	return value, found
}

// All returns a copy of what is kept of each object.
func (c *Cache[T]) All() map[object.ID]T {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.objects)
}

// BeginList implements Sink.
func (c *Cache[T]) BeginList() { c.listed = map[object.ID]bool{} }

// Listed implements Sink.
func (c *Cache[T]) Listed(live *Live) {
	c.listed[c.query.At(live.Namespace, live.Name).ID()] = true
	c.Event(live, false)
}

// EndList implements Sink.
func (c *Cache[T]) EndList(whole bool) {
	if !whole {
		return
	}
	for id := range c.All() {
		if !c.listed[id] {
			c.put(id, nil)
		}
	}
}

// Event implements Sink.
func (c *Cache[T]) Event(live *Live, deleted bool) {
	id := c.query.At(live.Namespace, live.Name).ID()
	if deleted {
		c.put(id, nil)
	} else {
		c.put(id, new(c.reduce(live)))
	}
}

func (c *Cache[T]) put(id object.ID, value *T) {
	c.mu.Lock()
	old, existed := c.objects[id]
	delete(c.objects, id)
	if value != nil {
		c.objects[id] = *value
	}
	c.mu.Unlock()
	if existed != (value != nil) || existed && old != *value {
		c.changed(id)
	}
	if existed && value == nil && c.Removed != nil {
		c.Removed(old)
	}
}
