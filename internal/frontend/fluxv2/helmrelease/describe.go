package helmrelease

import (
	"cmp"
	"slices"

	"github.com/weir-gitops/weir/internal/controller"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// Describe reports on the releases that an app has applied, or with no name, on all that are this process's to act on.
func (rs *Releases) Describe(app string) controller.ReleaseReport {
	var report controller.ReleaseReport
	members := rs.all()
	slices.SortFunc(members, func(a, b *member) int { return a.id.Compare(b.id) })
	for _, m := range members {
		o, exists := rs.objects.Get(m.id)
		if !exists || !rs.settings.Selects(&o.Head) {
			continue
		}
		if parent := rs.apps.ParentOf(o.Labels).ID; app == "" || nameOf(parent) == app {
			rs.describe(&report, m, o, parent)
		}
	}
	return report
}

func (rs *Releases) describe(report *controller.ReleaseReport, m *member, o *helmRelease, parent object.ID) {
	undecided := m.isUndecided(o) // First, since it ends as the outcome is published.
	current, v := m.statusOf(o), cmp.Or(m.view.Load(), &view{})
	described := toolkit.Describe(&o.Head, current.Conditions, "", o.Spec.Suspend)
	if latest := latestOf(current.History); latest != nil {
		described.Revision = latest.VersionedChartName()
	}
	if parent.Name != "" {
		described.Parent = nameOf(parent)
	}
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

// Problems has one while the HelmReleases have never been listed.
func (rs *Releases) Problems() []object.Problem { return toolkit.ListProblems(rs.objects) }
