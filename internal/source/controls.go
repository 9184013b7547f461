package source

import (
	"context"
	"errors"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-gitops/weir/internal/kube"
	"github.com/weir-gitops/weir/internal/ledger"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/status"
)

// Controls are a source's suspensions and pin. They live in the cluster, so that they can be set with no daemon.
type Controls struct {
	owner   object.Owner
	client  *kube.Client
	changed func()
	known   atomic.Pointer[status.Controls]

	mu     sync.Mutex
	stored *ledger.Document[status.Controls]
}

// NewControls prepares them. Changed is called when they are found to differ from what was known.
func NewControls(client *kube.Client, owner object.Owner, changed func()) *Controls {
	c := &Controls{owner: owner, client: client, changed: changed, stored: ledger.Controls(client, owner)}
	c.known.Store(&status.Controls{})
	return c
}

// Known gives the controls that are in force, as last read.
func (c *Controls) Known() status.Controls { return c.known.Load().At(time.Now()) }

// Refresh reads them from the cluster.
func (c *Controls) Refresh(ctx context.Context) error {
	if !c.owner.Named() {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	controls, err := c.stored.Read(ctx)
	if err == nil {
		c.learn(controls)
	}
	return err
}

func (c *Controls) learn(controls status.Controls) {
	if old := c.known.Swap(&controls); !reflect.DeepEqual(*old, controls) {
		c.changed()
	}
}

// Change stores a change, which needs no Lease. A pin must name its commit by ID.
func (c *Controls) Change(ctx context.Context, change status.ControlChange) (status.ControlResult, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	ctx = kube.WithoutLease(ctx)
	result := status.ControlResult{Owner: c.owner}
	_, err := c.stored.Read(ctx)
	if err != nil {
		return result, err
	}
	now, by := time.Now().UTC().Truncate(time.Millisecond), change.Sign(ctx)
	result.After, err = c.stored.Update(ctx, func(before status.Controls) status.Controls {
		result.Before = before.At(now)
		return before.With(change, now)
	})
	if err != nil {
		return result, err
	}
	if c.learn(result.After); result.Changed() {
		if _, err := ledger.History(c.client, c.owner).Update(ctx, func(h status.History) status.History { return h.WithControl(change, by, now) }); err != nil {
			result.Warning = "it is in force, but " + err.Error()
		}
	}
	return result, nil
}

// Follow keeps them current until ctx ends.
func (c *Controls) Follow(ctx context.Context) {
	ref := c.stored.Ref()
	news := pace.NewBell()
	var watch sync.WaitGroup
	defer watch.Wait()
	watch.Go(func() {
		c.client.Versions(ref, news.Ring).Run(ctx)
	})
	for news.Ring(); ; { // they may have gone since they were read
		select {
		case <-ctx.Done():
			return
		case <-news:
			// Until this works, each pass that would write fails on the same read.
			if c.Refresh(ctx) != nil && pace.Sleep(ctx, time.Second) {
				news.Ring()
			}
		}
	}
}

// ErrRepinned stops a pass whose commit was chosen under another pin.
var ErrRepinned = errors.New("the pin has changed")

// guard lets a pass write while the Lease is held and no control forbids it.
type guard struct {
	controls *Controls
	lease    *kube.Lease
	// rendering is nil if the pass applies no commit.
	rendering *Rendering
}

func (g guard) Refresh(ctx context.Context) error {
	if err := g.controls.Refresh(ctx); err != nil {
		return err
	}
	if g.repinned() {
		return ErrRepinned
	}
	return nil
}

func (g guard) repinned() bool {
	return g.rendering != nil && g.rendering.Pin != g.controls.known.Load().Pin.Commit
}

func (g guard) Leads() bool { return g.lease == nil || g.lease.Held() }

func (g guard) Forbids(id object.ID) string {
	if suspension, found := g.controls.known.Load().Suspends(id, time.Now()); found {
		return suspension.String()
	}
	if g.repinned() {
		return ErrRepinned.Error()
	}
	if !g.Leads() {
		return "the Lease could not be renewed"
	}
	return ""
}
