package engine

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// run is the state of one pass.
type run struct {
	reconciler *Reconciler
	pass       Pass
	// These four are the reconciler's.
	config Config
	client *kube.Client
	store  *kube.Store
	memory memory
	// carried is the reconciler's too, but empty for a dry run.
	carried *carryOver

	ledger  *ledger.Ledger
	desired *Desired
	writer  kube.Writer
	report  status.Sync

	mu       sync.Mutex
	outcomes map[object.ID]outcome
	// touched are the objects that the pass has yet to apply, or may delete.
	touched map[object.ID]bool
	// concluded are those that have their outcome from a request.
	concluded map[object.ID]bool
	// superseded is set once the pass has given way. Its last requests may still be in flight.
	superseded bool
	progress   status.Step
	// problems are those of the pass as a whole.
	problems []object.Problem
	// retry is set if the pass as a whole is to be tried again.
	retry           bool
	preflightFailed bool
	// confirming is set if a person decides on the deletions.
	confirming bool

	// refreshed calls Guard.Refresh once in the pass, and gives its error.
	refreshed func() error
	breaker   breaker
	// existed is how many more objects turned out to exist than to be new.
	existed atomic.Int64
	// blockedAny is set if a step has had to wait for another object.
	blockedAny atomic.Bool

	probes onceMap[object.ID, Observation]
	// scalers are the targets of autoscalers in each namespace.
	scalers onceMap[string, []object.Ref]
	pruning pruning
	// operation is nil unless the app has hooks or waves.
	operation *operation
	// restorable are the objects that have drifted while git's manifest may not be one that can be applied.
	restorable []object.ID
	// restored are the repairs that were made with an old manifest. Mu guards it.
	restored []status.Change
}

func (r *Reconciler) newRun(pass Pass) *run {
	x := &run{
		reconciler: r, pass: pass, config: r.config, client: r.client, store: r.store, memory: r.memory,
		ledger: r.Ledger(), desired: &Desired{}, report: status.NewSync(),
		writer:   kube.Writer{Client: r.client, Manager: r.store.Manager(), DryRun: pass.DryRun},
		outcomes: map[object.ID]outcome{}, touched: map[object.ID]bool{}, concluded: map[object.ID]bool{},
		carried: r.carried,
	}
	if pass.DryRun {
		x.carried = newCarryOver()
	}
	x.report.Revision, x.report.DryRun = pass.Revision, pass.DryRun
	return x
}

// execute carries a plan out, and saves the ledger.
func (x *run) execute(ctx context.Context, p plan) error {
	x.outcomes = p.outcomes
	x.refreshed = sync.OnceValue(func() error { return x.pass.Guard.Refresh(ctx) })
	if len(p.steps) > 0 {
		if err := x.refreshed(); err != nil {
			return err
		}
	}
	x.reconciler.running.Store(x)
	defer x.reconciler.running.Store(nil)

	// The hold for another origin is set even if a suspension keeps it from being stored, since that can end mid-pass.
	for i, o := range p.orphans {
		if hold, foreign := x.otherOrigin(o); foreign {
			p.orphans[i].entry.Hold = hold
		}
	}
	suspended := x.pass.Guard.Forbids(object.ID{}) != ""
	if !suspended {
		x.updateLedger(p)
	}
	var err error
	steps := x.admit(x.withoutBusy(p.steps))
	x.operation = x.newOperation(p)
	if x.operation == nil {
		err = x.applyAndPrune(ctx, x.preflight(ctx, steps), p.orphans)
	} else {
		err = x.operation.execute(ctx, steps, p.orphans)
	}
	if err != nil {
		if !suspended {
			_ = x.save(ctx) // The next pass tries again, and reports a failure.
		}
		return err
	}
	x.adoptChanges()
	if suspended {
		return nil
	}
	if err := x.save(ctx); err != nil {
		x.fail(err)
	}
	return nil
}

func (x *run) applyAndPrune(ctx context.Context, steps []*step, orphans []orphan) error {
	if err := x.applySteps(ctx, steps); err != nil {
		return err
	}
	return x.pruneUnlessSlow(ctx, orphans)
}

func (x *run) applySteps(ctx context.Context, steps []*step) error {
	if err := x.writeAhead(ctx, steps); err != nil {
		return err
	}
	return x.applyAll(ctx, steps)
}

