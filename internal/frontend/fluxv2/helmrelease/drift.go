package helmrelease

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/helm"
	"github.com/weir-gitops/weir/internal/helm/sdk"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/redact"
	"github.com/weir-gitops/weir/internal/render"
	"github.com/weir-gitops/weir/internal/status"
)

// tracking is the watch over the objects of a deployed revision. Nil tracks none.
type tracking struct {
	inventory *engine.Inventory
	// of identifies the revision, generation and account. The objects are tracked anew when it changes.
	of         string
	clientSide bool
	// secrets are the values of its Secrets.
	secrets redact.Secrets
}

func (t *tracking) isEdited() bool { return t != nil && t.inventory.Due(engine.RetryNone) }

func (t *tracking) knownSecrets() redact.Secrets {
	if t == nil {
		return nil
	}
	return t.secrets
}

func (m *member) untrack() {
	if m.tracking != nil {
		m.tracking.inventory.Close()
		m.tracking = nil
	}
}

// driftPolicy removes no field that was added by hand, unless helm-controller is told to override its manager.
func (rs *Releases) driftPolicy() engine.Config {
	if overridden := rs.settings.OverrideManagers; len(overridden) > 0 {
		return engine.Config{Drift: engine.Strict, ManualManagers: overridden}
	}
	return engine.Config{Drift: engine.Repair, ManualManagers: kube.DefaultManualManagers}
}

// ignoreRule is an entry of spec.driftDetection.ignore.
type ignoreRule struct {
	render.IgnoreRule
	// whole is set if it has the empty path, which is all of an object.
	whole bool
}

func readIgnoreRules(given []helmv2.IgnoreRule) (rules []ignoreRule, _ error) {
	for i, entry := range given {
		fields := slices.DeleteFunc(slices.Clone(entry.Paths), func(path string) bool { return path == "" })
		rule, err := render.IgnoreRuleOf(entry.Target, fields)
		if err != nil {
			return nil, fmt.Errorf("spec.driftDetection.ignore[%d].%w", i, err)
		}
		rules = append(rules, ignoreRule{rule, len(fields) < len(entry.Paths)})
	}
	return rules, nil
}

// inspect has the engine check the objects that are new or have changed for drift, and repair them if the mode is
// enabled.
func (r *reconciliation) inspect(ctx context.Context) error {
	last, detection := r.m.records.Back(0), r.hr.GetDriftDetection()
	latest := latestOf(r.hr.Status.History)
	if !detection.MustDetectChanges() || !last.Deployed() ||
		!latest.Targets(r.release.Name.Name, r.release.Namespace, last.Revision) {
		r.m.untrack()
		r.drop(helmv2.DriftedCondition)
		return nil
	}
	if err := r.track(ctx, last); err != nil {
		return toolkit.Fail("StateError", err)
	}

	pass := engine.Pass{
		Retry: engine.RetryDue, Guard: guard{r}, Deployer: deployer{r}, Secrets: slices.Concat(r.secrets, r.m.tracking.secrets),
		Observer: func(status.Event) {},
	}
	if r.isRequested() || r.triggers&retryNow != 0 {
		pass.Retry = engine.RetryAll
	}
	r.reportDrift(r.m.tracking.inventory.Run(ctx, pass))
	return context.Cause(ctx)
}

// track gives the engine the objects of a revision, unless it has them.
func (r *reconciliation) track(ctx context.Context, record sdk.Record) error {
	of := fmt.Sprint(record.UID, r.o.Generation, r.account)
	if r.m.tracking != nil && r.m.tracking.of == of {
		return nil
	}
	objects, clientSide, err := helm.ReadObjects(ctx, r.release, record, r.ignoresWhole)
	if err != nil {
		return err
	}
	for _, o := range objects {
		o.IgnoreFields = append(o.IgnoreFields, r.ignoredFields(o)...)
	}

	config := r.rs.driftPolicy()
	config.Owner = object.Owner{Namespace: r.o.Namespace, Name: r.o.Name}
	if r.hr.GetDriftDetection().GetMode() == helmv2.DriftDetectionWarn {
		config.Drift = engine.Report
	}
	rs, m := r.rs, r.m
	m.untrack()
	clients := engine.Clients{Target: r.client, Live: m.cluster.live}
	inventory := engine.OpenInventory(clients, config, nameOf(m.id), func() { rs.enqueue(m, newObjects) })
	inventory.Track(record.UID, objects)
	m.tracking = &tracking{inventory: inventory, of: of, clientSide: clientSide, secrets: slices.Clone(r.release.Secrets)}
	return nil
}

