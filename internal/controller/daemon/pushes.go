package daemon

import (
	"context"
	"errors"
	"time"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine/ledger"
)

// Pushed has the leader fetch every repo. A Service sends a webhook to any replica, so a standby passes it on through
// the cluster.
func (d *Daemon) Pushed(ctx context.Context) error {
	if d.session.Load() != nil {
		d.FetchAll()
		return nil
	}
	pushes := ledger.Pushes(d.source.Client, d.source.Owner)
	_, err := pushes.Update(kube.WithoutLease(ctx), func(time.Time) time.Time { return time.Now().UTC() })
	if errors.Is(err, ledger.ErrConflict) {
		return nil // the write that won came after this push too, so the leader's fetch finds both
	}
	return err
}

// FetchAll does the same on a leader, and nothing on a standby.
func (d *Daemon) FetchAll() {
	if t := d.session.Load(); t != nil {
		t.fetchAll()
	}
}

func (t *session) fetchAll() {
	t.fetcher.requestFetch()
	if t.app.Releases != nil {
		t.app.Releases.Poll()
	}
}

func (t *session) followPushes(ctx context.Context) {
	s := t.daemon.source
	s.Client.Versions(ledger.Pushes(s.Client, s.Owner).Ref(), t.fetchAll).Run(ctx)
}