// updateLedger brings the ledger's bookkeeping up to date, which takes no request.
func (x *run) updateLedger(p plan) {
	for _, s := range p.outdatedEntries {
		x.edit(s.ID, func(e *ledger.Entry) {
			*e = withManifestMarks(*e, s.Item)
			if s.Expires {
				e.Ended = s.ended()
			}
		})
	}
	// The head forgets the old origin, so the holds that it calls for go in with it.
	for _, o := range p.orphans {
		if o.entry.Hold.Reason == ledger.OtherOrigin {
			x.edit(o.id, func(e *ledger.Entry) { e.Hold = o.entry.Hold })
		}
	}
	if !x.pass.DryRun && x.config.Owner.Named() {
		head := x.ledger.Head()
		head.Origin, head.Bases = x.pass.Origin, x.pass.Render.Bases
		if x.config.StandIn != nil {
			head.Warrant = x.config.StandIn.Warrant
		}
		x.ledger.SetHead(head)
	}
}

// admit skips the steps that the guard forbids, and marks the others as yet to run.
func (x *run) admit(steps []*step) []*step {
	x.mu.Lock()
	defer x.mu.Unlock()
	return slices.DeleteFunc(steps, func(s *step) bool {
		o, forbidden := x.forbidden(s)
		if !forbidden {
			o = outcome{action: untried}
			x.touched[s.ID] = true
		}
		x.outcomes[s.ID] = o
		return forbidden
	})
}

// forbidden gives the outcome of a step that the guard forbids, and reports whether it does.
func (x *run) forbidden(s *step) (outcome, bool) {
	why := x.pass.Guard.Forbids(s.ID)
	o := skipped(why)
	o.behind, o.noRequest = s.why == changed, true
	return o, why != ""
}

// sameSecond is how long after an apply the next could leave the same fingerprint, whose time has whole seconds.
const sameSecond = 2 * time.Second

// writeAhead stores what a crash must not lose: that an object may be about to
// exist, or to change in a way that its fingerprint would not show.
func (x *run) writeAhead(ctx context.Context, steps []*step) error {
	needed := false
	for _, s := range steps {
		if s.hook != nil {
			continue // It stores its own run.
		}
		creates := s.state.Gone && !s.entry.Pending && s.repairs() && (s.seen || s.entry.UID == "")
		tooSoon := s.why == changed && s.entry.Digest != "" && time.Since(time.Unix(s.entry.Time, 0)) < sameSecond
		needed = needed || creates || tooSoon
		if creates || tooSoon {
			x.edit(s.ID, func(e *ledger.Entry) {
				*e = withManifestMarks(*e, s.Item)
				e.Version, e.Pending = s.Version, e.Pending || creates
				if tooSoon {
					e.Digest = ""
				}
			})
		}
		needed = needed || s.entry.Pending // the last attempt to store that may have failed
	}
	if !needed {
		return nil
	}
	return x.save(ctx)
}

// repairs reports whether a step may write.
func (s *step) repairs() bool {
	return !s.reports || s.why == changed || s.why == reapplied
}

func (x *run) outcomeOf(id object.ID) outcome {
	x.mu.Lock()
	defer x.mu.Unlock()
	if o, found := x.outcomes[id]; found {
		return o
	}
	return unchanged
}

func (x *run) set(id object.ID, o outcome) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.setLocked(id, o)
}

func (x *run) setLocked(id object.ID, o outcome) {
	x.outcomes[id] = o
	if x.desired.Get(id) != nil {
		delete(x.touched, id)
	}
}

// touches reports whether news of an object may be the pass's own doing: it is yet to be written, or is being deleted.
func (x *run) touches(id object.ID) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.touched[id]
}

// fail records an error of the pass as a whole.
func (x *run) fail(err error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.retry = true
	x.problems = append(x.problems, object.Problem{Severity: object.Error, Message: err.Error(), Hint: kube.Hint(err)})
}

func (x *run) name(id object.ID) string { return x.desired.Names.Of(id) }

// withGrace gives work that must not be dropped a few seconds more than ctx.
func withGrace(ctx context.Context) (context.Context, context.CancelFunc) {
	const grace = 5 * time.Second
	longer, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(grace, func() { cancel(context.Cause(ctx)) }) })
	return longer, func() {
		stop()
		cancel(nil)
	}
}

// save stores the ledger, even if ctx has ended: what was applied must be recorded.
func (x *run) save(ctx context.Context) error {
	if x.pass.DryRun || !x.config.Owner.Named() {
		return nil
	}
	if !x.pass.Guard.Leads() {
		return kube.ErrLeaseLost
	}
	ctx, cancel := withGrace(ctx)
	defer cancel()
	err := x.ledger.Save(ctx, x.reconciler.state)
	if errors.Is(err, ledger.ErrConflict) {
		x.reconciler.stale.Store(true)
	}
	return err
}

// edit changes a ledger entry. A source with no name has them too, in memory, for its later passes.
func (x *run) edit(id object.ID, change func(*ledger.Entry)) {
	if !x.pass.DryRun {
		x.ledger.Edit(id, change)
		x.store.MarkDirty(id)
	}
}
