package sdk

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"helm.sh/helm/v4/pkg/action"
	helmkube "helm.sh/helm/v4/pkg/kube"
	"helm.sh/helm/v4/pkg/release/common"
	release "helm.sh/helm/v4/pkg/release/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/weir-gitops/weir/internal/artifact/chart"
)

// minRenderTime keeps a short timeout, which is meant for the waits, from failing a large chart.
const minRenderTime = 30 * time.Second

// Values are a chart's, which may have any shape.
type Values = map[string]any

// Options are those that a HelmRelease can give.
type Options struct {
	Timeout     time.Duration
	Wait, Force bool
	ReuseValues bool
	// Lenient applies on the client's side, which takes unknown fields and repeated list keys.
	Lenient      bool
	DisableHooks bool
	MaxHistory   int
	// Labels go on the revision's record.
	Labels map[string]string
	// DryRun only renders. With Replacing, it takes the objects that are in the way to be about to go.
	DryRun, Replacing bool
	// Admit decides on the objects that are in the way. If it is nil, Helm refuses all but the release's own.
	Admit Admit
}

func (o Options) strategy() helmkube.WaitStrategy {
	if o.Wait {
		return helmkube.StatusWatcherStrategy
	}
	return helmkube.HookOnlyStrategy
}

func (o Options) dryRun() action.DryRunStrategy {
	if o.DryRun {
		return action.DryRunServer
	}
	return action.DryRunNone
}

// Deploy upgrades a release, or installs it if no revision has ever been deployed. It returns the manifest.
// An action that ctx ends is left pending.
func (r *Release) Deploy(ctx context.Context, c chart.Chart, values Values, records Records, o Options) (string, error) {
	cfg, writer, err := r.configuration(ctx)
	if err != nil {
		return "", err
	}
	writer.dry, writer.lenient, cfg.Releases.MaxHistory = o.DryRun, o.Lenient, o.MaxHistory
	writer.admit, writer.clientSide = o.Admit, o.Lenient
	takesOwnership := o.Admit != nil || o.DryRun && o.Replacing
	last, errHistory := r.lastRevision(ctx, records, writer)
	loaded, errChart := c.Load()
	cfg.Capabilities, err = r.cluster.discover(getter{writer.config}, r.Since)
	if err = cmp.Or(errHistory, errChart, err); err != nil {
		return "", err
	}
	var made any
	values = Clone(values)
	templates := r.delegateTemplates(ctx, cfg, loaded, values, max(o.Timeout, minRenderTime))
	if records.Good().Revision == 0 {
		install := action.NewInstall(cfg)
		install.ReleaseName = r.Name.Name
		install.Namespace = r.Namespace
		install.Replace = len(records) > 0
		install.SkipCRDs = true
		install.Timeout = o.Timeout
		install.WaitStrategy = o.strategy()
		install.Labels = o.Labels
		install.DryRunStrategy = o.dryRun()
		install.ServerSideApply, install.ForceConflicts, install.TakeOwnership = !o.Lenient, !o.Lenient, takesOwnership
		install.SkipSchemaValidation = true // The worker validates.
		made, err = install.Run(loaded, values)
	} else {
		upgrade := action.NewUpgrade(cfg)
		upgrade.Namespace = r.Namespace
		upgrade.MaxHistory = o.MaxHistory
		upgrade.ResetValues = !o.ReuseValues
		upgrade.ReuseValues = o.ReuseValues
		upgrade.Timeout = o.Timeout
		upgrade.WaitStrategy = o.strategy()
		upgrade.Labels = o.Labels
		upgrade.DryRunStrategy = o.dryRun()
		upgrade.ForceReplace, upgrade.ForceConflicts = o.Force, ServerSide(last) && !o.Force && !o.Lenient
		upgrade.ServerSideApply = strconv.FormatBool(upgrade.ForceConflicts)
		upgrade.TakeOwnership, writer.clientSide = takesOwnership, !upgrade.ForceConflicts
		upgrade.SkipSchemaValidation = true // The worker validates.
		made, err = upgrade.Run(r.Name.Name, loaded, values)
	}
	if err != nil {
		return "", cmp.Or(templates.err, writer.notAdmitted, err)
	}
	return made.(*release.Release).Manifest, nil
}

