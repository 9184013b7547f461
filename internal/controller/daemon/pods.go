package daemon

import (
	"context"
	"sync"
)

// checkPods finds out why workloads are not healthy, those of Helm releases too, until ctx ends.
func (t *session) checkPods(ctx context.Context) {
	var helm sync.WaitGroup
	defer helm.Wait()
	if t.app.Releases != nil {
		helm.Go(func() { t.app.Releases.CheckPods(ctx) })
	}
	t.app.Engine.CheckPods(ctx)
}
