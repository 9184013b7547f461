package helmrelease

import (
	"context"
	"fmt"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"helm.sh/helm/v4/pkg/release/common"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/helm"
	"github.com/weir-gitops/weir/internal/helm/sdk"
	"github.com/weir-gitops/weir/internal/object"
)

// stampLabel is on each record that weir makes. It has the revision, part of the HelmRelease's UID, and the digest of
// the inputs. With it, a restart finds a revision that the status has missed. Helm copies labels to later revisions,
// and the revision's number tells such a copy from the original.
const stampLabel = "weir.dev/flux-revision"

func (r *reconciliation) stampPrefix(revision int) string {
	return fmt.Sprintf("%d.%s.", revision, shortUID(r.o))
}

func shortUID(o *helmRelease) string { return fmt.Sprintf("%.8s", o.UID) }

// makerOf gives the shortUID of the last HelmRelease for which weir has made a revision, or "".
func makerOf(record sdk.Record) string {
	_, rest, _ := strings.Cut(record.Labels[stampLabel], ".")
	uid, _, _ := strings.Cut(rest, ".")
	return uid
}

// stampOn returns the digest of a revision's inputs, if weir has made that revision for this HelmRelease.
func (r *reconciliation) stampOn(record sdk.Record) (inputs string, stamped bool) {
	return strings.CutPrefix(record.Labels[stampLabel], r.stampPrefix(record.Revision))
}

// isKnown reports whether the last revision is the newest of the history, which it first brings up to date if that is weir's own.
// Unlike Flux, it goes by the revision's time and not by a digest of Helm's structs, which differ between versions of Helm.
func (r *reconciliation) isKnown(ctx context.Context, last sdk.Record) (bool, error) {
	latest := latestOf(r.hr.Status.History)
	listed := latest.Targets(r.release.Name.Name, r.release.Namespace, last.Revision)
	_, stamped := r.stampOn(last)
	switch {
	case stamped && (!listed || latest.Status != string(last.Status)):
		return true, r.noteRevision(ctx, actionAfter(r.m.records[:len(r.m.records)-1]), nil)
	case stamped, !listed, r.m.confirmed == last.UID:
		return listed, nil
	}
	stored, err := r.release.Read(ctx, last)
	if err != nil {
		return false, toolkit.Fail("StateError", err)
	}
	same := stored.Info.LastDeployed.Unix() == latest.LastDeployed.Unix() && stored.Chart.Metadata.Version == latest.ChartVersion
	if same {
		r.m.confirmed = last.UID
	}
	return same, nil
}

// actionAfter returns the action that makes the revision after some records: an install or an upgrade.
func actionAfter(before sdk.Records) helmv2.ReleaseAction {
	if before.Good().Revision == 0 {
		return helmv2.ReleaseActionInstall
	}
	return helmv2.ReleaseActionUpgrade
}

// noteRevision puts Helm's last revision in the history and the inventory. Restored is the target of a rollback, or
// nil.
func (r *reconciliation) noteRevision(ctx context.Context, action helmv2.ReleaseAction, restored *helmv2.Snapshot) error {
	if err := r.reread(ctx); err != nil {
		return err
	}
	last := r.m.records.Back(0)
	stored, err := r.release.Read(ctx, last)
	if err != nil {
		return err
	}
	made := snapshotOf(stored, action)
	// With preserveValues the revision has more values than were given, for which Flux would upgrade it again and again.
	if inputs, stamped := r.stampOn(last); stamped && inputs == r.inputsDigest() {
		made.ConfigDigest, made.OCIDigest = r.inputs.valuesDigest, r.inputs.ociDigest
	} else if restored != nil {
		made.ConfigDigest, made.OCIDigest = restored.ConfigDigest, restored.OCIDigest
	}
	earlier, err := r.earlierSnapshots(ctx)
	if err != nil {
		return err
	}
	r.hr.Status.History, r.m.confirmed = append(helmv2.Snapshots{made}, earlier...), last.UID
	r.hr.Status.History.Truncate(ignoresTests(r.hr.HelmRelease))
	return r.noteInventory(ctx, stored)
}

