package helm

import (
	"cmp"
	"time"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/helm/sdk"
	"github.com/weir-gitops/weir/internal/status"
)

// Action is something that is done to a release.
type Action string

// The actions.
const (
	Install   Action = "install"
	Upgrade   Action = "upgrade"
	Test      Action = "test"
	Rollback  Action = "rollback"
	Uninstall Action = "uninstall"
	// Recover marks a revision that was left pending as failed.
	Recover Action = "recover"
)

// News is something that has happened to a release. It has an action, a failure, a note or a repair, and no secret.
type News struct {
	Subject status.Subject
	Release sdk.Name

	Action    Action
	Succeeded bool
	Took      time.Duration
	// Chart is the name and version that an action was for.
	Chart string
	// Cause is why an action failed, and Found is what a recovery found.
	Cause, Found string

	Failure, Note string
	Repair        *status.Change
}

func (r *reconciliation) publish(news News) {
	news.Subject = status.Subject{ID: r.id, Version: kube.HelmReleases.Version, UID: r.worker.uid}
	r.worker.locked(func() {
		news.Release = cmp.Or(news.Release, r.worker.seen.release)
		news.Chart = r.worker.view.chart
	})
	r.host.Publish(news)
}

// run makes an action and publishes its outcome. After a rename, the release may be the old one.
func (r *reconciliation) run(release *sdk.Release, action Action, do func() error) error {
	began := time.Now()
	err := do()
	news := News{Release: release.Name, Action: action, Succeeded: err == nil, Took: time.Since(began)}
	if err != nil {
		news.Cause = r.explain(err, release.Secrets...)
	}
	r.publish(news)
	r.noteKept(release)
	return err
}
