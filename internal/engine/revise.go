package engine

import (
	"context"
	"reflect"
	"slices"

	"github.com/weir-gitops/weir/internal/object"
)

// resolve gives what a pass's render asks for, and marks dirty what differs from the last.
func (r *Reconciler) resolve(ctx context.Context, pass Pass) *Desired {
	if pass.Retry > RetryNone {
		r.client.ForgetMisses()
	}
	previous := r.desired.Load()
	current := previous != nil && !previous.outdated(pass.Retry)
	if current && pass.Render == r.rendered {
		return previous
	}
	var desired *Desired
	var edited []object.ID
	if current && !previous.unserved {
		desired, edited = previous.revise(pass.Render.Objects, r.config.Migration.digestSuffix())
	}
	if desired == nil {
		desired = r.resolveObjects(ctx, pass.Render.Objects)
		r.planAll = true
	}
	if ctx.Err() != nil {
		return desired // Its faults may come only from the cancellation, so it is not kept.
	}
	for _, id := range edited {
		r.store.MarkDirty(id)
	}
	r.moves.see(pass)
	r.rendered = pass.Render
	r.desired.Store(desired)
	return desired
}

// resolveAgain asks for another pass, which looks up the kinds afresh.
func (r *Reconciler) resolveAgain(d *Desired) {
	r.client.ForgetMisses()
	d.stale.Store(true)
	r.wake(false)
}

func (r *Reconciler) resolveObjects(ctx context.Context, objects []*object.Object) *Desired {
	resolver := Resolver{
		DefaultNamespace: r.config.DefaultNamespace,
		RequireNamespace: r.config.DefaultNamespace == "",
		Client:           r.client,
		Ledger:           r.Ledger(),
		digestSuffix:     r.config.Migration.digestSuffix(),
	}
	return resolver.Resolve(ctx, objects)
}

// revise gives what Resolve would for the usual commit, which edits some objects and leaves all relations between them
// as they were. It also gives the IDs of those objects. For any other change it gives nil.
func (d *Desired) revise(objects []*object.Object, digestSuffix string) (*Desired, []object.ID) {
	if len(objects) != len(d.Items) || d.twins {
		return nil, nil
	}
	var items []*Item
	var edited []object.ID
	for i, o := range objects {
		old := d.Items[i]
		if o == old.Object {
			continue
		}
		if len(old.Faults) > 0 || !sameRelations(old.Object, o) {
			return nil, nil
		}
		if items == nil {
			items = slices.Clone(d.Items)
		}
		items[i] = &Item{Object: o, ID: old.ID, Digest: o.Digest + digestSuffix, DependsOn: old.DependsOn}
		edited = append(edited, old.ID)
	}
	if items == nil {
		return d, nil
	}
	return &Desired{
		Items: items, Warnings: d.Warnings, Names: d.Names,
		index: d.index, groups: d.groups, crds: d.crds, secrets: d.secrets,
		scaled: d.scaled, awaited: d.awaited, waves: d.waves,
	}, edited
}

// sameRelations reports whether two manifests agree in all that Resolve goes by.
func sameRelations(a, b *object.Object) bool {
	return a.ID == b.ID && a.Version == b.Version && slices.Equal(a.Notes, b.Notes) &&
		reflect.DeepEqual(&a.Directives, &b.Directives) && reflect.DeepEqual(&a.Facts, &b.Facts)
}
