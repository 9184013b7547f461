package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// Controls are a source's suspensions, pin, freeze and permits. They live in the cluster, so that they can be set with no daemon.
type Controls struct {
	// Shared, if it is set before they are used, has the suspensions and the freeze that hold for this app and all others.
	Shared *Controls

	owner   object.Owner
	client  *kube.Client
	changed func(before status.Controls)
	known   atomic.Pointer[status.Controls]
	// found is set if known comes from their Secret.
	found atomic.Bool
	// recorded has the records of controls, as of the last change that was made through this process.
	recorded atomic.Pointer[status.History]

	mu     sync.Mutex
	stored *ledger.Document[status.Controls]
	// restored is told when their Secret has been written again. Retain sets it.
	restored func(object.ID)
}

// NewControls prepares them. Changed, which may be nil, is called when they are found to differ from what was known.
func NewControls(client *kube.Client, owner object.Owner, changed func(before status.Controls)) *Controls {
	c := &Controls{owner: owner, client: client, changed: changed, stored: ledger.Controls(client, owner)}
	c.known.Store(&status.Controls{})
	return c
}

// Known gives the controls that are in force, as last read.
func (c *Controls) Known() status.Controls { return c.all().At(time.Now()) }

// Own leaves out those that are shared.
func (c *Controls) Own() status.Controls { return c.known.Load().At(time.Now()) }

// Suspends gives the suspension that covers an object, as last read, or "".
func (c *Controls) Suspends(id object.ID) string {
	if suspension, found := c.all().Suspends(id, time.Now()); found {
		return suspension.String()
	}
	return ""
}

// all has those that are over too.
func (c *Controls) all() status.Controls {
	if c.Shared == nil {
		return *c.known.Load()
	}
	return c.known.Load().Join(c.Shared.forAll())
}

// forAll are those that hold for every app, if they are shared.
func (c *Controls) forAll() status.Controls {
	known := c.known.Load()
	return status.Controls{Suspensions: known.Suspensions, Freeze: known.Freeze}
}

