// Package ssa makes the changes that kubectl apply can make and a server-side apply alone cannot.
//
// A server-side apply removes only what its own manager applied. So it is refused where somebody else's field, or a
// default, cannot stand beside the manifest's: the other half of a union, or a list item with the same name.
package ssa

import (
	"bytes"
	"context"
	"slices"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
)

// Apply applies a manifest to one version of an object. It drops from the manifest any null that the server refuses.
func Apply(ctx context.Context, w kube.Writer, ref kube.Ref, manifest object.Fields, version string) (kube.Written, error) {
	written, err := w.Apply(ctx, ref, manifest, version)
	if dropNulls(manifest, kube.RefusedNulls(err)) {
		written, err = w.Apply(ctx, ref, manifest, version)
	}
	if err != nil || w.DryRun || written.Created {
		return written, err
	}
	// The server turns a mapping or list into null when its last member leaves. A second apply makes it empty.
	if bytes.Contains(written.JSON, []byte(":null")) && nulled(map[string]any(manifest), map[string]any(written.Fields())) {
		written, err = w.Apply(ctx, ref, manifest, written.ResourceVersion)
	}
	if err == nil && !ref.BuiltIn() && bytes.Contains(written.JSON, []byte(":[]")) {
		return dropEmptyLists(ctx, w, ref, manifest, written)
	}
	return written, err
}

// dropEmptyLists removes the empty lists that have left a custom resource's manifest. An apply owns the items of a
// keyed list and not the list, so an empty one has no owner, and would stay in the place of its default.
func dropEmptyLists(
	ctx context.Context, w kube.Writer, ref kube.Ref, manifest object.Fields, written kube.Written,
) (kube.Written, error) {
	p := Patch{Writer: w, Ref: ref, Live: written.Live, Manifest: manifest}
	_, extras := p.merge(nil)
	left := slices.DeleteFunc(extras, func(e extra) bool {
		list, isList := e.value.([]any)
		return !isList || len(list) > 0 || len(e.owners) > 0 || !p.removable(e, false)
	})
	if len(left) == 0 {
		return written, nil
	}
	patched, err := p.write(ctx, w, left)
	if kube.Refused(err) {
		return written, nil // The list is needed.
	}
	return patched, err
}

// dropNulls removes the nulls at the fields that the server named, and reports whether there was one.
func dropNulls(manifest object.Fields, refused []string) (dropped bool) {
	if len(refused) == 0 {
		return false
	}
	object.DropNulls(manifest, func(path object.Path) bool {
		isRefused := slices.ContainsFunc(refused, func(field string) bool {
			return slices.Equal(names(field), names(path.String()))
		})
		dropped = dropped || isRefused
		return isRefused
	})
	return dropped
}

// nulled reports whether the live value has a null where the wanted one has a mapping or a list.
func nulled(wanted, live any) bool {
	switch wanted := wanted.(type) {
	case map[string]any:
		have, _ := live.(map[string]any)
		for key, value := range have {
			if nulled(wanted[key], value) {
				return true
			}
		}
		return live == nil
	case []any:
		have, _ := live.([]any)
		for i := range min(len(have), len(wanted)) {
			if nulled(wanted[i], have[i]) {
				return true
			}
		}
		return live == nil
	}
	return false
}
