package toolkit

import (
	"cmp"
	"encoding/json"
	"sync"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
)

// Manifest is an object of the files, with the ID that it would have in a cluster.
type Manifest struct {
	*object.Object
	ID object.ID
	// Decoded, if it is set, keeps what DecodeManifest gives.
	Decoded *sync.Map
}

// Live gives it as a server would, but for the defaults.
func (m Manifest) Live() *kube.Live {
	fields := m.Fields(m.ID.Namespace)
	object.Prepare(fields)
	live := &kube.Live{}
	// It was read from JSON, and metadata that is malformed is a fault of the object itself.
	live.JSON, _ = json.Marshal(fields)
	metadata, _ := json.Marshal(fields["metadata"])
	_ = json.Unmarshal(metadata, &live.ObjectMeta)
	return live
}

// DecodeManifest is Decode for an object that is in no cluster.
func DecodeManifest[Spec, Status any](m Manifest) *Object[Spec, Status] {
	decoded, key := cmp.Or(m.Decoded, new(sync.Map)), m.ID.Namespace+" "+m.Digest
	known, _ := decoded.Load(key)
	if o, found := known.(*Object[Spec, Status]); found {
		return o
	}
	o := Decode[Spec, Status](kube.Resource{GroupKind: m.ID.GroupKind, Version: m.Version, Namespaced: true}, m.Live())
	decoded.Store(key, o)
	return o
}
