package kustomization

import (
	"maps"

	"k8s.io/apimachinery/pkg/types"

	"github.com/weir-gitops/weir/internal/object"
)

// position is the spec that a Kustomization has, and the commit that it has built.
type position struct {
	uid        types.UID
	generation int64
	commit     string
}

// positions returns the position of each Kustomization, and makes sure that each has a member.
func (k *Kustomizations) positions() map[object.ID]position {
	all := map[object.ID]position{}
	for id, o := range k.objects.All() {
		at := position{uid: o.UID, generation: o.Generation}
		if m := k.member(id); m == nil {
			k.objectChanged(id) // The watch has stored it, and has yet to tell of it.
		} else if r := m.run.Load(); r != nil && r.built.Load() != nil {
			at.commit = r.built.Load().Head.Commit
		}
		all[id] = at
	}
	return all
}

// settled reports whether a scan of all Kustomizations finds none with a change on its way.
//
// A scan is not made at one instant. A change that passes from a parent to its child meanwhile is missed, if the child is
// looked at before that and the parent after. So the answer counts only if two scans give it while no position changes.
func settled(positions func() map[object.ID]position, scan func() (quiet bool)) bool {
	const scans = 2
	for {
		before := positions()
		for range scans {
			if !scan() {
				return false
			}
		}
		if maps.Equal(before, positions()) {
			return true
		}
	}
}
