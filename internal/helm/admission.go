package helm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/helm/sdk"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
)

const adoptHint = "To take it over, annotate the HelmRelease " + object.AdoptAnnotation + `: "true" in git.`

// admission decides whether a release may write those objects of its chart that exist already. The rules are the
// engine's for plain objects.
type admission struct {
	release *sdk.Release
	source  object.Owner
	aliases object.Aliases
	adopt   bool
	// installed is set if the release has had a good revision.
	installed bool
	// left reports whether no file of the source has an object any more.
	left func(object.ID) bool
	// dropped reports whether another release of the source has given an object up.
	dropped func(context.Context, kube.Ref, *kube.Live) (bool, error)
}

// admit returns the members that the release takes over, or an error for the first that belongs to someone else.
func (a admission) admit(ctx context.Context, members []sdk.Member) (taken []object.ID, err error) {
	for _, m := range members {
		if m.Name == "" {
			continue
		}
		live, err := a.release.Find(ctx, m.Ref)
		if err != nil {
			return nil, fmt.Errorf("cannot tell whose %s is: %w", m.ID(), err)
		} else if live == nil {
			continue
		}
		other := a.otherOwner(m.ID(), live)
		if err := a.refuse(ctx, m, live, other); err != nil {
			return nil, err
		}
		if a.release.Marks(live) && a.release.Owns(live) && other == "" {
			continue
		}
		if !a.release.Marks(live) && a.aliases.Pauses(live.Labels, live.Annotations) {
			err := fmt.Errorf("%s: %s exists, and is marked to be left alone", m.Template, m.ID())
			return nil, &object.HintedError{
				Err: err, Hint: "To have the release take it over, remove that annotation from it.",
			}
		}
		taken = append(taken, m.ID())
	}
	return taken, nil
}

// refuse returns an error unless the object has no other owner, or may be taken from that owner.
func (a admission) refuse(ctx context.Context, m sdk.Member, live *kube.Live, other string) error {
	if other == "" || a.adopt || engine.OfferedTo(a.source, live) {
		return nil
	}
	if other == sdk.ReleaseOn(live).Claim() {
		dropped, err := a.dropped(ctx, m.Ref, live)
		if dropped || err != nil {
			return err
		}
	}
	err := fmt.Errorf("%s: %s belongs to %s", m.Template, m.ID(), other)
	if other == engine.SourceClaim(a.source.Label()) {
		return &object.HintedError{Err: err, Hint: "Both a file and the chart have it. Remove it from one of them."}
	}
	return &object.HintedError{Err: err, Hint: adoptHint}
}

// otherOwner names whoever else owns an object, or is "".
func (a admission) otherOwner(id object.ID, live *kube.Live) string {
	own := []string{a.release.Name.Claim()}
	if a.orphaned(id, live) {
		return engine.Claimant(live, true, append(own, engine.SourceClaim(a.source.Label()))...)
	}
	applied := a.release.Marks(live) && live.Labels[sourceMark] != ""
	other := engine.Claimant(live, applied, own...)
	// Helm 2 had no annotations, and weir may lack the right to read its records. A converted release keeps the labels.
	byTiller := slices.Contains([]string{live.Labels["heritage"], live.Labels["app.kubernetes.io/managed-by"]}, "Tiller")
	if other == "" && byTiller && !a.installed && !a.release.Marks(live) {
		return "a Helm 2 release"
	}
	return other
}

// orphaned reports whether the source applied an object from a file that no longer has it.
func (a admission) orphaned(id object.ID, live *kube.Live) bool {
	return live.Labels[object.OwnerLabel] == a.source.Label() && a.left(id)
}

func (a admission) crdOptions(upgrade bool) sdk.CRDOptions {
	return sdk.CRDOptions{Upgrade: upgrade, Orphaned: a.orphaned, Admit: a.admit}
}

