// Package engine makes a cluster equal to a render.
//
// What git wants, what the ledger lists and what the watches see give a plan,
// with no request. One executor runs it for a sync, a repair or a diff.
package engine

import (
	"context"
	"sync/atomic"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/cluster/safety"
	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/redact"
	"github.com/weir-gitops/weir/internal/render"
	"github.com/weir-gitops/weir/internal/status"
)

// DriftMode is what to do when the cluster has changed and git has not.
type DriftMode string

// The drift modes.
const (
	// Repair restores the fields that git sets, and reports those added by hand.
	Repair DriftMode = "repair"
	// Strict also removes the fields added by hand.
	Strict DriftMode = "strict"
	// Report changes nothing.
	Report DriftMode = "report"
)

// Config is a source's policy.
type Config struct {
	Owner            object.Owner
	DefaultNamespace string
	// Namespaces, if any, are the only ones that are read or written.
	Namespaces []string

	Prune          bool
	PruneLimit     int
	Preflight      bool
	Adopt          bool
	Drift          DriftMode
	ManualManagers kube.ManualManagers
	Aliases        object.Aliases
	// Migration is nil unless the source stands in for another tool.
	Migration *Migration
	// StandIn is nil unless it also writes as that tool does.
	StandIn  *StandIn
	Releases Releases
	// HealthRules may be nil.
	HealthRules HealthRules

	// Abandon has an object that leaves git dropped from the ledger, and left in the cluster.
	Abandon bool
	// Retire is set for an app that is being deleted, so that an empty render is meant.
	Retire bool
	// Fresh is set if the app is known to have no state yet, which then need not be read. If that is wrong, its first
	// write is refused, and the state is read then.
	Fresh bool
	// Small is set if its ledger is thought to have one shard, which makes the first read cheaper.
	Small bool
	// MovedTo is the server that a person has confirmed as the app's cluster, if its ledger names another.
	MovedTo string

	// inventory is set if another writer deploys the objects.
	inventory bool
}

// Releases knows what the deletion of a HelmRelease would uninstall.
type Releases interface {
	// AtRisk says what an uninstall of its release would put at risk. Leaving are the objects that go with it.
	AtRisk(ctx context.Context, release *kube.Live, leaving []object.ID) (safety.Risk, error)
	// Members lists the objects that an uninstall would delete.
	Members(ctx context.Context, release *kube.Live) ([]object.ID, error)
	// HasHeir reports whether another HelmRelease names the same release, and so keeps it installed.
	HasHeir(ctx context.Context, release *kube.Live) (bool, error)
	// Confirm records on the object that a person has allowed that.
	Confirm(ctx context.Context, release *kube.Live) (*kube.Live, error)
}

// Retry says which earlier failures a pass tries again.
type Retry int

// Each of these tries all that the one before it does.
const (
	RetryNone Retry = iota
	// RetryDue takes those whose backoff is over.
	RetryDue
	// RetryQuick adds those that failed fast, and so cannot hold a commit up.
	RetryQuick
	RetryAll
)

// Guard decides whether a pass may write.
type Guard interface {
	// Refresh is called once before a pass first writes. An error stops the pass.
	Refresh(ctx context.Context) error
	// Forbids gives the reason not to write an object, or with the zero ID, anything.
	Forbids(id object.ID) string
	// Leads reports whether the Lease is held.
	Leads() bool
}

// Pass is one run over a render.
type Pass struct {
	Render   *render.Result
	Origin   ledger.Origin
	Revision status.Revision
	// Secrets are the values of secret variables.
	Secrets redact.Secrets
	// Siblings finds the other sources of the same repo, as of this revision. It may be nil.
	Siblings func(context.Context) ([]Sibling, error)
	// RenderAt renders one unit, or with "" all, as of an earlier commit, as far as that can be done. It may be nil.
	RenderAt func(ctx context.Context, commit, unit string) []*object.Object
	// Newer is closed when newer work waits, for which the pass may end with ErrSuperseded. It may be nil.
	Newer <-chan struct{}
	// Wait is why the changes in git must wait, as in "depends on …", or "". Drift is repaired meanwhile.
	Wait string

	// NoHooks has an operation that begins in this pass run none. RetryHooks runs again those that have failed.
	NoHooks, RetryHooks bool

	DryRun bool
	// Full looks at every object, and not only at those of which there is news.
	Full bool
	// Reapply sends every object again.
	Reapply bool
	// preflight is set for the dry run before an apply, of which only the verdicts count.
	preflight bool
	// Reclaim lets Adopt take back even what another owner has adopted from this source.
	Reclaim bool
	Retry   Retry
	// Asked is set if a person has just asked for the pass, so that no try by a superseded pass counts as its retry.
	Asked bool

	Guard Guard
	// Deployer is set for a pass over an inventory.
	Deployer Deployer
	// Observer may hear of a change after the pass was superseded, and while a later pass is running.
	Observer status.Observer
}

