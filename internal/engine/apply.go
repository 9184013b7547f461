package engine

import (
	"cmp"
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/cluster/ssa"
	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/redact"
	"github.com/weir-gitops/weir/internal/show"
	"github.com/weir-gitops/weir/internal/status"
)

// Every write names the version of the object that it was decided on. A
// conflict means only that the decision must be made again, on a fresh read.
const conflictRetries = 8

// application is the work on one object.
type application struct {
	run *run
	*step
	ref kube.Ref
	// writer is the pass's, but dry if the step may only report.
	writer kube.Writer
	// live is the object before the write, if it was read and exists.
	live *kube.Live
	// sent is set once a write has been tried.
	sent bool
	// removing are the additions that have been taken over, so that the next apply that succeeds removes them.
	removing []status.Drift
}

func (x *run) apply(ctx context.Context, s *step) outcome {
	a := &application{run: x, step: s, writer: x.writer}
	a.writer.DryRun = x.pass.DryRun || !s.repairs()
	x.noteHealthy(s)
	o, err := a.attempt(ctx)
	for try := 1; err != nil && a.awaitsDefinition(ctx, err, try); try++ {
		o, err = a.attempt(ctx)
	}
	if err != nil {
		o = a.failed(err)
	}
	return o
}

func (a *application) attempt(ctx context.Context) (outcome, error) {
	resource, err := a.run.client.Resource(ctx, a.ID.GroupKind, a.Version)
	if err != nil {
		return outcome{}, err
	}
	a.ref = resource.At(a.ID.Namespace, a.ID.Name)
	if a.run.pass.Deployer != nil {
		return retryConflicts(ctx, a.checkDeployed)
	}
	wrongScope := resource.Namespaced != (a.ID.Namespace != "")
	if wrongScope && a.run.desired.definitionOf(a.ID.GroupKind) == nil {
		a.run.reconciler.resolveAgain(a.run.desired)
		return waiting("its CRD has changed its scope").retried(), nil
	}
	if wrongScope {
		return refused("the CRD in git and the server disagree on whether this kind has a namespace", "").retried(), nil
	}
	if version, blind := a.versionWithoutRead(); blind {
		o, err := a.send(ctx, a.manifest(), version)
		if version == kube.CreateOnly {
			a.countExisting(apierrors.IsConflict(err))
		}
		if !apierrors.IsConflict(err) && (version == kube.CreateOnly || !a.canRecreateOrPatch(err)) {
			return o, err
		}
	}
	return retryConflicts(ctx, a.readAndApply)
}

func retryConflicts(ctx context.Context, attempt func(context.Context) (outcome, error)) (outcome, error) {
	for try := 1; ; try++ {
		o, err := attempt(ctx)
		if !apierrors.IsConflict(err) || try == conflictRetries {
			return o, err
		}
	}
}

// versionWithoutRead gives the version to write to if that is safe with no read:
// the object is new, or the watches show it as it was last applied.
func (a *application) versionWithoutRead() (string, bool) {
	switch {
	case a.writer.DryRun && !a.run.pass.preflight, a.CreateOnly, a.hook != nil:
		return "", false
	case a.state.Gone:
		// Once this many new objects have turned out to exist, as in a takeover, to read first is the cheaper way.
		const tolerated = 8
		return kube.CreateOnly, a.entry.UID == "" && a.run.existed.Load() < tolerated
	}
	intact := a.state.Managed && (a.entry.UID == "" || a.state.Fingerprint == a.entry.Fingerprint)
	// Old secrets must be known, to mask them in the answer. Only a read shows that a Service is headless.
	holdsSecrets := a.ID.GroupKind == object.Secret || len(a.SecretPaths) > 0 || a.entry.SecretFields != ""
	needsLive := holdsSecrets || a.ID.GroupKind == object.Service || a.state.ByHand != "" || a.state.LacksAccountCopy
	return a.state.Version, intact && !needsLive && !a.mayHaveIgnoredFields()
}

func (a *application) countExisting(existed bool) {
	if existed {
		a.run.existed.Add(1)
	} else if a.run.existed.Load() > 0 {
		a.run.existed.Add(-1)
	}
}

// manifest is the object as it is sent.
func (a *application) manifest() object.Fields {
	fields := a.Fields(a.ID.Namespace)
	object.Prepare(fields)
	if deployer := a.run.pass.Deployer; deployer != nil {
		deployer.Mark(fields)
		return fields
	}
	for key, value := range a.run.config.ownerLabels() {
		fields.Set(value, "metadata", "labels", key)
	}
	if m := a.run.config.Migration; m != nil {
		fields.Set(m.Mark(a.ID), "metadata", "labels", m.Label)
	}
	return fields
}

