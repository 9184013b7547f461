package helmrelease

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/cluster/safety"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/dependency"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/kustomization"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/helm"
	"github.com/weir-gitops/weir/internal/helm/sdk"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/status"
)

// An object that moves between two charts, or between a chart and an app's files, keeps its UID. Whoever would delete it
// first waits until the others know what they will have.

// movePatience bounds that wait for a release. An app holds the deletion instead, for as long as it takes.
const movePatience = 10 * time.Second

// neighbour is another release that an app or a release defers to.
type neighbour struct {
	*member
	of *helmRelease
}

func (rs *Releases) neighboursOf(asker kustomization.Neighbour, but *member) (all []neighbour) {
	for _, m := range rs.all() {
		o, exists := rs.objects.Get(m.id)
		if m == but || !exists || o.Deleted() || !rs.settings.Selects(&o.Head) || rs.isOnOtherReplica(o, asker.Server) {
			continue
		}
		other := kustomization.Neighbour{App: rs.apps.ParentOf(o.Labels).ID, Namespace: o.Namespace, Server: asker.Server}
		switch v := m.view.Load(); {
		case v != nil && v.Server != "":
			other = v.Neighbour
		case m.isUndecided(o) || rs.env.Follows(): // A follower has no parent's build, and errs towards keeping objects.
			other.Lent = rs.mayHaveRights(o)
		case rs.isTrusted(o):
			other.Lent = true
		default:
			other.App = object.ID{} // Its labels prove nothing.
		}
		if asker.DefersTo(other) {
			all = append(all, neighbour{m, o})
		}
	}
	return all
}

func (n neighbour) isTaking(id object.ID) bool {
	rendered := n.rendered.Load()
	return rendered != nil && (*rendered)[id]
}

func (n neighbour) has(id object.ID) bool { return lists(n.statusOf(n.of).Inventory, id) }

// Heir implements kustomization.Releases.
func (rs *Releases) Heir(asker kustomization.Neighbour, id object.ID) (heir engine.Heir) {
	for _, n := range rs.neighboursOf(asker, nil) {
		chart := "the chart of HelmRelease " + nameOf(n.id)
		// In this order, since each state ends only once the next has begun.
		switch {
		case n.isUndecided(n.of) && !rs.env.Preview:
			heir = engine.Heir{Hold: ledger.Moved, Why: "may have moved into " + chart + ", which has yet to be rendered"}
		case n.isTaking(id):
			return engine.Heir{Hold: ledger.Moved, Why: "has moved into " + chart + ", which has yet to take it over"}
		case n.has(id):
			return engine.Heir{Why: "is in " + chart}
		}
	}
	return heir
}

// Awaiting implements kustomization.Releases.
func (rs *Releases) Awaiting(asker kustomization.Neighbour, charts []object.ID) object.ID {
	for _, n := range rs.neighboursOf(asker, nil) {
		if own := n.source.Load(); own != nil && (own.Lags() || slices.Contains(charts, own.ID)) {
			return n.id
		}
	}
	return object.ID{}
}

// isWanted reports whether an app or another release has an object, or is taking it over.
func (rs *Releases) isWanted(m *member, asker kustomization.Neighbour, id object.ID) bool {
	return rs.apps.Wants(asker, id) ||
		slices.ContainsFunc(rs.neighboursOf(asker, m), func(n neighbour) bool { return n.isTaking(id) || n.has(id) })
}

func (r *reconciliation) isWanted(id object.ID) bool { return r.rs.isWanted(r.m, r.view.Neighbour, id) }

// noteRendered publishes the objects that a release is about to have. It adopts none, and leaves that to Helm, as Flux
// does.
func (r *reconciliation) noteRendered(_ context.Context, members []sdk.Member) ([]object.ID, error) {
	rendered := map[object.ID]bool{}
	for _, m := range members {
		rendered[m.ID()] = true
	}
	r.m.rendered.Store(&rendered)
	r.m.deciding.Store(false)
	r.rs.apps.ReleaseChanged()
	return nil, nil
}

