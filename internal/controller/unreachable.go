package controller

import (
	"fmt"
	"time"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// unreachable is nil unless the API server fails to answer. It goes by the Lease, which every replica asks for every
// few seconds.
func (c *Controller) unreachable() *status.Unreachable {
	view := c.lease.View()
	if view.Err == nil || !kube.Undecided(view.Err) {
		return nil
	}
	return &status.Unreachable{Since: view.FailingSince.UTC(), Error: view.Err.Error()}
}

// leaseProblem says why the last request for the Lease has failed.
func (c *Controller) leaseProblem(err error) object.Problem {
	lost := c.unreachable()
	if lost == nil {
		return app.Problem(c.lease.Explain(err))
	}
	return object.Problem{
		Severity: object.Error,
		Message:  fmt.Sprintf("the cluster cannot be reached since %s: %s", lost.Since.Format(time.DateTime+" MST"), lost.Error),
		Hint:     "Nothing is applied or repaired meanwhile. The daemon goes on by itself once the API server answers.",
	}
}

// addLastKnown gives a report the commits that the app had reached when its last session ended.
func (a *App) addLastKnown(report *status.Source) {
	if last := a.lastKnown.Load(); last != nil {
		report.Synced, report.Applied = last.Synced, last.Applied
	}
}
