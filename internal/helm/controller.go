// Package helm makes each HelmRelease a Helm release, and keeps it so.
//
// Each HelmRelease has a worker, which a queue runs when there is something to reconcile. A reconcile needs one of a
// few slots, and gives it up whenever it only waits: for a hook, for readiness or for a download. Between Helm's
// actions, the engine watches, repairs and judges a release's objects.
package helm

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-gitops/weir/internal/artifact/chart"
	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/helm/sdk"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
)

// Config is what the flags say of Helm.
type Config struct {
	Policy
	Charts          chart.Config
	Workers         int
	TillerNamespace string
	// OutsideGit has any HelmRelease released as the cluster has it, whoever wrote it.
	OutsideGit bool
}

// Host is the source that the controller runs in.
type Host struct {
	engine.Config
	Client *kube.Client
	// PollInterval is for charts in git, and SyncInterval for all else that no watch shows.
	PollInterval, SyncInterval time.Duration
	Guard                      interface{ Forbids(object.ID) string }
	SecretPaths                func(object.ID) []object.Path
	// Wanted gives what git and the ledger say of an object.
	Wanted func(object.ID) engine.Wanted
	// Behind says why the cluster does not yet have these objects as they are in the commit that a chart may come from,
	// or returns "". Doomed is set if more waiting will not help.
	Behind func(ids []object.ID, chartRevision string) (why string, doomed bool)
	// Publish logs and counts what has happened to a release. It must not block.
	Publish func(News)
	// Deployed is called after each install or upgrade, before the release counts as healthy.
	Deployed func(context.Context)
	// Progressed is called when a deletion that waits for a release may be free to go. It must not block.
	Progressed func()
	// NewOwner gives the other source that now has an object, or one with no name.
	NewOwner func(context.Context, object.ID) (object.Owner, error)
	// HoldOf says why an object that has left a chart must stay for the sake of others.
	HoldOf func(context.Context, engine.Dropped) (ledger.Hold, error)
}

// Controller works for as long as its source holds the Lease.
type Controller struct {
	config  Config
	host    Host
	cluster *sdk.Cluster
	charts  *chart.Store
	slots   chan struct{}
	queued  atomic.Int32

	releases  []*kube.Cache[summary]
	operators operators
	live      *kube.LiveCache
	queue     *pace.Queue[*worker]
	sources   *sources
	gate      gate
	// releasesChanged fires when a HelmRelease has changed.
	releasesChanged pace.Trigger

	mu      sync.Mutex
	workers map[object.ID]*worker
	// changed are the HelmReleases whose workers have not been told yet.
	changed map[object.ID]bool
	locks   map[sdk.Name]chan struct{}
	// startErr is why the controller has not started.
	startErr error
	// listed is set once the caches have had their first answer.
	listed bool
}

// summary is what the watch keeps of a HelmRelease.
type summary struct {
	uid                     string
	generation              int64
	release, recorded       sdk.Name
	answer                  Answer
	upgradeCRDs, adopt      string
	ours, deleting, ignored bool
}

// New returns a Controller, which does nothing until Run is called.
func New(config Config, host Host) *Controller {
	c := &Controller{
		config: config, host: host, charts: chart.NewStore(config.Charts), slots: make(chan struct{}, config.Workers),
		cluster:         &sdk.Cluster{Client: host.Client, Allows: host.Allows, ManualManagers: host.ManualManagers},
		releasesChanged: pace.NewTrigger(),
		workers:         map[object.ID]*worker{}, changed: map[object.ID]bool{}, locks: map[sdk.Name]chan struct{}{},
	}
	c.live = kube.NewLiveCache(host.Client, selection(host.Config))
	c.queue = pace.NewQueue[*worker](pace.Limits{}) // The slots are the limit.
	c.sources = &sources{client: host.Client, watches: map[kube.Ref]*sourceWatch{}}
	c.operators = newOperators(host, func() { c.enqueueAll(checkAll) })
	for _, namespace := range queryNamespaces(host.Namespaces) {
		query := kube.Query{Resource: kube.HelmReleases, Namespace: namespace}
		c.releases = append(c.releases, kube.NewCache(host.Client, query, c.summarise, c.releaseChanged))
	}
	return c
}

func (c *Controller) releaseChanged(id object.ID) {
	c.locked(func() { c.changed[id] = true })
	c.releasesChanged.Fire()
}

// queryNamespaces returns the namespaces to query. If none is named it returns "", which stands for all.
func queryNamespaces(allowed []string) []string {
	if len(allowed) == 0 {
		return []string{""}
	}
	return allowed
}

func (c *Controller) locked(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
}

func (c *Controller) summarise(live *kube.Live) summary {
	hr, _ := parseLive(live) // its reconcile reports what is wrong with it
	return summary{
		uid: string(live.UID), generation: live.Generation, release: hr.Spec.Name, recorded: hr.recorded(),
		ours: c.runs(live), deleting: live.DeletionTimestamp != nil,
		answer:      Answer(live.Annotations[object.UninstallAnnotation]),
		upgradeCRDs: live.Annotations[object.UpgradeCRDsAnnotation],
		adopt:       live.Annotations[object.AdoptAnnotation],
		ignored:     sdk.Paused(live), // helm-operator went on despite Flux's annotation
	}
}

// runs reports whether this source is to act on a HelmRelease: the source or one of its charts applied it, or no source
// did and no other has marked it first.
func (c *Controller) runs(live *kube.Live) bool {
	own := c.host.Owner.Label()
	return cmp.Or(live.Labels[object.OwnerLabel], live.Annotations[sourceMark], live.Labels[sourceMark], own) == own
}

