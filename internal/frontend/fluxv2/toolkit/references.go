package toolkit

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	core "k8s.io/api/core/v1"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
)

// References reads the Secrets and ConfigMaps that objects name, always in the object's own namespace. To watch them
// would cost in proportion to the cluster, so they are read when they are needed, once for all who ask at about the same
// time.
type References struct {
	client *kube.Client

	mu    sync.Mutex
	reads map[object.ID]func() (*kube.Live, error)
	// since is when the oldest of the reads began.
	since time.Time
}

// NewReferences reads with weir's own client, as Flux's controllers do with theirs.
func NewReferences(client *kube.Client) *References { return &References{client: client} }

// Expire has whoever asks from now on get what the cluster has now.
func (r *References) Expire() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reads = nil
}

// Forget is Expire for some objects.
func (r *References) Forget(ids ...object.ID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, id := range ids {
		delete(r.reads, id)
	}
}

// Get reads an object that is in the namespace of another.
func (r *References) Get(ctx context.Context, from *Head, resource kube.Resource, name string) (*kube.Live, error) {
	const shared = 5 * time.Second
	if name == "" || !kube.IsSegment(name) {
		return nil, fmt.Errorf("%q cannot be the name of a %s", name, resource.Kind)
	}
	ref := resource.At(from.Namespace, name)
	r.mu.Lock()
	if r.reads == nil || time.Since(r.since) > shared {
		r.reads, r.since = map[object.ID]func() (*kube.Live, error){}, time.Now()
	}
	read := r.reads[ref.ID()]
	if read == nil {
		// The request has a deadline of its own, and others may be waiting for it.
		read = sync.OnceValues(func() (*kube.Live, error) { return r.client.Get(context.WithoutCancel(ctx), ref) })
		r.reads[ref.ID()] = read
	}
	r.mu.Unlock()
	live, err := read()
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", Name(ref.ID()), err)
	}
	return live, nil
}

// Secret gives the data of one.
func (r *References) Secret(ctx context.Context, from *Head, name string) (map[string][]byte, error) {
	secret, err := Read[core.Secret](ctx, r, from, kube.Secrets, name)
	return secret.Data, err
}

// Read is Get, with the object decoded.
func Read[T any](ctx context.Context, r *References, from *Head, resource kube.Resource, name string) (value T, err error) {
	live, err := r.Get(ctx, from, resource, name)
	if err != nil {
		return value, err
	}
	err = json.Unmarshal(live.JSON, &value)
	return value, err
}
