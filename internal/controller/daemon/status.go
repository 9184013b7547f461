package daemon

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/controller/source"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

const (
	// staleWatch is two rounds of a watch, after which its silence is a problem.
	staleWatch = 50 * time.Second
	// maxUnhealthy bounds the list. The counts are whole.
	maxUnhealthy = 100
)

// Status is all that the daemon knows. A standby has only what the cluster stores.
func (d *Daemon) Status(ctx context.Context) status.Source {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	s := d.Known(ctx)
	if s.Leading {
		return s
	}
	history, err := d.History(ctx)
	if err == nil {
		err = d.controls.Refresh(ctx)
	}
	if err != nil {
		s.Problems = append(s.Problems, source.Problem(err))
	}
	s.Synced, s.Applied, s.Controls = history.Synced, history.Applied, d.controls.Known()
	return s
}

// Known is the status as far as it takes no read of the stored state.
func (d *Daemon) Known(ctx context.Context) status.Source {
	repo := d.source.Repo
	s := status.Source{
		Owner: d.source.Owner, Version: d.Version, Now: time.Now(), Leader: d.lease.View().Holder,
		Repo: repo.Remote.String(), Ref: repo.Ref.String(), Paths: repo.Paths, Controls: d.controls.Known(),
		Outstanding: status.NewSync().Outstanding, Running: []status.Step{}, Unhealthy: []status.Rollout{},
		Watches:    []status.Watch{},
		Automation: status.Automation{Registries: []status.Registry{}},
	}
	t := d.session.Load()
	if t == nil {
		s.Problems = append(s.Problems, d.whyIdle())
		return s
	}
	s.Leading, s.Leader, s.Applied, s.Watches = true, d.Identity, t.app.History().Applied, t.watches()
	if latest := t.app.Latest(); latest != nil {
		s.Objects, s.Outstanding = latest.Objects, latest.Outstanding
		s.Problems = slices.Clone(s.Problems)
		t.addHealth(ctx, &s, latest)
	}
	t.addLoops(&s)
	t.addReleases(&s)
	s.Problems = append(s.Problems, t.stateProblems()...)
	automation, problems := t.automation.Status()
	s.Automation, s.Problems = automation, append(s.Problems, problems...)
	if d.Troubles != nil {
		s.Problems = append(s.Problems, d.Troubles()...)
	}
	if err := d.lease.View().Err; err != nil {
		s.Problems = append(s.Problems, source.Problem(d.lease.Explain(err)))
	} else {
		s.Problems = append(s.Problems, watchProblems(s.Watches, s.Now)...)
	}
	object.SortProblems(s.Problems)
	return s
}

func (t *session) addLoops(s *status.Source) {
	for _, step := range []*status.Step{t.fetching.current(), t.writing.current()} {
		if step != nil {
			s.Running = append(s.Running, *step)
		}
	}
	t.locked(func() {
		s.Fetched, s.Synced = t.fetched, t.synced
		for _, problem := range []*object.Problem{t.fetchProblem, t.passProblem} {
			if problem != nil {
				s.Problems = append(s.Problems, *problem)
			}
		}
	})
}

func (t *session) addHealth(ctx context.Context, s *status.Source, latest *engine.Result) {
	for _, item := range latest.Desired.Items {
		state, known := t.stateOf(ctx, item)
		if !known {
			continue
		}
		health := t.app.Engine.Health(ctx, item.ID, state)
		s.Health.Add(health.Condition)
		if health.Condition == object.Failing || health.Condition == object.Progressing {
			s.Unhealthy = append(s.Unhealthy, status.Rollout{ID: latest.Desired.Names.Of(item.ID), Health: health})
		}
	}
	// Failed first.
	slices.SortStableFunc(s.Unhealthy, func(a, b status.Rollout) int { return cmp.Compare(a.Condition, b.Condition) })
	s.Unhealthy = s.Unhealthy[:min(len(s.Unhealthy), maxUnhealthy)]
}

func (t *session) watches() []status.Watch {
	watches := describeWatches([]status.Watch{}, t.app.Engine.Watches(), false)
	if t.app.Releases != nil {
		watches = describeWatches(watches, t.app.Releases.Watches(), true)
	}
	return watches
}

func describeWatches(watches []status.Watch, more []kube.WatchStatus, helm bool) []status.Watch {
	for _, w := range more {
		watch := status.Watch{
			Kind:      w.Query.GroupKind.String(),
			Namespace: w.Query.Namespace,
			Name:      w.Query.Name,
			Helm:      helm,
			Heard:     w.Heard,
			Stalls:    w.Stalls,
		}
		if w.Err != nil {
			watch.Error = kube.Explain(w.Err, nil, false)
		}
		watches = append(watches, watch)
	}
	return watches
}

func watchProblems(watches []status.Watch, now time.Time) []object.Problem {
	var problems []object.Problem
	for _, w := range watches {
		problem := object.Problem{
			Severity: object.Warning, Hint: "Drift in that kind is not seen meanwhile. For advice: weir doctor",
		}
		switch silence := now.Sub(w.Heard); {
		case w.Error != "":
			problem.Message = fmt.Sprintf("cannot watch %s: %s", w, w.Error)
		case !w.Heard.IsZero() && silence > staleWatch:
			problem.Message = fmt.Sprintf("the watch of %s has been silent for %s", w, silence.Round(time.Second))
		default:
			continue
		}
		problems = append(problems, problem)
	}
	return problems
}