// awaitNeighbours waits a little for the apps and the releases that have a change to work out. An error means that this
// replica has been a follower with no leader to ask.
func (r *reconciliation) awaitNeighbours(ctx context.Context) error {
	return awaitMove(ctx, r.neighboursMayChange)
}

// neighboursMayChange reports whether an app or another release has yet to work out which objects it will have. It is true
// with any error.
func (r *reconciliation) neighboursMayChange() (bool, error) {
	r.m.deciding.Store(false) // Two releases that each drop an object must not wait for each other.
	settling, err := r.rs.apps.Settling(r.view.Neighbour)
	if settling {
		return true, err
	}
	return slices.ContainsFunc(r.rs.neighboursOf(r.view.Neighbour, r.m), func(n neighbour) bool {
		return n.isUndecided(n.of) && !dependency.DependsOn(n.id, r.m.id, r.rs.dependsOn)
	}), nil
}

// awaitMove polls until undecided is false, for at most movePatience. If that time runs out, it returns the first error
// that undecided gave: part of the wait was then spent with no leader, so a new one has not had the whole time to build.
func awaitMove(ctx context.Context, undecided func() (bool, error)) error {
	const askEvery = 50 * time.Millisecond
	deadline := time.Now().Add(movePatience)
	var failure error
	for {
		waits, err := undecided()
		if !waits {
			return nil
		}
		failure = cmp.Or(failure, err)
		if !time.Now().Before(deadline) || !pace.Sleep(ctx, askEvery) {
			return failure
		}
	}
}

// followMoves has an action leave the objects that an app or another release wants. After an upgrade, sweep checks them
// again, in case the move has come to nothing.
func (r *reconciliation) followMoves(ctx context.Context, release *sdk.Release, action helm.Action) {
	had := r.hr.Status.Inventory
	settle := sync.OnceValue(func() (err error) {
		release.WithoutSlot(func() { err = r.awaitNeighbours(ctx) })
		return err
	})
	moves := func(id object.ID) bool {
		if !lists(had, id) {
			return false // It is a hook.
		}
		return settle() != nil || r.isWanted(id)
	}
	release.Awaited = func(id object.ID, _ *kube.Live) bool { return moves(id) }
	if action == helm.Uninstall {
		replaced := release.Wanted
		release.Wanted = func(id object.ID) bool { return replaced(id) || moves(id) }
	}
}

// maySweep is false while an app or another release may be about to take an object over. The upgrade may not have been able
// to wait for that, or may have been made before a restart or a change of leader.
func (r *reconciliation) maySweep() bool {
	undecided, _ := r.neighboursMayChange() // It is true with any error.
	if undecided {
		r.wake(pollInterval)
	}
	return !undecided
}

// sweep deletes the objects that have left the chart and are no longer needed. It waits for a deployed revision, since a
// rollback may want them back, and for inputs that are pending, since the next upgrade may.
func (r *reconciliation) sweep(ctx context.Context, inputsPending bool) error {
	ids := helm.Dropped(r.o.Annotations, r.m.kept)
	switch {
	case len(ids) == 0 || !r.m.records.Back(0).Deployed():
	case inputsPending || !r.maySweep():
		r.holdDropped(ids)
	default:
		members, err := r.release.MembersOf(ctx, r.m.records.Back(0))
		if err != nil {
			return err
		}
		ids = slices.DeleteFunc(ids, func(id object.ID) bool {
			return slices.ContainsFunc(members, func(m sdk.Member) bool { return m.ID() == id })
		})
		ids = r.deleteUnused(ctx, r.release, ids, safety.Safe)
	}
	return r.storeDropped(ctx, ids)
}

