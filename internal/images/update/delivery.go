package update

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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
	// mu guards the map, and the health of its tracks. Only the loop changes the map, or uses the rest of a track.
	mu      sync.Mutex
	tracks  map[object.ID]*track
	desired *engine.Desired
}

// track follows a workload for as long as its images stay the same.
type track struct {
	*subject
	policy workload.Delivery
	trend

	// seen is the trend as the loop last copied it.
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

// attempt is how the last try at a commit went. The zero value is that there has been none.
type attempt struct {
	// It is tried again once the state is another, or else at retryAt, unless it is over.
	state    string
	retryAt  time.Time
	failures int
	over     bool
	// note says what came of it, unless there is an error.
	note string
	err  error
}

// deliveryReport is the state as others see it. It does not change.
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
	if t := d.tracks[id]; t != nil && (d.sample(t) || d.Runner.session.Engine.HasRule(id)) {
		wake.Fire()
	}
}

// sample reports whether a workload's health has changed. The caller holds the lock.
func (d *Delivery) sample(t *track) bool {
	old, now := t.health, time.Now()
	t.health = d.Runner.watchedHealth(t.subject)
	t.soak.see(t.health, now)
	t.failure.see(t.health, now)
	return t.health != old
}

// Status may be called from any goroutine.
func (d *Delivery) Status() ([]status.PromotionState, []object.Problem) {
	if report := d.Runner.delivered.Load(); report != nil {
		return report.promotions, report.problems
	}
	return nil, nil
}

func (d *Delivery) run(ctx context.Context, wake pace.Trigger) {
	// The pause merges bursts of news, since each turn goes through every track.
	for pace.Sleep(ctx, 50*time.Millisecond) {
		r := d.survey(ctx)
		d.publish(&r.deliveryReport)
		if d.commit(ctx, r) {
			continue
		}
		var due <-chan time.Time
		if !r.next.IsZero() {
			due = time.After(time.Until(r.next))
		}
		select {
		case <-ctx.Done():
		case <-wake:
		case <-due:
		}
	}
}

