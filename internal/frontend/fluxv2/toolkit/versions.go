package toolkit

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
)

// Versions say how far the leader's informers have come, by kind. They come with each of its answers, since a follower
// that has seen less would misread those.
type Versions map[string]kube.Version

// Informers are those of a replica. A follower gets more as it becomes the leader.
type Informers struct {
	mu      sync.Mutex
	watches map[string]*kube.Watch
}

func (i *Informers) all() map[string]*kube.Watch {
	i.mu.Lock()
	defer i.mu.Unlock()
	return maps.Clone(i.watches)
}

func (i *Informers) add(kind object.GroupKind, watch *kube.Watch) {
	if i == nil {
		return
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.watches == nil {
		i.watches = map[string]*kube.Watch{}
	}
	i.watches[kind.Kind] = watch
}

// Versions gives the newest resource version that each informer has seen.
func (i *Informers) Versions() Versions {
	versions := Versions{}
	for kind, watch := range i.all() {
		versions[kind] = watch.Newest()
	}
	return versions
}

// CatchUp waits a little until each informer has reached the leader's version of its kind.
func (i *Informers) CatchUp(ctx context.Context, leaders Versions) error {
	const patience = 2 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for kind, watch := range i.all() {
		for !watch.Reached(leaders[kind]) {
			if !pace.Sleep(ctx, 2*time.Millisecond) {
				return fmt.Errorf("this replica's watch of each %s is behind the leader's", kind)
			}
		}
	}
	return nil
}
