package kube

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/weir-gitops/weir/internal/object"
)

// watchSet has the watches of a live cache. Its lock is taken before the cache's.
type watchSet struct {
	mu      sync.Mutex
	running map[scope]*runningWatch
}

type runningWatch struct {
	*Watch
	feed *feed
	// users has the version in which each store wants the kind. Any of them will do for all.
	users map[*Store]Resource
	// following is false if the kind is listed once, and not watched.
	following bool
	stop      context.CancelFunc
	done      chan struct{}
}

// EnsureKinds makes the store hold exactly these kinds, each in the version that is preferred. It lists the new ones
// and waits for that; with follow, it then watches them. The objects of a kind that cannot be found stay unknown, and
// report the error themselves.
func (s *Store) EnsureKinds(ctx context.Context, versions map[object.GroupKind]string, follow bool) {
	found := make(chan Resource, len(versions))
	var lookups sync.WaitGroup
	for kind, version := range versions {
		lookups.Go(func() {
			resource, ok := s.cache.resourceToWatch(ctx, kind, version)
			if ok {
				found <- resource
			}
		})
	}
	lookups.Wait()
	close(found)
	var resources []Resource
	for resource := range found {
		resources = append(resources, resource)
	}
	if ctx.Err() != nil {
		return
	}
	for _, w := range s.cache.setWatches(s, resources, follow) {
		w.awaitList(ctx)
	}
}

// resourceToWatch keeps to the watch that is running if discovery fails, since that says nothing about the kind.
func (c *LiveCache) resourceToWatch(ctx context.Context, kind object.GroupKind, version string) (Resource, bool) {
	resource, err := c.client.AnyVersion(ctx, kind, version)
	if _, unserved := errors.AsType[*NotServedError](err); err == nil || unserved {
		return resource, err == nil
	}
	c.watches.mu.Lock()
	defer c.watches.mu.Unlock()
	for at, r := range c.watches.running {
		if at.kind == kind {
			return r.query.Resource, true
		}
	}
	return Resource{}, false
}

// setWatches makes a store the user of the watches of exactly these resources, and returns those watches.
func (c *LiveCache) setWatches(user *Store, resources []Resource, follow bool) []*Watch {
	wanted := c.scopesOf(resources)
	c.watches.mu.Lock()
	defer c.watches.mu.Unlock()
	for at, r := range c.watches.running {
		resource, uses := wanted[at]
		if uses {
			r.users[user] = resource
			continue
		}
		delete(r.users, user)
		if len(r.users) == 0 {
			r.end()
			r.feed.drop()
			delete(c.watches.running, at)
		}
	}
	var watches []*Watch
	for at, resource := range wanted {
		r := c.watches.running[at]
		switch {
		case r == nil:
			r = c.startWatch(resource, at.namespace, follow, map[*Store]Resource{user: resource})
		case r.query.Resource != resource && !r.versionWanted():
			r.end()
			r.feed.drop()
			r = c.startWatch(resource, at.namespace, follow || r.following, r.users)
		case follow && !r.following:
			r.end()
			r = c.startWatch(resource, at.namespace, follow, r.users)
		}
		c.watches.running[at] = r
		watches = append(watches, r.Watch)
	}
	return watches
}

func (c *LiveCache) scopesOf(resources []Resource) map[scope]Resource {
	scopes := map[scope]Resource{}
	for _, resource := range resources {
		namespaces := c.selection.Namespaces
		if !resource.Namespaced || len(namespaces) == 0 {
			namespaces = []string{""}
		}
		for _, namespace := range namespaces {
			scopes[scope{resource.GroupKind, namespace}] = resource
		}
	}
	return scopes
}

// versionWanted reports whether any store still wants the version that is watched.
func (r *runningWatch) versionWanted() bool {
	return slices.Contains(slices.Collect(maps.Values(r.users)), r.query.Resource)
}

func (c *LiveCache) startWatch(
	resource Resource, namespace string, follow bool, users map[*Store]Resource,
) *runningWatch {
	query := Query{
		Resource:     resource,
		Namespace:    namespace,
		Labels:       LabelSelector(c.selection.Label, c.selection.Only),
		MetadataOnly: !resource.reports(),
	}
	// The watch outlives the pass that asked for it, and is ended by its last user.
	ctx, stop := context.WithCancel(context.Background())
	r := &runningWatch{
		feed: &feed{cache: c, query: query}, users: users, following: follow, stop: stop, done: make(chan struct{}),
	}
	r.Watch = c.client.Watch(query, r.feed)
	go func() {
		defer close(r.done)
		if follow {
			r.Run(ctx)
		} else {
			_, _ = r.list(ctx) // Its status has the error, and its objects stay unknown.
		}
	}()
	return r
}

func (r *runningWatch) end() {
	r.stop()
	<-r.done
}

// StopWatches ends every watch, for a cache whose stores are no longer used.
func (c *LiveCache) StopWatches() {
	c.watches.mu.Lock()
	defer c.watches.mu.Unlock()
	for _, r := range c.watches.running {
		r.end()
	}
	clear(c.watches.running)
}

// Relist has every watch check its picture against a fresh list.
func (c *LiveCache) Relist() {
	c.watches.mu.Lock()
	defer c.watches.mu.Unlock()
	for _, r := range c.watches.running {
		r.Relist()
	}
}

// Watches gives the status of each watch, in order of kind.
func (c *LiveCache) Watches() []WatchStatus { return c.statuses(nil) }

// Watches gives the status of each watch that the store uses, in order of kind.
func (s *Store) Watches() []WatchStatus { return s.cache.statuses(s) }

// statuses gives those of a store's watches, or with nil, of all.
func (c *LiveCache) statuses(user *Store) []WatchStatus {
	c.watches.mu.Lock()
	defer c.watches.mu.Unlock()
	var statuses []WatchStatus
	for _, r := range c.watches.running {
		if _, uses := r.users[user]; uses || user == nil {
			statuses = append(statuses, r.Status())
		}
	}
	slices.SortFunc(statuses, func(a, b WatchStatus) int {
		return cmp.Or(cmp.Compare(a.Query.GroupKind.String(), b.Query.GroupKind.String()),
			cmp.Compare(a.Query.Namespace, b.Query.Namespace))
	})
	return statuses
}
