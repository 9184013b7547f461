package controller

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/weir-gitops/weir/internal/artifact"
	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/process/worker"
	"github.com/weir-gitops/weir/internal/replica"
)

var (
	// requestLimits are for work that mostly waits for a server. Many may hang before any other has to wait.
	requestLimits = pace.Limits{Workers: 16, Slow: 256}
	// slowRenders is small, since each may have worker processes. The renders of one tenant leave some of that room.
	slowRenders, leftToOthers = 8, 4
)

// leadership is the controller's state while it runs apps, as the leader or as a follower. Nothing learnt of a cluster
// outlives it.
type leadership struct {
	controller *Controller
	role       *replica.Role
	state      *ledger.StateWatch

	// opens reads an app's state, and controls reads its controls again.
	opens    *pace.Queue[*App]
	controls *pace.Queue[*session]
	// A change goes through these two in turn, and then through the passes of its cluster.
	fetches *pace.Queue[*poller]
	renders *pace.Queue[*session]

	mu       sync.Mutex
	pollers  map[artifact.Source]*poller
	clusters map[*kube.LiveCache]*cluster
	// loops are those of the clusters.
	loops sync.WaitGroup
}

// cluster is a live cache that apps are using.
type cluster struct {
	users int
	// passes is the cluster's own queue, so that one which is down holds up no other.
	passes *pace.Queue[*session]
	stop   context.CancelFunc
}

func newLeadership(c *Controller, role *replica.Role) *leadership {
	l := &leadership{
		controller: c,
		role:       role,
		opens:      newStateQueue[*App](c),
		controls:   newStateQueue[*session](c),
		fetches:    pace.NewQueue[*poller](requestLimits),
		renders:    pace.NewQueue[*session](pace.Limits{Workers: worker.Parallelism(), Slow: slowRenders}),
		pollers:    map[artifact.Source]*poller{},
		clusters:   map[*kube.LiveCache]*cluster{},
	}
	if c.frontend != nil {
		tenantOf := func(s *session) string { return s.app.options.Tenant }
		l.renders.LimitGroups(tenantOf, worker.Parallelism()+slowRenders-leftToOthers)
	}
	return l
}

// newStateQueue makes a queue for work that reads or writes the apps' state. It goes no faster than their server.
func newStateQueue[K comparable](c *Controller) *pace.Queue[K] {
	queue := pace.NewQueue[K](requestLimits)
	queue.AdmitBy(c.config.Client.StateSlots())
	return queue
}

// work runs the apps until ctx ends, which it does with the Lease.
func (c *Controller) work(ctx context.Context, role *replica.Role) {
	c.config.Client.Fence(role.Lease)
	l := newLeadership(c, role)
	var running sync.WaitGroup
	running.Go(func() { c.logPromotion(ctx, role) })
	// The watch starts before any state is read, so that no change falls between the two.
	l.state = ledger.WatchState(c.config.Client, c.config.Name.Namespace, c.onlyApp(), c.stateChanged)
	running.Go(func() { l.state.Run(ctx) })
	l.state.Await(ctx)
	if !c.config.SingleApp {
		defer c.shared.Retain(nil)
		c.readShared(ctx)
		running.Go(func() { c.followShared(ctx) })
	}

	c.leadership.Store(l)
	for _, a := range c.Apps() {
		l.opens.Add(a)
	}
	running.Go(func() { l.serve(ctx) })
	if c.frontend != nil {
		running.Go(func() { c.frontend.Run(ctx, role) })
	}
	for pace.Sleep(ctx, c.config.SyncInterval) {
		l.checkAll()
	}

	running.Wait()
	c.leadership.Store(nil)
	for _, a := range c.Apps() {
		a.closeSession()
	}
	l.loops.Wait()
	if errors.Is(context.Cause(ctx), kube.ErrLeaseLost) {
		c.config.Log.Warn("lost the Lease; writing nothing until it is back")
	}
}

func (c *Controller) logPromotion(ctx context.Context, role *replica.Role) {
	select {
	case <-role.Promoted():
		c.config.Log.Info("holding the Lease", "identity", c.config.Identity)
	case <-ctx.Done():
	}
}

// onlyApp is the name of the only app, or "" if there may be many.
func (c *Controller) onlyApp() string {
	if c.config.SingleApp {
		return c.config.Name.Name
	}
	return ""
}

// serve runs the queues until ctx ends.
func (l *leadership) serve(ctx context.Context) {
	var queues sync.WaitGroup
	queues.Go(func() { l.opens.Run(ctx, func(a *App) { a.openSession(ctx, l) }) })
	queues.Go(func() { l.controls.Run(ctx, func(s *session) { s.do(s.refreshControls) }) })
	queues.Go(func() { l.fetches.Run(ctx, func(p *poller) { p.run(ctx) }) })
	queues.Go(func() { l.renders.Run(ctx, func(s *session) { s.do(s.renderer.run) }) })
	queues.Wait()
}

// checkAll is the periodic check, which finds whatever the watches and the dirty sets have missed.
func (l *leadership) checkAll() {
	for _, cache := range l.caches() {
		cache.Relist()
	}
	for _, s := range l.controller.sessions() {
		s.writer.requestCheck()
	}
}

func (l *leadership) caches() []*kube.LiveCache {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Keys(l.clusters))
}

// join gives a session the poller of its source and the queue of its cluster, whose loops it starts unless they run.
func (l *leadership) join(s *session) (*poller, *pace.Queue[*session]) {
	spec := s.app.spec
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.clusters[spec.Live] == nil {
		ctx, stop := context.WithCancel(context.Background())
		passes := newStateQueue[*session](l.controller)
		l.clusters[spec.Live] = &cluster{passes: passes, stop: stop}
		l.loops.Go(func() { passes.Run(ctx, func(s *session) { s.do(s.writer.run) }) })
		l.loops.Go(func() { spec.Live.CheckPods(ctx) })
		l.loops.Go(func() { logWatches(ctx, l.controller.config.Log, spec.Live.Watches, false) })
	}
	l.clusters[spec.Live].users++
	if l.pollers[spec.Source] == nil {
		l.pollers[spec.Source] = newPoller(l, spec.Source)
	}
	l.pollers[spec.Source].users++
	return l.pollers[spec.Source], l.clusters[spec.Live].passes
}

// leave undoes join.
func (l *leadership) leave(s *session) {
	spec := s.app.spec
	s.poller.remove(s)
	l.mu.Lock()
	defer l.mu.Unlock()
	s.poller.users--
	if s.poller.users == 0 {
		delete(l.pollers, spec.Source)
	}
	cluster := l.clusters[spec.Live]
	cluster.users--
	if cluster.users == 0 {
		cluster.stop()
		delete(l.clusters, spec.Live)
	}
}

// retryOpenAt is when an app whose state could not be read is tried again.
func retryOpenAt(failures int) time.Time {
	return time.Now().Add(min(pace.Backoff(failures), 10*time.Second))
}
