package update

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/images/workload"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/status"
)

// Delivery acts on the health of an app's workloads: it promotes the images that have soaked, and rolls back the
// releases that fail. It has no goroutine until a workload has such a policy.
type Delivery struct {
	Runner *Runner
	// Go runs the loop for as long as the session lasts.
	Go func(loop func(context.Context))
	// Released is given each commit, and Changed the problems. Neither may block.
	Released func(Outcome)
	Changed  func([]object.Problem)

	// wake is nil until the loop runs.
	wake atomic.Pointer[pace.Trigger]
	// mu guards the map, and the live trend of each track. Only the loop changes the map, or uses the rest of a track.
	mu      sync.Mutex
	tracks  map[object.ID]*track
	desired *engine.Desired
}

// track follows one workload's health, promotion and rollback, for as long as its images stay the same.
type track struct {
	*subject
	policy workload.Delivery
	// live is updated with each watch event, under Delivery.mu.
	live trend

	// seen is the loop's copy of live, which it reads with no lock.
	seen                trend
	promotion, rollback attempt
	ranBefore           map[move]bool
}

// trend is how a workload's health has gone.
type trend struct {
	health  object.Health
	soak    soak
	failure failure
}

// deliveryReport is the state that other goroutines read. It does not change once published.
type deliveryReport struct {
	promotions []status.PromotionState
	problems   []object.Problem
}

// Passed is called after each pass, and not twice at once. It does not block.
func (d *Delivery) Passed(pass *engine.Result) {
	if wake := d.wake.Load(); wake != nil {
		wake.Fire()
	} else if slices.ContainsFunc(pass.Desired.Items, d.mayAct) {
		wake := pace.NewTrigger()
		d.wake.Store(&wake)
		d.Go(func(ctx context.Context) { d.run(ctx, wake) })
	}
}

func (d *Delivery) mayAct(item *engine.Item) bool {
	return item.MayDeliver || item.Runs && d.Runner.Delivery.Acts()
}

// Observe takes each change to a live object as it comes, so that no failure is missed while a commit is being made.
func (d *Delivery) Observe(id object.ID) {
	wake := d.wake.Load()
	if wake == nil {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	t := d.tracks[id]
	if t == nil {
		return
	}
	changed := d.sample(t)
	// A custom health rule is evaluated only by the loop, so any change may matter to it.
	if changed || d.Runner.session.Engine.HasRule(id) {
		wake.Fire()
	}
}

// sample records a workload's health, and reports whether that has changed. The caller holds the lock.
func (d *Delivery) sample(t *track) bool {
	old, now := t.live.health, time.Now()
	t.live.health = d.Runner.watchedHealth(t.subject)
	t.live.soak.see(t.live.health, now)
	t.live.failure.see(t.live.health, now)
	return t.live.health != old
}

// Status returns the state of each promotion, and the problems. It may be called from any goroutine.
func (d *Delivery) Status() ([]status.PromotionState, []object.Problem) {
	if report := d.Runner.delivered.Load(); report != nil {
		return report.promotions, report.problems
	}
	return nil, nil
}

func (d *Delivery) run(ctx context.Context, wake pace.Trigger) {
	// The pause merges bursts of wake-ups, since each turn goes through every track.
	for pace.Sleep(ctx, 50*time.Millisecond) {
		r := d.survey(ctx)
		d.publish(&r.deliveryReport)
		tried := d.commit(ctx, r)
		if tried {
			continue
		}
		select {
		case <-ctx.Done():
		case <-wake:
		case <-alarm(r.next):
		}
	}
}

func (d *Delivery) publish(report *deliveryReport) {
	old := d.Runner.delivered.Swap(report)
	if old == nil || !slices.Equal(old.problems, report.problems) {
		d.Changed(report.problems)
	}
}

// refresh brings the tracks up to date with a pass. It reads only the workloads that have changed.
func (d *Delivery) refresh(desired *engine.Desired) {
	subjects := map[object.ID]*subject{}
	for _, item := range desired.Items {
		if !d.mayAct(item) {
			continue
		}
		if t := d.tracks[item.ID]; t != nil && t.item.Object == item.Object {
			subjects[item.ID] = t.withItem(item)
		} else if s := d.Runner.subject(desired, item); s != nil {
			subjects[item.ID] = s
		}
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	old := d.tracks
	d.desired, d.tracks = desired, make(map[object.ID]*track, len(subjects))
	for id, s := range subjects {
		t := old[id]
		if t == nil || !maps.Equal(t.Images(), s.Images()) {
			t = &track{ranBefore: map[move]bool{}}
		} else if t.item.Digest != s.item.Digest {
			t.promotion, t.rollback = attempt{}, attempt{}
		}
		t.subject, t.policy = s, d.Runner.deliveryOf(s)
		d.tracks[id] = t
	}
}

// deliveryOf returns a workload's policy. It drops a target that is the workload itself, which the last stage inherits
// from a base that all stages share.
func (r *Runner) deliveryOf(s *subject) workload.Delivery {
	policy := s.Delivery(r.Delivery)
	pattern, _ := object.ParsePattern(cmp.Or(policy.To.ID, s.item.ID.Qualified())) // the target has been checked
	if pattern.Matches(s.item.ID) && (policy.To.Path == "" || strings.HasPrefix(s.item.Unit+"/", policy.To.Path+"/")) {
		policy.To, policy.Soaks = workload.Target{}, false
	}
	return policy
}

// commit makes one commit that is due, and reports whether any was. A rollback goes before a promotion.
func (d *Delivery) commit(ctx context.Context, r *round) bool {
	ctx, cancel := context.WithTimeout(ctx, app.DefaultTimeout)
	defer cancel()
	if r.rollbackDue {
		o := d.Runner.autoRollBack(ctx, r.failed)
		for _, f := range r.failed {
			t := d.tracks[f.item.ID]
			t.rollback = t.rollback.afterRollback(r.state, o, f.intent)
		}
		d.announce(o)
		return true
	}
	for _, path := range slices.Sorted(maps.Keys(r.soaked)) {
		if !r.promotionDue[path] {
			continue
		}
		o := d.Runner.autoPromote(ctx, r.soaked[path])
		for _, p := range r.soaked[path] {
			t := d.tracks[p.source.item.ID]
			t.promotion = t.promotion.afterPromotion(r.state, o, p.intent, t.policy.To == d.Runner.Delivery.To)
		}
		d.announce(o)
		return true
	}
	return false
}

// announce passes on a commit that was made. It leaves out the problems of the other workloads, which status shows.
func (d *Delivery) announce(o Outcome) {
	if o.Revision.Commit != "" {
		o.Problems = []object.Problem{}
		d.Released(o)
	}
}
