package update

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weir-gitops/weir/internal/images/workload"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/status"
)

// round is one turn of the loop: what it found in all the tracks, and when the next turn is due.
type round struct {
	deliveryReport
	// state sums up the commit and the suspensions. A commit that was not made is tried again once it changes.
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

// reached reports whether a time has come. If it has not, the next round is scheduled for it. The zero time never
// comes.
func (r *round) reached(at time.Time) bool {
	if at.After(r.now) {
		r.next = pace.Earliest(r.next, at)
	}
	return !at.IsZero() && !at.After(r.now)
}

func (r *round) isDue(a attempt) bool { return a.state != r.state || r.reached(a.retryAt) }

func (r *round) report(t *track, severity object.Severity, err error) {
	r.problems = append(r.problems, t.problem(severity, err))
}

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
		t.seen = t.live
	}
	d.mu.Unlock()

	r.now = time.Now()
	r.findUnproven(tracks)
	for _, t := range tracks {
		if !t.item.MayAutomate || d.Runner.Registry == nil { // Otherwise Automation reports them.
			r.problems = append(r.problems, t.Problems(t.name)...)
		}
		if t.policy.Promotes() {
			r.promotions = append(r.promotions, d.surveyPromotion(r, t))
		} else if t.policy.Soaks {
			r.report(t, object.Warning, fmt.Errorf("has a time to soak, and no %s", object.PromoteToAnnotation))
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

// awaitedBy names another workload that has all of t's images, and has yet to soak them for the same path. So a
// CronJob, which is always healthy, does not promote an image that crashes in a Deployment.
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
	end, stopped := t.seen.soak.end(t.policy.Soak), cmp.Or(d.Runner.whyReadOnly(), d.Runner.whyPaused(t.item.ID))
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
			r.report(t, object.Error, fmt.Errorf("cannot be promoted to %s: %w", state.To, err))
		} else if state.Detail == "" {
			state.Phase, state.Until = status.Soaking, end.UTC()
		}
	}
	return state
}

func (d *Delivery) surveyRollback(r *round, t *track) {
	failure := t.seen.failure
	if !r.reached(failure.confirmedAt()) {
		return
	}
	entry, _ := d.Runner.session.Engine.Ledger().Get(t.item.ID)
	note, err := t.rollback.note, t.rollback.err
	switch stopped := cmp.Or(d.Runner.whyReadOnly(), d.Runner.whyPaused(t.item.ID)); {
	case failure.first.Sub(time.Unix(entry.Time, 0)) > rollbackWindow:
		note, err = errFailedLater.Error(), nil
	case t.rollback.over:
	case stopped != "":
		note, err = stopped, nil
	default:
		r.failed = append(r.failed, &failedRelease{subject: t.subject, commit: r.commit, began: failure.first})
		r.rollbackDue = r.isDue(t.rollback) || r.rollbackDue
	}
	if err != nil {
		r.report(t, object.Error, fmt.Errorf("fails, and cannot be rolled back: %w", err))
	} else if note != "" {
		r.report(t, object.Warning, errors.New("fails, and is not rolled back: "+note))
	}
}
