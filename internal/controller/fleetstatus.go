package controller

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// statusTimeout bounds the reads and the questions that a status takes.
const statusTimeout = 2 * time.Second

// Status joins those of all apps. It makes no request to a cluster for them.
func (f *Fleet) Status(ctx context.Context) status.Source {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	report, _ := f.known(ctx)
	return report
}

// share is what the apps of one replica add to a status.
type share struct {
	Apps    []status.Resource
	Objects status.Objects
	Health  status.HealthCounts
	status.Outstanding
	Unhealthy  []status.Rollout
	Promotions []status.PromotionState
	Stages     []stage
	Releases   ReleaseReport
	Watches    []status.Watch
	// Troubles are the problems of the replica as a whole.
	Troubles []object.Problem
}

// share gives that of this replica, and the status of each app that it runs.
func (f *Fleet) share(ctx context.Context) (share, map[string]status.Source) {
	s := share{Apps: f.frontend.Apps(), Outstanding: status.NewSync().Outstanding, Watches: f.watches()}
	each, controls := map[string]status.Source{}, map[string]status.Controls{}
	for _, a := range f.apps() {
		name, own := a.options.Name, a.ownStatus(ctx)
		controls[name] = a.controls.Own()
		own.Problems = append(own.Problems, app.ControlProblems(controls[name], name)...)
		each[name] = own
		s.Objects.Add(own.Objects)
		s.Health.Join(own.Health)
		s.Outstanding.Join(name, own.Outstanding)
		for _, rollout := range own.Unhealthy {
			rollout.App = name
			s.Unhealthy = append(s.Unhealthy, rollout)
		}
		s.Promotions = append(s.Promotions, own.Automation.Promotions...)
		if repo := a.spec.Repo(); repo != nil {
			s.Stages = append(s.Stages, a.stage(repo.Remote.Identity(), repo.Ref, own.Automation.Promotions))
		}
	}
	for i, r := range s.Apps {
		s.Apps[i].Controls = controls[r.Name]
		s.Apps[i].AddHealth(each[r.Name])
	}
	s.Unhealthy = firstUnhealthy(s.Unhealthy)
	s.Releases = f.frontend.Releases(releasesOf(""))

	s.Troubles = f.controller.processProblems(status.Source{Watches: s.Watches, Now: time.Now()})
	if f.scope != nil {
		s.Watches, s.Troubles = []status.Watch{}, summarise(s.Troubles)
	}
	s.Troubles = slices.Concat(f.frontend.Problems(), f.troubles(), s.Troubles)
	return s, each
}

// join adds the share of a follower to the leader's.
func (s *share) join(follower string, theirs share) {
	replaceResources(s.Apps, follower, theirs.Apps)
	s.Objects.Add(theirs.Objects)
	s.Health.Join(theirs.Health)
	s.Outstanding.Join("", theirs.Outstanding)
	s.Unhealthy = firstUnhealthy(append(s.Unhealthy, theirs.Unhealthy...))
	s.Promotions = append(s.Promotions, theirs.Promotions...)
	s.Stages = append(s.Stages, theirs.Stages...)
	s.Releases.join(follower, theirs.Releases)
	// Its watches of weir's own cluster are the same as the leader's.
	s.Watches = append(s.Watches, slices.DeleteFunc(theirs.Watches, func(w status.Watch) bool { return w.Cluster == "" })...)
	for _, problem := range theirs.Troubles {
		problem.Message = "replica " + follower + ": " + problem.Message
		s.Troubles = append(s.Troubles, problem)
	}
}

// known gives the joined status, and that of each app that this replica runs.
func (f *Fleet) known(ctx context.Context) (status.Source, map[string]status.Source) {
	c := f.controller
	report := c.emptyStatus(c.config.Name, f.sharedControls(""))
	report.Apps, report.Sources = []status.Resource{}, []status.Resource{}
	if idle, is := errors.AsType[*NotLeadingError](f.leading()); is {
		report.Problems = append(report.Problems, idle.Problem)
		return report, nil
	}
	all, each := f.share(ctx)
	report.Leading, report.Leader = true, cmp.Or(report.Leader, c.config.Identity)
	if f.ownShare {
		all.Apps = slices.DeleteFunc(all.Apps, isOnFollower)
		all.Releases.Releases = slices.DeleteFunc(all.Releases.Releases, isOnFollower)
	} else {
		report.Replicas = f.joinFollowers(ctx, &all)
	}
	linkStages(all.Apps, all.Stages)

	report.Apps, report.Objects, report.Health, report.Outstanding = all.Apps, all.Objects, all.Health, all.Outstanding
	report.Unhealthy = append(report.Unhealthy, all.Unhealthy...)
	report.Watches = all.Watches
	report.Automation.Promotions = all.Promotions
	report.Problems = append(report.Problems, all.Troubles...)
	report.Problems = append(report.Problems, failedResources(report.Apps, report.Problems)...)
	if c.Leads() {
		sources, images := f.frontend.Sources(""), f.frontend.Images()
		report.Sources = append(report.Sources, slices.Concat(sources, images)...)
		report.Problems = slices.Concat(report.Problems, sourceProblems(sources), failedResources(images, nil))
	}
	all.Releases.addTo(&report)
	report.Problems = append([]object.Problem{}, report.Problems...) // In JSON it is a list, even if empty.
	object.SortProblems(report.Problems)
	return report, each
}