// Clients are an app's ways to its clusters.
type Clients struct {
	// Target writes and reads the app's objects, as the app's identity.
	Target *kube.Client
	// State keeps the ledger. It may be of another cluster and identity.
	State *kube.Client
	// Live is the target cluster's cache, which other apps may share. If it is nil, the app gets one of its own.
	Live *kube.LiveCache
}

// Selection is that of a live cache which holds only this app's objects.
func (c Config) Selection() kube.Selection {
	s := kube.Applied()
	s.Only, s.Namespaces = c.Owner.Route(), c.Namespaces
	s.ManualManagers, s.Aliases = c.ManualManagers, c.Aliases
	return s
}

// Reconciler keeps what an app knows of its cluster from pass to pass.
// Passes must not overlap; its other methods may be called at any time.
type Reconciler struct {
	config Config
	// client is the target's, and state the ledger's.
	client, state *kube.Client
	store         *kube.Store
	// borrowed is set if the store, and so its watches, are another reconciler's.
	borrowed bool
	// observer is what Observe was given, or nil.
	observer atomic.Pointer[func(object.ID, kube.Change)]
	// waker is what Follow was given, or nil.
	waker atomic.Pointer[func(urgent bool)]
	// chartClaims is nil unless a Helm controller runs. It is set before the first pass.
	chartClaims ChartClaims

	ledger atomic.Pointer[ledger.Ledger]
	// stale is set when another writer has changed the stored ledger.
	stale       atomic.Bool
	desired     atomic.Pointer[Desired]
	running     atomic.Pointer[run]
	memory      memory
	moves       moves
	lastApplied *lastApplied
	judgements  judgements

	// The rest belongs to the goroutine that runs a pass.
	// rendered is the render that desired was resolved from.
	rendered *render.Result
	carried  *carryOver
	// open are the objects that the last plan left open, which the next looks at again. With planAll, it looks at all.
	open    []object.ID
	planAll bool
	// inheritedInto is the ledger that listInherited has been through.
	inheritedInto *ledger.Ledger
}

