package controller

import (
	"context"
	"slices"

	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/helm"
	"github.com/weir-gitops/weir/internal/images/workload"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// members gives the objects of the app's Helm releases that match. One that a file has too is left to the file.
func (s *session) members(ctx context.Context, latest *engine.Result, matches func(*engine.Item) bool) []helm.Member {
	if s.opened.Releases == nil {
		return nil
	}
	return s.opened.Releases.Members(ctx, func(item *engine.Item) bool {
		return matches(item) && latest.Desired.Get(item.ID) == nil
	})
}

// explainMember reports false if no release has an object that fits the pattern.
func (s *session) explainMember(
	ctx context.Context, latest *engine.Result, pattern object.Pattern,
) (status.Explanation, bool, error) {
	members := s.members(ctx, latest, func(item *engine.Item) bool { return pattern.Matches(item.ID) })
	if len(members) == 0 {
		return status.Explanation{}, false, nil
	}
	var ids []object.ID
	for _, m := range members {
		ids = append(ids, m.ID)
	}
	_, err := pattern.Pick(ids, "the objects of the Helm releases")
	if err != nil {
		return status.Explanation{}, true, err
	}
	m := members[0]
	e := status.Explanation{
		ID: m.Name, Origin: m.Origin, Unit: m.Origin.File, FromChartOf: m.HelmRelease.String(),
		State: m.Action.State(), Health: m.Health, Problems: m.Problems, Drift: m.Drift,
	}
	if e.State != status.Unchanged.State() {
		e.Detail = m.Detail
	}
	s.opened.Recall(&e)
	return e, true, nil
}

// chartWorkloads lists the workloads among the objects of the releases. With no pattern, it lists all in a namespace,
// or with none, everywhere.
func (s *session) chartWorkloads(
	ctx context.Context, latest *engine.Result, only []object.Pattern, namespace string,
) []status.Workload {
	members := s.members(ctx, latest, func(item *engine.Item) bool {
		named := slices.ContainsFunc(only, func(p object.Pattern) bool { return p.Matches(item.ID) })
		return item.Runs && (named || len(only) == 0) && (namespace == "" || namespace == item.ID.Namespace)
	})
	slices.SortFunc(members, func(a, b helm.Member) int { return a.ID.Compare(b.ID) })
	var workloads []status.Workload
	for _, m := range members {
		read := workload.Read(m.Object, s.app.options.Commits.Spelling)
		if read == nil {
			continue
		}
		w := status.Workload{
			ID: m.Name, Origin: m.Origin, FromChartOf: m.HelmRelease.String(),
			State: m.Action.State(), Health: m.Health, Containers: []status.Container{},
		}
		if w.State != status.Unchanged.State() {
			w.Detail = m.Detail
		}
		for _, c := range read.Containers {
			w.Containers = append(w.Containers, status.Container{Name: m.Secrets.Redact(c.Name), Image: m.Secrets.Redact(c.Image)})
		}
		s.updates.AddRunning(ctx, m.ID, &w)
		for i, c := range w.Containers {
			w.Containers[i].Running = m.Secrets.Redact(c.Running)
		}
		workloads = append(workloads, w)
	}
	return workloads
}
