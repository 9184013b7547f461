// Package fluxv2 stands in for the controllers of Flux v2, over Flux's own resources.
package fluxv2

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/controller"
	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/helmrelease"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/imageupdate"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/kustomization"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/notification"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/source"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/helm"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/replica"
	"github.com/weir-gitops/weir/internal/status"
)

// Config is what the flags say.
type Config struct {
	toolkit.Settings
	kustomization.Policy
	// Client is weir's own, and Name is the daemon's.
	Client *kube.Client
	Name   object.Owner
	// Address is the host and port at which other programs reach the artifacts.
	Address             string
	CacheDir, UserAgent string
	Log                 *slog.Logger
	// Replicas is set for a daemon. Follows is set while it runs the controllers as a follower.
	Replicas *replica.Group
	follows  bool
}

// Frontend implements controller.Frontend. It is also the server of the artifacts.
type Frontend struct {
	config      Config
	controller  *controller.Controller
	durations   toolkit.Durations
	deployments *deployments

	// running is nil on a follower that has had no cluster, and while trouble is set or it is starting.
	running atomic.Pointer[controllers]
	trouble atomic.Pointer[object.Problem]
	leases  atomic.Pointer[leases]
}

// controllers are those that weir stands in for, with one set of settings.
type controllers struct {
	env            *toolkit.Env
	sources        *source.Sources
	kustomizations *kustomization.Kustomizations
	releases       *helmrelease.Releases
	// These two are nil on a follower.
	notifications *notification.Notifications
	images        *imageupdate.Images
	// alerted has a follower's events, for the leader's Alerts.
	alerted <-chan *toolkit.Event
	// listed is set once the objects have been.
	listed atomic.Bool
}

// loop is what each of them does.
type loop interface {
	// Run follows the objects until ctx ends, and Await waits until they have been listed.
	Run(context.Context)
	Await(context.Context)
	Watches() []kube.WatchStatus
}

func (c *controllers) loops() []loop {
	if c.env.Follows {
		return []loop{c.sources, c.kustomizations, c.releases}
	}
	return []loop{c.sources, c.kustomizations, c.releases, c.notifications, c.images}
}

// New makes a front end, which the caller must attach to the controller.
func New(config Config, c *controller.Controller) *Frontend {
	return &Frontend{config: config, controller: c, durations: toolkit.NewDurations(), deployments: &deployments{last: map[string]*kube.Live{}}}
}

// Lead implements controller.Frontend.
func (f *Frontend) Lead(ctx context.Context) { f.repeat(ctx, f.lead) }

// Follow implements controller.Frontend. The leader takes the clusters back if it cannot have the Leases of Flux's controllers.
func (f *Frontend) Follow(ctx context.Context) {
	f.repeat(ctx, func(ctx context.Context) error { return f.run(ctx, true) })
}

// repeat runs the controllers again each time that they have stopped, until ctx ends.
func (f *Frontend) repeat(ctx context.Context, run func(context.Context) error) {
	defer f.trouble.Store(nil)
	for failures := 0; ctx.Err() == nil; {
		err := run(ctx)
		if err == nil || ctx.Err() != nil {
			failures = 0
			continue
		}
		failures++
		problem := app.Problem(err)
		if old := f.trouble.Swap(&problem); old == nil || *old != problem {
			f.config.Log.Error(problem.Message)
		}
		pace.Sleep(ctx, min(pace.Backoff(failures), 10*time.Second))
	}
}

// lead runs the controllers until ctx ends, one of Flux's Leases is lost, or Flux's flags call for other settings.
func (f *Frontend) lead(ctx context.Context) error {
	created, err := toolkit.EnsureDefinitions(ctx, f.config.Client)
	if err != nil {
		return err
	}
	for _, id := range created {
		f.config.Log.Info("installed", "object", id.String())
	}
	if err := helm.YieldShortName(ctx, f.config.Client); err != nil {
		f.config.Log.Warn("kubectl get hr may mean helm-operator's HelmReleases: " + err.Error())
	}
	if err := app.MarkFleet(ctx, f.config.Client, f.config.Name, f.config.Scope()); err != nil {
		return err
	}
	held, err := newLeases(ctx, f.config)
	if err != nil {
		return err
	}

	f.trouble.Store(nil)
	f.leases.Store(held)
	defer f.leases.Store(nil)
	defer f.config.Replicas.SetWork(awaitingLeases{held})()
	return held.hold(ctx, func(ctx context.Context) error { return f.run(ctx, false) })
}

func (f *Frontend) run(ctx context.Context, follows bool) error {
	config := f.config
	config.follows = follows
	config.Settings = f.deployments.addTo(config.Settings)
	c, err := config.open(ctx, f.controller, f.durations)
	if err != nil {
		return err
	}
	defer c.sources.Close()
	f.trouble.Store(nil)
	if !follows {
		f.config.Log.Info("standing in for Flux v2", "controllers", c.env.Replaced(), "settings", c.env.Flags())
	}

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer config.Replicas.SetWork(c)()
	var loops sync.WaitGroup
	loops.Go(func() { c.env.Events.Run(ctx) })
	if follows {
		loops.Go(func() { c.forwardEvents(ctx) })
	}
	for _, l := range c.loops() {
		loops.Go(func() { l.Run(ctx) })
	}
	loops.Go(func() {
		f.awaitNewFlags(ctx, c)
		stop()
	})

	// Until the objects are listed, a report would say that there are none.
	for _, l := range c.loops() {
		l.Await(ctx)
	}
	c.serveReplicas(ctx)
	f.running.Store(c)
	defer f.running.Store(nil)
	loops.Wait()
	return nil
}