// ServerSide reports how a revision was applied. A release keeps its way: its chart may not allow the other.
func ServerSide(r *release.Release) bool {
	return r.ApplyMethod == string(release.ApplyMethodServerSideApply)
}

// lastRevision reads the last revision, and tells the writer of those that failed before it.
func (r *Release) lastRevision(ctx context.Context, records Records, writer *client) (last *release.Release, err error) {
	for _, record := range slices.Backward(records) {
		if record.Status != common.StatusFailed && last != nil {
			break
		}
		stored, err := r.Read(ctx, record)
		if err != nil {
			return nil, err
		}
		last = cmp.Or(last, stored)
		if record.Status != common.StatusFailed {
			break
		}
		writer.leftovers = append(writer.leftovers, stored.Manifest)
	}
	return last, nil
}

// Rollback makes a new revision with the content of an old one, in place of one that has failed.
func (r *Release) Rollback(ctx context.Context, failed, to Record, o Options) error {
	target, errRead := r.Read(ctx, to)
	cfg, writer, err := r.configuration(ctx)
	if err = cmp.Or(errRead, err); err != nil {
		return err
	}
	writer.lenient, writer.undoing, writer.clientSide = o.Lenient, failed, !ServerSide(target)
	rollback := action.NewRollback(cfg)
	rollback.Version, rollback.MaxHistory, rollback.DisableHooks = to.Revision, o.MaxHistory, o.DisableHooks
	rollback.Timeout, rollback.WaitStrategy, rollback.ForceConflicts = o.Timeout, o.strategy(), ServerSide(target)
	return rollback.Run(r.Name.Name)
}

// Test runs the last revision's test hooks.
func (r *Release) Test(ctx context.Context, timeout time.Duration) error {
	cfg, _, err := r.configuration(ctx)
	if err != nil {
		return err
	}
	test := action.NewReleaseTesting(cfg)
	test.Namespace, test.Timeout = r.Namespace, timeout
	_, tidy, err := test.Run(r.Name.Name)
	return cmp.Or(err, tidy())
}

// LateError is a failure of an uninstall that cannot be tried again, since the release's history has gone: that of a
// post-delete hook, say.
type LateError struct{ error }

func (e LateError) Unwrap() error { return e.error }

// Uninstall deletes the release's objects and its history.
// After a failed upgrade, that takes the objects of the revisions before it too.
func (r *Release) Uninstall(ctx context.Context, o Options) error {
	records, errRecords := r.Records(ctx)
	cfg, writer, err := r.configuration(ctx)
	if err = cmp.Or(errRecords, err); err != nil {
		return err
	}
	for _, record := range records[:max(len(records)-1, 0)] {
		if record.Revision >= records.Good().Revision {
			stored, err := r.Read(ctx, record)
			if err != nil {
				return err
			}
			writer.leftovers = append(writer.leftovers, stored.Manifest)
		}
	}
	uninstall := action.NewUninstall(cfg)
	uninstall.Timeout, uninstall.WaitStrategy, uninstall.DisableHooks = o.Timeout, helmkube.HookOnlyStrategy, o.DisableHooks
	_, errRun := uninstall.Run(r.Name.Name)
	if errRun != nil {
		errRun = cmp.Or(writer.refusal, errRun)
		if records, err := r.Records(ctx); err != nil || len(records) > 0 {
			return errRun
		}
	}
	left, err := writer.withLeftovers(nil, nil)
	_, errs := writer.Delete(left, metav1.DeletePropagationBackground)
	if err := errors.Join(append(errs, errRun, err)...); err != nil {
		return LateError{err}
	}
	return nil
}

// Patch restores a member with Helm's three-way merge, for one that server-side apply refuses.
func (r *Release) Patch(ctx context.Context, m Member) error {
	_, writer, err := r.configuration(ctx)
	if err != nil {
		return err
	}
	writer.clientSide = true
	list, err := writer.infos([]Member{m})
	if err == nil {
		_, err = writer.Interface.Update(list, list,
			helmkube.ClientUpdateOptionServerSideApply(false, false), helmkube.ClientUpdateOptionThreeWayMergeForUnstructured(true))
	}
	return err
}

// Clone is for Helm, which changes the values that it is given.
func Clone(values Values) Values {
	if values == nil {
		return Values{}
	}
	return runtime.DeepCopyJSON(values)
}
