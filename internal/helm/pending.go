package helm

import (
	"context"

	"github.com/weir-gitops/weir/internal/reconcile"
)

// progress is how far the last whole turn got with its inputs.
type progress struct{}

func (t *turn) noteProgress() {}

// Pending implements reconcile.PendingReleases.
func (c *Controller) Pending(context.Context, reconcile.ReleaseQuery) (reconcile.Pending, bool) {
	return reconcile.Pending{}, false
}
