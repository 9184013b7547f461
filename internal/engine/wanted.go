package engine

import (
	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/object"
)

// Wanted is what git and the ledger say of one object. Nobody who may only edit that object can change either.
type Wanted struct {
	// Known is false until the first commit has been rendered.
	Known bool
	// Item is nil if git does not have the object, or if its file failed to render.
	Item *Item
	// Left is set if no file has the object: none that rendered, and not the one that it was last applied from.
	Left bool
	// Entry is the ledger's, if the object is Listed there.
	Entry  ledger.Entry
	Listed bool
}

// Wanted goes by the pass that is running, or else the last. It makes no request.
func (r *Reconciler) Wanted(id object.ID) Wanted {
	var w Wanted
	w.Entry, w.Listed = r.Ledger().Get(id)
	if desired := r.desired.Load(); desired != nil {
		w.Known, w.Item = true, desired.Get(id)
	}
	w.Left = w.Known && w.Item == nil && (!w.Listed || r.unitRendered(w.Entry.Unit))
	return w
}

func (r *Reconciler) unitRendered(unit string) bool {
	r.moves.mu.Lock()
	defer r.moves.mu.Unlock()
	return r.moves.render != nil && !r.moves.render.Unknown(unit)
}

// Applied reports whether the manifest that git has is the one that was last applied.
func (w Wanted) Applied() bool { return w.Item != nil && w.Item.Digest == w.Entry.Digest }

// Outdated reports whether the source has yet to create, update or repair an object that git has, or may have.
// Live is nil if the object does not exist.
func (c Config) Outdated(w Wanted, live *kube.Live) bool {
	switch {
	case w.Item != nil && w.Item.Ignore:
		return false
	case w.Item == nil && !w.Listed:
		return !w.Known && live == nil
	case w.Left:
		return false
	case live == nil:
		return true
	case c.Aliases.Pauses(live.Labels, live.Annotations):
		return false
	case w.Item != nil && !w.Applied():
		return true
	}
	return c.Drift != Report && live.Fingerprint(c.Owner.Manager()) != w.Entry.Fingerprint
}
