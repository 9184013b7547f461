package app

import (
	"context"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
)

// guard lets a pass write while the Lease is held and no control forbids it.
type guard struct {
	controls *Controls
	lease    *kube.Lease
	// rendering and outdated are nil if the pass applies no commit.
	rendering *Rendering
	outdated  func(*Rendering) bool
}

func (g guard) Refresh(ctx context.Context) error {
	if err := g.controls.Refresh(ctx); err != nil {
		return err
	}
	if g.rendering != nil && g.outdated(g.rendering) {
		return ErrOutdated
	}
	return nil
}

func (g guard) repinned() bool {
	return g.rendering != nil && g.rendering.Pin.Commit != g.controls.known.Load().Pin.Commit
}

func (g guard) Leads() bool { return g.lease == nil || g.lease.Held() }

func (g guard) Forbids(id object.ID) string {
	if suspension := g.controls.Suspends(id); suspension != "" {
		return suspension
	}
	if g.repinned() {
		return "the pin has changed"
	}
	if !g.Leads() {
		return "the Lease could not be renewed"
	}
	return ""
}
