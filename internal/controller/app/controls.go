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

// Controls are a source's suspensions, pin, freeze and permits. They live in the cluster, so that they can be set with
// no daemon.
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

// NewControls returns an owner's controls, which are empty until they are read. Changed, which may be nil, is called
// whenever they turn out to differ from what was known.
func NewControls(client *kube.Client, owner object.Owner, changed func(before status.Controls)) *Controls {
	c := &Controls{owner: owner, client: client, changed: changed, stored: ledger.Controls(client, owner)}
	c.known.Store(&status.Controls{})
	return c
}

// Known gives the controls that are in force, as last read.
func (c *Controls) Known() status.Controls { return c.all().At(time.Now()) }

// Own is Known without the shared controls.
func (c *Controls) Own() status.Controls { return c.known.Load().At(time.Now()) }

// Suspends gives the suspension that covers an object, as last read, or "".
func (c *Controls) Suspends(id object.ID) string {
	if suspension, found := c.all().Suspends(id, time.Now()); found {
		return suspension.String()
	}
	return ""
}

// all returns the own and the shared controls, including those that have expired.
func (c *Controls) all() status.Controls {
	if c.Shared == nil {
		return *c.known.Load()
	}
	return c.known.Load().Join(c.Shared.forAll())
}

// forAll returns those of the controls that hold for every app if they are shared.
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

// learn stores the controls that were just read or written. The caller holds mu.
func (c *Controls) learn(controls status.Controls) {
	c.found.Store(c.stored.Stored())
	old := c.known.Swap(&controls)
	if c.changed != nil && !reflect.DeepEqual(*old, controls) {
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
		result.Ended = []status.EndedControls{{Controls: resume.Ends(result.Before)}}
	}
	if c.Shared != nil {
		shared := c.Shared.forAll().At(time.Now())
		result.Before, result.After = result.Before.Join(shared), result.After.Join(shared)
		if change.Resume != nil && shared.Any() {
			result.Warning = "a suspension of all apps is still in force; " +
				"an operator of all apps can see how to end it with weir resume --dry-run"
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

// ResumeAll makes a resume, or ends the freeze, both in the controls that the apps of a fleet share and in each app's
// own. Running has the controls of the apps that run. Apps that still have a control afterwards are only counted in a
// warning.
func (c *Controls) ResumeAll(
	ctx context.Context, change status.ControlChange, running map[object.Owner]*Controls, nameApp func(object.Owner) string,
) (status.ControlResult, error) {
	if resume := change.Resume; resume != nil && resume.SeenApps != nil && !resume.DryRun {
		// One app's refusal must come before another has resumed.
		dry := *resume
		dry.DryRun = true
		if result, err := c.ResumeAll(ctx, status.ControlChange{Resume: &dry}, running, nameApp); err != nil {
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
		for _, ended := range resumed.Ended {
			ended.App = nameApp(owner)
			result.Ended = append(result.Ended, ended)
		}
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

// Retain keeps the controls in force if their Secret is deleted: the next Refresh writes it again and calls restored,
// which must not block. It is for the holder of the Lease, which refreshes them at each change. Nil ends it.
func (c *Controls) Retain(restored func(object.ID)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.restored = restored
	c.stored.Retain(restored != nil)
}

// ControlWarnings is ControlProblems for a dry run, which no control stops.
func ControlWarnings(controls status.Controls, app string) []object.Problem {
	problems := ControlProblems(controls, app)
	for i := range problems {
		problems[i].Severity = object.Warning
	}
	return problems
}

// ControlProblems says which controls keep a sync from doing what was asked. App is set if they are its own, in a fleet.
func ControlProblems(controls status.Controls, app string) []object.Problem {
	var problems []object.Problem
	for _, s := range controls.Suspensions {
		hint := "To end that: " + s.EndCommand(app)
		if s.Namespace == "" {
			problems = append(problems, object.Problem{
				Severity: object.Error, Message: "nothing is written: " + s.String(), Hint: hint,
			})
		} else {
			problems = append(problems, object.Problem{Severity: object.Warning, Message: s.String(), Hint: hint})
		}
	}
	if controls.Pin.Commit != "" {
		problems = append(problems, object.Problem{
			Severity: object.Warning,
			Message:  "newer commits are not applied: " + controls.Pin.String(),
			Hint:     "To end that: " + status.UnpinCommand(app),
		})
	}
	return problems
}
