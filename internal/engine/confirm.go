package engine

import (
	"context"
	"slices"
	"sync"

	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/render"
	"github.com/weir-gitops/weir/internal/status"
)

// blocked reports whether a hold has a cause that no confirmation removes.
func blocked(reason ledger.Reason) bool { return reason == ledger.InUse || reason == ledger.Ignored }

// ledgerRun begins a pass that has only the ledger to go by.
func (r *Reconciler) ledgerRun(ctx context.Context, pass Pass) (*run, []orphan, error) {
	if err := r.reload(ctx); err != nil {
		return nil, nil, err
	}
	pass.Render = &render.Result{}
	x := r.newRun(pass)
	x.confirming = true
	x.refreshed = sync.OnceValue(func() error { return x.pass.Guard.Refresh(ctx) })
	var orphans []orphan
	for id, entry := range x.ledger.All() {
		x.desired.Names.Add(id.GroupKind)
		if entry.Hold.Reason != "" {
			orphans = append(orphans, orphan{id: id, known: known{entry: entry}})
		}
	}
	slices.SortFunc(orphans, func(a, b orphan) int { return a.id.Compare(b.id) })
	return x, orphans, nil
}

// pick keeps the orphans that are named, or all if none is.
func pick(orphans []orphan, only []object.Pattern) ([]orphan, error) {
	var ids, picked []object.ID
	for _, o := range orphans {
		ids = append(ids, o.id)
	}
	for _, pattern := range only {
		id, err := pattern.Pick(ids, "the held deletions")
		if err != nil {
			return nil, &object.HintedError{Err: err, Hint: "Nothing was deleted. List them with --dry-run and no ID."}
		}
		picked = append(picked, id)
	}
	return slices.DeleteFunc(orphans, func(o orphan) bool { return len(only) > 0 && !slices.Contains(picked, o.id) }), nil
}

// Review lists the held deletions, or only some, and finds by a dry run what they would take with them.
func (r *Reconciler) Review(ctx context.Context, only []object.Pattern) ([]status.Hold, error) {
	x, orphans, err := r.ledgerRun(ctx, Pass{DryRun: true, Guard: Unguarded{}, Observer: func(status.Event) {}})
	if err == nil {
		orphans, err = pick(orphans, only)
	}
	if err != nil {
		return nil, err
	}
	x.pruning.orphans = slices.DeleteFunc(slices.Clone(orphans), func(o orphan) bool {
		return blocked(o.entry.Hold.Reason)
	})
	x.deleteAll(ctx, x.pruning.orphans, func(orphan) bool { return false })
	holds := []status.Hold{}
	for _, o := range orphans {
		hold := x.describeHold(o.id, o.entry.UID, held(o.entry.Hold.Reason, o.entry.Hold.Detail))
		switch verdict := x.outcomeOf(o.id); {
		case verdict.action == leftAlone:
			continue
		case verdict.action == status.Held && blocked(verdict.hold):
			hold.Detail, hold.Data, hold.Blocked = verdict.detail, "", true
		case verdict.action == status.Held:
			hold.Data = verdict.detail
		case verdict.action == status.Abandoned:
			hold.Detail, hold.Data, hold.Release = verdict.detail, "", true
		case o.entry.Hold.Reason == ledger.Queued, o.entry.Hold.Reason == ledger.Confirmed:
			hold.Data = hold.Detail // A dry run sees no finalizer. To go before it, the object must be named.
		}
		holds = append(holds, hold)
	}
	return status.DataFirst(holds), context.Cause(ctx)
}

// Confirm makes the deletions that a person has been shown, if they are still the same objects and still held.
func (r *Reconciler) Confirm(
	ctx context.Context, confirmed []status.Confirmation, guard Guard, observer status.Observer,
) (status.Sync, error) {
	x, orphans, err := r.ledgerRun(ctx, Pass{Guard: guard, Observer: observer})
	if err == nil {
		err = x.refreshed()
	}
	if err != nil {
		return status.Sync{}, err
	}
	byID := map[object.ID]orphan{}
	for _, o := range orphans {
		byID[o.id] = o
	}
	named := map[object.ID]bool{}
	orphans = orphans[:0]
	for _, c := range confirmed {
		o, isHeld := byID[c.Object]
		if _, repeated := named[c.Object]; repeated {
			continue
		}
		named[c.Object] = c.Named
		if isHeld && o.entry.UID == c.UID && !blocked(o.entry.Hold.Reason) {
			orphans = append(orphans, o)
		} else {
			x.set(c.Object, refused("is no longer held as it was shown, and was not deleted", "Run weir prune again."))
		}
	}
	x.pruning.orphans = orphans
	x.deleteAll(ctx, orphans, func(o orphan) bool { return named[o.id] })
	for _, o := range orphans {
		switch verdict := x.outcomeOf(o.id); {
		case verdict.hold == ledger.Confirmed && named[o.id]: // A loss is allowed only at the moment that it is shown.
			x.set(o.id, refused("was not deleted: "+verdict.detail, "Run weir prune again with its ID once that has gone."))
		case verdict.hold == ledger.Confirmed:
		case verdict.action == status.Held, verdict.action == status.Skipped:
			x.set(o.id, refused("was not deleted: "+verdict.detail, confirmHint(verdict)))
		}
	}
	if err := x.save(ctx); err != nil {
		x.fail(err)
	}
	x.tally()
	return x.report, nil
}

func confirmHint(verdict outcome) string {
	if verdict.action != status.Held || blocked(verdict.hold) {
		return ""
	}
	return "To delete it all the same, run weir prune again with its ID."
}

// Unguarded is the guard of a pass that has no ledger, or writes nothing.
type Unguarded struct{}

// Refresh implements Guard.
func (Unguarded) Refresh(context.Context) error { return nil }

// Forbids implements Guard.
func (Unguarded) Forbids(object.ID) string { return "" }

// Leads implements Guard.
func (Unguarded) Leads() bool { return true }
