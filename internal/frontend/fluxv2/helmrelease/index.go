package helmrelease

import (
	"slices"
	"sync"

	"github.com/weir-gitops/weir/internal/object"
)

// storageKey is all that Helm tells the releases of a cluster apart by: the namespace of their records, and their name.
type storageKey struct{ namespace, name string }

// storageIndex finds HelmReleases by a storageKey. Its zero value is empty, and it is safe for concurrent use.
type storageIndex struct {
	mu   sync.Mutex
	keys map[object.ID]storageKey
	ids  map[storageKey][]object.ID
}

// set files one under a key in place of its last, or with the zero key, under none.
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