func (d *Delivery) publish(report *deliveryReport) {
	if old := d.Runner.delivered.Swap(report); old == nil || !slices.Equal(old.problems, report.problems) {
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
			subjects[item.ID] = &subject{t.Workload, item, t.name} // The old item would keep a whole pass in memory.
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

// deliveryOf leaves out a target that is the workload itself, which the last stage gets from a base that all share.
func (r *Runner) deliveryOf(s *subject) workload.Delivery {
	policy := s.Delivery(r.Delivery)
	pattern, _ := object.ParsePattern(cmp.Or(policy.To.ID, s.item.ID.Qualified())) // the target has been checked
	if pattern.Matches(s.item.ID) && (policy.To.Path == "" || strings.HasPrefix(s.item.Unit+"/", policy.To.Path+"/")) {
		policy.To, policy.Soaks = workload.Target{}, false
	}
	return policy
}

// round is one look at all the tracks.
type round struct {
	deliveryReport
	// state has the commit and the suspensions, on which it depends whether a try can succeed.
	commit, state string
	now, next     time.Time
	// unproven has, by image, the workloads whose soak has not ended.
	unproven map[string][]*track
	// failed and soaked, which is by path, may be committed. They are tried together once any is due, since they may
	// share an entry of a kustomization.
	failed       []*failedRelease
	soaked       map[string][]*promotion
	rollbackDue  bool
	promotionDue map[string]bool
}

// reached reports whether a time has come, and otherwise has the loop woken at it. The zero time never comes.
func (r *round) reached(at time.Time) bool {
	if at.After(r.now) {
		r.next = pace.Earliest(r.next, at)
	}
	return !at.IsZero() && !at.After(r.now)
}

func (r *round) isDue(a attempt) bool { return a.state != r.state || r.reached(a.retryAt) }

func (d *Delivery) survey(ctx context.Context) *round {
	pass := d.Runner.session.Latest()
	if pass.Desired != d.desired {
		d.refresh(pass.Desired)
	}
	r := &round{commit: pass.Revision.Commit, soaked: map[string][]*promotion{}, promotionDue: map[string]bool{}}
	r.state = fmt.Sprint(r.commit, d.Runner.session.Controls().Suspensions)
	tracks := slices.SortedFunc(maps.Values(d.tracks), func(a, b *track) int { return a.item.ID.Compare(b.item.ID) })
	for _, t := range tracks {
		d.Runner.session.Engine.Judge(ctx, t.item.ID)
	}
	d.mu.Lock()
	for _, t := range tracks {
		d.sample(t)
		t.seen = t.trend
	}
	d.mu.Unlock()

	r.now = time.Now()
	r.findUnproven(tracks)
	for _, t := range tracks {
		if !t.item.MayAutomate || d.Runner.Registry == nil { // Otherwise automation tells of them.
			r.problems = append(r.problems, t.Problems(t.name)...)
		}
		if t.policy.Promotes() {
			r.promotions = append(r.promotions, d.surveyPromotion(r, t))
		} else if t.policy.Soaks {
			r.problems = append(r.problems, t.problem(object.Warning,
				fmt.Errorf("has a time to soak, and no %s", object.PromoteToAnnotation)))
		}
		if t.policy.RollsBack {
			d.surveyRollback(r, t)
		}
	}
	return r
}

// findUnproven leaves out a workload that can prove nothing, such as one with no replicas.
func (r *round) findUnproven(tracks []*track) {
	r.unproven = map[string][]*track{}
	for _, t := range tracks {
		if t.policy.Promotes() && t.seen.health.Condition != object.Unknown && !r.reached(t.seen.soak.end(t.policy.Soak)) {
			for _, c := range t.Containers {
				r.unproven[c.Image] = append(r.unproven[c.Image], t)
			}
		}
	}
}

// awaitedBy names a workload that has all the images of another, and has yet to soak them for the same path.
// So a CronJob, which is always healthy, does not promote what crashes in a Deployment.
func (r *round) awaitedBy(t *track) string {
	for _, c := range t.Containers {
		for _, other := range r.unproven[c.Image] {
			images := slices.Collect(maps.Values(other.Images()))
			lacks := func(c workload.Container) bool { return !slices.Contains(images, c.Image) }
			if other != t && t.policy.To.Path != "" && other.policy.To.Path == t.policy.To.Path &&
				!slices.ContainsFunc(t.Containers, lacks) {
				return other.name
			}
		}
	}
	return ""
}

func (d *Delivery) surveyPromotion(r *round, t *track) status.PromotionState {
	state := status.PromotionState{ID: t.name, To: t.policy.To.String()}
	end, stopped := t.seen.soak.end(t.policy.Soak), cmp.Or(d.Runner.whyReadOnly(), d.Runner.paused(t.item.ID))
	switch {
	case t.promotion.over:
		state.Phase, state.Detail = status.Promoted, t.promotion.note
	case stopped != "":
		state.Phase, state.Detail = status.PromotionHeld, stopped
	case end.IsZero():
		state.Phase, state.Detail = status.AwaitsHealth, t.seen.health.Reason
	case !r.reached(end):
		state.Phase, state.Until = status.Soaking, end.UTC()
	case d.Runner.whyUnfinished() != "":
		state.Phase, state.Detail = status.PromotionHeld, d.Runner.whyUnfinished()
	case r.awaitedBy(t) != "":
		state.Phase, state.Detail = status.PromotionHeld, r.awaitedBy(t)+" has the same images, and has not soaked them yet"
	default:
		path := t.policy.To.Path
		r.soaked[path] = append(r.soaked[path], &promotion{source: t.subject, to: t.policy.To, ranBefore: t.ranBefore})
		r.promotionDue[path] = r.isDue(t.promotion) || r.promotionDue[path]
		state.Phase, state.Detail = status.PromotionHeld, t.promotion.note
		if err := t.promotion.err; err != nil {
			state.Detail = err.Error()
			r.problems = append(r.problems, t.problem(object.Error, fmt.Errorf("cannot be promoted to %s: %w", state.To, err)))
		} else if state.Detail == "" {
			state.Phase, state.Until = status.Soaking, end.UTC()
		}
	}
	return state
}

func (d *Delivery) surveyRollback(r *round, t *track) {
	failure := t.seen.failure
	if !r.reached(failure.certain()) {
		return
	}
	entry, _ := d.Runner.session.Engine.Ledger().Get(t.item.ID)
	note, err := t.rollback.note, t.rollback.err
	switch stopped := cmp.Or(d.Runner.whyReadOnly(), d.Runner.paused(t.item.ID)); {
	case failure.first.Sub(time.Unix(entry.Time, 0)) > probation:
		note, err = errRanWell.Error(), nil
	case t.rollback.over:
	case stopped != "":
		note, err = stopped, nil
	default:
		r.failed = append(r.failed, &failedRelease{subject: t.subject, commit: r.commit, began: failure.first})
		r.rollbackDue = r.isDue(t.rollback) || r.rollbackDue
	}
	if err != nil {
		r.problems = append(r.problems, t.problem(object.Error, fmt.Errorf("fails, and cannot be rolled back: %w", err)))
	} else if note != "" {
		r.problems = append(r.problems, t.problem(object.Warning, errors.New("fails, and is not rolled back: "+note)))
	}
}

// commit makes one that is due, and reports whether there was any. A rollback goes first.
func (d *Delivery) commit(ctx context.Context, r *round) bool {
	ctx, cancel := context.WithTimeout(ctx, app.DefaultTimeout)
	defer cancel()
	if r.rollbackDue {
		o := d.Runner.rollBackUnasked(ctx, r.failed)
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
		m := manual{runner: d.Runner, scanner: &scanner{runner: d.Runner}}
		o := (&promoter{manual: m, promotions: r.soaked[path], unasked: true}).job(func(status.Event) {}).run(ctx)
		for _, p := range r.soaked[path] {
			t := d.tracks[p.source.item.ID]
			t.promotion = t.promotion.afterPromotion(r.state, o, p.intent, t.policy.To == d.Runner.Delivery.To)
		}
		d.announce(o)
		return true
	}
	return false
}

// announce leaves out the workloads that the commit does not change, which status shows.
func (d *Delivery) announce(o Outcome) {
	if o.Revision.Commit != "" {
		o.Problems = []object.Problem{}
		d.Released(o)
	}
}

// next is the attempt that has ended with an error, or with none.
func (a attempt) next(state string, err error) attempt {
	if err == nil {
		return attempt{state: state, retryAt: time.Now().Add(offerAgain)}
	}
	return attempt{state: state, retryAt: time.Now().Add(pace.Backoff(a.failures + 1)), failures: a.failures + 1, err: err}
}

// afterPromotion takes the intent, which is nil if the job failed before it had a plan. A target that is the whole
// app's need not have a counterpart of each workload.
func (a attempt) afterPromotion(state string, o Outcome, in *intent, ofApp bool) attempt {
	if o.err != nil {
		return a.next(state, o.err)
	}
	after := a.next(state, nil)
	switch {
	case ofApp && (errors.Is(in.Err, object.ErrNoMatch) || errors.Is(in.Err, errNoCommonImage)):
		after.note = oneLine(in.Err.Error())
	case in.Err != nil:
		return a.next(state, in.Err)
	case in.skipped != "":
		after.note = "the target " + in.skipped
	case o.unmerged:
		after.note = "it waits for review"
	case len(in.Updates) > 0:
		after.note, after.over = "by commit "+o.Revision.Short(), true
	default:
		after.note, after.over = "git has its images there", true
	}
	return after
}

func (a attempt) afterRollback(state string, o Outcome, in *intent) attempt {
	if o.err != nil {
		return a.next(state, o.err)
	}
	after := a.next(state, nil)
	switch reason, ineligible := errors.AsType[ineligibleError](in.Err); {
	case ineligible:
		after.note, after.over = reason.Error(), true
	case errors.Is(in.Err, errRecovered):
		after.retryAt = time.Now().Add(confirmedFor)
	case in.Err != nil:
		return a.next(state, in.Err)
	case o.unmerged && (len(in.Updates) > 0 || a.note == inReview):
		after.note = inReview
	default:
		after.note = in.skipped
	}
	return after
}

const inReview = "its rollback waits for review"
