package controller

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/weir-gitops/weir/internal/cluster/health"
	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/controller/app"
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
func (a *App) Status(ctx context.Context) status.Source {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	report := a.Known(ctx)
	if report.Leading {
		return report
	}
	if report.Unreachable != nil {
		a.addLastKnown(&report)
		return report
	}
	history, err := a.history(ctx)
	if err == nil {
		err = a.controls.Refresh(ctx)
	}
	if err != nil {
		report.Problems = append(report.Problems, app.Problem(err))
	}
	report.Synced, report.Applied, report.Controls = history.Synced, history.Applied, a.controls.Known()
	return report
}

// Known is the status as far as it takes no read of the stored state.
func (a *App) Known(ctx context.Context) status.Source {
	report := a.ownStatus(ctx)
	if s := a.session.Load(); s != nil {
		report.Watches = s.watches()
		report.Problems = append(report.Problems, a.controller.processProblems(report)...)
	}
	object.SortProblems(report.Problems)
	return report
}

func (c *Controller) emptyStatus(owner object.Owner, controls status.Controls) status.Source {
	return status.Source{
		Owner: owner, Version: c.config.Version, Now: time.Now(), Leader: c.lease.View().Holder,
		Paths: []string{}, Controls: controls, Unreachable: c.unreachable(),
		Outstanding: status.NewSync().Outstanding, Running: []status.Step{}, Unhealthy: []status.Rollout{},
		Watches:    []status.Watch{},
		Automation: status.Automation{Registries: []status.Registry{}},
	}
}

// processProblems are those of the Lease, or else of a report's watches.
func (c *Controller) processProblems(report status.Source) []object.Problem {
	if err := c.lease.View().Err; err != nil {
		return []object.Problem{c.leaseProblem(err)}
	}
	return watchProblems(report.Watches, report.Now)
}

// ownStatus leaves out what the app shares with others: the watches, and the troubles of the Lease.
func (a *App) ownStatus(ctx context.Context) status.Source {
	report := a.controller.emptyStatus(a.spec.Owner, a.controls.Known())
	report.Paths = a.spec.Paths
	if repo := a.spec.Repo(); repo != nil {
		report.Repo, report.Ref = repo.Remote.String(), repo.Ref.String()
	} else if a.spec.Source != nil {
		report.Repo, _ = a.spec.Source.Identity(ctx) // Without it there is only no name to show.
	}
	s := a.session.Load()
	if s == nil {
		report.Problems = append(report.Problems, a.whyIdle())
		return report
	}
	report.Leading, report.Applied = true, s.opened.History().Applied
	report.Leader = cmp.Or(report.Leader, a.controller.config.Identity)
	if latest := s.opened.Latest(); latest != nil {
		report.Objects, report.Outstanding = latest.Objects, latest.Outstanding
		report.Problems = slices.Clone(report.Problems)
		s.addHealth(ctx, &report, latest)
	}
	report.Pending = a.pendingList()
	s.addLoops(&report)
	s.addPromotion(&report)
	s.addReleases(&report)
	report.Problems = append(report.Problems, s.stateProblems()...)
	s.addAutomation(&report)
	if a.options.Problems != nil {
		report.Problems = append(report.Problems, a.options.Problems()...)
	}
	return report
}

func (s *session) addLoops(report *status.Source) {
	for _, work := range s.activities() {
		if step := work.current(); step != nil {
			report.Running = append(report.Running, *step)
		}
	}
	s.locked(func() {
		report.Fetched, report.Synced = s.fetched, s.synced
		if s.fetchProblem != nil {
			report.FetchError = s.fetchProblem.Message
		}
		for _, problem := range []*object.Problem{s.fetchProblem, s.passProblem} {
			if problem != nil {
				report.Problems = append(report.Problems, *problem)
			}
		}
	})
}

func (s *session) addHealth(ctx context.Context, report *status.Source, latest *engine.Result) {
	for _, item := range latest.Desired.Items {
		state, known := s.stateOf(ctx, item)
		if !known {
			continue
		}
		health := s.healthOf(ctx, item.ID, state)
		report.Health.Add(health.Condition)
		if health.Condition == object.Failing || health.Condition == object.Progressing {
			report.Unhealthy = append(report.Unhealthy, status.Rollout{ID: latest.Desired.Names.Of(item.ID), Health: health})
		}
	}
	report.Unhealthy = firstUnhealthy(report.Unhealthy)
}

func (s *session) healthOf(ctx context.Context, id object.ID, state kube.State) object.Health {
	own := s.opened.Engine.Health(ctx, id, state)
	if id.IsRelease() {
		return health.WithFailingContainer(own)
	}
	return own
}

// firstUnhealthy keeps those that fit in a report, the worst first.
func firstUnhealthy(all []status.Rollout) []status.Rollout {
	slices.SortStableFunc(all, func(a, b status.Rollout) int { return rankOf(a.Health) - rankOf(b.Health) })
	return all[:min(len(all), maxUnhealthy)]
}

func (s *session) watches() []status.Watch {
	watches := describeWatches([]status.Watch{}, s.opened.Engine.Watches(), false)
	if s.opened.Releases != nil {
		watches = describeWatches(watches, s.opened.Releases.Watches(), true)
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
