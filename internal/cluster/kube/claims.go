package kube

import (
	"context"
	"sync"
	"time"

	storage "k8s.io/api/storage/v1"

	"github.com/weir-gitops/weir/internal/object"
)

// storageClasses remembers for a short while which classes bind on first use.
type storageClasses struct {
	mu    sync.Mutex
	lazy  map[string]bool
	since time.Time
}

// Health is a state's health, but counts a claim that binds on first use as
// healthy: it would otherwise wait for the workload that waits for it.
func (c *Client) Health(ctx context.Context, state State) object.Health {
	if state.pendingClass == "" {
		return state.Health
	}
	classes := &c.connection.classes
	classes.mu.Lock()
	defer classes.mu.Unlock()
	if time.Since(classes.since) > 10*time.Second {
		classes.lazy, classes.since = map[string]bool{}, time.Now()
	}
	lazy, known := classes.lazy[state.pendingClass]
	if !known {
		class, err := getJSON[storage.StorageClass](ctx, c.connection.own, request{
			path: "/apis/storage.k8s.io/v1/storageclasses/" + state.pendingClass, timeout: discoveryTimeout,
		})
		lazy = err == nil && class.VolumeBindingMode != nil &&
			*class.VolumeBindingMode == storage.VolumeBindingWaitForFirstConsumer
		if ctx.Err() == nil { // All apps share the answer, so one caller's cancellation must not become it.
			classes.lazy[state.pendingClass] = lazy
		}
	}
	if lazy {
		return object.Health{Condition: object.Healthy, Reason: "binds on first use"}
	}
	return state.Health
}
