package controller

import (
	"context"
	"slices"

	"github.com/weir-gitops/weir/internal/status"
)

// ReleaseFilter picks Helm releases by their namespace, and by the app that has applied them, or "".
type ReleaseFilter func(namespace, app string) bool

// releasesOf picks those that an app has applied, or with no name, all.
func releasesOf(name string) ReleaseFilter {
	return func(_, app string) bool { return name == "" || app == name }
}

// ReleaseReport is how some Helm releases stand. Its problems are only warnings: a failure is in the release itself.
type ReleaseReport struct {
	Releases []status.Resource
	// Unhealthy are the workloads of their charts that are in trouble.
	Unhealthy []status.Rollout
	status.Outstanding
}

// join takes a follower's word for its releases.
func (r *ReleaseReport) join(follower string, theirs ReleaseReport) {
	replaceResources(r.Releases, follower, theirs.Releases)
	r.Unhealthy = append(r.Unhealthy, theirs.Unhealthy...)
	r.Outstanding.Join("", theirs.Outstanding)
}

// releasesOfApp asks the followers too, if they run any.
func (f *Fleet) releasesOfApp(ctx context.Context, name string) ReleaseReport {
	report := f.frontend.Releases(releasesOf(name))
	if !slices.ContainsFunc(report.Releases, isOnFollower) {
		return report
	}
	for _, reply := range askReleases.askFollowers(ctx, f, name) {
		report.join(reply.follower.peer.Name, reply.answer) // With no answer, their status stands.
	}
	return report
}

// addTo puts it in a status, whose apps then tell of their releases' workloads too.
func (r ReleaseReport) addTo(report *status.Source) {
	report.Releases = r.Releases
	report.Unhealthy = firstUnhealthy(append(report.Unhealthy, r.Unhealthy...))
	for _, workload := range r.Unhealthy {
		report.Health.Add(workload.Condition)
	}
	for _, release := range r.Releases {
		if !release.Unhealthy.InTrouble() {
			continue
		}
		i := slices.IndexFunc(report.Apps, func(app status.Resource) bool { return app.Name == release.Parent })
		if i < 0 {
			continue
		}
		report.Apps[i].Health.Add(release.Unhealthy.Condition)
		if !report.Apps[i].Unhealthy.InTrouble() {
			report.Apps[i].Unhealthy = release.Unhealthy
		}
	}
	report.Problems = append(slices.Clip(report.Problems), slices.Concat(r.Problems, failedResources(r.Releases, nil))...)
	report.Drift = append(slices.Clip(report.Drift), r.Drift...)
	report.Held = append(slices.Clip(report.Held), r.Held...)
}
