package controller

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/images/update"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/replica"
	"github.com/weir-gitops/weir/internal/status"
)

// Target is what people can ask of one app, or of all apps together.
type Target interface {
	Status(context.Context) status.Source
	History(context.Context, status.HistoryQuery) (status.History, error)
	Changes(context.Context, status.ChangesQuery) (status.Changes, error)
	Doctor(context.Context) []status.Check
	Explain(context.Context, object.Pattern) (status.Explanation, error)
	Objects(context.Context, ObjectQuery) (status.ObjectPage, error)
	Tree(context.Context, *object.Pattern) (status.Tree, error)
	Holds(context.Context, []object.Pattern) ([]status.Hold, error)
	Prune(context.Context, []status.Confirmation) (status.Sync, error)
	Control(context.Context, status.ControlChange) (status.ControlResult, error)
	Sync(context.Context, SyncRequest, status.Observer) (status.Sync, error)
	Preview(context.Context, PreviewRequest) ([]status.Preview, error)
	Approve(context.Context, ApprovalRequest) (SyncRequest, error)
	Workloads(context.Context, update.Listing) ([]status.Workload, error)
	Release(context.Context, update.Request, status.Observer) (status.ImageUpdate, error)
}

// Daemon is a process with one app, or with a fleet of them.
type Daemon interface {
	// Select gives the app of a name, or with none, all that there are.
	Select(app string) (Target, error)
	Healthy() error
	Ready() error
}

// Select implements Daemon, for the only app of a process.
func (a *App) Select(app string) (Target, error) {
	if own := a.spec.Owner; app != "" && app != own.Name && app != own.String() {
		return nil, &object.HintedError{
			Err: fmt.Errorf("this daemon has one app, %s", own), Hint: "Leave --app out. It is for weir run --flux-v2.",
		}
	}
	return a, nil
}

// Frontend adds and removes apps as custom resources describe them.
type Frontend interface {
	// Run keeps the apps of this replica's clusters running until ctx ends, and has removed them when it returns.
	Run(context.Context, *replica.Role)
	// Starting reports whether it has yet to find its apps, with nothing known to be in the way. It lists none meanwhile.
	Starting() bool
	// Versions say how much of the resources it has seen, and CatchUp waits a little to have seen as much as the leader.
	Versions() map[string]kube.Version
	CatchUp(ctx context.Context, leaders map[string]kube.Version) error
	// Refresh fetches the source of an app, or with no name every source, and waits for that.
	Refresh(ctx context.Context, app string)
	// Apps include those that cannot run, and on the leader, those of the followers. Like Sources, they are in order of name.
	Apps() []status.Resource
	// Sources are those that an app is made from, or with no name, all.
	Sources(app string) []status.Resource
	// Images describes what scans registries and commits new versions. No sync depends on it.
	Images() []status.Resource
	// Releases are the Helm releases that it runs, and Chart the objects of one, if that app has applied it.
	Releases(ReleaseFilter) ReleaseReport
	Chart(release object.ID, app string) Inventory
	// Stopped describes an app that does not run: where its state is, and its source if it has one. It is nil for no app.
	Stopped(name string) *app.Spec
	// NameApp gives the name of the app whose state has an owner.
	NameApp(object.Owner) string
	// Connect gives the client that such an app would have, for reading the objects of its ledger.
	Connect(ctx context.Context, name string) (*kube.Client, error)
	// Problems are those of the front end as a whole.
	Problems() []object.Problem
	Watches() []kube.WatchStatus
	Metrics() prometheus.Collector
}

// Fleet is all the apps of a controller that has a front end, or those of them that a team may see.
type Fleet struct {
	controller *Controller
	frontend   Frontend
	troubles   func() []object.Problem
	// scope is nil unless the fleet is a team's. The front end then obeys it too.
	scope *Scope
	// ownShare is set if it leaves out the apps that other replicas run.
	ownShare bool
}

// Attach gives the controller its front end. It must come before Run. Troubles gives more problems for the status.
func (c *Controller) Attach(frontend Frontend, troubles func() []object.Problem) *Fleet {
	c.frontend = frontend
	f := &Fleet{controller: c, frontend: frontend, troubles: troubles}
	if c.replicas != nil {
		f.serveReplicas()
	}
	return f
}

// apps are those that run, in order of name.
func (f *Fleet) apps() []*App {
	apps := slices.DeleteFunc(f.controller.Apps(), func(a *App) bool { return !f.scope.hasApp(a.options.Name) })
	slices.SortFunc(apps, func(a, b *App) int { return strings.Compare(a.options.Name, b.options.Name) })
	return apps
}

// Select implements Daemon. The namespace may be left out if only one app has the name.
func (f *Fleet) Select(name string) (Target, error) {
	if leader, follows := f.leader(name); follows {
		_, err := askSelect.ask(context.Background(), leader, struct{}{})
		if !isUnanswered(err) {
			return leader, err
		}
	}
	if name == "" {
		return f, nil
	}
	if err := f.awaitApps(context.Background()); err != nil {
		return nil, err
	}
	matches := slices.DeleteFunc(f.frontend.Apps(), func(r status.Resource) bool {
		return r.Name != name && !strings.HasSuffix(r.Name, "/"+name)
	})
	switch len(matches) {
	case 0:
		return nil, &object.HintedError{
			Err:  fmt.Errorf("there is no app %s", name),
			Hint: "List them with weir status. One that is new in git comes with weir sync.",
		}
	case 1:
	default:
		return nil, fmt.Errorf("%s may be %s or %s: give its namespace too", name, matches[0].Name, matches[1].Name)
	}
	if target, found := f.onFollower(matches[0]); found {
		return target, nil
	}
	found := f.members(matches)
	if len(found) == 0 {
		return nil, fmt.Errorf("%s has just been deleted", matches[0].Name)
	}
	return found[0], nil
}

// leading returns an error unless this replica can answer for the apps.
func (f *Fleet) leading() error {
	if f.controller.Leads() || f.ownShare && f.controller.leadership.Load() != nil {
		return nil
	}
	problem, known := f.controller.whyNotLeading()
	if !known {
		problem = startingProblem
	}
	return &NotLeadingError{Problem: problem}
}

// awaitLeading is leading, but waits a little for a daemon that is starting.
func (f *Fleet) awaitLeading(ctx context.Context) error {
	deadline := time.Now().Add(startPatience)
	for f.leading() != nil && time.Now().Before(deadline) {
		_, known := f.controller.whyNotLeading()
		if known || !pace.Sleep(ctx, 10*time.Millisecond) {
			break
		}
	}
	return f.leading()
}

// awaitApps is awaitLeading, and then waits a little for the front end. Until that has started, an answer would have only
// a part of the apps: none, or on a follower that has just been elected, those that it was running.
func (f *Fleet) awaitApps(ctx context.Context) error {
	if err := f.awaitLeading(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, startPatience)
	defer cancel()
	for f.frontend.Starting() {
		if !pace.Sleep(ctx, 10*time.Millisecond) {
			return &NotLeadingError{Problem: startingProblem}
		}
	}
	return nil
}

// Ready implements Daemon. No app's trouble makes the process unready.
func (f *Fleet) Ready() error {
	if view := f.controller.lease.View(); view.Holder != "" && view.Err == nil {
		return nil
	}
	return f.leading()
}

// Healthy implements Daemon.
func (f *Fleet) Healthy() error {
	for _, a := range f.controller.Apps() {
		if err := a.Healthy(); err != nil {
			return fmt.Errorf("%s: %w", a.options.Name, err)
		}
	}
	return nil
}
