// Package fluxv2 stands in for the controllers of Flux v2, over Flux's own resources.
package fluxv2

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/controller"
	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/kustomization"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/helm"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/replica"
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
	// Replicas is set for a daemon.
	Replicas *replica.Group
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
	// missedRefresh is set if Refresh has returned while the controllers were starting. Their first fetch may have
	// begun before that call, so they make another.
	missedRefresh atomic.Bool
}

// New makes a front end, which the caller must attach to the controller.
func New(config Config, c *controller.Controller) *Frontend {
	return &Frontend{
		config:      config,
		controller:  c,
		durations:   toolkit.NewDurations(),
		deployments: &deployments{last: map[string]*kube.Live{}},
	}
}

// Run implements controller.Frontend. It runs the controllers again each time that they have stopped.
func (f *Frontend) Run(ctx context.Context, role *replica.Role) {
	defer f.trouble.Store(nil)
	for failures := 0; ctx.Err() == nil; {
		var err error
		if role.Leads() {
			err = f.lead(ctx)
		} else {
			err = f.follow(ctx, role)
		}
		if err == nil || ctx.Err() != nil {
			failures = 0
			continue
		}
		failures++
		problem := app.Problem(err)
		old := f.trouble.Swap(&problem)
		if old == nil || *old != problem {
			f.config.Log.Error(problem.Message)
		}
		pace.Sleep(ctx, min(pace.Backoff(failures), 10*time.Second))
	}
}

// lead runs the controllers until ctx ends, one of Flux's Leases is lost, or Flux's flags call for other settings.
func (f *Frontend) lead(ctx context.Context) error {
	held, err := f.prepareToLead(ctx)
	if err != nil {
		return err
	}
	defer f.leases.Store(nil)
	restoreWork := f.config.Replicas.SetWork(awaitingLeases{held})
	defer restoreWork()
	return held.hold(ctx, func(ctx context.Context) error {
		f.labelDefinitions(ctx)
		c, err := f.open(ctx, asLeader)
		if err != nil {
			return err
		}
		ctx, stop := f.start(ctx, c)
		defer stop()
		f.startLeading(ctx, c)
		<-ctx.Done()
		return nil
	})
}

// follow runs the controllers for the clusters that are lent to this replica. If that becomes the leader, they go on as
// lead would run them. The leader takes the clusters back if it cannot have the Leases of Flux's controllers.
func (f *Frontend) follow(ctx context.Context, role *replica.Role) error {
	c, err := f.open(ctx, asFollower)
	if err != nil {
		return err
	}
	ctx, stop := f.start(ctx, c)
	defer stop()
	if !c.await(ctx) {
		return nil
	}
	f.running.Store(c)
	select {
	case <-ctx.Done():
	case <-role.Promoted():
		f.promote(ctx, c, stop)
	}
	return nil
}

// promote makes a follower's controllers the leader's, and stops them before it gives up Flux's Leases. If anything keeps
// it from taking those, it returns, so that no app runs while lead tries again and reports the cause.
func (f *Frontend) promote(ctx context.Context, c *controllers, stop func()) {
	held, err := f.prepareToLead(ctx)
	if err != nil {
		if ctx.Err() == nil {
			f.config.Log.Warn("restarting the apps, since the preparation to lead has failed", "error", err.Error())
		}
		return
	}
	defer f.leases.Store(nil)
	held.holdIfFree(ctx, func(ctx context.Context) {
		defer stop()
		f.labelDefinitions(ctx)
		c.addLeaderLoops(f.config.Name)
		c.sources.Promote()
		c.HoldingsChanged()
		f.startLeading(ctx, c)
		<-ctx.Done()
	})
}

