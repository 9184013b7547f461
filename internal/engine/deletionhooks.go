package engine

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/render"
	"github.com/weir-gitops/weir/internal/status"
)

// deletionHooks gives the manifests to keep for when the app is deleted.
func (d *Desired) deletionHooks() (hooks []ledger.StoredHook) {
	for _, item := range d.Items {
		if item.Hook == nil || len(item.Faults) > 0 || !slices.ContainsFunc(item.Hook.Phases, object.Phase.Deletes) {
			continue
		}
		fields := item.Fields(item.ID.Namespace)
		if item.Hook.Generated {
			fields.Set(object.GeneratedMark, "metadata", "generateName")
		}
		manifest, _ := json.Marshal(fields) // It has just been decoded.
		hooks = append(hooks, ledger.StoredHook{
			Manifest: manifest, Origin: item.Origin, Unit: item.Unit, SecretFields: ledger.JoinPaths(item.SecretPaths),
		})
	}
	return hooks
}

// renderForDeletion is the render of an app that is being deleted. It has only the stored deletion hooks. Once those
// have run it is empty, so that they are pruned, with the Namespace or whatever else was kept for them.
func renderForDeletion(last *ledger.Operation) (*render.Result, error) {
	result := &render.Result{}
	if last == nil || last.Deletion && last.Done {
		return result, nil
	}
	for _, stored := range last.OnDelete {
		fields, err := object.Decode(stored.Manifest)
		if err != nil {
			return nil, err
		}
		hook, err := object.FluxV2WithHooks.New(fields, stored.Origin)
		if err != nil {
			return nil, err
		}
		hook.Unit, hook.SecretPaths = stored.Unit, ledger.SplitPaths(stored.SecretFields)
		result.Objects = append(result.Objects, hook)
	}
	return result, nil
}

// awaitDeletions keeps the PostDelete hooks waiting for the objects that have yet to go. It leaves out those whose hold
// may last until the hooks have gone, such as the Namespace that they run in.
func (op *operation) awaitDeletions(orphans []orphan) blockage {
	x := op.run
	for _, o := range orphans {
		_, listed := x.ledger.Get(o.id)
		hold := x.outcomeOf(o.id).hold
		if listed && !blocked(hold) && hold != ledger.ContentsHeld {
			op.lookAgainIn(5 * time.Second)
			return waitFor(o.id, "is not deleted yet")
		}
	}
	return blockage{}
}

// leaveHooksToPrune has another pass follow the last hook of a deletion, and keeps this one from looking like the last.
func (op *operation) leaveHooksToPrune() {
	x := op.run
	x.set(x.desired.Items[0].ID, outcome{action: status.Waiting, detail: "is about to be deleted", noRequest: true})
	x.reconciler.wake(false)
}
