package kustomization

import (
	"maps"
	"testing"

	"github.com/weir-gitops/weir/internal/object"
)

func TestAChangeThatPassesFromParentToChildDuringAScanIsNotMissed(t *testing.T) {
	// The change goes down a chain of apps. It moves on in the middle of each scan, behind the scan's back.
	for depth := range 5 {
		all := map[object.ID]position{}
		handOvers := depth
		quiet := settled(func() map[object.ID]position { return maps.Clone(all) }, func() bool {
			if handOvers == 0 {
				return false // The last child is building.
			}
			all[idOf("team", "child")] = position{generation: int64(handOvers)}
			handOvers--
			return true
		})
		same(t, "settled", quiet, false)
	}
	same(t, "settled, with no change", settled(func() map[object.ID]position { return nil }, func() bool { return true }), true)
}
