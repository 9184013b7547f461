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
		case o == nil || o.isData || o.external != nil || o.generator != nil:
		case o.git != nil:
			failure = cmp.Or(o.Refusal(), (&gitFetcher{gitRepository: o.git}).check())
		case o.oci != nil:
			failure = cmp.Or(o.Refusal(), (&ociFetcher{ociRepository: o.oci}).check())
		default:
			failure = toolkit.Unsupported(id.Kind)
		}
		if failure != nil && failure.Reason == toolkit.UnsupportedReason {
			reasons = append(reasons, toolkit.Name(id)+": "+failure.Error())
		}
	}
	slices.Sort(reasons)
	return slices.Compact(reasons)
}
