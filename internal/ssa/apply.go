// Package ssa makes the changes that kubectl apply can make and a server-side apply alone cannot.
//
// A server-side apply removes only what its own manager applied. So it is refused where somebody else's field, or a
// default, cannot stand beside the manifest's: the other half of a union, or a list item with the same name.
package ssa

import (
	"bytes"
	"context"
	"slices"

	"github.com/weir-gitops/weir/internal/kube"
	"github.com/weir-gitops/weir/internal/object"
)

// Apply applies a manifest to one version of an object. It drops from the manifest any null that the server refuses.
func Apply(ctx context.Context, w kube.Writer, ref kube.Ref, manifest object.Fields, version string) (kube.Written, error) {
	written, err := w.Apply(ctx, ref, manifest, version)
	if dropNulls(manifest, kube.RefusedNulls(err)) {
		written, err = w.Apply(ctx, ref, manifest, version)
	}
	if err != nil || w.DryRun || written.Created || !bytes.Contains(written.JSON, []byte(":null")) {
		return written, err
	}
	// The server turns a mapping or list into null when its last member leaves. A second apply makes it empty.
	if nulled(map[string]any(manifest), map[string]any(written.Fields())) {
		return w.Apply(ctx, ref, manifest, written.ResourceVersion)
	}
	return written, nil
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