// open prepares the controllers. With none of weir's to run the apps, it is for a preview.
func (config Config) open(ctx context.Context, with *controller.Controller, durations toolkit.Durations) (*controllers, error) {
	env, err := config.newEnv(ctx, with == nil)
	if err != nil {
		return nil, err
	}
	env.Durations = durations

	c := &controllers{env: env}
	c.sources, err = source.New(env, config.Address, source.Hooks{
		Changed: func(changed *source.Source) {
			c.kustomizations.SourceChanged(changed)
			c.releases.SourceChanged(changed)
			if c.images != nil {
				c.images.SourceChanged(changed)
			}
		},
		Vouches: func(ctx context.Context, h *toolkit.Head, same func([]byte) bool) bool {
			return c.kustomizations.Vouches(ctx, h, same)
		},
		Fetched: func(took time.Duration, err error) {
			if with != nil {
				with.Fetched(took, err)
			}
		},
	})
	if err != nil {
		return nil, fmt.Errorf("cannot make a directory for artifacts (see --cache-dir): %w", err)
	}
	c.kustomizations = kustomization.New(env, config.Policy, with, c.sources)
	c.releases = helmrelease.New(env, config.Name, with, c.sources, c.kustomizations)
	c.kustomizations.SetReleases(c.releases)
	if env.Follows {
		c.alerted = env.Events.Subscribe()
		return c, nil
	}
	c.notifications = notification.New(env)
	c.images = imageupdate.New(env, config.Name, c.sources)
	return c, nil
}

// Refresh implements controller.Frontend.
func (f *Frontend) Refresh(ctx context.Context, name string) {
	for f.isStarting() && pace.Sleep(ctx, 10*time.Millisecond) {
		continue
	}
	if c := f.running.Load(); c != nil {
		c.kustomizations.Refresh(ctx, name)
		c.releases.Refresh(ctx, name)
		c.sources.AwaitStatus(ctx)
	}
}

// leading gives the controllers that run, or nil unless this replica is the leader.
func (f *Frontend) leading() *controllers {
	if c := f.running.Load(); c != nil && !c.env.Follows {
		return c
	}
	return nil
}

func (f *Frontend) isStarting() bool {
	return f.running.Load() == nil && f.trouble.Load() == nil && len(f.leases.Load().problems()) == 0
}

// Apps implements controller.Frontend.
func (f *Frontend) Apps() []status.Resource {
	if c := f.running.Load(); c != nil {
		return c.kustomizations.Describe()
	}
	return []status.Resource{}
}

// Releases implements controller.Frontend.
func (f *Frontend) Releases(wanted controller.ReleaseFilter) controller.ReleaseReport {
	if c := f.running.Load(); c != nil {
		return c.releases.Describe(wanted)
	}
	return controller.ReleaseReport{}
}

// Chart implements controller.Frontend.
func (f *Frontend) Chart(release object.ID, app string) controller.Inventory {
	if c := f.running.Load(); c != nil {
		return c.releases.Chart(release, app)
	}
	return controller.Inventory{}
}

// Connect implements controller.Frontend.
func (f *Frontend) Connect(ctx context.Context, name string) (*kube.Client, error) {
	if c := f.running.Load(); c != nil {
		return c.kustomizations.Connect(ctx, name)
	}
	return nil, errors.New("the daemon is starting")
}

// Stopped implements controller.Frontend.
func (f *Frontend) Stopped(name string) *app.Spec {
	if c := f.running.Load(); c != nil {
		return c.kustomizations.Stopped(name)
	}
	return nil
}

// Sources implements controller.Frontend.
func (f *Frontend) Sources(name string) []status.Resource {
	switch c := f.running.Load(); {
	case c == nil:
		return []status.Resource{}
	case name == "":
		return c.sources.Describe()
	default:
		return c.kustomizations.DescribeSources(name)
	}
}

// Images implements controller.Frontend.
func (f *Frontend) Images() []status.Resource {
	if c := f.leading(); c != nil {
		return c.images.Describe()
	}
	return nil
}

// Problems implements controller.Frontend.
func (f *Frontend) Problems() []object.Problem {
	if trouble := f.trouble.Load(); trouble != nil {
		return []object.Problem{*trouble}
	}
	if f.isStarting() {
		return []object.Problem{{Severity: object.Warning, Message: "the daemon is starting"}}
	}
	if c := f.leading(); c != nil {
		return slices.Concat(c.kustomizations.Problems(), c.releases.Problems(), c.notifications.Problems())
	} else if c := f.running.Load(); c != nil {
		return slices.Concat(c.kustomizations.Problems(), c.releases.Problems())
	}
	return f.leases.Load().problems()
}

// Watches implements controller.Frontend.
func (f *Frontend) Watches() (watches []kube.WatchStatus) {
	if c := f.running.Load(); c != nil {
		for _, l := range c.loops() {
			watches = append(watches, l.Watches()...)
		}
	}
	return watches
}

// Metrics implements controller.Frontend.
func (f *Frontend) Metrics() prometheus.Collector { return f.durations }

var errNotRunning = errors.New("this replica has no artifacts, since it is starting or does not lead")

// ServeHTTP serves the artifacts.
func (f *Frontend) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if c := f.leading(); c != nil {
		c.sources.ServeHTTP(w, r)
		return
	}
	http.Error(w, errNotRunning.Error(), http.StatusServiceUnavailable)
}
