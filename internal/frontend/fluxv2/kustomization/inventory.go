package kustomization

import (
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"

	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// parseInventory returns the API version of each object. It skips an entry whose ID is not valid.
func parseInventory(inventory *kustomizev1.ResourceInventory) map[object.ID]string {
	if inventory == nil {
		return nil
	}
	versions := make(map[object.ID]string, len(inventory.Entries))
	for _, entry := range inventory.Entries {
		if id, valid := toolkit.ParseInventoryID(entry.ID); valid {
			versions[id] = entry.Version
		}
	}
	return versions
}

func formatInventory(versions map[object.ID]string) *kustomizev1.ResourceInventory {
	entries := make([]kustomizev1.ResourceRef, 0, len(versions))
	for id, version := range versions {
		entries = append(entries, kustomizev1.ResourceRef{ID: toolkit.InventoryID(id), Version: version})
	}
	slices.SortFunc(entries, func(a, b kustomizev1.ResourceRef) int { return strings.Compare(a.ID, b.ID) })
	return &kustomizev1.ResourceInventory{Entries: entries}
}

// inventoryOf lists the objects in the ledger, held deletions included. It adds those that are in git, and are skipped
// for an annotation or because another app owns them.
func inventoryOf(reconciler *engine.Reconciler, result *engine.Result) *kustomizev1.ResourceInventory {
	versions := map[object.ID]string{}
	for id, entry := range reconciler.Ledger().All() {
		versions[id] = entry.Version
	}
	for id := range versions {
		if state, _ := reconciler.State(id); state.Terminating && result.Desired.Get(id) == nil {
			delete(versions, id)
		}
	}
	for _, item := range result.Desired.Items {
		action, _ := result.ActionOf(item.ID)
		if behind, _ := result.Behind(item.ID); action == status.Skipped && !behind {
			versions[item.ID] = item.Version
		}
	}
	return formatInventory(versions)
}
