// Package controller keeps any number of apps in sync, for as long as the process lives.
//
// All apps of a process share one Lease. Its holder serves work queues: one fetches each source, one renders each app,
// and one for each cluster makes the apps' passes. So a git server that hangs never delays a repair, and an app that has
// nothing to do has no goroutine, watch or timer of its own.
package controller

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/replica"
)

// Config is what all apps of a process share.
type Config struct {
	// Client reaches the cluster that has the Lease and the apps' state.
	Client *kube.Client
	// Name names the Lease. Every app keeps its state in that namespace.
	Name object.Owner
	// SingleApp is set if the only app will be the one of that name. Then the state of no other is watched.
	SingleApp bool
	// Identity is the same after a restart, and shared with no running process.
	Identity      string
	Version       string
	LeaseDuration time.Duration
	// PollInterval is how often each source is fetched.
	PollInterval time.Duration
	// SyncInterval is how often the watches are checked against a fresh list, and every object against its manifest.
	SyncInterval time.Duration
	// Webhooks is set if any replica may be told of a push.
	Webhooks bool
	// ReplicaAddress is where the other replicas reach this one. It is set if they share the apps of a front end.
	ReplicaAddress string
	Log            *slog.Logger
}

// Controller runs apps while it holds the Lease.
type Controller struct {
	config Config
	lease  *kube.Lease
	// replicas is nil unless they share the apps.
	replicas *replica.Group
	metrics  *metrics
	events   *events
	started  time.Time
	// frontend is nil unless custom resources describe the apps.
	frontend Frontend
	// shared are the controls of all apps, if there may be several. SharedStale says that they have changed.
	shared      *app.Controls
	sharedStale pace.Trigger
	audience    audience
	// interrupted has, by object.Owner, the status.Record of each sync that lost the Lease and is yet to be recorded.
	interrupted sync.Map
	// leadership is nil on a standby, and on a follower that has had no cluster.
	leadership atomic.Pointer[leadership]

	mu   sync.Mutex
	apps map[object.Owner]*App
}

// New makes a controller with no apps. It sends no request.
func New(config Config) (*Controller, error) {
	lease, err := config.Client.Lease(config.Name, config.Identity, config.LeaseDuration)
	if err != nil {
		return nil, err
	}
	config.Client.Fence(lease)
	c := &Controller{
		config:  config,
		lease:   lease,
		metrics: newMetrics(),
		events:  newEvents(config.Log),
		started: time.Now(),
		apps:    map[object.Owner]*App{},

		sharedStale: pace.NewTrigger(),
	}
	c.shared = app.NewControls(config.Client, config.Name, c.sharedChanged)
	if config.ReplicaAddress != "" {
		c.replicas = replica.New(replica.Config{
			Client: config.Client, Name: config.Name, Identity: config.Identity, Address: config.ReplicaAddress,
			LeaseDuration: config.LeaseDuration, Log: config.Log,
		})
	}
	return c, nil
}

// Replicas is nil unless the configuration has an address for them, at which the caller must then serve it.
func (c *Controller) Replicas() *replica.Group { return c.replicas }

