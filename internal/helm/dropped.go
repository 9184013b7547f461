package helm

import (
	"context"

	"github.com/weir-gitops/weir/internal/helm/sdk"
)

// dropped is what a follower knows of the objects that have left its chart, and are not yet deleted.
type dropped struct{}

func (t *turn) noteKept(release *sdk.Release) {
	for _, id := range release.Kept {
		t.tell(News{Release: release.Name, Note: id.String() + " has left the chart, and is not deleted"})
	}
	release.Kept = nil
}

func (t *turn) deleteDropped(context.Context) error { return nil }