func (r *reconciliation) ignoresWhole(m sdk.Member) bool {
	marked := func(field string) bool {
		return m.Fields.Text("metadata", field, helmv2.DriftDetectionMetadataKey) == helmv2.DriftDetectionDisabledValue
	}
	return marked("labels") || marked("annotations") ||
		slices.ContainsFunc(r.checks.ignored, func(rule ignoreRule) bool { return rule.whole && rule.Selects(m.ID(), m.Fields) })
}

func (r *reconciliation) ignoredFields(o *object.Object) (paths []object.Path) {
	if len(r.checks.ignored) == 0 {
		return nil
	}
	fields, _ := object.Decode(o.JSON) // It has just been encoded.
	for _, rule := range r.checks.ignored {
		if rule.Selects(o.ID, fields) {
			paths = append(paths, rule.Paths...)
		}
	}
	return paths
}

// reportDrift records the repairs, and the drift that is left. As in Flux, a field that has only been added is no
// drift.
func (r *reconciliation) reportDrift(result *engine.Result) {
	r.wakeAt(result.Due)
	if len(result.Skipped) > 0 {
		r.wake(pollInterval) // No event marks the end of a suspension.
	}
	for _, problem := range result.Problems {
		r.view.warnings = append(r.view.warnings, cmp.Or(problem.ID, "a repair failed:")+" "+problem.Message)
	}
	var repaired, left []string
	for _, change := range result.Changes {
		if change.Repair {
			repaired = append(repaired, toolkit.Name(change.Subject.ID)+" "+string(change.Action))
		}
	}
	for _, drift := range result.Drift {
		if drift.Kind != "added" {
			r.view.drift, left = append(r.view.drift, drift), append(left, drift.ID+": "+drift.String())
		}
	}

	release := latestOf(r.hr.Status.History).FullReleaseName()
	if len(repaired) > 0 {
		r.event(false, "DriftCorrected",
			"Cluster state of release "+release+" has been corrected:\n"+strings.Join(repaired, "\n"))
	}
	if len(left) == 0 {
		r.set(helmv2.DriftedCondition, metav1.ConditionFalse, helmv2.NoDriftDetectedReason,
			"No drift detected against the cluster state")
		return
	}
	message := "Cluster state of release " + release + " has drifted from the desired state:\n" + strings.Join(left, "\n")
	changed := r.set(helmv2.DriftedCondition, metav1.ConditionTrue, helmv2.DriftDetectedReason, message)
	if changed {
		r.event(true, helmv2.DriftDetectedReason, message)
	}
}

// guard lets a repair be made unless it is suspended. The connection itself refuses a write once the Lease is lost.
type guard struct{ r *reconciliation }

func (guard) Refresh(context.Context) error { return nil }
func (guard) Leads() bool                   { return true }

func (g guard) Forbids(id object.ID) string {
	return g.r.forbids(id)
}

// deployer lets the engine write as Helm would. Its methods are called from many goroutines, and change nothing here.
type deployer struct{ r *reconciliation }

func (d deployer) Mark(manifest object.Fields) { d.r.release.Mark(manifest) }
func (d deployer) Owns(live *kube.Live) bool   { return d.r.release.Owns(live) }
func (d deployer) ClientSide() bool            { return d.r.m.tracking.clientSide }

// Adopt has nothing to do, since the manifests already have Helm's labels and annotations.
func (deployer) Adopt(_ context.Context, _ kube.Ref, live *kube.Live) (*kube.Live, error) {
	return live, nil
}

func (d deployer) Apply(
	ctx context.Context, ref kube.Ref, manifest object.Fields, live *kube.Live, dryRun bool,
) (kube.Written, error) {
	return d.r.release.Apply(ctx, sdk.Member{Ref: ref, Fields: manifest}, live, dryRun)
}

// Patch opens the release anew for each call, since Helm's client keeps state in it.
func (d deployer) Patch(ctx context.Context, ref kube.Ref, manifest object.Fields) (err error) {
	defer helm.RecoverLibrary(&err)
	return d.r.openRelease(targetOf(d.r.o)).Patch(ctx, sdk.Member{Ref: ref, Fields: manifest})
}