// Open reads an app's ledger. The caller must close the reconciler.
func Open(ctx context.Context, clients Clients, config Config) (*Reconciler, error) {
	r := newReconciler(clients, config)
	if clients.Live == nil {
		clients.Live = kube.NewLiveCache(clients.Target, config.Selection())
	}
	r.store = clients.Live.Open(config.route(), r.changed)
	r.stale.Store(config.Owner.Named() && !config.Fresh)
	r.planAll = true
	load := ledger.Load
	if config.Small {
		load = ledger.LoadSmall
	}
	if err := r.reloadWith(ctx, load); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// newReconciler leaves the store for the caller to open.
func newReconciler(clients Clients, config Config) *Reconciler {
	r := &Reconciler{
		config:      config,
		client:      clients.Target,
		state:       clients.State,
		memory:      newMemory(),
		lastApplied: newLastApplied(),
		carried:     newCarryOver(),
	}
	r.ledger.Store(ledger.New(config.Owner))
	return r
}

func (r *Reconciler) reload(ctx context.Context) error { return r.reloadWith(ctx, ledger.Load) }

func (r *Reconciler) reloadWith(
	ctx context.Context, load func(context.Context, *kube.Client, object.Owner) (*ledger.Ledger, error),
) error {
	if !r.stale.Load() {
		return nil
	}
	loaded, err := load(ctx, r.state, r.config.Owner)
	if err != nil {
		return err
	}
	r.ledger.Store(loaded)
	r.stale.Store(false)
	r.planAll = true
	return nil
}

// Follow has later passes keep watches open, and calls wake when one brings work.
// It is urgent unless the pass that is running may itself be the cause. Wake must not block.
func (r *Reconciler) Follow(wake func(urgent bool)) { r.waker.Store(&wake) }

// Observe has a function told of each change to an object that the ledger lists. It must not block.
func (r *Reconciler) Observe(observe func(object.ID, kube.Change)) { r.observer.Store(&observe) }

func (r *Reconciler) follows() bool { return r.waker.Load() != nil }

func (r *Reconciler) wake(urgent bool) {
	if wake := r.waker.Load(); wake != nil {
		(*wake)(urgent)
	}
}

// Close gives up the watches, and stops the requests that superseded passes have left. It must not overlap with a pass.
func (r *Reconciler) Close() {
	r.carried.stop()
	r.store.Close()
}

// Ledger is the source's ledger, which only the reconciler may change.
func (r *Reconciler) Ledger() *ledger.Ledger { return r.ledger.Load() }

// Watches gives the status of each watch.
func (r *Reconciler) Watches() []kube.WatchStatus { return r.store.Watches() }

// State is what the watches, or the last write, showed of an object.
func (r *Reconciler) State(id object.ID) (kube.State, bool) { return r.store.Get(id) }

// changed hears of each change that the watches bring, and asks for a pass if the change may call for one.
func (r *Reconciler) changed(id object.ID, change kube.Change) {
	if !r.follows() {
		return // A shared cache has news even while the reconciler is being made.
	}
	entry, listed := r.Ledger().Get(id) // controllers copy the owner label to their children
	if change == kube.Touched && r.HasRule(id) {
		change = kube.HealthChanged // A user's rule may judge any new version differently.
	}
	if observe := r.observer.Load(); observe != nil && listed {
		(*observe)(id, change)
	}
	desired := r.desired.Load()
	awaited := desired != nil && desired.awaited[id] || r.Ledger().Head().Operation.Open()
	news := change == kube.Edited || change == kube.HealthChanged && awaited || entry.Run.Running()
	if !news && r.config.Drift == Report {
		state, _ := r.store.Get(id)
		news = state.Fingerprint != entry.Fingerprint
	}
	if listed && change != kube.Touched && r.endsHold(id) {
		news = true
	}
	if x := r.running.Load(); listed && news {
		r.wake(x == nil || !x.touches(id))
	}
}

// EnsureWatches makes the store hold the kinds in the ledger. A kind that is new to the
// source needs no list first, since creating an object fails if it exists.
func (r *Reconciler) EnsureWatches(ctx context.Context) {
	// An app with no name has no label to select by.
	if r.config.Owner.Named() && !r.borrowed {
		r.store.EnsureKinds(ctx, r.Ledger().Kinds(), r.follows())
	}
}

// Preview makes a dry run over any render, and leaves the reconciler with the one that it has.
// It must not overlap with a pass.
func (r *Reconciler) Preview(ctx context.Context, pass Pass) (*Result, error) {
	if err := r.reload(ctx); err != nil {
		return nil, err
	}
	r.EnsureWatches(ctx)
	side := newReconciler(Clients{Target: r.client, State: r.state}, r.config)
	side.store, side.borrowed = r.store, true
	side.chartClaims = r.chartClaims
	side.planAll = true
	side.ledger.Store(r.Ledger())
	r.planAll = true // The dry run empties the store's set of dirty objects.
	pass.DryRun, pass.Reclaim, pass.Guard = true, true, Unguarded{}
	return side.Run(ctx, pass)
}

// Run makes one pass. A pass that could not begin, or was cut short before it
// had a plan, gives an error. So does one that is superseded.
func (r *Reconciler) Run(ctx context.Context, pass Pass) (*Result, error) {
	pass.Observer.Begin("reading the cluster")
	err := r.reload(ctx)
	if err == nil {
		err = r.checkCluster(pass)
	}
	if err == nil && r.config.Retire {
		pass.Render, err = renderForDeletion(r.Ledger().Head().Operation)
	}
	if err != nil {
		return nil, err
	}
	x := r.newRun(pass)
	previous := r.desired.Load()
	x.desired = r.resolve(ctx, pass)
	x.inherit(ctx)
	x.listInherited()
	r.EnsureWatches(ctx)
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	if pass.Retry == RetryAll {
		r.moves.see(pass) // A source may have been added since.
	}
	x.carried.collect()
	if pass.Asked {
		clear(x.carried.alreadyTried)
	}
	p := x.plan()
	x.prepareRestores(p, previous)
	if err := x.execute(ctx, p); err != nil {
		return nil, err
	}
	if r.follows() && (len(p.steps)+len(p.orphans) > 0 || len(x.report.Changes) > 0) {
		r.EnsureWatches(ctx)
	}
	return x.result(), nil
}
