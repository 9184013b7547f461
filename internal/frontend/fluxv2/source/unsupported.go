package source

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
)

// Unsupported names each source in a cluster that only Flux's source-controller can fetch, with the reason.
func Unsupported(ctx context.Context, env *toolkit.Env) (reasons []string) {
	var mu sync.Mutex
	var ids []object.ID
	objects := newObjects(env, func(id object.ID) {
		mu.Lock()
		defer mu.Unlock()
		ids = append(ids, id)
	})
	var watches sync.WaitGroup
	listing, stop := context.WithCancel(ctx)
	for _, informer := range objects.informers() {
		watches.Go(func() { informer.Run(listing) })
		informer.Await(listing)
	}
	stop()
	watches.Wait()

	for _, id := range ids {
		var failure *toolkit.Failure
		switch o := objects.get(id); {
		case o == nil || o.external != nil || o.generator != nil:
		case id.GroupKind == toolkit.Bucket:
			failure = toolkit.Unsupported(id.Kind)
		default:
			failure = cmp.Or(o.Refusal(), new(Sources).fetcherOf(nil, o).check())
		}
		if failure != nil && failure.Reason == toolkit.UnsupportedReason {
			reasons = append(reasons, toolkit.Name(id)+": "+failure.Error())
		}
	}
	slices.Sort(reasons)
	return slices.Compact(reasons)
}
