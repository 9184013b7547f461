package helm

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/helm/sdk"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/status"
)

// recordsRoute is the live cache's route for Helm's records. The route of any other object is the ID of its
// HelmRelease.
const recordsRoute = "records"

// selection selects the objects and the records of all of an app's releases.
func selection(config engine.Config) kube.Selection {
	s := config.Selection()
	s.Label, s.Route, s.Fingerprint = sourceMark, routeOf, Fingerprint
	s.Manager = func(string) string { return sdk.Manager }
	return s
}

func routeOf(live *kube.Live) string {
	if sdk.IsRecord(live) {
		return recordsRoute
	}
	return live.Annotations[antecedentAnnotation]
}

// Fingerprint changes with all but an object's status.
// It cannot go by managedFields, since Helm 3 does not apply on the server's side.
func Fingerprint(live *kube.Live, _ string) string {
	if live.Generation == 0 {
		return live.ResourceVersion
	}
	return object.Digest(fmt.Append(nil, live.UID, live.Generation, live.Labels, live.Annotations))
}

// recordChanged queues the HelmReleases that name a record's release.
func (c *Controller) recordChanged(id object.ID, _ kube.Change) {
	if release, isRecord := sdk.ReleaseOf(id); isRecord {
		c.enqueueByRelease(release)
	}
}

// untrack stops following the objects of a release that is in no state to be repaired.
func (w *worker) untrack() {
	inventory := w.inventory.Swap(nil)
	if inventory != nil {
		inventory.Close()
	}
	w.locked(func() { w.view.drift, w.view.skipped, w.view.warnings = nil, nil, nil })
}

// edited reports whether any object of the deployed revision may have drifted.
func (w *worker) edited() bool {
	inventory := w.inventory.Load()
	return inventory != nil && inventory.Due(engine.RetryNone)
}

// repairMeanwhile keeps a slow rendering from holding up the repairs of the revision that is deployed.
func (r *reconciliation) repairMeanwhile(ctx context.Context) {
	if r.worker.inventory.Load() == nil || r.worker.edited() {
		_ = r.inspect(ctx) // The reconcile ends with another inspection, which reports a failure.
	}
}

// inspect has the engine look at the objects of the deployed revision that are new or have changed, and repair them.
func (r *reconciliation) inspect(ctx context.Context) error {
	last := r.records.Back(0)
	if !last.Deployed() {
		r.worker.untrack()
		return nil
	}
	pass := engine.Pass{Retry: engine.RetryDue, Guard: guard{r.worker}, Observer: r.publishRepair}
	if r.triggers&(retry|pollVersions) != 0 {
		pass.Retry = engine.RetryAll
	}
	pass.Reapply = r.triggers&reapply != 0
	inventory := r.worker.inventory.Load()
	if inventory == nil || inventory.Revision() != last.UID || inventory.Due(pass.Retry) {
		err := r.track(ctx, last)
		if err != nil {
			return err
		}
	}
	pass.Deployer = deployer{r}
	pass.Secrets = slices.Concat(r.secrets, r.memory.deployed.secrets)
	r.showDrift(r.worker.inventory.Load().Run(ctx, pass))
	r.noteHealth(ctx)
	return context.Cause(ctx)
}

// track gives the engine the objects of a revision, in the versions that are served now.
func (r *reconciliation) track(ctx context.Context, record sdk.Record) error {
	objects, clientSide, err := ReadObjects(ctx, r.release, record, func(sdk.Member) bool { return false })
	if err != nil {
		return err
	}
	r.memory.deployed = deployment{at: record.Written, clientSide: clientSide, secrets: distinct(r.release.Secrets)}
	inventory := r.worker.inventory.Load()
	if inventory == nil {
		clients := engine.Clients{Target: r.host.Client, Live: r.controller.live}
		inventory = engine.OpenInventory(clients, r.host.Config, r.id.String(), r.worker.objectChanged)
	}
	inventory.Track(record.UID, objects)
	r.worker.inventory.Store(inventory)
	return nil
}

// ReadObjects returns the members of a revision as an inventory takes them, less those that are ignored. It also
// reports whether Helm wrote them without a server-side apply.
func ReadObjects(
	ctx context.Context, release *sdk.Release, record sdk.Record, ignores func(sdk.Member) bool,
) (objects []*object.Object, clientSide bool, err error) {
	stored, err := release.Read(ctx, record)
	if err != nil {
		return nil, false, err
	}
	members, err := release.Members(ctx, stored.Manifest)
	if err != nil {
		return nil, false, err
	}
	for _, m := range lastOfEach(slices.DeleteFunc(members, ignores)) {
		o, err := object.New(m.Fields, object.Origin{File: m.Template})
		if err != nil {
			return nil, false, fmt.Errorf("%s: %w", m.Template, err)
		}
		objects = append(objects, o)
	}
	return objects, !sdk.ServerSide(stored), nil
}

// lastOfEach keeps the definition that Helm applied last, where a chart has an object twice.
func lastOfEach(manifests []sdk.Member) []sdk.Member {
	seen := map[object.ID]bool{}
	slices.Reverse(manifests)
	manifests = slices.DeleteFunc(manifests, func(m sdk.Member) bool {
		repeated := seen[m.ID()]
		seen[m.ID()] = true
		return repeated || m.Name == ""
	})
	slices.Reverse(manifests)
	return manifests
}

func (r *reconciliation) publishRepair(event status.Event) {
	if event.Change != nil && event.Change.Repair {
		r.publish(News{Repair: event.Change})
	}
}

// showDrift shows the engine's problems as warnings, since the release itself is deployed.
func (r *reconciliation) showDrift(result *engine.Result) {
	var warnings []string
	for _, problem := range result.Problems {
		warnings = append(warnings, cmp.Or(problem.ID, "a repair failed:")+" "+problem.Message)
	}
	r.memory.due = pace.Earliest(r.memory.due, result.Due)
	r.worker.locked(func() {
		view := &r.worker.view
		view.drift, view.skipped, view.warnings = result.Drift, result.Skipped, warnings
	})
}

// driftWhilePaused adds the edits that the watches have shown since the last inspection to the drift that it found.
func (w *worker) driftWhilePaused(found []status.Drift) []status.Drift {
	inventory := w.inventory.Load()
	if inventory == nil {
		return found
	}
	since := slices.DeleteFunc(inventory.Edits(), func(edit status.Drift) bool {
		return slices.ContainsFunc(found, func(drift status.Drift) bool { return drift.ID == edit.ID })
	})
	return slices.Concat(found, since)
}

// Member is an object of a release's deployed revision.
type Member struct {
	engine.Member
	// HelmRelease is the one whose chart has it.
	HelmRelease object.ID
}

// Members gives the objects of all releases that match. It makes no request for any of them.
func (c *Controller) Members(ctx context.Context, matches func(*engine.Item) bool) []Member {
	var members []Member
	for _, w := range c.allWorkers() {
		inventory := w.inventory.Load()
		if inventory == nil {
			continue
		}
		for _, m := range inventory.Members(ctx, matches) {
			members = append(members, Member{m, w.id})
		}
	}
	return members
}