func (r *reconciliation) admission() admission {
	return admission{
		release: r.release, source: r.host.Owner, aliases: r.host.Aliases, adopt: r.adopts(),
		installed: r.records.Good().Revision > 0, dropped: r.awaitDropped,
		left: func(id object.ID) bool { return r.host.Wanted(id).Left },
	}
}

func (r *reconciliation) adopts() bool {
	return r.host.Adopt || r.memory.hr.adopts()
}

// admit is the sdk.Admit of an install or upgrade. It publishes what the chart now renders before it waits for another
// release, so that two releases can swap objects.
func (r *reconciliation) admit(ctx context.Context, members []sdk.Member) ([]object.ID, error) {
	rendered := map[object.ID]bool{}
	for _, m := range members {
		rendered[m.ID()] = true
	}
	r.worker.locked(func() { r.worker.rendered = rendered })
	taken, err := r.admission().admit(ctx, members)
	r.worker.locked(func() { r.worker.contested = err != nil })
	return taken, err
}

// awaitDropped waits until the release that owns an object has decided whether to keep it, and reports whether it gave
// the object up.
func (r *reconciliation) awaitDropped(ctx context.Context, ref kube.Ref, live *kube.Live) (dropped bool, err error) {
	const askEvery = 50 * time.Millisecond // ClaimOn makes no request.
	if holder, _ := antecedentOf(live); holder == r.id {
		return true, nil // It is from this HelmRelease's old release, before a rename.
	}
	claim := r.controller.ClaimOn(ref, live)
	if claim == engine.ChartUndecided {
		r.waiting(ctx, "waiting for "+sdk.ReleaseOn(live).Claim()+" to give up "+ref.ID().String())
	}
	deadline := time.Now().Add(r.memory.hr.Spec.Deploy.Timeout)
	r.controller.withoutSlot(func() {
		for claim == engine.ChartUndecided && time.Now().Before(deadline) && pace.Sleep(ctx, askEvery) {
			if r.release.Superseded(true) {
				err = sdk.ErrOvertaken
				return
			}
			claim = r.controller.ClaimOn(ref, live)
		}
	})
	return claim == engine.ChartDropped, errors.Join(err, context.Cause(ctx))
}

// ClaimOn implements engine.ChartClaims.
func (c *Controller) ClaimOn(ref kube.Ref, live *kube.Live) engine.ChartClaim {
	holder, marked := antecedentOf(live)
	if !marked || live.Labels[sourceMark] != c.host.Owner.Label() {
		return engine.ChartKeeps
	}
	var w *worker
	var listed bool
	c.locked(func() { w, listed = c.workers[holder], c.listed })
	wanted := c.host.Wanted(holder)
	switch {
	case wanted.Listed && wanted.Left:
		return engine.ChartDropped
	case w != nil:
		return w.claimOn(ref.ID())
	case wanted.Item != nil, !listed, c.summaryOf(holder).ours:
		return engine.ChartUndecided // Its worker has yet to start.
	case !wanted.Listed && c.summaryOf(holder).uid == "":
		return engine.ChartDropped // The HelmRelease has gone, and left the object behind.
	}
	return engine.ChartKeeps
}

func (w *worker) claimOn(id object.ID) engine.ChartClaim {
	w.mu.Lock()
	rendered := w.rendered
	queued, running := w.next&^checkObjects != 0, w.serving&^checkObjects != 0
	wait, paused := errors.AsType[pause](w.view.err)
	waits := paused && !wait.doomed && !w.seen.ignored
	w.mu.Unlock()
	inventory := w.inventory.Load()
	switch {
	case rendered != nil && !rendered[id]:
		return engine.ChartDropped
	case rendered != nil && !queued:
		return engine.ChartKeeps
	case queued, running, waits:
		return engine.ChartUndecided
	case inventory != nil && !inventory.Has(id):
		return engine.ChartDropped
	}
	return engine.ChartKeeps
}
