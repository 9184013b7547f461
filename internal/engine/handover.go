package engine

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/object"
)

// Sibling is another source that follows other paths of the same repo.
type Sibling struct {
	Owner object.Owner
	// Has reports whether its paths have an object at this source's revision.
	Has func(object.ID) bool
}

// siblings keeps the first answer that is no error. Passes and the Helm controller share it.
type siblings struct {
	mu sync.Mutex
	// find is nil once it has answered.
	find  func(context.Context) ([]Sibling, error)
	found []Sibling
}

func (s *siblings) get(ctx context.Context) ([]Sibling, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.find != nil {
		found, err := s.find(ctx)
		if err != nil {
			return nil, err
		}
		s.find, s.found = nil, found
	}
	return s.found, nil
}

func (r *Reconciler) findSiblings(ctx context.Context) ([]Sibling, error) {
	r.moves.mu.Lock()
	current := r.moves.siblings
	r.moves.mu.Unlock()
	if current == nil || !r.config.Owner.Named() {
		return nil, nil
	}
	return current.get(ctx)
}

func newOwnerAmong(siblings []Sibling, id object.ID) object.Owner {
	for _, sibling := range siblings {
		if sibling.Has(id) {
			return sibling.Owner
		}
	}
	return object.Owner{}
}

// NewOwner gives the other source of the same repo that has an object at this source's revision, or one with no name.
func (r *Reconciler) NewOwner(ctx context.Context, id object.ID) (object.Owner, error) {
	siblings, err := r.findSiblings(ctx)
	return newOwnerAmong(siblings, id), err
}

// OfferedTo reports whether an object's owner has handed it over to a source.
func OfferedTo(heir object.Owner, live *kube.Live) bool {
	return heir.Named() && live.Annotations[MovedToAnnotation] == heir.Label()
}

// Offer marks an object so that another source may take it over.
func Offer(ctx context.Context, writer kube.Writer, ref kube.Ref, live *kube.Live, heir object.Owner) error {
	if OfferedTo(heir, live) {
		return nil
	}
	mark := object.Fields{}
	mark.Set(heir.Label(), "metadata", "annotations", MovedToAnnotation)
	_, err := writer.Merge(ctx, ref, mark, live.ResourceVersion)
	return err
}

// WithdrawOffer has a merge patch take that mark off, and reports whether the object has it.
func WithdrawOffer(live *kube.Live, patch object.Fields) bool {
	_, offered := live.Annotations[MovedToAnnotation]
	if offered {
		patch.Set(nil, "metadata", "annotations", MovedToAnnotation)
	}
	return offered
}

// handOver holds an orphan that is now in a sibling's paths, and marks it so that the sibling may take it.
// The old owner decides, since only it knows that it no longer wants the object: it may be pinned, or follow another ref.
func (x *run) handOver(ctx context.Context, o orphan, s successors) (outcome, bool, error) {
	siblings, err := s.siblings()
	heir := newOwnerAmong(siblings, o.id)
	if !heir.Named() {
		return outcome{}, false, err
	}
	verdict := held(ledger.Moved, "it "+movedTo(heir))
	offered := o.entry.Hold.Reason == ledger.Moved && x.pass.Retry < RetryAll
	if offered || x.pass.DryRun {
		return verdict, true, nil
	}
	if err := x.offer(ctx, o.id, heir); err != nil {
		return x.unchecked("it has moved to the paths of source "+heir.String()+", and cannot be handed over",
			err), true, nil
	}
	return verdict, true, nil
}

func movedTo(heir object.Owner) string {
	return "has moved to the paths of source " + heir.String() + ", which has yet to take it over"
}

// offer is for an object of the source's files, or of one of its charts.
func (x *run) offer(ctx context.Context, id object.ID, heir object.Owner) error {
	if err := x.refreshed(); err != nil {
		return err
	}
	if why := x.pass.Guard.Forbids(id); why != "" {
		return errors.New(why)
	}
	resource, live, err := x.reconciler.Find(ctx, id)
	if live == nil || OfferedTo(heir, live) {
		return err
	}
	if cmp.Or(live.Labels[object.OwnerLabel], live.Labels[HelmSourceMark]) != x.config.Owner.Label() {
		return nil
	}
	if _, listed := x.ledger.Get(id); listed {
		// If the object returns to git it must be applied again, which takes the mark off.
		x.edit(id, func(e *ledger.Entry) { e.Digest, e.Fingerprint = "", "" })
	}
	return Offer(ctx, x.writer, resource.At(id.Namespace, id.Name), live, heir)
}
