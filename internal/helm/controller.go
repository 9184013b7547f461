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
	// Behind says why the cluster does not have these objects as the commit has them that a chart may be from, or gives "".
	// It is doomed if more waiting will not help.
	Behind func(ids []object.ID, chartRevision string) (why string, doomed bool)
	// Publish must not block.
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
	// news rings when the HelmReleases have changed.
	news pace.Trigger

	mu      sync.Mutex
	workers map[object.ID]*worker
	// changed are the HelmReleases whose workers have not been told yet.
	changed map[object.ID]bool
	locks   map[sdk.Name]chan struct{}
	// trouble is why the controller has not begun.
	trouble error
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

// New makes no request. The controller must be run.
func New(config Config, host Host) *Controller {
	c := &Controller{
		config: config, host: host, charts: chart.NewStore(config.Charts), slots: make(chan struct{}, config.Workers),
		cluster: &sdk.Cluster{Client: host.Client, Allows: host.Allows, ManualManagers: host.ManualManagers},
		news:    pace.NewTrigger(),
		workers: map[object.ID]*worker{}, changed: map[object.ID]bool{}, locks: map[sdk.Name]chan struct{}{},
	}
	c.live = kube.NewLiveCache(host.Client, selection(host.Config))
	c.queue = pace.NewQueue[*worker](pace.Limits{}) // The slots are the limit.
	c.sources = &sources{client: host.Client, watches: map[kube.Ref]*sourceWatch{}}
	c.operators = newOperators(host, func() { c.enqueueAll(checkAll) })
	for _, namespace := range queryNamespaces(host.Namespaces) {
		c.releases = append(c.releases,
			kube.NewCache(host.Client, kube.Query{Resource: kube.HelmReleases, Namespace: namespace}, c.summarise, func(id object.ID) {
				c.locked(func() { c.changed[id] = true })
				c.news.Fire()
			}))
	}
	return c
}

// queryNamespaces gives the namespaces to query, where none stands for all.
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

// runs reports whether a HelmRelease is this source's to act on: it applied it or a chart of its own did,
// or no source did and no other came first.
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

// naming finds the other HelmReleases that stand for a release, and are not being deleted.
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

// Run works until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	defer c.charts.Close()
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { c.serve(ctx) })
	for failures := 1; c.Define(ctx) != nil; failures++ {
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
		case <-c.news:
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

// serve runs the workers that are called, until ctx ends.
func (c *Controller) serve(ctx context.Context) {
	c.queue.Run(ctx, func(w *worker) { w.serve(ctx) })
	c.live.StopWatches()
}

// dispatch starts, calls and ends the workers of the HelmReleases that have changed.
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

// enqueueByRelease has those that stand for a release look at it again.
func (c *Controller) enqueueByRelease(release sdk.Name) {
	now := time.Now()
	for _, w := range c.allWorkers() {
		if w.standsFor(release) {
			w.enqueue(checkAll, now)
		}
	}
}

// SyncNow looks again at all that can move, and tries again what has failed. With restore, it also undoes the
// drift that would only be reported.
func (c *Controller) SyncNow(restore bool) {
	what := pollGit | pollVersions | checkChart | retry
	if restore {
		what |= checkAll | reapply
	}
	c.enqueueAll(what)
}

// Poll looks for new commits of the charts in git.
func (c *Controller) Poll() { c.enqueueAll(pollGit | checkChart) }

// Wrote has the releases that read an object checked, without waiting for the watch to tell.
func (c *Controller) Wrote(id object.ID) { c.sources.changed(id) }

// Passed has the releases look again that waited for the source, or of which git now says something else.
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

// Commit is called as the source begins to apply one, with what makes its charts move. No reconcile starts until done
// is called, or a few seconds have gone, so that a commit which changes a chart, its values and its HelmRelease makes
// one upgrade.
func (c *Controller) Commit(move func()) (done func()) {
	done = c.gate.close()
	move()
	for _, w := range c.allWorkers() {
		var contested bool
		w.locked(func() { contested, w.rendered = w.contested, nil })
		if contested {
			w.enqueue(checkAll|resetBackoff, time.Now())
		}
	}
	c.enqueueAll(checkChart)
	return done
}

// lock keeps apart the HelmReleases that name one release.
func (c *Controller) lock(ctx context.Context, release sdk.Name, idle func(func())) (unlock func(), err error) {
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
		idle(func() {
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
