package engine

import (
	"context"
	"slices"
	"time"

	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/object"
)

// recheckReleases is how often a hold for a release is looked at if no news of it comes.
const recheckReleases = 10 * time.Second

// ReleaseQuery asks whether all that git says of a HelmRelease has been released.
type ReleaseQuery struct {
	ID         object.ID
	Generation int64
	// Unapplied reports whether git has a change to an object that the cluster lacks.
	Unapplied func(object.ID) bool
	// AppliedSince reports whether the source may have changed an object since a time.
	AppliedSince func(object.ID, time.Time) bool
}

// Pending is a change to a HelmRelease, its chart or its values that is not released. The zero value is none.
type Pending struct {
	// Why goes after "which", as in "has failed".
	Why string
	// Failed is set if it will not be released unaided.
	Failed bool
	// MayTake reports whether the change may bring an object that left its old place at a time, or its replacement.
	// If it is nil, the change may bring any.
	MayTake func(id object.ID, left time.Time) bool
}

// ReleaseController is what a prune asks of the controller that runs the source's HelmReleases.
type ReleaseController interface {
	// Pending reports false for a HelmRelease that the controller does not act on.
	Pending(context.Context, ReleaseQuery) (Pending, bool)
	// Leaving lists the objects that have left a chart, and are not gone yet.
	Leaving() []object.ID
}

// FollowReleases has deletions wait for the releases of a controller. It is called before the first pass.
func (r *Reconciler) FollowReleases(releases ReleaseController) { r.moves.releases = releases }

// ReleaseChanged brings a pass if a deletion waits for a release. It does not block.
func (r *Reconciler) ReleaseChanged() {
	if r.moves.awaitsRelease.Swap(false) {
		r.wake(false)
	}
}

type pendingRelease struct {
	Pending
	id object.ID
}

func (p pendingRelease) mayTake(id object.ID, left time.Time) bool {
	return p.MayTake == nil || p.MayTake(id, left)
}

func (p pendingRelease) mayHave(desired *Desired) string {
	return "may have moved into the chart of " + desired.Names.Of(p.id) + ", which " + p.Why
}

// PendingWhilePaused is that of a HelmRelease which is paused, and behind git. A pause may last for good, so it holds
// back only what it is likely to bear on.
func PendingWhilePaused(release object.ID) Pending {
	nearby := func(id object.ID, _ time.Time) bool { return id.Namespace == release.Namespace }
	return Pending{Why: "is paused, and behind git", Failed: true, MayTake: nearby}
}

// pendingReleases looks only at the HelmReleases in git, so that nobody else's can stop a prune.
func (r *Reconciler) pendingReleases(ctx context.Context, desired *Desired) []pendingRelease {
	var all []pendingRelease
	for _, item := range desired.Items {
		// An app that does not stand in for Flux v2 has nothing to go by for its HelmReleases, which may have no controller.
		followed := item.ID.GroupKind == object.HelmRelease || item.ID.IsRelease() && r.config.StandIn != nil
		if !followed || item.Ignore || !r.config.Allows(item.ID) {
			continue
		}
		if pending := r.pendingRelease(ctx, desired, item.ID); pending.Why != "" {
			all = append(all, pendingRelease{pending, item.ID})
		}
	}
	return all
}

func (r *Reconciler) pendingRelease(ctx context.Context, desired *Desired, release object.ID) Pending {
	state, _ := r.store.Get(release)
	query := ReleaseQuery{
		ID: release, Generation: state.Generation,
		Unapplied: func(id object.ID) bool {
			entry, _ := r.Ledger().Get(id)
			item := desired.Get(id)
			return item != nil && !item.Ignore && entry.Digest != item.Digest
		},
		AppliedSince: func(id object.ID, since time.Time) bool {
			entry, listed := r.Ledger().Get(id)
			return listed && entry.Time >= since.Unix()
		},
	}
	switch {
	case query.Unapplied(release) && state.Ignored:
		return PendingWhilePaused(release)
	case query.Unapplied(release):
		return Pending{Why: "is not applied as git has it"}
	case r.moves.releases != nil && !state.Gone:
		if pending, known := r.moves.releases.Pending(ctx, query); known {
			return pending
		}
	}
	// With no controller to ask there is only the status, which shows no change to the chart or the values.
	if state.Health.Condition == object.Healthy {
		return Pending{}
	}
	changed := func(_ object.ID, left time.Time) bool { return query.AppliedSince(release, left) }
	return Pending{Why: "is not healthy yet", MayTake: changed}
}

// awaitsRelease holds an orphan until each release that may replace it is deployed.
func (x *run) awaitsRelease(ctx context.Context, o orphan, releases []pendingRelease) (outcome, bool) {
	since := x.reconciler.moves.leftGit(o.id)
	i := slices.IndexFunc(releases, func(p pendingRelease) bool { return p.mayTake(o.id, since) })
	if i < 0 {
		return outcome{}, false
	}
	// A HelmRelease that is only renamed uninstalls nothing, and its heir cannot begin until it has gone.
	if o.id.IsRelease() {
		heir, err := x.hasHeir(ctx, o.id)
		if err != nil {
			return x.unchecked("cannot check whether another HelmRelease names its release", err), true
		}
		if heir {
			return outcome{}, false
		}
	}
	return x.unreleased("it", releases[i]), true
}

// unreleased is the hold for an object that a release may take.
func (x *run) unreleased(subject string, taker pendingRelease) outcome {
	x.pruning.due = time.Now().Add(recheckReleases)
	verdict := held(ledger.Unreleased, subject+" "+taker.mayHave(x.desired))
	if taker.Failed {
		verdict.outlook = doomed
	}
	return verdict
}

func (x *run) hasHeir(ctx context.Context, id object.ID) (bool, error) {
	_, live, err := x.reconciler.Find(ctx, id)
	if live == nil {
		return false, err
	}
	return x.config.Releases.HasHeir(ctx, live)
}