// holdDropped reports the objects whose sweep is put off. Each that was held by the last sweep keeps that reason.
func (r *reconciliation) holdDropped(ids []object.ID) {
	last := cmp.Or(r.m.view.Load(), &view{}).held
	waiting := ledger.Hold{Reason: ledger.Moved, Detail: "may have moved to an app or a release whose change is not known yet"}
	for _, id := range ids {
		hold := helm.HoldOnDropped(r.m.id, id, waiting)
		if i := slices.IndexFunc(last, func(old status.Hold) bool { return old.Object == id }); i >= 0 {
			hold = last[i]
		}
		r.view.held = append(r.view.held, hold)
	}
}

// sweepAfterUninstall does not wait for pods that are shutting down, since nothing will look after the objects later.
func (r *reconciliation) sweepAfterUninstall(ctx context.Context, release *sdk.Release) error {
	for _, id := range r.deleteUnused(ctx, release, helm.Dropped(r.o.Annotations, r.m.kept), safety.Draining) {
		r.event(true, heldReason, id.String()+" is left in the cluster, and its release has gone")
	}
	r.view.held = nil
	if r.o.Deleted() {
		return nil
	}
	return r.storeDropped(ctx, nil)
}

func (r *reconciliation) storeDropped(ctx context.Context, ids []object.ID) error {
	if len(ids) == 0 {
		r.m.sweeps, r.m.reported = 0, nil
	} else if r.m.records.Back(0).Deployed() {
		r.m.sweeps++
		r.wake(pace.Backoff(r.m.sweeps))
	}
	if changes := helm.MarkDropped(r.o.Annotations, ids); changes != nil {
		if err := r.annotate(ctx, changes); err != nil {
			return err
		}
	}
	r.m.kept = nil
	return nil
}

// deleteUnused deletes those of some dropped objects that can go now, and returns those to try again later.
func (r *reconciliation) deleteUnused(
	ctx context.Context, release *sdk.Release, ids []object.ID, allowed safety.Verdict,
) (left []object.ID) {
	sweep := helm.Sweep{
		Release: release, Writer: kube.Writer{Client: r.client, Manager: toolkit.HelmController}, Allows: anywhere,
		Allowed: allowed, Keeps: r.keeps, Explain: r.explain,
	}
	for _, swept := range sweep.Run(ctx, ids) {
		if !swept.Done {
			left = append(left, swept.ID)
		}
		if swept.Hold.Reason != "" {
			r.view.held = append(r.view.held, helm.HoldOnDropped(r.m.id, swept.ID, swept.Hold))
		}
		r.reportDropped(swept)
	}
	slices.SortFunc(left, object.ID.Compare)
	return left
}

func (r *reconciliation) keeps(_ context.Context, _ *sdk.Release, ref kube.Ref, _ *kube.Live) (helm.SweepResult, error) {
	id := ref.ID()
	switch why := r.forbids(id); {
	case why != "":
		return helm.SweepResult{Note: "stays for now: " + why}, nil
	case slices.ContainsFunc(r.rs.neighboursOf(r.view.Neighbour, r.m), func(n neighbour) bool { return n.isTaking(id) }):
		return helm.Held(ledger.Hold{Reason: ledger.Moved, Detail: "another release is taking it over"}), nil
	case r.isWanted(id):
		return helm.SweepResult{Note: "stays, since it has moved", Done: true}, nil
	}
	return helm.SweepResult{}, nil
}

// reportDropped logs each new note about a dropped object. An object that is left for its data gets an Event.
func (r *reconciliation) reportDropped(swept helm.SweepResult) {
	if swept.Note == "" || swept.Note == r.m.reported[swept.ID] {
		return
	}
	if r.m.reported == nil {
		r.m.reported = map[object.ID]string{}
	}
	r.m.reported[swept.ID] = swept.Note
	message := swept.ID.String() + " has left the chart, and " + swept.Note
	if swept.HoldsData {
		r.event(true, heldReason, message)
	} else {
		r.log(slog.LevelInfo, message)
	}
}
