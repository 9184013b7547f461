package engine

import (
	"slices"

	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/object"
)

// inBrokenUnit reports whether an object may be missing from the render only because its unit fails to render.
// One with a hold had left git before that.
func (x *run) inBrokenUnit(entry ledger.Entry) bool {
	return entry.Hold.Reason == "" && x.pass.Render.Unknown(entry.Unit)
}

// unrendered lists the objects that the app has applied from units which now fail to render. Each item has only its
// ID and its unit, since its manifest is not known.
func (x *run) unrendered() (items []*Item) {
	if len(x.pass.Render.Failed) == 0 {
		return nil
	}
	for id, entry := range x.ledger.All() {
		if entry.UID != "" && x.desired.Get(id) == nil && x.inBrokenUnit(entry) {
			known := &object.Object{
				ID: id, Version: entry.Version, Origin: object.Origin{File: entry.Unit}, Unit: entry.Unit, JSON: []byte("{}"),
			}
			items = append(items, &Item{Object: known, ID: id})
		}
	}
	slices.SortFunc(items, func(a, b *Item) int { return a.ID.Compare(b.ID) })
	return items
}

// WhyUnrendered is what is shown of an object of Result.Unrendered.
func WhyUnrendered(item *Item) string {
	return item.Unit + " does not render, so it is left as it was last applied"
}
