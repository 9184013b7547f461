package engine

import (
	"context"
	"slices"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/cluster/safety"
	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/object"
)

// Dropped is an object that has left the chart of a HelmRelease.
type Dropped struct {
	ID, From object.ID
	Live     *kube.Live
}

// HoldOf gives the hold that a prune would put on the object for the sake of others, or one with no reason.
// It may be called during a pass.
func (r *Reconciler) HoldOf(ctx context.Context, d Dropped) (ledger.Hold, error) {
	hold, err := r.mayHaveMoved(ctx, d)
	if hold.Reason != "" || err != nil || !mayRunController(d.ID, d.Live) {
		return hold, err
	}
	for _, id := range slices.Concat(r.leaving(), r.leavingCharts()) {
		finalizer, err := r.operatorsFinalizer(ctx, id)
		if finalizer != "" || err != nil {
			return ledger.Hold{Reason: ledger.Queued, Detail: queuedBehind(id.String(), finalizer)}, err
		}
	}
	return ledger.Hold{}, nil
}

func (r *Reconciler) mayHaveMoved(ctx context.Context, d Dropped) (ledger.Hold, error) {
	m, desired := &r.moves, r.desired.Load()
	if desired == nil {
		return ledger.Hold{Reason: ledger.Unchecked, Detail: "no commit has been synced yet"}, nil
	}
	heir, err := r.NewOwner(ctx, d.ID)
	if heir.Named() || err != nil {
		return ledger.Hold{Reason: ledger.Moved, Detail: "it " + movedTo(heir)}, err
	}
	releases := r.pendingReleases(ctx, desired)
	m.mu.Lock()
	defer m.mu.Unlock()
	since, found := m.dropped[d.ID]
	if !found {
		since = m.renderedAt
	}
	taker := slices.IndexFunc(releases, func(p pendingRelease) bool { return p.id != d.From && p.mayTake(d.ID, since) })
	var hold ledger.Hold
	switch {
	case len(m.render.Failed) > 0:
		hold = ledger.Hold{Reason: ledger.RenderFailed, Detail: movedToFailed(m.render.Failed)}
	case !m.applied:
		hold = ledger.Hold{Reason: ledger.Unreleased, Detail: "the newest commit is being applied"}
	case m.unapplied != "":
		hold = ledger.Hold{Reason: ledger.ApplyFailed, Detail: renamedTo(m.unapplied)}
	case taker >= 0:
		hold = ledger.Hold{Reason: ledger.Unreleased, Detail: "it " + releases[taker].mayHave(desired)}
	default:
		delete(m.dropped, d.ID)
		return hold, nil
	}
	m.dropped[d.ID] = since
	return hold, nil
}

// leaving lists the objects that have left git, and are to be deleted.
func (r *Reconciler) leaving() []object.ID {
	r.moves.mu.Lock()
	defer r.moves.mu.Unlock()
	var ids []object.ID
	for id := range r.moves.orphans {
		if entry, listed := r.Ledger().Get(id); listed && entry.Hold.Reason != ledger.PruningOff {
			ids = append(ids, id)
		}
	}
	slices.SortFunc(ids, object.ID.Compare)
	return ids
}

// leavingCharts lists the objects that have left the source's charts, and are not gone yet.
func (r *Reconciler) leavingCharts() []object.ID {
	if r.moves.releases == nil {
		return nil
	}
	return r.moves.releases.Leaving()
}

// operatorsFinalizer gives the finalizer of an object that is deleted before any workload, or for a HelmRelease,
// that of such an object of its release. It is "" if there is none.
func (r *Reconciler) operatorsFinalizer(ctx context.Context, id object.ID) (string, error) {
	ids := []object.ID{id}
	if id.IsRelease() {
		var err error
		ids, err = r.membersOf(ctx, id)
		if err != nil {
			return "", err
		}
	}
	for _, id := range ids {
		if stageOf(id.GroupKind) > resourceStage {
			continue
		}
		_, live, err := r.Find(ctx, id)
		if finalizer := safety.Finalizer(live); finalizer != "" || err != nil {
			return finalizer, err
		}
	}
	return "", nil
}

// membersOf lists the objects that would go with a HelmRelease.
func (r *Reconciler) membersOf(ctx context.Context, release object.ID) ([]object.ID, error) {
	_, live, err := r.Find(ctx, release)
	if live == nil {
		return nil, err
	}
	return r.config.Releases.Members(ctx, live)
}
