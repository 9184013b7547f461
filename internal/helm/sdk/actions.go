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

// Deploy installs or upgrades a release, and returns its manifest. It installs if no revision has ever been deployed,
// unless that would replace what a hook has left. An action that ctx ends is left pending.
func (r *Release) Deploy(ctx context.Context, c chart.Chart, values Values, records Records, o Options) (string, error) {
	cfg, writer, err := r.configuration(ctx)
	if err != nil {
		return "", err
	}
	writer.dry, writer.lenient, writer.admit = o.DryRun, o.Lenient, o.Admit
	cfg.Releases.MaxHistory = o.MaxHistory
	last, errHistory := r.lastRevision(ctx, records, writer)
	loaded, errChart := c.Load()
	cfg.Capabilities, err = r.cluster.discover(getter{writer.config}, r.Since)
	if err := cmp.Or(errHistory, errChart, err); err != nil {
		return "", err
	}

	var made any
	values = Clone(values)
	templates := r.delegateTemplates(ctx, cfg, loaded, values, o.Rendering, o.renderTime())
	if records.Good().Revision == 0 && !hasLastingHooks(last) {
		writer.clientSide = !o.serverSide(nil)
		install := r.install(cfg, o)
		install.Replace = len(records) > 0
		made, err = install.Run(loaded, values)
	} else {
		writer.clientSide = !o.serverSide(last)
		made, err = r.upgrade(cfg, o, !writer.clientSide).Run(r.Name.Name, loaded, values)
	}
	if err != nil {
		return "", cmp.Or(templates.err, writer.notAdmitted, err)
	}
	return made.(*release.Release).Manifest, nil
}

// hasLastingHooks reports whether a failed revision has got past install hooks that leave something, such as a volume or a
// password. Another install would delete those and make them anew. The revision may be nil.
func hasLastingHooks(failed *release.Release) (lasting bool) {
	if failed == nil || failed.Info.Status != common.StatusFailed {
		return false
	}
	for _, hook := range failed.Hooks {
		if !slices.Contains(hook.Events, release.HookPreInstall) {
			continue
		}
		once := !slices.Contains(hook.Events, release.HookPreUpgrade)
		if once && hook.LastRun.Phase == release.HookPhaseFailed {
			return false
		}
		runs := hook.Kind == "Job" || hook.Kind == "Pod"
		lasting = lasting || once && !runs && !slices.Contains(hook.DeletePolicies, release.HookSucceeded)
	}
	return lasting
}

func (o Options) takesOwnership() bool {
	return o.Admit != nil && !o.OnlyOwn || o.DryRun && o.Replacing
}

func (r *Release) install(cfg *action.Configuration, o Options) *action.Install {
	install := action.NewInstall(cfg)
	install.ReleaseName, install.Namespace, install.Labels = r.Name.Name, r.Namespace, o.Labels
	install.Timeout, install.WaitStrategy, install.WaitForJobs = o.Timeout, o.strategy(), o.WaitForJobs
	install.ServerSideApply, install.ForceConflicts = o.serverSide(nil), o.serverSide(nil)
	install.DryRunStrategy, install.TakeOwnership, install.DisableHooks = o.dryRun(), o.takesOwnership(), o.DisableHooks
	install.SkipCRDs = true
	install.SkipSchemaValidation = true // The worker validates.
	return install
}

func (r *Release) upgrade(cfg *action.Configuration, o Options, serverSide bool) *action.Upgrade {
	upgrade := action.NewUpgrade(cfg)
	upgrade.Namespace, upgrade.Labels, upgrade.MaxHistory = r.Namespace, o.Labels, o.MaxHistory
	upgrade.Timeout, upgrade.WaitStrategy, upgrade.WaitForJobs = o.Timeout, o.strategy(), o.WaitForJobs
	upgrade.ServerSideApply, upgrade.ForceConflicts = strconv.FormatBool(serverSide), serverSide
	upgrade.DryRunStrategy, upgrade.TakeOwnership, upgrade.DisableHooks = o.dryRun(), o.takesOwnership(), o.DisableHooks
	upgrade.ResetValues, upgrade.ReuseValues = !o.ReuseValues, o.ReuseValues
	upgrade.ForceReplace, upgrade.CleanupOnFail = o.Force && !serverSide, o.CleanupOnFail
	upgrade.SkipSchemaValidation = true // The worker validates.
	return upgrade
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
	if err := cmp.Or(errRead, err); err != nil {
		return err
	}
	serverSide := o.serverSide(target)
	writer.lenient, writer.undoing, writer.clientSide = o.Lenient, failed, !serverSide
	rollback := action.NewRollback(cfg)
	rollback.Version, rollback.MaxHistory, rollback.DisableHooks = to.Revision, o.MaxHistory, o.DisableHooks
	rollback.Timeout, rollback.WaitStrategy, rollback.WaitForJobs = o.Timeout, o.strategy(), o.WaitForJobs
	rollback.ServerSideApply, rollback.ForceConflicts = strconv.FormatBool(serverSide), serverSide
	rollback.ForceReplace, rollback.CleanupOnFail = o.Force && !serverSide, o.CleanupOnFail
	return rollback.Run(r.Name.Name)
}

// Tests says which of a revision's tests run, and for how long each may.
type Tests struct {
	Timeout time.Duration
	// Only has names. If it is empty, all run but the exceptions.
	Only, Except []string
}

// Includes reports whether a test runs.
func (t Tests) Includes(name string) bool {
	return !slices.Contains(t.Except, name) && (len(t.Only) == 0 || slices.Contains(t.Only, name))
}

// Test runs the last revision's test hooks.
func (r *Release) Test(ctx context.Context, tests Tests) error {
	cfg, _, err := r.configuration(ctx)
	if err != nil {
		return err
	}
	test := action.NewReleaseTesting(cfg)
	test.Namespace, test.Timeout = r.Namespace, tests.Timeout
	test.Filters[action.IncludeNameFilter], test.Filters[action.ExcludeNameFilter] = tests.Only, tests.Except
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
	if err := cmp.Or(errRecords, err); err != nil {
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
	uninstall.Timeout, uninstall.WaitStrategy, uninstall.DisableHooks = o.Timeout, o.strategy(), o.DisableHooks
	uninstall.KeepHistory, uninstall.DeletionPropagation = o.KeepHistory, o.Propagation
	_, errRun := uninstall.Run(r.Name.Name)
	if errRun != nil {
		errRun = cmp.Or(writer.refusal, errRun)
		if records, err := r.Records(ctx); err != nil || records.Installed() {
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
			helmkube.ClientUpdateOptionServerSideApply(false, false),
			helmkube.ClientUpdateOptionThreeWayMergeForUnstructured(true))
	}
	return err
}

// Clone returns a deep copy of some values, since Helm changes those that it is given. The copy is never nil.
func Clone(values Values) Values {
	if values == nil {
		return Values{}
	}
	return runtime.DeepCopyJSON(values)
}
