package helmrelease

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/dependency"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/expression"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/kustomization"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/helm"
	"github.com/weir-gitops/weir/internal/helm/sdk"
	"github.com/weir-gitops/weir/internal/helm/spec"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/redact"
)

const (
	// pollInterval is for a wait whose end may bring no event, such as a suspension.
	pollInterval = 2 * time.Second
	// progressDelay saves the writes for states that are over in a moment.
	progressDelay = 2 * time.Second
)

// reconciliation is the state of one reconciliation of a HelmRelease. One goroutine owns it.
type reconciliation struct {
	rs       *Releases
	m        *member
	o        *helmRelease
	parent   kustomization.Parent
	triggers triggers
	// hr has the status as it is to be, and stored is the last that was written.
	hr     spec.FluxV2
	stored helmv2.HelmReleaseStatus
	// view has what has been found so far, but for the status.
	view view

	// These are set by open.
	account object.ID
	client  *kube.Client
	release *sdk.Release

	checks checks
	inputs inputs
	// secrets are the values to mask.
	secrets redact.Secrets
	// forced is set while a request for an upgrade has yet to be served.
	forced bool
}

// pending is a reason to do nothing yet that is no fault, and is likely to pass in a moment.
type pending struct{ error }

func isPending(err error) bool { return errors.As(err, new(pending)) }

// errSuperseded ends a reconciliation when the watch is about to bring a newer version of the object, or its deletion.
var errSuperseded = errors.New("it has just changed")

// serve reconciles a release if there is a reason to, and schedules the next reconciliation.
func (rs *Releases) serve(ctx context.Context, m *member) {
	o, exists := rs.objects.Get(m.id)
	last := m.view.Load()
	if rs.member(m.id) != m {
		return
	} else if !exists || last != nil && last.of.UID != o.UID {
		rs.forget(m)
		return
	}

	if rs.isForAnotherReplica(ctx, m, o) {
		rs.leave(m)
		return
	}

	changed := !last.isOf(o) || !m.due.IsZero() && !time.Now().Before(m.due)
	m.deciding.Store(changed || triggers(m.triggers.Load())&(newInputs|awaitedChanged) != 0)
	r := rs.newReconciliation(m, o, triggers(m.triggers.Swap(0)))
	if changed || r.hasNews() {
		r.run(ctx)
	}
	wasDeciding := m.deciding.Swap(false)
	if wasDeciding || m.view.Load() != last {
		rs.notifyWaiters(m)
	}
	rs.queue.AddAt(m, m.due)
}

// notifyWaiters wakes the apps and the releases that wait for a release.
func (rs *Releases) notifyWaiters(m *member) {
	rs.AppChanged(m.id)
	rs.apps.ReleaseChanged()
}

// forget drops a member. If there is a new HelmRelease of the same name, that gets a new member.
func (rs *Releases) forget(m *member) {
	m.release()
	rs.setWaiting(m)
	rs.byView.set(m.id, storageKey{})
	rs.env.Durations.Forget(m.id)
	rs.mu.Lock()
	delete(rs.members, m.id)
	rs.mu.Unlock()
	if _, exists := rs.objects.Get(m.id); exists {
		rs.objectChanged(m.id)
	}
	rs.notifyWaiters(m)
}

func (rs *Releases) newReconciliation(m *member, o *helmRelease, why triggers) *reconciliation {
	r := &reconciliation{rs: rs, m: m, o: o, parent: rs.apps.ParentOf(o.Labels), triggers: why, view: view{of: o}}
	r.stored = toolkit.LatestStatus(&m.writer, &o.Head, o.Status)
	r.hr = rs.typed(o)
	r.hr.Status = *r.stored.DeepCopy()
	return r
}

// typed returns the object in the type whose methods know the spec's defaults.
func (rs *Releases) typed(o *helmRelease) spec.FluxV2 {
	return spec.FluxV2{
		HelmRelease:   &helmv2.HelmRelease{ObjectMeta: o.ObjectMeta, Spec: o.Spec},
		Helm3Defaults: rs.settings.Gate("UseHelm3Defaults", false), AllowDNS: rs.settings.Gate("AllowDNSLookups", false),
	}
}

// hasNews reports whether the triggers call for a reconciliation. It ignores watch events for the release's own writes,
// and for its objects' status.
func (r *reconciliation) hasNews() bool {
	m := r.m
	switch {
	case r.triggers&^(newRecords|newObjects) != 0:
		return true
	case r.triggers&newObjects != 0 && m.tracking.isEdited():
		return true
	}
	return r.triggers&newRecords != 0 && m.cluster != nil &&
		!m.cluster.stillHas(targetOf(r.o).in(m.cluster.helm), m.records.Back(0))
}

func (r *reconciliation) run(ctx context.Context) {
	began := time.Now()
	r.m.due = time.Time{}
	r.rs.setWaiting(r.m)
	if !r.rs.settings.Selects(&r.o.Head) || r.o.Spec.Suspend && !r.o.Deleted() {
		r.m.release()
		r.publish()
		return
	}

	err := r.reconcile(ctx)
	switch {
	case ctx.Err() != nil:
	case errors.Is(err, errSuperseded):
		r.view.pending = true
		r.publish()
		r.wake(pollInterval)
	default:
		r.conclude(ctx, err)
		r.rs.env.Durations.Observe(r.m.id, time.Since(began))
	}
}