// Add has an app kept in sync from now on. Apps that have the same source share its fetches, and those that have the
// same live cache its watches. To change an app, remove it and add it again: nothing in the cluster is written for that.
func (c *Controller) Add(spec *app.Spec, options Options) (*App, error) {
	owner, name := spec.Owner, c.config.Name
	if !owner.Named() || owner.Namespace != name.Namespace || c.config.SingleApp != (owner == name) {
		return nil, fmt.Errorf("the controller %s cannot run an app named %s", name, owner)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.apps[owner] != nil {
		return nil, fmt.Errorf("there is already an app named %s", owner)
	}
	spec.State = c.config.Client
	if spec.Live == nil {
		spec.Live = kube.NewLiveCache(spec.Client, spec.Selection())
	}
	spec.Client.Fence(c.workLease())
	if repo := spec.Repo(); repo != nil {
		repo.Mirrors.FencePushes(c.config.Client.CheckFence)
	}
	a := newApp(c, spec, options)
	c.apps[owner] = a
	if l := c.leadership.Load(); l != nil {
		l.opens.Add(a)
	}
	return a, nil
}

// Remove stops syncing an app, and returns when its last request has ended. Its objects and its state stay as they are.
func (c *Controller) Remove(a *App) {
	a.remove()
	a.closeSession()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.apps[a.spec.Owner] == a {
		delete(c.apps, a.spec.Owner)
	}
}

// App returns the app of an owner, or nil.
func (c *Controller) App(owner object.Owner) *App {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.apps[owner]
}

// HasState reports whether the cluster has any state of an app. A standby does not know, and reports true.
func (c *Controller) HasState(owner object.Owner) bool {
	l := c.leadership.Load()
	return l == nil || l.state.Has(owner)
}

// HasSmallLedger reports whether an app's ledger is known to have at most one shard.
func (c *Controller) HasSmallLedger(owner object.Owner) bool {
	l := c.leadership.Load()
	return l != nil && l.state.IsSmall(owner)
}

// HasBacklog reports whether any apps are queued to start, or to build a commit.
func (c *Controller) HasBacklog() bool {
	l := c.leadership.Load()
	return l != nil && l.opens.Len()+l.renders.Len() > 0
}

// Apps lists the controller's apps, in no order.
func (c *Controller) Apps() []*App {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.apps))
}

func (c *Controller) sessions() []*session {
	var sessions []*session
	for _, a := range c.Apps() {
		if s := a.session.Load(); s != nil {
			sessions = append(sessions, s)
		}
	}
	return sessions
}

// Run campaigns for the Lease and works while it has it, until ctx ends.
func (c *Controller) Run(ctx context.Context) error {
	var helpers sync.WaitGroup
	defer helpers.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	helpers.Go(func() { c.events.run(ctx) })
	helpers.Go(func() { c.logCampaign(ctx) })
	if c.replicas != nil {
		helpers.Go(func() { c.replicas.Run(ctx) })
	}
	for ctx.Err() == nil {
		if err := c.campaign(ctx); err != nil {
			return err
		}
	}
	return nil
}

// campaign waits for the Lease, and works until that is lost or ctx ends. A follower also works while it waits.
func (c *Controller) campaign(ctx context.Context) error {
	if c.replicas != nil {
		return c.replicas.Campaign(ctx, c.lease, c.work)
	}
	_, err := c.lease.Hold(ctx, func(ctx context.Context) { c.work(ctx, replica.Leading(c.lease)) })
	return err
}

// workLease is the one that the apps run under: the daemon's, or on a follower its own.
func (c *Controller) workLease() *kube.Lease {
	if l := c.leadership.Load(); l != nil && !l.role.Leads() {
		return l.role.Lease
	}
	return c.lease
}

// Leads reports whether this replica works as the leader.
func (c *Controller) Leads() bool {
	l := c.leadership.Load()
	return l != nil && l.role.Leads()
}

// logCampaign tells, once for each, of the reasons that the controller is not leading.
func (c *Controller) logCampaign(ctx context.Context) {
	var last object.Problem
	for pace.Sleep(ctx, time.Second) {
		problem, idle := c.whyNotLeading()
		follows := c.replicas != nil && c.lease.View().Err == nil // The replica group logs whom it follows.
		if idle && problem != last && !follows {
			logProblem(c.config.Log, problem)
		}
		last = problem
	}
}

// whyNotLeading reports false if nothing is known to be in the way.
func (c *Controller) whyNotLeading() (object.Problem, bool) {
	takeover := c.config.LeaseDuration * 4 / 3
	switch view := c.lease.View(); {
	case view.Err != nil:
		return c.leaseProblem(view.Err), true
	case view.Holder != "" && c.replicas != nil:
		return object.Problem{
			Severity: object.Warning,
			Message:  "this replica cannot reach the leader, " + view.Holder,
			Hint:     "If that has died, another takes over within " + takeover.String() + ". If not, see --replica-listen.",
		}, true
	case view.Holder != "":
		return object.Problem{
			Severity: object.Warning,
			Message:  "this replica is a standby: the Lease is held by " + view.Holder,
			Hint:     "Ask that one. If it has died, this one takes over within " + takeover.String() + ".",
		}, true
	}
	return object.Problem{}, false
}