// prepareToLead installs the CRDs that are missing, and names the Leases of Flux's controllers.
func (f *Frontend) prepareToLead(ctx context.Context) (*leases, error) {
	created, err := toolkit.EnsureDefinitions(ctx, f.config.Client)
	if err != nil {
		return nil, err
	}
	for _, id := range created {
		f.config.Log.Info("installed", "object", id.String())
	}
	if err := helm.RemoveShortName(ctx, f.config.Client); err != nil {
		f.config.Log.Warn("kubectl get hr may mean helm-operator's HelmReleases: " + err.Error())
	}
	if err := app.MarkFleet(ctx, f.config.Client, f.config.Name, f.config.Scope()); err != nil {
		return nil, err
	}
	held, err := newLeases(ctx, f.config)
	if err != nil {
		return nil, err
	}
	f.trouble.Store(nil)
	f.leases.Store(held)
	return held, nil
}

// labelDefinitions only warns of a failure, since nothing but the flux command needs the labels.
func (f *Frontend) labelDefinitions(ctx context.Context) {
	if err := labelDefinitions(ctx, f.config.Client); err != nil {
		f.config.Log.Warn("flux check will not find the CRDs", "error", err.Error())
	}
}

func (f *Frontend) open(ctx context.Context, as mode) (*controllers, error) {
	config := f.config
	config.Settings = f.deployments.addTo(config.Settings)
	c, err := config.open(ctx, as, f.controller, f.durations)
	if err == nil {
		f.trouble.Store(nil)
	}
	return c, err
}

// start runs the controllers that every replica has. They end with the context that it returns, which also ends when Flux's
// flags call for other settings. Stop ends them and waits for them, and may be called again.
func (f *Frontend) start(parent context.Context, c *controllers) (ctx context.Context, stop func()) {
	ctx, cancel := context.WithCancel(parent)
	c.stopping = ctx.Done()
	restoreWork := f.config.Replicas.SetWork(c)
	c.run(ctx)
	c.running.Go(func() {
		f.awaitNewFlags(ctx, c)
		cancel()
	})
	return ctx, sync.OnceFunc(func() {
		cancel()
		c.running.Wait()
		f.running.Store(nil)
		restoreWork()
		c.sources.Close()
	})
}

// startLeading adds the controllers that only the leader has, and returns once all have listed their objects.
func (f *Frontend) startLeading(ctx context.Context, c *controllers) {
	f.config.Log.Info("standing in for Flux v2", "controllers", c.env.Replaced(), "settings", c.env.Flags())
	for _, l := range c.leaderLoops() {
		c.running.Go(func() { l.Run(ctx) })
	}
	if !c.await(ctx) {
		return
	}
	c.running.Go(func() { c.serveFollowers(ctx) })
	c.leads.Store(true)
	f.running.Store(c)
	if f.missedRefresh.Swap(false) {
		c.running.Go(func() { c.refresh(ctx, "") })
	}
}

// Refresh implements controller.Frontend.
func (f *Frontend) Refresh(ctx context.Context, name string) {
	for f.Starting() && pace.Sleep(ctx, 10*time.Millisecond) {
		continue
	}
	if f.current() == nil {
		// The flag is set before the second check, so that either this call or startLeading makes the refresh.
		f.missedRefresh.Store(true)
	}
	if c := f.current(); c != nil {
		c.refresh(ctx, name)
	}
}

// current gives the controllers that run, or nil. Those that are stopping do not count, nor those of a follower that has
// just become the leader, since their reports on a part of the apps would pass for all.
func (f *Frontend) current() *controllers {
	c := f.running.Load()
	if c == nil || c.isStopping() || f.controller.Leads() && !c.leads.Load() {
		return nil
	}
	return c
}

// leading gives the controllers that run, or nil unless this replica is the leader.
func (f *Frontend) leading() *controllers {
	if c := f.running.Load(); c != nil && c.leads.Load() {
		return c
	}
	return nil
}

// Starting implements controller.Frontend.
func (f *Frontend) Starting() bool {
	return f.current() == nil && f.trouble.Load() == nil && len(f.leases.Load().problems()) == 0
}

var errNotRunning = errors.New("this replica has no artifacts, since it is starting or does not lead")

// ServeHTTP serves the artifacts.
func (f *Frontend) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if c := f.leading(); c != nil {
		c.sources.ServeHTTP(w, r)
		return
	}
	http.Error(w, errNotRunning.Error(), http.StatusServiceUnavailable)
}