func (a *application) readAndApply(ctx context.Context) (outcome, error) {
	var err error
	a.live, err = a.run.client.Get(ctx, a.ref)
	a.countExisting(err == nil)
	if apierrors.IsNotFound(err) {
		completed := a.jobCompleted()
		a.run.store.Forget(a.ID)
		a.state = kube.State{Gone: true}
		if completed {
			return unchanged, nil
		}
		return a.create(ctx)
	} else if err != nil {
		return outcome{}, err
	}
	a.observe(a.live)
	if o, stopped := a.checkLive(); stopped {
		return o, nil
	}
	if a.replacesRun() {
		return a.recreate(ctx, a.live)
	}
	if a.why == drifted || a.why == hasAdditions {
		if a.live.Fingerprint(a.writer.Manager) == a.entry.Fingerprint && !a.state.Gone {
			a.run.edit(a.ID, func(e *ledger.Entry) { e.Pending = false })
			return a.checkUnchanged(ctx)
		}
	}
	if o, backingOff := a.backOff(); backingOff {
		return o, nil
	}
	return a.update(ctx)
}

// observe tells the store of an answer, and keeps the state that the outcome is true of.
func (a *application) observe(live *kube.Live) { a.state = a.run.store.Observe(a.ref, live) }

// checkLive gives the outcome of an object whose live version must not be written, and reports whether that is so.
func (a *application) checkLive() (outcome, bool) {
	switch {
	case a.run.config.Aliases.Pauses(a.live.Labels, a.live.Annotations):
		o := a.step.paused()
		o.retry = a.state.Gone // no watch will say when that ends
		return o, true
	case a.live.DeletionTimestamp != nil && a.jobCompleted():
		return unchanged, true
	case a.live.DeletionTimestamp != nil:
		return waiting(terminating(kube.Terminating(a.live))).retried(), true
	case a.CreateOnly:
		return a.leaveExisting(), true
	}
	return a.refuseForeign()
}

// leaveExisting is the outcome of an object that is marked only to be created, and exists.
func (a *application) leaveExisting() outcome {
	if a.state.Gone || !a.state.Managed {
		return skipped("it exists, and is marked only to be created")
	}
	a.record(a.live, status.Unchanged)
	return unchanged
}

func (a *application) create(ctx context.Context) (outcome, error) {
	if !a.repairs() {
		return a.reportDeletion(), nil
	}
	if o, backingOff := a.backOff(); backingOff {
		return o, nil
	}
	if err := a.expectCreation(ctx); err != nil {
		return outcome{}, err
	}
	return a.send(ctx, a.manifest(), kube.CreateOnly)
}

// expectCreation stores that the object may be about to exist, if the plan did not foresee it.
func (a *application) expectCreation(ctx context.Context) error {
	if entry, _ := a.run.ledger.Get(a.ID); entry.Pending {
		return nil
	}
	a.run.edit(a.ID, func(e *ledger.Entry) { e.Pending = true })
	return a.run.save(ctx)
}

func (a *application) update(ctx context.Context) (outcome, error) {
	fields := a.manifest()
	if err := a.preserveIgnoredFields(ctx, fields, a.live); err != nil {
		return outcome{}, err
	}
	var o outcome
	current, err := a.live, ssa.StaysHeadless(a.ref, a.live, fields, a.ours)
	if err == nil {
		current, err = a.takeOver(ctx, fields)
	}
	if err == nil {
		current, err = a.ownSharedFields(ctx, current)
	}
	if err == nil {
		current, err = ssa.ClaimAccount(ctx, a.writer, a.ref, current, fields)
	}
	if err == nil {
		o, err = a.send(ctx, fields, current.ResourceVersion)
	}
	if a.canRecreateOrPatch(err) {
		return a.recreateOrPatch(ctx, fields, cmp.Or(current, a.live), err)
	}
	return o, err
}

// send applies fields to one version of the object.
func (a *application) send(ctx context.Context, fields object.Fields, version string) (outcome, error) {
	a.sent = true
	written, err := ssa.Apply(ctx, a.writer, a.ref, fields, version)
	if err != nil {
		return outcome{}, err
	}
	return a.applied(ctx, written)
}

