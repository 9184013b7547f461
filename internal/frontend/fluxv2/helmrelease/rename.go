package helmrelease

import (
	"context"
	"fmt"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"

	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/helm"
	"github.com/weir-gitops/weir/internal/object"
)

// renamedFrom gives the release that the status has, if the spec asks for another.
func (r *reconciliation) renamedFrom() (target, bool) {
	old, recorded := recordedTarget(r.hr.Status)
	if !recorded || old != targetOf(r.o) {
		return old, recorded
	}
	reinstalls := r.hr.GetUpgrade().GetChartNameChangeStrategy() == helmv2.ChartNameChangeStrategyReinstall
	return old, reinstalls && latestOf(r.hr.Status.History).ChartName != r.inputs.chart.Name
}

// followRename uninstalls the old release if the spec names another, once a dry run shows that the new one can be
// installed. The objects that the new one can take over stay as they are.
func (r *reconciliation) followRename(ctx context.Context) error {
	old, renamed := r.renamedFrom()
	if !renamed {
		return nil
	}
	if err := r.mayAct(ctx, deploy); err != nil {
		return err
	}
	if err := r.dryRunRename(ctx, old); err != nil {
		return err
	}
	leaving := r.openRelease(old)
	leaving.Wanted = func(id object.ID) bool { return !r.hr.GetInstall().DisableTakeOwnership && r.release.CanTake(ctx, id) }
	if err := r.uninstallIfSafe(ctx, leaving, old); err != nil {
		return err
	}

	if _, answered := r.o.Annotations[object.UninstallAnnotation]; answered { // The answer was about the old release.
		if err := r.annotate(ctx, map[string]*string{object.UninstallAnnotation: nil}); err != nil {
			return err
		}
	}
	s := &r.hr.Status
	s.History, s.Inventory = nil, nil
	s.ClearFailures()
	return r.reread(ctx)
}

// dryRunRename returns why the new release could not be installed, or nil. A person may override a refusal by the API
// server, whose only cause may be that the old release has the same port or host.
func (r *reconciliation) dryRunRename(ctx context.Context, old target) error {
	given, _ := helm.AnswerIn(r.o.Annotations) // It has been checked.
	if given == helm.Declined && old.sharesRecords(targetOf(r.o)) {
		return toolkit.Fail(heldReason, &object.HintedError{
			Err:  fmt.Errorf("release %s is to stay, and the one to replace it would have the same records", old.Name),
			Hint: "Give the new one another releaseName or storageNamespace.",
		})
	}
	trial := r.hr.Install()
	trial.DryRun, trial.Replacing = true, true
	_, err := r.release.Deploy(ctx, r.inputs.chart, r.inputs.values, nil, trial)
	hint := ""
	if err == nil && given == helm.Unasked {
		err = r.release.DryRunAll(ctx, r.hr.GetInstall().CreateNamespace)
		hint = helm.Confirmed.Hint(r.m.id, "To uninstall it all the same, with any data")
	}
	if err == nil {
		return nil
	}
	return toolkit.Fail(helmv2.InstallFailedReason, &object.HintedError{
		Err: fmt.Errorf("release %s stays, since the one to replace it would fail: %w", old.Name, err), Hint: hint,
	})
}