// earlierSnapshots returns the entries of the history whose records still exist. It includes the last good revision,
// even if another program has made that.
func (r *reconciliation) earlierSnapshots(ctx context.Context) (earlier helmv2.Snapshots, _ error) {
	before := r.m.records[:len(r.m.records)-1]
	for _, record := range slices.Backward(before) {
		i := slices.IndexFunc(r.hr.Status.History, func(s *helmv2.Snapshot) bool {
			return s.Targets(r.release.Name.Name, r.release.Namespace, record.Revision)
		})
		switch {
		case record.Status == common.StatusUninstalled:
			return earlier, nil
		case i >= 0:
			known := r.hr.Status.History[i].DeepCopy()
			if known.Status == string(common.StatusDeployed) && !record.Deployed() {
				known.Status, known.APIVersion = string(record.Status), "" // Flux's digest has the old status in it.
			}
			earlier = append(earlier, known)
		case record.Revision == before.Good().Revision && len(earlier) == 0:
			stored, err := r.release.Read(ctx, record)
			if err != nil {
				return nil, err
			}
			earlier = append(earlier, snapshotOf(stored, ""))
		}
	}
	return earlier, nil
}

// snapshotOf has no apiVersion, so that Flux does not check its digest, which would depend on Flux's version of Helm.
func snapshotOf(stored *helmrelease.Release, action helmv2.ReleaseAction) *helmv2.Snapshot {
	return &helmv2.Snapshot{
		Digest: jsonDigest(stored.Info), Name: stored.Name, Namespace: stored.Namespace, Version: stored.Version,
		Status: string(stored.Info.Status), Action: action, ConfigDigest: helm.FluxDigest(stored.Config),
		ChartName: stored.Chart.Name(), ChartVersion: stored.Chart.Metadata.Version, AppVersion: stored.Chart.AppVersion(),
		FirstDeployed: metav1.NewTime(stored.Info.FirstDeployed), LastDeployed: metav1.NewTime(stored.Info.LastDeployed),
	}
}

// noteInventory lists a revision's objects, and the CRDs of the chart that is wanted.
func (r *reconciliation) noteInventory(ctx context.Context, stored *helmrelease.Release) error {
	members, err := r.release.Members(ctx, stored.Manifest)
	// A CRD that cannot be read has already failed the action, or the spec skips CRDs.
	crds, _ := r.release.CRDs(ctx, r.inputs.chart, r.inputs.values)
	inventory := &helmv2.ResourceInventory{Entries: []helmv2.ResourceRef{}}
	for _, m := range slices.Concat(members, crds) {
		inventory.Entries = append(inventory.Entries, helmv2.ResourceRef{ID: toolkit.InventoryID(m.ID()), Version: m.Version})
	}
	slices.SortFunc(inventory.Entries, func(a, b helmv2.ResourceRef) int { return strings.Compare(a.ID, b.ID) })
	inventory.Entries = slices.Compact(inventory.Entries)
	r.hr.Status.Inventory = inventory
	return err
}

// lists reports whether an inventory, which may be nil, has an object.
func lists(inventory *helmv2.ResourceInventory, id object.ID) bool {
	wanted := toolkit.InventoryID(id)
	return inventory != nil &&
		slices.ContainsFunc(inventory.Entries, func(entry helmv2.ResourceRef) bool { return entry.ID == wanted })
}

// noteTests puts the outcome of each test of the last revision in the history.
func (r *reconciliation) noteTests(ctx context.Context) error {
	if err := r.reread(ctx); err != nil {
		return err
	}
	stored, err := r.release.Read(ctx, r.m.records.Back(0))
	if err != nil {
		return err
	}
	outcomes := map[string]*helmv2.TestHookStatus{}
	for _, hook := range stored.Hooks {
		if slices.Contains(hook.Events, helmrelease.HookTest) && r.hr.Tests().Includes(hook.Name) {
			outcomes[hook.Name] = &helmv2.TestHookStatus{
				LastStarted: metav1.NewTime(hook.LastRun.StartedAt), LastCompleted: metav1.NewTime(hook.LastRun.CompletedAt),
				Phase: string(hook.LastRun.Phase),
			}
		}
	}
	latestOf(r.hr.Status.History).SetTestHooks(outcomes)
	return nil
}
