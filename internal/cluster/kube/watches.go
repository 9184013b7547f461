package kube

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/weir-gitops/weir/internal/object"
)

// Watches keeps a store current, with one watch for each kind that a source
// manages, selected by its owner label.
type Watches struct {
	client *Client
	store  *Store
	// namespaces, if any, are the only ones that the source may see.
	namespaces []string

	mu      sync.Mutex
	running map[Query]*runningWatch
}

type runningWatch struct {
	*Watch
	feed      *feed
	following bool
	stop      context.CancelFunc
	done      chan struct{}
}

// Watches prepares the watches of a store.
func (c *Client) Watches(store *Store, namespaces []string) *Watches {
	return &Watches{client: c, store: store, namespaces: namespaces, running: map[Query]*runningWatch{}}
}

func (w *Watches) queries(resources []Resource) []Query {
	var queries []Query
	for _, resource := range resources {
		query := Query{
			Resource:     resource,
			Labels:       w.store.selection.Label + "=" + w.store.selection.Value,
			MetadataOnly: !resource.reports(),
		}
		if !resource.Namespaced || len(w.namespaces) == 0 {
			queries = append(queries, query)
			continue
		}
		for _, query.Namespace = range w.namespaces {
			queries = append(queries, query)
		}
	}
	return queries
}

// EnsureKinds is Cover for kinds that have yet to be looked up, each with the version that is preferred.
// The objects of a kind that cannot be found stay unknown, and report the error themselves.
func (w *Watches) EnsureKinds(ctx context.Context, versions map[object.GroupKind]string, follow bool) {
	found := make(chan Resource, len(versions))
	var lookups sync.WaitGroup
	for kind, version := range versions {
		lookups.Go(func() {
			if resource, ok := w.resourceToWatch(ctx, kind, version); ok {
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
	if ctx.Err() == nil {
		w.Ensure(ctx, resources, follow)
	}
}

// resourceToWatch keeps to the watch that is running if discovery fails, since that says nothing about the kind.
func (w *Watches) resourceToWatch(ctx context.Context, kind object.GroupKind, version string) (Resource, bool) {
	resource, err := w.client.AnyVersion(ctx, kind, version)
	if _, unserved := errors.AsType[*NotServedError](err); err == nil || unserved {
		return resource, err == nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for query := range w.running {
		if query.GroupKind == kind {
			return query.Resource, true
		}
	}
	return Resource{}, false
}

// Ensure makes the store hold exactly these kinds. It lists the new ones and
// waits for that; with follow, it then watches them until Close.
func (w *Watches) Ensure(ctx context.Context, resources []Resource, follow bool) {
	queries := w.queries(resources)
	var fresh []*runningWatch
	w.mu.Lock()
	for query, r := range w.running {
		if !slices.Contains(queries, query) {
			r.end()
			r.feed.drop()
			delete(w.running, query)
		}
	}
	for _, query := range queries {
		old := w.running[query]
		if old != nil && (old.following || !follow) {
			continue
		}
		if old != nil {
			old.end()
		}
		w.running[query] = w.start(context.WithoutCancel(ctx), query, follow)
		fresh = append(fresh, w.running[query])
	}
	w.mu.Unlock()
	for _, r := range fresh {
		r.awaitList(ctx)
	}
}

func (w *Watches) start(ctx context.Context, query Query, follow bool) *runningWatch {
	r := &runningWatch{feed: &feed{store: w.store, query: query}, following: follow, done: make(chan struct{})}
	r.Watch = w.client.Watch(query, r.feed)
	ctx, r.stop = context.WithCancel(ctx)
	go func() {
		defer close(r.done)
		if follow {
			r.Run(ctx)
		} else {
			_, _ = r.list(ctx) // its status has the error, and its objects stay unknown
		}
	}()
	return r
}

func (r *runningWatch) end() {
	r.stop()
	<-r.done
}

// Close stops every watch.
func (w *Watches) Close() { w.Ensure(context.Background(), nil, false) }

// Relist has every watch check its picture.
func (w *Watches) Relist() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, r := range w.running {
		r.Relist()
	}
}

// Statuses gives the status of each watch, in order of kind.
func (w *Watches) Statuses() []WatchStatus {
	w.mu.Lock()
	defer w.mu.Unlock()
	var statuses []WatchStatus
	for _, r := range w.running {
		statuses = append(statuses, r.Status())
	}
	slices.SortFunc(statuses, func(a, b WatchStatus) int {
		return cmp.Or(cmp.Compare(a.Query.GroupKind.String(), b.Query.GroupKind.String()),
			cmp.Compare(a.Query.Namespace, b.Query.Namespace))
	})
	return statuses
}
