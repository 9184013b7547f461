package helm

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
)

// sources watches the ConfigMaps and Secrets that releases read, each by its name: they have no label to select by.
type sources struct {
	client *kube.Client

	mu      sync.Mutex
	watches map[kube.Ref]*sourceWatch
}

type sourceWatch struct {
	*kube.Cache[string]
	stop    context.CancelFunc
	readers map[*worker]bool
}

// follow has a change to any of these objects trigger a worker. It ends the worker's other watches.
func (s *sources) follow(ctx context.Context, reader *worker, refs []kube.Ref) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, ref := range refs {
		if s.watches[ref] == nil {
			s.watches[ref] = s.start(ctx, ref)
		} else if !s.watches[ref].readers[reader] {
			reader.enqueue(checkAll, time.Now()) // it may have changed since it was read
		}
		s.watches[ref].readers[reader] = true
	}
	for ref, w := range s.watches {
		if !slices.Contains(refs, ref) {
			delete(w.readers, reader)
		}
		if len(w.readers) == 0 {
			w.stop()
			delete(s.watches, ref)
		}
	}
}

func (s *sources) start(ctx context.Context, ref kube.Ref) *sourceWatch {
	w := &sourceWatch{readers: map[*worker]bool{}}
	w.Cache = s.client.Versions(ref, func() { s.changed(ref.ID()) })
	ctx, w.stop = context.WithCancel(ctx)
	go w.Run(ctx)
	return w
}

func (s *sources) changed(id object.ID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	resource := map[object.GroupKind]kube.Resource{
		object.Secret: kube.Secrets, object.ConfigMap: kube.ConfigMaps,
	}[id.GroupKind]
	if w := s.watches[resource.At(id.Namespace, id.Name)]; w != nil {
		for reader := range w.readers {
			reader.enqueue(checkAll, time.Now())
		}
	}
}

func (s *sources) statuses() (statuses []kube.WatchStatus) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, w := range s.watches {
		statuses = append(statuses, w.Status())
	}
	return statuses
}
