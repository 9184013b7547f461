package helmrelease

import (
	"cmp"
	"context"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"

	"github.com/weir-gitops/weir/internal/cluster/inspect"
	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/controller"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/dependency"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// Describe reports on this replica's releases that pass the filter. The leader adds those of the other replicas, from
// their status.
func (rs *Releases) Describe(wanted controller.ReleaseFilter) controller.ReleaseReport {
	var report controller.ReleaseReport
	members := rs.all()
	slices.SortFunc(members, func(a, b *member) int { return a.id.Compare(b.id) })
	for _, m := range members {
		o, exists := rs.objects.Get(m.id)
		if !exists || !rs.settings.Selects(&o.Head) || rs.env.Follows() && !rs.env.Holds(rs.placeOf(o)) {
			continue
		}
		if parent := rs.parentName(o); wanted(o.Namespace, parent) {
			rs.describe(&report, m, o, parent)
		}
	}
	return report
}

// parentName returns the name of the app that has applied a HelmRelease, or "".
func (rs *Releases) parentName(o *helmRelease) string {
	if id := rs.apps.ParentOf(o.Labels).ID; id.Name != "" {
		return nameOf(id)
	}
	return ""
}

func (rs *Releases) describe(report *controller.ReleaseReport, m *member, o *helmRelease, parent string) {
	undecided := m.isUndecided(o) // Read this first: it turns false once the outcome is published.
	current, v := m.statusOf(o), cmp.Or(m.view.Load(), &view{})
	described := toolkit.Describe(&o.Head, current.Conditions, "", o.Spec.Suspend)
	if latest := latestOf(current.History); latest != nil {
		described.Revision = latest.VersionedChartName()
	}
	described.Parent = parent
	described.Cluster = toolkit.DescribeCluster(&o.Head, o.Spec.KubeConfig, cmp.Or(v.Server, rs.placeOf(o).Cluster))
	described.Replica = rs.env.FollowerAt(rs.placeOf(o))
	described.DependsOn = dependency.Names(m.id, rs.dependsOn(m.id))
	switch {
	case o.Spec.Suspend && !o.Deleted():
	case described.Replica != "":
		if chart := rs.chartOf(m, o); chart != nil && chart.IsUnsettled() {
			described.Waiting, described.Awaits = true, status.AwaitsStart
		}
	case undecided, v.acting, o.Deleted() && !v.isOf(o), o.Deleted() && v.pending:
		described.Waiting = true
	case v.blocker.Name != "", described.Waiting:
		described.Awaits = status.AwaitsApp
	}
	if troubled := m.workloads.Load().inTrouble(parent); len(troubled) > 0 {
		described.Unhealthy, report.Unhealthy = troubled[0], append(report.Unhealthy, troubled...)
	}
	report.Releases = append(report.Releases, described)

	for _, warning := range v.warnings {
		report.Problems = append(report.Problems, object.Problem{
			Severity: object.Warning, ID: described.Kind + " " + described.Name, Message: warning,
		})
	}
	for _, drift := range v.drift {
		drift.App = parent
		report.Drift = append(report.Drift, drift)
	}
	report.Held = append(report.Held, v.held...)
}

// Chart lists the objects of a release, if the named app has applied its HelmRelease. The name is empty for one that no
// app has applied.
func (rs *Releases) Chart(id object.ID, app string) controller.Inventory {
	m := rs.member(id)
	o, exists := rs.objects.Get(id)
	if m == nil || !exists || rs.parentName(o) != app {
		return controller.Inventory{}
	}
	secrets, known := m.workloads.Load().knownSecrets()
	return controller.Inventory{
		Secrets: secrets, HasOthers: func(object.ID) bool { return !known },
		Objects: objectsIn(m.statusOf(o).Inventory),
		Connect: func(ctx context.Context) (*kube.Client, error) { return rs.clientOf(ctx, m, o) },
	}
}

// clientOf returns a client with a release's identity, even while the release is suspended.
func (rs *Releases) clientOf(ctx context.Context, m *member, o *helmRelease) (*kube.Client, error) {
	if v := m.view.Load(); v != nil && v.client != nil {
		return v.client, nil
	}
	account := rs.settings.AccountOf(&o.Head, o.Spec.ServiceAccountName)
	if account.Name == "" && o.Spec.KubeConfig == nil && !rs.isTrusted(o) {
		return nil, rs.settings.NeedsAccount(&o.Head)
	}
	target, err := rs.clusters.Of(ctx, &o.Head, o.Spec.KubeConfig)
	if err != nil {
		return nil, err
	}
	return target.as(account).Client, nil
}

func objectsIn(inventory *helmv2.ResourceInventory) (objects []inspect.Versioned) {
	for _, entry := range cmp.Or(inventory, &helmv2.ResourceInventory{}).Entries {
		if id, valid := toolkit.ParseInventoryID(entry.ID); valid {
			objects = append(objects, inspect.Versioned{ID: id, Version: entry.Version})
		}
	}
	return objects
}

// Problems returns an error for the status while the HelmReleases have never been listed.
func (rs *Releases) Problems() []object.Problem { return toolkit.ListProblems(rs.objects) }
