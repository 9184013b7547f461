package engine

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/cluster/ssa"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// canRecreateOrPatch reports whether a change that the server refuses as it stands may be made another way.
func (a *application) canRecreateOrPatch(err error) bool {
	return kube.Refused(err) || a.recreates(err)
}

func (a *application) recreates(err error) bool {
	return a.Recreate && a.replaceable() && len(kube.ImmutableFields(err)) > 0
}

// recreateOrPatch makes a change whose apply was refused, with an error for which canRecreateOrPatch holds.
func (a *application) recreateOrPatch(
	ctx context.Context, fields object.Fields, live *kube.Live, refusal error,
) (outcome, error) {
	if a.recreates(refusal) {
		return a.recreate(ctx, live)
	}
	patched, err := a.patch(ctx, fields, live)
	switch {
	case a.recreates(err):
		return a.recreate(ctx, live)
	case err != nil:
		return outcome{}, err
	case !a.repairs():
		return a.reportDrift(patched.Live), nil
	case a.writer.DryRun:
		return a.compare(outcome{action: status.Configured}, patched.Fields()), nil
	}
	o, err := a.applied(ctx, patched.Written)
	for _, manager := range slices.Sorted(maps.Keys(patched.Removed)) {
		o.addDetail(fmt.Sprintf("removed %s, set by %s, which could not stand beside git's",
			enumerate(patched.Removed[manager]), manager))
	}
	return o, err
}

func (a *application) patch(ctx context.Context, fields object.Fields, live *kube.Live) (ssa.Patched, error) {
	a.sent = true
	return ssa.Patch{
		Writer: a.writer, Ref: a.ref, Live: live, Manifest: fields,
		Inherits: a.isPreviousOwner, ManualManagers: a.run.config.ManualManagers, Ignored: a.IgnoreFields,
	}.Run(ctx)
}
