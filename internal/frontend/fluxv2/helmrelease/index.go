package helmrelease

import (
	"slices"
	"sync"

	"github.com/weir-gitops/weir/internal/object"
)

// storageKey identifies a release in a cluster as Helm does: by the namespace of its records, and its name.
type storageKey struct{ namespace, name string }

// storageIndex finds HelmReleases by a storageKey. Its zero value is empty, and it is safe for concurrent use.
type storageIndex struct {
	mu   sync.Mutex
	keys map[object.ID]storageKey
	ids  map[storageKey][]object.ID
}

// set indexes a HelmRelease under a key, in place of its last. The zero key removes it.
func (x *storageIndex) set(id object.ID, key storageKey) {
	x.mu.Lock()
	defer x.mu.Unlock()
	old := x.keys[id]
	if old == key {
		return
	}
	if x.keys == nil {
		x.keys, x.ids = map[object.ID]storageKey{}, map[storageKey][]object.ID{}
	}
	delete(x.keys, id)
	x.ids[old] = slices.DeleteFunc(x.ids[old], func(other object.ID) bool { return other == id })
	if len(x.ids[old]) == 0 {
		delete(x.ids, old)
	}
	if key != (storageKey{}) {
		x.keys[id], x.ids[key] = key, append(x.ids[key], id)
	}
}

func (x *storageIndex) find(key storageKey) []object.ID {
	x.mu.Lock()
	defer x.mu.Unlock()
	return slices.Clone(x.ids[key])
}