func (c *Controller) summaryOf(id object.ID) summary {
	for _, cache := range c.releases {
		if s, found := cache.Get(id); found {
			return s
		}
	}
	return summary{}
}

// naming returns the HelmReleases that name a release and are not being deleted, except for one.
func (c *Controller) naming(release sdk.Name, but object.ID) (ids []object.ID) {
	for _, cache := range c.releases {
		for id, s := range cache.All() {
			if id != but && !s.deleting && s.release == release {
				ids = append(ids, id)
			}
		}
	}
	slices.SortFunc(ids, object.ID.Compare)
	return ids
}

// Run installs the CRD if it is missing, starts the watches, and reconciles releases until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	defer c.charts.Close()
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { c.serve(ctx) })
	for failures := 1; ; failures++ {
		err := c.Define(ctx)
		if err == nil {
			break
		}
		if !pace.Sleep(ctx, pace.Backoff(failures)) {
			return
		}
	}
	records := c.live.Open(recordsRoute, c.recordChanged)
	defer records.Close()
	records.EnsureKinds(ctx, map[object.GroupKind]string{object.Secret: kube.Secrets.Version}, true)
	running.Go(func() { c.live.CheckPods(ctx) })
	c.operators.start(ctx, &running)
	for _, cache := range c.releases {
		running.Go(func() { cache.Run(ctx) })
	}
	for _, cache := range c.releases {
		cache.Await(ctx)
	}
	c.locked(func() { c.listed = true })
	polls, syncs := time.NewTicker(c.host.PollInterval), time.NewTicker(c.host.SyncInterval)
	defer polls.Stop()
	defer syncs.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.releasesChanged:
			c.dispatch()
		case <-polls.C:
			c.Poll()
		case <-syncs.C:
			c.live.Relist()
			c.charts.Sweep(time.Now().Add(-time.Hour - 2*c.host.SyncInterval))
			c.enqueueAll(pollVersions | checkAll)
		}
	}
}

// serve runs the queued workers until ctx ends.
func (c *Controller) serve(ctx context.Context) {
	c.queue.Run(ctx, func(w *worker) { w.serve(ctx) })
	c.live.StopWatches()
}

// dispatch starts, triggers or stops the worker of each HelmRelease that has changed.
func (c *Controller) dispatch() {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	for id := range c.changed {
		s := c.summaryOf(id)
		w := c.workers[id]
		if w != nil && (!s.ours || s.uid != w.uid) {
			w.enqueue(stop, now)
			delete(c.workers, id)
			w = nil
		}
		if w == nil && s.ours {
			w = newWorker(c, id, s.uid)
			c.workers[id] = w
		}
		if w != nil {
			w.see(s, now)
		}
	}
	clear(c.changed)
}

func (c *Controller) allWorkers() (workers []*worker) {
	c.locked(func() { workers = slices.Collect(maps.Values(c.workers)) })
	return workers
}

func (c *Controller) enqueueAll(what triggers) {
	now := time.Now()
	for _, w := range c.allWorkers() {
		w.enqueue(what, now)
	}
}

// enqueueByRelease queues a full reconcile of each HelmRelease that names a release.
func (c *Controller) enqueueByRelease(release sdk.Name) {
	now := time.Now()
	for _, w := range c.allWorkers() {
		if w.namesRelease(release) {
			w.enqueue(checkAll, now)
		}
	}
}

// SyncNow polls every chart source and retries what has failed. With restore, it also undoes the drift that would
// otherwise only be reported.
func (c *Controller) SyncNow(restore bool) {
	what := pollGit | pollVersions | checkChart | retry
	if restore {
		what |= checkAll | reapply
	}
	c.enqueueAll(what)
}

// Poll looks for new commits of the charts in git.
func (c *Controller) Poll() { c.enqueueAll(pollGit | checkChart) }

// Wrote queues the releases that take values from an object which the source has just written, ahead of the watch.
func (c *Controller) Wrote(id object.ID) { c.sources.changed(id) }

// Passed is called after each pass of the source. It queues the releases that waited for a pass, and those whose state
// in git has changed.
func (c *Controller) Passed() {
	for _, w := range c.allWorkers() {
		var waits bool
		w.locked(func() { waits = w.awaitsPass || w.git != gitStateOf(c.host.Wanted(w.id)) })
		if waits {
			w.enqueue(checkAll, time.Now())
		}
	}
}

// Check has every release compared with its inputs.
func (c *Controller) Check() { c.enqueueAll(checkAll) }

// Commit is called as the source begins to apply a commit. Move must make that commit the one that charts are read
// from. No reconcile starts until done is called or a few seconds have passed, so that a commit which changes a chart,
// its values and its HelmRelease makes one upgrade.
func (c *Controller) Commit(move func()) (done func()) {
	done = c.gate.close()
	move()
	for _, w := range c.allWorkers() {
		var contested bool
		w.locked(func() {
			contested = w.contested
			w.rendered = nil
		})
		if contested {
			w.enqueue(checkAll|resetBackoff, time.Now())
		}
	}
	c.enqueueAll(checkChart)
	return done
}

// lock keeps HelmReleases that name the same release from acting at the same time. The caller must hold a slot, which
// is given up during the wait.
func (c *Controller) lock(ctx context.Context, release sdk.Name) (unlock func(), err error) {
	for {
		var taken chan struct{}
		own := make(chan struct{})
		c.locked(func() {
			taken = c.locks[release]
			if taken == nil {
				c.locks[release] = own
			}
		})
		if taken == nil {
			return func() {
				c.locked(func() { delete(c.locks, release) })
				close(own)
			}, nil
		}
		c.withoutSlot(func() {
			select {
			case <-taken:
			case <-ctx.Done():
			}
		})
		if err := context.Cause(ctx); err != nil {
			return nil, err
		}
	}
}
