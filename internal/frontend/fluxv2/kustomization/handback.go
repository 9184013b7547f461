package kustomization

import (
	"context"
	"fmt"
	"reflect"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
)

// HandBack is what Flux must be told of one Kustomization that weir has run.
type HandBack struct {
	*kustomization
	inventory *kustomizev1.ResourceInventory
	// Notes say what a person should know first.
	Notes []string
}

// FindReturn works out a Kustomization's inventory from its ledger, since the status may be behind that. It leaves out
// the objects whose deletion is held, which Flux would prune at once.
func FindReturn(
	ctx context.Context, client *kube.Client, namespace string, resource kube.Resource, live *kube.Live,
) (HandBack, error) {
	r := HandBack{kustomization: toolkit.Decode[kustomizev1.KustomizationSpec, kustomizev1.KustomizationStatus](resource, live)}
	owner := OwnerOf(namespace, r.ID())
	stored, err := ledger.Load(ctx, client, owner)
	if err != nil || !stored.Found() {
		return r, err
	}
	versions := map[object.ID]string{}
	for id, version := range parseInventory(r.Status.Inventory) {
		versions[id] = version
	}
	var held []string
	for id, entry := range stored.All() {
		versions[id] = entry.Version
		if entry.Hold.Reason != "" {
			delete(versions, id)
			held = append(held, id.String())
		}
	}
	r.inventory = formatInventory(versions)
	if len(held) > 0 {
		r.Notes = append(r.Notes, "its held deletions are dropped, and these stay with no owner: "+listSome(held, ", "))
	}

	controls, err := ledger.Controls(client, owner).Read(ctx)
	if controls.At(time.Now()).Any() {
		r.Notes = append(r.Notes, fmt.Sprintf(
			"its suspension or pin ends; to keep Flux from it: flux suspend kustomization %s -n %s",
			r.Name, r.Namespace))
	}
	return r, err
}

// Write puts the inventory in the status. No daemon may be running.
func (r HandBack) Write(ctx context.Context, writer kube.Writer) error {
	if r.inventory == nil || reflect.DeepEqual(r.inventory, r.Status.Inventory) {
		return nil
	}
	_, err := writer.MergeStatus(ctx, r.Ref, object.Fields{"status": map[string]any{"inventory": r.inventory}}, r.UID)
	return err
}
