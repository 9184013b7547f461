package engine

import (
	"context"
	"fmt"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/cluster/ssa"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// addedByHand is the fields that people have set and git does not, in the entries that match.
func (a *application) addedByHand(live *kube.Live, matches func(kube.Entry) bool) *fieldpath.Set {
	added := live.Owned(func(entry kube.Entry) bool {
		return a.run.config.ManualManagers.Made(entry) && matches(entry)
	})
	if added.Empty() || a.Merge {
		return fieldpath.NewSet()
	}
	added = added.Difference(live.Owned(func(entry kube.Entry) bool { return entry.Manager == a.writer.Manager }))
	fields := live.Fields()
	exempt := a.exemptPaths(fields)
	kept := fieldpath.NewSet()
	for field := range added.All() {
		path, exists := pathIn(fields, field)
		value, _ := valueAt(fields, path)
		children, isMap := value.(map[string]any)
		// A mapping is owned by whoever made it, which says nothing of what is in it now.
		inMetadata := len(path) == 2 && path[0] == "metadata" && field[len(field)-1].FieldName != nil
		holdsOthers := inMetadata && isMap && len(children) > 0
		if exists && !holdsOthers && !overlapsAny(path, exempt) {
			kept.Insert(field.Copy())
		}
	}
	return kept
}

// exemptPaths are the fields of a live object that never count as added by hand.
func (a *application) exemptPaths(live object.Fields) []object.Path {
	annotation := func(key string) object.Path { return object.Path{"metadata", "annotations", key} }
	exempt := []object.Path{{"status"}, annotation(object.LastApplied), annotation(object.IgnoreAnnotation)}
	for _, alias := range a.run.config.Aliases {
		exempt = append(exempt, annotation(alias.Key))
	}
	if standIn := a.run.config.StandIn; standIn != nil {
		exempt = append(exempt, standIn.Exempt...)
	}
	if a.run.desired.scaled[a.ID] {
		exempt = append(exempt, replicasPath)
	}
	manifest := a.manifest()
	for _, path := range a.IgnoreFields {
		if livePath := counterpart(path, manifest, live); livePath != nil {
			exempt = append(exempt, livePath)
		}
	}
	return exempt
}

// additions reports the fields added by hand, by manager.
func (a *application) additions(live *kube.Live) []status.Drift {
	var drift []status.Drift
	for _, entry := range live.ManagedFields {
		if !a.run.config.ManualManagers.Made(entry) || a.writer.DryRun && a.live != nil && a.isPreviousOwner(entry) {
			continue
		}
		fields := outline(a.addedByHand(live, func(other kube.Entry) bool { return other == entry }))
		if len(fields) > 0 {
			drift = append(drift, status.Drift{
				ID: a.run.name(a.ID), Kind: "added", Managers: []string{entry.Manager}, Fields: fields,
			})
		}
	}
	return drift
}

// checkUnchanged is for an object that needs no apply. A person may have applied git's own values to it.
func (a *application) checkUnchanged(ctx context.Context) (outcome, error) {
	live := a.ownSharedFieldsAfterApply(ctx, a.live)
	if live != a.live {
		a.record(live, status.Unchanged)
	}
	return a.handleAdditions(ctx, unchanged, live)
}

// handleAdditions deals with the fields added by hand to an object that is otherwise as git has it.
func (a *application) handleAdditions(ctx context.Context, o outcome, live *kube.Live) (outcome, error) {
	if !a.writer.DryRun && a.handedBack(live) {
		a.live = live
		again, err := a.update(ctx)
		again.repair = false
		return again, err
	}
	if o.action == status.Configured {
		a.noteRemoved(&o, a.why != changed) // A conflict had come between their taking and their removal.
	}
	additions := a.additions(live)
	if len(additions) == 0 || a.run.config.Drift != Strict {
		o.drift = additions
		return o, nil
	}
	if a.run.pass.DryRun {
		return a.preview(ctx, outcome{action: status.Configured}, live)
	}
	if backedOff, backingOff := a.fighting(); backingOff && o.action == status.Unchanged {
		return backedOff, nil
	}
	live, err := a.removeAdditions(ctx, live, additions)
	if err != nil {
		return outcome{}, err
	}
	a.record(live, status.Configured)
	a.noteRemoved(&o, o.action == status.Unchanged)
	o.action, o.drift = status.Configured, a.additions(live)
	return o, nil
}

// noteRemoved describes the additions that a write has removed, if any. Repair says that it did nothing for git.
func (a *application) noteRemoved(o *outcome, repair bool) {
	for _, added := range a.removing {
		o.repair = o.repair || repair
		o.addDetail(fmt.Sprintf("removed %s, added by %s", enumerate(added.Fields), added.Managers[0]))
		a.run.memory.repaired(a.ID, added, false)
	}
	a.removing = nil
}

// removeAdditions takes the added fields over, so that an apply removes them.
func (a *application) removeAdditions(
	ctx context.Context, live *kube.Live, additions []status.Drift,
) (*kube.Live, error) {
	taken, err := a.writer.TakeFields(ctx, a.ref, live, func(entry kube.Entry) *fieldpath.Set {
		return a.addedByHand(live, func(other kube.Entry) bool { return other == entry })
	})
	if err != nil {
		return nil, err
	}
	a.removing = append(a.removing, additions...)
	fields := a.manifest()
	if a.live == nil {
		a.live = live
	}
	if err := a.preserveIgnoredFields(ctx, fields, taken); err != nil {
		return nil, err
	}
	written, err := ssa.Apply(ctx, a.writer, a.ref, fields, taken.ResourceVersion)
	if kube.Refused(err) {
		patched, err := a.patch(ctx, fields, taken)
		return patched.Live, err
	}
	return written.Live, err
}
