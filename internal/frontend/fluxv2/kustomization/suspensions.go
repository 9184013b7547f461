package kustomization

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// An app's suspensions hold for the releases that it has applied, also while the app does not run: it may be starting,
// be suspended in its spec, or lack its source.

// storedControls is the last read of the controls of an app that does not run.
type storedControls struct {
	mu       sync.Mutex
	read     time.Time
	controls status.Controls
	err      error
}

// suspensions are the parent's own. A running app has them in memory, and those of any other are read from the cluster.
func (p localParent) suspensions() ([]status.Suspension, error) {
	const (
		// reuseFor lets the objects of one repair share a request.
		reuseFor = time.Second
		timeout  = 10 * time.Second
	)
	m := p.k.member(p.id)
	if m == nil || p.k.controller == nil {
		return nil, nil
	}
	if r := p.run(); r != nil && r.engine() != nil {
		return r.app.Load().Controls().Suspensions, nil
	}

	stored := &m.storedControls
	stored.mu.Lock()
	defer stored.mu.Unlock()
	if time.Since(stored.read) > reuseFor {
		ctx, cancel := context.WithTimeout(context.Background(), timeout)
		defer cancel()
		stored.controls, stored.err = ledger.Controls(p.k.env.Client, OwnerOf(p.k.env.Namespace, p.id)).Read(ctx)
		stored.read = time.Now()
	}
	if stored.err != nil {
		return nil, fmt.Errorf("cannot tell whether %s is suspended: %w", toolkit.Name(p.id), stored.err)
	}
	return stored.controls.Suspensions, nil
}

// suspensionOf gives the suspension that covers an object, among a parent's and those of all apps, or "".
func (k *Kustomizations) suspensionOf(id object.ID, parents []status.Suspension) string {
	if suspension, found := (status.Controls{Suspensions: parents}).Suspends(id, time.Now()); found {
		return suspension.String()
	}
	if k.controller == nil {
		return ""
	}
	return k.controller.Suspends(id)
}