// Refresh reads them from the cluster.
func (c *Controls) Refresh(ctx context.Context) error {
	if !c.owner.Named() {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	controls, err := c.read(ctx)
	if err == nil {
		c.learn(controls)
	}
	return err
}

// read gets them from the cluster, and writes them again if they are retained and were deleted. The caller holds mu.
func (c *Controls) read(ctx context.Context) (status.Controls, error) {
	controls, err := c.stored.Read(ctx)
	if err != nil {
		return controls, err
	}
	restored, err := c.stored.Restore(ctx)
	if !restored {
		return controls, err
	}
	c.restored(c.stored.Ref().ID())
	return c.stored.Read(ctx) // another writer may have come first
}

// learn takes what was read or written. The caller holds mu.
func (c *Controls) learn(controls status.Controls) {
	c.found.Store(c.stored.Stored())
	if old := c.known.Swap(&controls); c.changed != nil && !reflect.DeepEqual(*old, controls) {
		c.changed(*old)
	}
}

// Change stores a change, which needs no Lease. A pin must name its commit by ID.
func (c *Controls) Change(ctx context.Context, change status.ControlChange) (status.ControlResult, error) {
	result, err := c.changeOwn(ctx, change)
	if err != nil {
		return result, err
	}
	if resume := change.Resume; resume != nil && resume.Ends(result.Before).Any() {
		result.Ended = []status.Controls{resume.Ends(result.Before)}
	}
	if c.Shared != nil {
		shared := c.Shared.forAll().At(time.Now())
		result.Before, result.After = result.Before.Join(shared), result.After.Join(shared)
		if change.Resume != nil && shared.Any() {
			result.Warning = "a suspension of all apps is still in force; an operator of all apps can end it with weir resume --keep-pin"
		} else if change.Unfreeze && shared.Freeze.InForce() {
			result.Warning = "a freeze of all apps is still in force; an operator of all apps can end it with weir unfreeze"
		}
	}
	return result, nil
}

func (c *Controls) changeOwn(ctx context.Context, change status.ControlChange) (status.ControlResult, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	result := status.ControlResult{Owner: c.owner}
	stored, err := c.read(ctx)
	if err != nil {
		return result, err
	}
	ctx = kube.WithoutLease(ctx)
	now, by := time.Now().UTC().Truncate(time.Millisecond), change.Sign(ctx)
	resume := cmp.Or(change.Resume, &status.Resume{})
	var refusal error
	// It is decided again if a colleague's change comes between the read and the write.
	decide := func(before status.Controls) status.Controls {
		result.Before = before.At(now)
		refusal = resume.CheckSeen(result.Before)
		if refusal != nil {
			return before
		}
		return before.With(change, now)
	}
	result.After = decide(stored)
	if refusal != nil || resume.DryRun {
		return result, refusal
	}

	result.After, err = c.stored.Update(ctx, decide)
	if err != nil || refusal != nil {
		return result, cmp.Or(err, refusal)
	}
	c.learn(result.After)
	if result.Changed() {
		history, err := ledger.History(c.client, c.owner).Update(ctx, func(h status.History) status.History {
			return h.WithControl(change, by, now)
		})
		if err != nil {
			result.Warning = "it is in force, but " + err.Error()
		} else {
			c.recorded.Store(new(status.History{}.WithControlsOf(history)))
		}
	}
	return result, nil
}

// AddRecords gives a session's history the changes that this process has made since that was stored. It makes no request.
func (c *Controls) AddRecords(history status.History) status.History {
	recorded := c.recorded.Load()
	if recorded == nil {
		return history
	}
	hasNewest := slices.ContainsFunc(history.Records, func(r status.Record) bool {
		return r.Kind == status.ControlRecord && !r.Time.Before(recorded.Records[0].Time)
	})
	if hasNewest {
		return history
	}
	return history.WithControlsOf(*recorded)
}

// ResumeAll makes a resume, or ends the freeze, in the controls that the apps of a fleet share, and in each one's own. Running has those of
// the apps that run. What is left afterwards of an app's own is only counted, since it does not hold for all.
func (c *Controls) ResumeAll(
	ctx context.Context, change status.ControlChange, running map[object.Owner]*Controls,
) (status.ControlResult, error) {
	if resume := change.Resume; resume != nil && resume.SeenApps != nil && !resume.DryRun {
		// One app's refusal must come before another has resumed.
		dry := *resume
		dry.DryRun = true
		if result, err := c.ResumeAll(ctx, status.ControlChange{Resume: &dry}, running); err != nil {
			return result, err
		}
	}
	result, err := c.Change(ctx, change)
	if err != nil {
		return result, err
	}
	if change.Resume != nil {
		change.Resume = change.Resume.OfApps()
	}
	apps, err := ledger.ControlledApps(ctx, c.client, c.owner.Namespace)
	left := 0
	for _, owner := range apps {
		own := cmp.Or(running[owner], NewControls(c.client, owner, nil))
		resumed, failure := own.Change(ctx, change)
		if failure != nil && change.Resume != nil && change.Resume.DryRun {
			return result, failure
		}
		if resumed.Changed() {
			result.Before = result.Before.Join(resumed.Before)
		}
		result.Ended = append(result.Ended, resumed.Ended...)
		if change.Resume != nil && !change.Resume.DryRun && own.Own().Any() {
			left++
		}
		err = errors.Join(err, failure)
	}
	if left > 0 {
		result.Warning = fmt.Sprintf("apps that still have a suspension or a pin of their own: %d; see weir status", left)
	}
	return result, err
}

// Retain is for the holder of the Lease, which refreshes them at each change. If their Secret is deleted, they stay in
// force: it is written again, and restored, which must not block, is told. Nil ends that.
func (c *Controls) Retain(restored func(object.ID)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.restored = restored
	c.stored.Retain(restored != nil)
}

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
