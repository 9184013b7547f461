package helmrelease

import (
	"cmp"
	"slices"

	"github.com/weir-gitops/weir/internal/cluster/inspect"
	"github.com/weir-gitops/weir/internal/controller"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/dependency"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// Describe reports on those of the wanted releases that are this process's to act on.
func (rs *Releases) Describe(wanted controller.ReleaseFilter) controller.ReleaseReport {
	var report controller.ReleaseReport
	members := rs.all()
	slices.SortFunc(members, func(a, b *member) int { return a.id.Compare(b.id) })
	for _, m := range members {
		o, exists := rs.objects.Get(m.id)
		if !exists || !rs.settings.Selects(&o.Head) {
			continue
		}
		parent := ""
		if id := rs.apps.ParentOf(o.Labels).ID; id.Name != "" {
			parent = nameOf(id)
		}
		if wanted(o.Namespace, parent) {
			rs.describe(&report, m, o, parent)
		}
	}
	return report
}

func (rs *Releases) describe(report *controller.ReleaseReport, m *member, o *helmRelease, parent string) {
	undecided := m.isUndecided(o) // First, since it ends as the outcome is published.
	current, v := m.statusOf(o), cmp.Or(m.view.Load(), &view{})
	described := toolkit.Describe(&o.Head, current.Conditions, "", o.Spec.Suspend)
	if latest := latestOf(current.History); latest != nil {
		described.Revision = latest.VersionedChartName()
	}
	described.Parent = parent
	described.Cluster = toolkit.DescribeCluster(&o.Head, o.Spec.KubeConfig, v.Server)
	described.DependsOn = dependency.Names(m.id, rs.dependsOn(m.id))
	switch {
	case o.Spec.Suspend && !o.Deleted():
	case undecided, v.acting, o.Deleted() && !v.isOf(o), o.Deleted() && v.pending:
		described.Waiting = true
	case v.obstacle.Name != "", described.Waiting:
		described.Awaits = status.AwaitsApp
	}
	report.Releases = append(report.Releases, described)

	for _, warning := range v.warnings {
		report.Problems = append(report.Problems, object.Problem{
			Severity: object.Warning, ID: described.Kind + " " + described.Name, Message: warning,
		})
	}
	report.Drift, report.Held = append(report.Drift, v.drift...), append(report.Held, v.held...)
}

// Chart lists the objects of a release. It has no client until the release has its rights and its cluster.
func (rs *Releases) Chart(id object.ID) controller.Chart {
	m := rs.member(id)
	o, exists := rs.objects.Get(id)
	if m == nil || !exists {
		return controller.Chart{}
	}
	chart := controller.Chart{Client: cmp.Or(m.view.Load(), &view{}).client}
	if inventory := m.statusOf(o).Inventory; inventory != nil {
		for _, entry := range inventory.Entries {
			if id, valid := toolkit.ParseInventoryID(entry.ID); valid {
				chart.Objects = append(chart.Objects, inspect.Versioned{ID: id, Version: entry.Version})
			}
		}
	}
	return chart
}

// Problems has one while the HelmReleases have never been listed.
func (rs *Releases) Problems() []object.Problem { return toolkit.ListProblems(rs.objects) }
