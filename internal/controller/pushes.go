package controller

import (
	"context"
	"errors"
	"time"

	"github.com/weir-gitops/weir/internal/artifact"
	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine/ledger"
)

// Pushed has the leader fetch every source. A Service sends a webhook to any replica, so a standby passes it on through
// the cluster.
func (c *Controller) Pushed(ctx context.Context) error {
	if c.Leads() {
		c.fetchAll()
		return nil
	}
	pushes := ledger.Pushes(c.config.Client, c.config.Name)
	_, err := pushes.Update(kube.WithoutLease(ctx), func(time.Time) time.Time { return time.Now().UTC() })
	if errors.Is(err, ledger.ErrConflict) {
		return nil // The write that won came after this push too, so the leader's fetch finds both.
	}
	return err
}

func (c *Controller) fetchAll() {
	if c.frontend != nil {
		done, cancel := context.WithCancel(context.Background())
		cancel() // Nobody waits.
		c.frontend.Refresh(done, "")
		return
	}
	for _, a := range c.Apps() {
		a.FetchAll()
	}
}

// SourceChanged has the apps of a source render its newest revision. It does not block.
func (c *Controller) SourceChanged(source artifact.Source) {
	l := c.leadership.Load()
	if l == nil {
		return
	}
	l.mu.Lock()
	p := l.pollers[source]
	l.mu.Unlock()
	if p != nil {
		p.expire()
	}
}

// Fetched counts a fetch that a front end has made.
func (c *Controller) Fetched(took time.Duration, err error) { c.metrics.fetched(took, err) }

// FetchAll has the app's source and its charts in git fetched. It does nothing on a standby.
func (a *App) FetchAll() {
	s := a.session.Load()
	if s == nil {
		return
	}
	s.requestFetch()
	if s.opened.Releases != nil {
		s.opened.Releases.Poll()
	}
}
