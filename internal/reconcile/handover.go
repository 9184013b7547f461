package reconcile

import (
	"context"
	"errors"
	"slices"

	"github.com/weir-gitops/weir/internal/ledger"
	"github.com/weir-gitops/weir/internal/object"
)

// Sibling is another source that follows other paths of the same repo.
type Sibling struct {
	Owner object.Owner
	// Has reports whether its paths have an object at this source's revision.
	Has func(object.ID) bool
}

// siblings are found once for each render, and again in a full sync.
func (x *run) siblings(ctx context.Context) ([]Sibling, error) {
	m := &x.moves
	if x.Siblings == nil || !x.config.Owner.Named() {
		return nil, nil
	}
	if m.siblingsOf == x.Render && x.Retry < RetryAll {
		return m.siblings, nil
	}
	found, err := x.Siblings(ctx)
	if err == nil {
		m.siblings, m.siblingsOf = found, x.Render
	}
	return found, err
}

// handOver holds an orphan that is now in a sibling's paths, and marks it so that the sibling may take it.
// The old owner decides, since only it knows that it no longer wants the object: it may be pinned, or follow another ref.
func (x *run) handOver(ctx context.Context, o orphan, s successors) (outcome, bool, error) {
	siblings, err := s.siblings()
	i := slices.IndexFunc(siblings, func(sibling Sibling) bool { return sibling.Has(o.id) })
	if i < 0 {
		return outcome{}, false, err
	}
	heir := siblings[i].Owner
	verdict := held(ledger.Moved, "it has moved to the paths of source "+heir.String()+", which has yet to take it over")
	offered := o.entry.Hold.Reason == ledger.Moved && x.Retry < RetryAll
	if offered || x.DryRun {
		return verdict, true, nil
	}
	if err := x.offer(ctx, o, heir); err != nil {
		return x.unchecked("it has moved to the paths of source "+heir.String()+", and cannot be handed over", err), true, nil
	}
	return verdict, true, nil
}

func (x *run) offer(ctx context.Context, o orphan, heir object.Owner) error {
	if err := x.refreshed(); err != nil {
		return err
	}
	if why := x.Guard.Forbids(o.id); why != "" {
		return errors.New(why)
	}
	resource, live, err := x.Find(ctx, o.id)
	if live == nil || live.Labels[object.OwnerLabel] != x.config.Owner.Label() || live.Annotations[movedToAnnotation] == heir.Label() {
		return err
	}
	// If the object returns to git it must be applied again, which takes the mark off.
	x.edit(o.id, func(e *ledger.Entry) { e.Digest, e.Fingerprint = "", "" })
	mark := object.Fields{}
	mark.Set(heir.Label(), "metadata", "annotations", movedToAnnotation)
	_, err = x.writer.Merge(ctx, resource.At(o.id.Namespace, o.id.Name), mark, live.ResourceVersion)
	return err
}