// applied does all that follows from a write that succeeded.
func (a *application) applied(ctx context.Context, written kube.Written) (outcome, error) {
	o := outcome{action: status.Configured}
	for _, text := range written.Warnings {
		o.warnings = append(o.warnings, warning{message: a.secrets().Redact(text)})
	}
	if written.Created {
		o.action, a.live = status.Created, nil
	}
	if label := a.run.config.missingLabel(written.Live); label != "" {
		o.warnings = append(o.warnings, labelDropped(label))
	}
	if a.run.pass.preflight {
		return o, nil
	}
	if a.writer.DryRun {
		return a.preview(ctx, o, written.Live)
	}
	after := a.ownSharedFieldsAfterApply(ctx, written.Live)
	if !written.Created && a.sameAsBefore(after) {
		o.action = status.Unchanged
	}
	a.record(after, o.action)
	if a.why == drifted && o.action != status.Unchanged {
		o.repair, o.detail = true, a.noteRepair(after)
	}
	if a.Defines != nil {
		if err := a.awaitEstablished(ctx, after); err != nil {
			a.run.edit(a.ID, func(e *ledger.Entry) { e.Digest = "" })
			return outcome{}, err
		}
	}
	return a.handleAdditions(ctx, o, after)
}

func labelDropped(label string) warning {
	return warning{
		message: "lost the label " + label + " as it was written, so it is not watched, and would not be pruned",
		hint: "A mutating admission webhook or policy, or the API that serves this kind, drops the label. " +
			"Have it keep it.",
	}
}

// sameAsBefore reports whether a write changed nothing. The server sometimes
// stores a new version all the same, so that is only the last thing to go by.
func (a *application) sameAsBefore(after *kube.Live) bool {
	switch {
	case a.live != nil:
		return SameContent(a.live, after)
	case a.why == reapplied:
		return after.Fingerprint(a.writer.Manager) == a.state.Fingerprint
	}
	return after.ResourceVersion == a.state.Version
}

// record puts a write in the store and the ledger.
func (a *application) record(live *kube.Live, action status.Action) {
	a.observe(live)
	if !a.restores && a.hook == nil {
		a.run.noteApplied(a.Item)
	}
	a.run.edit(a.ID, func(e *ledger.Entry) {
		repeats := a.restores || e.Digest == a.Digest && a.why != changed && a.hook == nil
		if !a.restores {
			*e = withManifestMarks(*e, a.Item)
		}
		e.Version = a.Version
		e.UID = string(live.UID)
		e.Digest = a.Digest
		e.Fingerprint = a.run.store.Fingerprint(live)
		e.Pending = false
		e.Inherited = false
		e.SecretFields = ledger.JoinPaths(a.SecretPaths)
		if a.Expires {
			e.Ended = a.state.Ended
		}
		if action != status.Unchanged || e.Time == 0 {
			a.stamp(e, repeats)
		}
	})
}

// stamp gives an entry the commit and the time of a write. If the write repeats a manifest, the entry also keeps those
// of the write that first sent it.
func (a *application) stamp(e *ledger.Entry, repeats bool) {
	first := e.LastChange()
	e.Changed = nil
	if repeats && first.Time != 0 {
		e.Changed = &first
	}
	e.Time, e.Restored = time.Now().Unix(), a.restores || a.run.pass.Wait != ""
	if !e.Restored {
		e.Revision = a.run.pass.Revision.Commit
	}
}

func (a *application) failed(err error) outcome {
	if a.sent && !a.writer.DryRun && a.why == changed && noVerdict(err) {
		a.run.reconciler.lastApplied.forget(a.ID) // The write may have been made.
		a.run.edit(a.ID, func(e *ledger.Entry) { e.Digest = "" })
	}
	if o, excused := a.excuseInDryRun(err); excused {
		return o
	}
	if kube.NamespaceTerminating(err) {
		o := waiting("needs " + a.run.name(namespaceOf(a.ID)) + ", which is terminating").retried()
		o.reason = namespaceGone
		return o
	}
	if apierrors.IsNotFound(err) && !kube.MissingNamespace(err) {
		a.run.client.ForgetGroup(a.ID.Group) // the kind may no longer be served
	}
	o := failure(a.ID, err, a.secrets())
	if kube.MissingNamespace(err) {
		o.reason = namespaceGone
	}
	if a.run.pass.Deployer != nil {
		o.detail = "cannot be repaired: " + o.detail
		return o.retried()
	}
	if fields := kube.ImmutableFields(err); len(fields) > 0 {
		o.hint = a.immutableHint(fields)
	}
	return o
}

// secrets are the values that an answer about this object could echo, both wanted and live.
func (a *application) secrets() redact.Secrets {
	secrets := slices.Concat(a.run.pass.Secrets, show.SecretValues(a.manifest(), a.SecretPaths))
	if a.live != nil {
		secrets = append(secrets,
			show.SecretValues(a.live.Fields(), slices.Concat(a.SecretPaths, a.entry.SecretPaths()))...)
	}
	return secrets
}
