package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/images/update"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// Status joins those of all apps. It makes no request for them.
func (f *Fleet) Status(ctx context.Context) status.Source {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	report, _ := f.known(ctx)
	return report
}

// known gives the joined status, and that of each app that runs.
func (f *Fleet) known(ctx context.Context) (status.Source, map[string]status.Source) {
	c := f.controller
	report := c.emptyStatus(c.config.Name, f.sharedControls(""))
	report.Apps, report.Sources = f.frontend.Apps(), f.frontend.Sources("")
	if idle, is := errors.AsType[*NotLeadingError](f.leading()); is {
		report.Problems = append(report.Problems, idle.Problem)
		return report, nil
	}
	report.Leading, report.Leader, report.Watches = true, c.config.Identity, f.watches()
	each, controls := map[string]status.Source{}, map[string]status.Controls{}
	for _, a := range f.apps() {
		own := a.ownStatus(ctx)
		controls[a.options.Name] = a.controls.Own()
		own.Problems = append(own.Problems, app.ControlProblems(controls[a.options.Name], a.options.Name)...)
		each[a.options.Name] = own
		report.Objects.Add(own.Objects)
		report.Health.Join(own.Health)
		report.Outstanding.Join(a.options.Name, own.Outstanding)
		for _, rollout := range own.Unhealthy {
			rollout.App = a.options.Name
			report.Unhealthy = append(report.Unhealthy, rollout)
		}
		report.Automation.Promotions = append(report.Automation.Promotions, own.Automation.Promotions...)
	}
	for i, r := range report.Apps {
		report.Apps[i].Controls = controls[r.Name]
		report.Apps[i].AddStanding(each[r.Name])
	}
	linkStages(report.Apps, f.apps(), each)
	report.Unhealthy = firstUnhealthy(report.Unhealthy)
	shared := c.sharedProblems(report)
	if f.scope != nil {
		report.Watches, shared = []status.Watch{}, summarise(shared)
	}
	report.Problems = append(report.Problems, slices.Concat(f.frontend.Problems(), f.troubles(), shared)...)
	report.Problems = append(report.Problems, notReady(report.Apps, report.Problems, false)...)
	report.Problems = append(report.Problems, sourceProblems(report.Sources)...)
	images := f.frontend.Images()
	report.Sources, report.Problems = append(report.Sources, images...), append(report.Problems, notReady(images, nil, false)...)
	f.frontend.Releases(releasesOf("")).addTo(&report)
	object.SortProblems(report.Problems)
	return report, each
}

// notReady gives a problem for each resource that has failed, unless it has an error among those that are known.
// With all, one that only waits counts too.
func notReady(resources []status.Resource, known []object.Problem, all bool) (problems []object.Problem) {
	explained := map[string]bool{}
	for _, problem := range known {
		explained[problem.App] = explained[problem.App] || problem.Severity == object.Error
	}
	for _, r := range resources {
		if !r.IsReady() && !r.Suspended && !explained[r.Name] && (all || !r.Waiting) {
			problems = append(problems, object.Problem{
				Severity: object.Error, ID: r.Kind + " " + r.Name, Message: cmp.Or(r.Message, "is not ready"),
			})
		}
	}
	return problems
}

