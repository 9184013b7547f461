package fluxv2

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/controller"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/helmrelease"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/imageupdate"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/kustomization"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/notification"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/source"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
)

// mode is what the controllers are opened for.
type mode int

const (
	asLeader mode = iota
	asFollower
	// asPreview writes nothing, and has no controller to run the apps.
	asPreview
)

// controllers are those that weir stands in for, with one set of settings.
type controllers struct {
	env            *toolkit.Env
	sources        *source.Sources
	kustomizations *kustomization.Kustomizations
	releases       *helmrelease.Releases
	// Only the leader has these two. They may be read only once env.Follows is false.
	notifications *notification.Notifications
	images        *imageupdate.Images

	// running counts their goroutines.
	running sync.WaitGroup
	// stopping is closed as they begin to stop.
	stopping <-chan struct{}
	// awaited is set once each first list has ended, which it may have done with an error.
	awaited atomic.Bool
	// leads is set once the leader's own controllers have listed their objects too.
	leads atomic.Bool
}

func (c *controllers) isStopping() bool {
	select {
	case <-c.stopping:
		return true
	default:
		return false
	}
}

// loop is one of those controllers.
type loop interface {
	// Run follows the objects until ctx ends, and Await waits until they have been listed.
	Run(context.Context)
	Await(context.Context)
	Watches() []kube.WatchStatus
}

// commonLoops are the loops that a follower has too.
func (c *controllers) commonLoops() []loop { return []loop{c.sources, c.kustomizations, c.releases} }

func (c *controllers) leaderLoops() []loop { return []loop{c.notifications, c.images} }

func (c *controllers) loops() []loop {
	if c.env.Follows() {
		return c.commonLoops()
	}
	return append(c.commonLoops(), c.leaderLoops()...)
}

// open makes the controllers, and starts none. The core, which runs their apps, is nil for a preview.
func (config Config) open(
	ctx context.Context, as mode, core *controller.Controller, durations toolkit.Durations,
) (*controllers, error) {
	env, err := config.newEnv(ctx, as)
	if err != nil {
		return nil, err
	}
	env.Durations = durations

	c := &controllers{env: env}
	c.sources, err = source.New(env, config.Address, source.Hooks{
		Changed: c.sourceChanged,
		Vouches: func(ctx context.Context, h *toolkit.Head, same func([]byte) bool) bool {
			return c.kustomizations.Vouches(ctx, h, same)
		},
		Fetched: func(took time.Duration, err error) {
			if core != nil {
				core.Fetched(took, err)
			}
		},
	})
	if err != nil {
		return nil, fmt.Errorf("cannot make a directory for artifacts (see --cache-dir): %w", err)
	}
	c.kustomizations = kustomization.New(env, config.Policy, core, c.sources)
	c.releases = helmrelease.New(env, config.Name, core, c.sources, c.kustomizations)
	c.kustomizations.SetReleases(c.releases)
	if as != asFollower {
		c.addLeaderLoops(config.Name)
	}
	return c, nil
}

// addLeaderLoops prepares the controllers that only the leader has.
func (c *controllers) addLeaderLoops(daemon object.Owner) {
	c.notifications = notification.New(c.env)
	c.images = imageupdate.New(c.env, daemon, c.sources)
}

func (c *controllers) sourceChanged(changed *source.Source) {
	c.kustomizations.SourceChanged(changed)
	c.releases.SourceChanged(changed)
	if !c.env.Follows() {
		c.images.SourceChanged(changed)
	}
}

// run starts the controllers that every replica has, and the sending of their events.
func (c *controllers) run(ctx context.Context) {
	if c.env.Follows() {
		diverted := c.env.Events.Divert()
		c.running.Go(func() { c.forwardEvents(ctx, diverted) })
	}
	c.running.Go(func() { c.env.Events.Run(ctx) })
	for _, l := range c.commonLoops() {
		c.running.Go(func() { l.Run(ctx) })
	}
}

// await waits for the first lists, since a report would say until then that there are no objects. It reports false if
// ctx ends first.
func (c *controllers) await(ctx context.Context) bool {
	for _, l := range c.loops() {
		l.Await(ctx)
	}
	if ctx.Err() != nil {
		return false
	}
	c.awaited.Store(true)
	c.kustomizations.ServeReplicas(ctx)
	return true
}

// hasListed reports whether all Kustomizations and HelmReleases are known. A list that has failed is tried again.
func (c *controllers) hasListed() bool {
	return c.awaited.Load() && len(c.kustomizations.Problems()) == 0 && len(c.releases.Problems()) == 0
}

func (c *controllers) refresh(ctx context.Context, app string) {
	c.kustomizations.Refresh(ctx, app)
	c.releases.Refresh(ctx, app)
	c.sources.AwaitStatus(ctx)
}