func (r *reconciliation) reconcile(ctx context.Context) (err error) {
	defer helm.RecoverLibrary(&err)
	if err := r.askLeader(ctx); err != nil {
		return err
	}
	r.secrets = inlineSecrets(r.parent, r.o)
	if r.o.Deleted() {
		return r.finalise(ctx)
	}
	hadFinalizer, err := toolkit.SetFinalizer(ctx, r.writer(), &r.o.Head, toolkit.Finalizer, true)
	if !hadFinalizer {
		return cmp.Or(err, errSuperseded)
	}
	if failure := r.readSpec(); failure != nil {
		r.m.untrack()
		return failure
	}
	if err := r.open(ctx); err != nil {
		return err
	}

	// The objects that are deployed are repaired even while the next chart or values cannot be had.
	err = r.gather(ctx)
	// While the parent builds, which values are secret is only a guess, and the workloads must not remember that.
	hasValues := err == nil && !isPending(r.inputs.unapplied)
	if errRecords := r.readRecords(ctx); errRecords != nil {
		return cmp.Or(err, errRecords)
	}
	r.view.read = targetOf(r.o)
	if err == nil {
		err = r.converge(ctx)
	}
	r.watchWorkloads(ctx, hasValues)
	errDrift := r.inspect(ctx)
	errSweep := r.sweep(ctx, isPending(err))
	return cmp.Or(err, errDrift, errSweep)
}

func (r *reconciliation) writer() kube.Writer {
	return kube.Writer{Client: r.rs.env.Client, Manager: toolkit.HelmController}
}

// checks are the parts of a spec that take parsing.
type checks struct {
	health       expression.HealthRules
	dependencies []dependency.Dependency
	ignored      []ignoreRule
}

// readSpec refuses what weir does not implement, and what cannot work.
func (r *reconciliation) readSpec() (failure *toolkit.Failure) {
	if refusal := r.o.Refusal(); refusal != nil {
		return refusal
	}
	_, errAnswer := helm.AnswerIn(r.o.Annotations)
	if err := cmp.Or(targetOf(r.o).check(), errAnswer); err != nil {
		return toolkit.Stall(invalidSpecReason, err)
	}
	var err error
	r.checks.ignored, err = readIgnoreRules(r.hr.GetDriftDetection().Ignore)
	if err != nil {
		return toolkit.Stall(invalidSpecReason, err)
	}
	r.checks.health, err = expression.ParseHealthRules(r.o.Spec.HealthCheckExprs)
	if err != nil {
		return toolkit.Stall(meta.InvalidCELExpressionReason, err)
	}
	r.checks.dependencies, failure = dependency.Read(r.rs.settings, &r.o.Head, r.o.Spec.DependsOn)
	return failure
}

// open decides on the release's rights, and connects to its cluster.
func (r *reconciliation) open(ctx context.Context) error {
	r.account = r.rs.settings.AccountOf(&r.o.Head, r.o.Spec.ServiceAccountName)
	lent, err := r.rs.lend(ctx, r.o)
	if err != nil {
		r.m.untrack()
		r.rs.setWaiting(r.m, r.parent.ID, releaseIn(r.o.Labels))
		return err
	}
	if r.triggers&newInputs != 0 || r.isRequested() || !r.m.view.Load().isOf(r.o) {
		r.rs.env.References.Forget(referencesOf(r.o)...)
	}
	target, err := r.rs.clusters.Of(ctx, &r.o.Head, r.o.Spec.KubeConfig)
	if err != nil {
		return toolkit.Fail("RESTClientError", err)
	}
	if !r.rs.env.Holds(r.rs.placeOf(r.o)) {
		return pending{toolkit.ErrNotHeld}
	}

	r.m.useCluster(target)
	r.client = target.as(r.account).Client
	r.release = r.openRelease(targetOf(r.o))
	r.view.client = r.client
	r.view.Neighbour = kustomization.Neighbour{App: r.parent.ID, Namespace: r.o.Namespace, Server: r.client.Server(), Lent: lent}
	return nil
}

// as returns the cluster as a service account sees it. If the account has no name, it uses the cluster's own
// credential.
func (c *cluster) as(account object.ID) *sdk.Cluster {
	if account.Name == "" {
		return c.helm
	}
	return c.helm.As(c.helm.Client.As(account))
}

func (r *reconciliation) openRelease(t target) *sdk.Release {
	release := t.in(r.m.cluster.as(r.account))
	release.Since = *r.m.enqueuedAt.Load()
	return release
}

func (r *reconciliation) isRequested() bool { return r.o.Request() != r.stored.LastHandledReconcileAt }

// readRecords makes no request if the watch shows that they are as they were.
func (r *reconciliation) readRecords(ctx context.Context) error {
	if !r.isRequested() && r.m.cluster.stillHas(r.release, r.m.records.Back(0)) {
		return nil
	}
	return r.reread(ctx)
}

func (r *reconciliation) reread(ctx context.Context) error {
	records, err := r.release.Records(ctx)
	if err != nil {
		return toolkit.Fail("StateError", err)
	}
	r.m.records = records
	return nil
}

// wake asks for the next reconciliation after some time at the latest.
func (r *reconciliation) wake(after time.Duration) { r.wakeAt(time.Now().Add(after)) }

func (r *reconciliation) wakeAt(at time.Time) { r.m.due = pace.Earliest(r.m.due, at) }

// explain returns an error's text with the secrets masked. Every error that leaves a reconciliation must go through it.
func (r *reconciliation) explain(err error) string {
	secrets := slices.Concat(r.secrets, r.m.tracking.knownSecrets())
	if r.release != nil {
		secrets = append(secrets, r.release.Secrets...)
	}
	return helm.Explain(err, secrets)
}
