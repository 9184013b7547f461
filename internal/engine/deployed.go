package engine

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// Deployer is the writer of an inventory. Repairs are made in its name and in its way, so that it can go on from them.
type Deployer interface {
	// Mark adds its labels and annotations to a manifest.
	Mark(manifest object.Fields)
	// Owns reports whether nobody else has taken a live object.
	Owns(live *kube.Live) bool
	// Adopt gives a live object the marks that it lacks. It returns live itself if there are none.
	Adopt(ctx context.Context, ref kube.Ref, live *kube.Live) (*kube.Live, error)
	// Apply writes a manifest over the live object, which is nil if there is none.
	Apply(ctx context.Context, ref kube.Ref, manifest object.Fields, live *kube.Live, dryRun bool) (kube.Written, error)
	// ClientSide reports whether the objects were deployed with patches, so that Apply may refuse their manifests.
	ClientSide() bool
	// Patch writes a manifest in that way.
	Patch(ctx context.Context, ref kube.Ref, manifest object.Fields) error
}

// checkDeployed is the work on an object of an inventory. No stored fingerprint says whether it has drifted, and the
// deployer may not have applied it on the server's side. So it is compared with its manifest, and if that does not
// settle it, with a dry run.
func (a *application) checkDeployed(ctx context.Context) (outcome, error) {
	deployer := a.run.pass.Deployer
	var err error
	a.live, err = a.run.client.Get(ctx, a.ref)
	if apierrors.IsNotFound(err) {
		return a.recreateDeployed(ctx)
	}
	if err != nil {
		return outcome{}, err
	}
	a.run.edit(a.ID, func(e *ledger.Entry) { e.Pending = false })
	if !deployer.Owns(a.live) {
		a.observe(a.live)
		o := refused("has been taken by another release or by a weir source, and is left to it", "")
		o.reason = takenByAnother
		a.run.edit(a.ID, func(e *ledger.Entry) { e.UID = "" }) // With no UID, nothing that happens to it is drift.
		return o, nil
	}
	adopted, err := deployer.Adopt(ctx, a.ref, a.live)
	if err != nil {
		return outcome{}, err
	}
	a.live = adopted
	a.observe(a.live)
	if o, paused := a.pausedDeployed(); paused {
		a.record(a.live, status.Unchanged)
		return o, nil
	}
	fields := a.manifest()
	a.preserveLiveValues(fields, a.live)
	if a.keepsEdits() || Covers(a.live.Fields(), fields) && len(a.additions(a.live)) == 0 {
		a.record(a.live, status.Unchanged)
		return unchanged, nil
	}
	return a.compareDeployed(ctx, fields)
}

func (a *application) pausedDeployed() (outcome, bool) {
	if a.Ignore {
		return skipped(pausedInGit), true
	}
	return a.paused(), a.run.config.Aliases.Pauses(a.live.Labels, a.live.Annotations)
}

// keepsEdits reports whether the live object is not to be repaired.
func (a *application) keepsEdits() bool {
	return object.ForbidsRepair(a.live.Labels, a.live.Annotations) || a.CreateOnly || a.live.DeletionTimestamp != nil
}

func (a *application) recreateDeployed(ctx context.Context) (outcome, error) {
	a.live, a.state = nil, kube.State{Gone: true}
	a.run.store.Forget(a.ID)
	if a.Ignore {
		return outcome{action: status.Skipped, detail: pausedInGit, remember: true}, nil
	}
	if a.Expires {
		a.run.edit(a.ID, func(e *ledger.Entry) { e.Ended, e.Pending = object.Unknown, false })
		return unchanged, nil
	}
	a.run.edit(a.ID, func(e *ledger.Entry) { e.Pending = true })
	if !a.repairs() {
		return a.reportDeletion(), nil
	}
	return a.restoreDeployed(ctx, a.manifest())
}

func (a *application) compareDeployed(ctx context.Context, fields object.Fields) (outcome, error) {
	deployer := a.run.pass.Deployer
	trial, err := deployer.Apply(ctx, a.ref, fields, a.live, true)
	switch {
	case kube.Invalid(err) && deployer.ClientSide():
		return a.patchDeployed(ctx, fields)
	case err != nil:
		return outcome{}, err
	case !a.repairs():
		return a.reportDrift(trial.Live), nil
	case !SameContent(a.live, trial.Live):
		return a.restoreDeployed(ctx, fields)
	}
	a.record(a.live, status.Unchanged)
	// In the dry run's answer, a field that a person has set as the manifest does is no longer only theirs.
	additions := a.additions(trial.Live)
	if len(additions) > 0 && a.run.config.Drift == Strict {
		return a.handleAdditions(ctx, unchanged, a.live)
	}
	return outcome{action: status.Unchanged, drift: additions}, nil
}

func (a *application) restoreDeployed(ctx context.Context, fields object.Fields) (outcome, error) {
	if o, backingOff := a.fighting(); backingOff {
		return o, nil
	}
	deployer := a.run.pass.Deployer
	written, err := deployer.Apply(ctx, a.ref, fields, a.live, false)
	if kube.Invalid(err) && deployer.ClientSide() {
		return a.patchDeployed(ctx, fields)
	}
	if err != nil {
		return outcome{}, err
	}
	return a.handleAdditions(ctx, a.repairedTo(written.Live), written.Live)
}

// patchDeployed is for an object that only the client's side can write. Whether it had drifted shows only afterwards.
func (a *application) patchDeployed(ctx context.Context, fields object.Fields) (outcome, error) {
	if !a.repairs() {
		return unchanged, nil
	}
	if o, backingOff := a.fighting(); backingOff {
		return o, nil
	}
	err := a.run.pass.Deployer.Patch(ctx, a.ref, fields)
	if err != nil {
		return outcome{}, err
	}
	after, err := a.run.client.Get(ctx, a.ref)
	if err != nil {
		return outcome{}, err
	}
	if a.live != nil && SameContent(a.live, after) {
		a.record(after, status.Unchanged)
		return unchanged, nil
	}
	return a.repairedTo(after), nil
}

func (a *application) repairedTo(after *kube.Live) outcome {
	o := outcome{action: status.Configured, repair: true, detail: a.noteRepair(after)}
	if a.live == nil {
		o.action = status.Created
	}
	a.record(after, o.action)
	return o
}

// preserveLiveValues puts in the live values of the fields that are others' to set. They cannot be left out, since a
// patch would take them to be deleted. The write's precondition keeps them current.
func (a *application) preserveLiveValues(fields object.Fields, live *kube.Live) {
	paths := a.IgnoreFields
	autoscaled := slices.ContainsFunc(live.ManagedFields, func(entry kube.Entry) bool {
		return entry.Subresource == "scale" && !a.run.config.ManualManagers.Include(entry.Manager)
	})
	if autoscaled {
		paths = append(slices.Clip(paths), replicasPath)
	}
	current := live.Fields()
	for _, path := range paths {
		PreserveField(fields, path, current)
	}
}

// Covers reports whether a live object has all that a manifest has. Where it has not, only the server can tell
// whether it differs, since a value may have been normalised.
func Covers(live, wanted object.Fields) bool {
	return covers(map[string]any(live), map[string]any(wanted))
}

func covers(live, wanted any) bool {
	switch wanted := wanted.(type) {
	case nil:
		return true
	case map[string]any:
		have, _ := live.(map[string]any)
		for key, value := range wanted {
			if !covers(have[key], value) {
				return false
			}
		}
		return true
	case []any:
		have, _ := live.([]any)
		return slices.EqualFunc(have, wanted, covers)
	}
	return live == wanted
}