// sourceProblems say why the newest revision may not be the one that is applied.
func sourceProblems(sources []status.Resource) []object.Problem {
	problems := notReady(sources, nil, false)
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

// Doctor checks what all apps depend on, and names those that are not ready. The rights of each take a check of that app.
func (f *Fleet) Doctor(ctx context.Context) []status.Check {
	report := f.Status(ctx)
	checks := slices.Concat(f.checkProcess(ctx, report), checkResources("sources", report.Sources), checkResources("apps", report.Apps))
	if len(report.Releases) > 0 {
		checks = append(checks, checkResources("releases", report.Releases)...)
	}
	return checks
}

// checkProcess has nothing for a team, which cannot put the process right.
func (f *Fleet) checkProcess(ctx context.Context, report status.Source) []status.Check {
	if f.scope != nil {
		return nil
	}
	config := f.controller.config
	spec := &app.Spec{Client: config.Client, State: config.Client}
	spec.Owner = config.Name
	checks := spec.DoctorOfProcess(ctx, report.Watches, report.Objects.Total)
	for _, problem := range f.frontend.Problems() {
		checks = append(checks, status.Check{Name: "flux", Verdict: status.Verdict(problem.Severity), Message: problem.Message, Hint: problem.Hint})
	}
	return checks
}

func checkResources(name string, resources []status.Resource) (checks []status.Check) {
	for _, r := range resources {
		check := status.Check{Name: name, Verdict: status.Fail, Message: r.Kind + " " + r.Name + ": " + r.Message}
		if name == "apps" {
			check.Hint = "To check its rights too: weir doctor --app " + r.Name
		}
		if r.Waiting {
			check.Verdict = status.Warn
		}
		if !r.IsReady() && !r.Suspended {
			checks = append(checks, check)
		}
	}
	if len(checks) > 0 {
		return checks
	}
	return []status.Check{{Name: name, Verdict: status.Pass, Message: fmt.Sprintf("all %d are ready or suspended", len(resources))}}
}

// Explain asks the app that has the object.
func (f *Fleet) Explain(ctx context.Context, pattern object.Pattern) (status.Explanation, error) {
	var owners []member
	var names []string
	for _, m := range f.members(f.frontend.Apps()) {
		// The ledger of a stopped app takes a request, and may list what has since moved to one that runs.
		superseded := m.stopped != nil && len(owners) > 0 && owners[0].stopped == nil
		if !superseded && m.knows(ctx, pattern) {
			owners, names = append(owners, m), append(names, m.resource.Name)
		}
	}
	switch len(owners) {
	case 0:
		_, err := pattern.Pick(nil, "the objects of any app")
		return status.Explanation{}, cmp.Or(f.leading(), err)
	case 1:
		return owners[0].Explain(ctx, pattern)
	}
	return status.Explanation{}, severalOwners(names)
}

// Objects lists those of all apps.
func (f *Fleet) Objects(ctx context.Context, q ObjectQuery) (status.ObjectPage, error) {
	all := func(yield func(listed) bool) {
		for _, a := range f.apps() {
			if s := a.session.Load(); s != nil && s.opened.Latest() != nil {
				s.listAll(ctx, s.opened.Latest())(yield)
			}
		}
	}
	page := pageOfObjects(all, q)
	for _, m := range f.members(f.frontend.Apps()) {
		if m.stopped != nil {
			page.StoppedApps = append(page.StoppedApps, m.resource.Name)
		}
	}
	return page, f.leading()
}

var errNameAnApp = &object.HintedError{Err: errors.New("that is for one app"), Hint: "Name it with --app."}

// Workloads lists those of all apps, or asks each app for those of the named ones that it has.
func (f *Fleet) Workloads(ctx context.Context, listing update.Listing) ([]status.Workload, error) {
	all, unknown := []status.Workload{}, slices.Clone(listing.Only)
	for _, a := range f.apps() {
		s, own := a.session.Load(), listing
		if s == nil || s.opened.Latest() == nil {
			continue
		}
		own.Only = slices.DeleteFunc(slices.Clone(listing.Only), func(p object.Pattern) bool { return !s.opened.Knows(p) })
		if len(listing.Only) > 0 && len(own.Only) == 0 {
			continue
		}
		unknown = slices.DeleteFunc(unknown, s.opened.Knows)
		more, err := a.Workloads(ctx, own)
		if err != nil {
			return nil, err
		}
		for _, workload := range more {
			workload.App = a.options.Name
			all = append(all, workload)
		}
	}
	if len(unknown) > 0 {
		_, err := unknown[0].Pick(nil, "the objects of any app that is running")
		return nil, cmp.Or(f.leading(), err)
	}
	return all, f.leading()
}

// Release is refused: an app of a fleet commits only promotions and rollbacks, and must be named.
func (f *Fleet) Release(_ context.Context, request update.Request, _ status.Observer) (status.ImageUpdate, error) {
	if request.Promote != nil || request.Rollback {
		return status.ImageUpdate{}, errNameAnApp
	}
	return status.ImageUpdate{}, errNoImageUpdates
}
