package engine

import (
	"maps"
	"testing"

	"github.com/weir-gitops/weir/internal/object"
)

// A pass with PostSync hooks applies after it has pruned, so it may give way with deleted objects among those it touched.
func TestOnlyObjectsInGitAreCarriedOverAsBacklog(t *testing.T) {
	desired := resolved(t, "Job slow", "Job queued", "ConfigMap quick")
	slow, queued, quick := desired.Items[0], desired.Items[1], desired.Items[2]
	pruned := object.ID{GroupKind: object.Job, Namespace: "shop", Name: "pruned"}
	x := &run{desired: desired, touched: map[object.ID]bool{queued.ID: true, quick.ID: true, pruned: true}}

	carried := newCarryOver()
	carried.add(x, &stragglers{ids: []object.ID{slow.ID}}, func(error) {})
	if want := map[object.ID]string{queued.ID: queued.Digest}; !maps.Equal(carried.backlog, want) {
		t.Errorf("got %v, want %v", carried.backlog, want)
	}
}