// joinFollowers adds their shares, and describes the replicas unless there is only one, or the fleet is a team's.
func (f *Fleet) joinFollowers(ctx context.Context, all *share) (replicas []status.Replica) {
	group := f.controller.replicas
	if group == nil {
		return nil
	}
	failures := map[string]error{}
	for _, reply := range askShare.askFollowers(ctx, f, struct{}{}) {
		all.join(reply.follower.peer.Name, reply.answer)
		failures[reply.follower.peer.Name] = reply.err
	}
	apps := map[string]int{}
	for _, r := range all.Apps {
		apps[r.Replica]++
	}

	var troubles []object.Problem
	if err := group.Trouble(); err != nil {
		troubles = append(troubles, app.Problem(err))
	}
	replicas = []status.Replica{{
		Name: f.controller.config.Identity, Clusters: append([]string{}, group.Clusters()...), Apps: apps[""],
	}}
	for _, follower := range group.Followers() {
		described := status.Replica{Name: follower.Name, Clusters: follower.Clusters, Apps: apps[follower.Name]}
		if err := cmp.Or(follower.Err(), failures[follower.Name]); err != nil {
			described.Error = err.Error()
			troubles = append(troubles, silentFollower(err, described))
			markUnknown(all.Apps, follower.Name)
			markUnknown(all.Releases.Releases, follower.Name)
		}
		replicas = append(replicas, described)
	}
	if f.scope != nil {
		troubles = summarise(troubles)
	}
	all.Troubles = append(all.Troubles, troubles...)
	if f.scope != nil || len(replicas) == 1 {
		return nil
	}
	return replicas
}

// markUnknown keeps the last status of a silent follower's resources from passing for news.
func markUnknown(resources []status.Resource, follower string) {
	for i, r := range resources {
		if r.Replica == follower && !r.Suspended {
			resources[i].Ready, resources[i].Waiting = "Unknown", true
			resources[i].Message = "its replica does not answer; the last status was: " + r.Message
		}
	}
}

func silentFollower(err error, follower status.Replica) object.Problem {
	hint := "Unless it answers soon, other replicas take its clusters."
	if len(follower.Clusters) == 0 {
		hint = "It gets no cluster meanwhile. If it runs, the two must reach each other at their --replica-listen addresses."
	}
	return object.Problem{Severity: object.Warning, Message: err.Error(), Hint: hint}
}

// failedResources is unreadyResources without those that only wait.
func failedResources(resources []status.Resource, known []object.Problem) []object.Problem {
	var failed []status.Resource
	for _, r := range resources {
		if !r.Waiting && !r.IsReady() {
			failed = append(failed, r)
		}
	}
	return unreadyResources(failed, known)
}

// unreadyResources gives a problem for each resource that is neither ready nor suspended, unless the known problems have
// an error for it already.
func unreadyResources(resources []status.Resource, known []object.Problem) (problems []object.Problem) {
	explained := map[string]bool{}
	for _, problem := range known {
		explained[problem.App] = explained[problem.App] || problem.Severity == object.Error
	}
	for _, r := range resources {
		if !r.IsReady() && !r.Suspended && !explained[r.Name] {
			problems = append(problems, object.Problem{
				Severity: object.Error, ID: r.Kind + " " + r.Name, Message: cmp.Or(r.Message, "is not ready"),
			})
		}
	}
	return problems
}

// sourceProblems say why the newest revision may not be the one that is applied.
func sourceProblems(sources []status.Resource) []object.Problem {
	problems := failedResources(sources, nil)
	for _, r := range sources {
		if r.Suspended {
			problems = append(problems, object.Problem{
				Severity: object.Warning, ID: r.Kind + " " + r.Name, Message: "is not fetched, since its spec.suspend is set",
			})
		}
	}
	return problems
}

func (f *Fleet) watches() []status.Watch {
	watches := describeWatches([]status.Watch{}, f.whole().Watches(), false)
	l := f.controller.leadership.Load()
	if l == nil {
		return watches
	}
	for _, cache := range l.caches() {
		more := describeWatches(nil, cache.Watches(), false)
		for i := range more {
			if server := cache.Client().Server(); server != f.controller.config.Client.Server() {
				more[i].Cluster = server
			}
		}
		watches = append(watches, more...)
	}
	return watches
}
