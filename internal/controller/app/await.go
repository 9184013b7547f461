package app

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weir-gitops/weir/internal/cluster/health"
	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/status"
)

const (
	// DefaultTimeout bounds a sync and its wait, unless the user gives a timeout.
	DefaultTimeout = 5 * time.Minute
	// askEvery is the time between two requests for what no watch shows of an object, and asksAtOnce is the most that
	// one poll makes.
	askEvery, asksAtOnce = time.Second, 20
)

// Wait says what to wait for.
type Wait struct {
	// Health waits for every object to be healthy, and not only applied.
	Health bool
	// Patient waits for a failing container too, for as long as the context lasts.
	Patient bool
	// Only leaves all other objects out.
	Only []object.ID
	// Except, if set, names objects whose health is not waited for.
	Except func(object.ID) bool
	// Hopeless, if set, reports whether to give up on the objects that are not applied yet.
	Hopeless func() bool
}

// watcher follows the objects that a wait is not done with.
type watcher struct {
	Wait
	session  *Session
	observer status.Observer
	began    time.Time
	result   *engine.Result
	pending  map[object.ID]*rollout
	// unknown are the objects that the wait has given up on knowing, and goes on without.
	unknown map[object.ID]*rollout
}

// rollout is what a wait knows of one object.
type rollout struct {
	health object.Health
	// over is set when more waiting will not help.
	over bool

	// silent is set for an object whose kind reports nothing, so that its unknown health is no news.
	silent bool

	seen  engine.Observation
	asked time.Time
	// trouble and patience are about this generation of the object.
	generation int64
	trouble    health.Trouble
	patience   patience
}

// Await follows the latest pass until nothing is left to wait for, or ctx ends.
// It calls advance, which may make another pass, before each look. It returns
// a problem for each object that did not get there.
func (s *Session) Await(ctx context.Context, wait Wait, advance func(), observer status.Observer) []object.Problem {
	w := &watcher{Wait: wait, session: s, observer: observer, began: time.Now(), pending: map[object.ID]*rollout{}}
	for {
		waiting := w.poll(ctx)
		if !waiting || !pace.Sleep(ctx, 50*time.Millisecond) {
			break
		}
		advance()
	}
	var problems []object.Problem
	deferred := false
	for _, id := range slices.SortedFunc(maps.Keys(w.pending), object.ID.Compare) {
		// All later waves wait for the same thing, so one object tells of it.
		if !deferred || !w.result.Deferred(id) || wait.Only != nil {
			problems = append(problems, w.problem(id))
		}
		deferred = deferred || w.result.Deferred(id)
	}
	// Whoever names the objects to wait for takes any problem for a failure, and reports unknown health itself.
	if wait.Only == nil {
		problems = append(problems, w.warnings()...)
	}
	return problems
}

// poll assesses each pending object, and reports whether there is still something to wait for.
func (w *watcher) poll(ctx context.Context) bool {
	if latest := w.session.Latest(); latest != w.result {
		w.follow(latest)
	}
	asks, open := asksAtOnce, 0
	for id, r := range w.pending {
		if action, _ := w.result.ActionOf(id); action != status.Waiting && w.Except != nil && w.Except(id) {
			delete(w.pending, id)
			continue
		}
		health, over := w.assess(ctx, id, r, &asks)
		if ctx.Err() != nil {
			return false // keep what was known before the deadline
		}
		done := health.Condition == object.Healthy || health.Condition == object.Unknown && over
		changed := health.Condition != r.health.Condition || health.Reason != r.health.Reason
		if changed && (!done || r.health.Condition != "") && w.showsProgress(id) {
			w.observer(status.Event{Rollout: &status.Rollout{ID: w.result.Desired.Names.Of(id), Health: health}})
		}
		if done && health.Condition == object.Unknown && !r.silent {
			w.unknown[id] = r
		}
		r.health, r.over = health, over
		if done {
			delete(w.pending, id)
		} else if !over {
			open++
		}
	}
	if open > 0 {
		w.observer(status.Event{Step: w.step()})
	}
	return open > 0
}

// showsProgress reports whether an object's progress is shown. That of the many objects which only wait for their wave is
// not, unless they were named.
func (w *watcher) showsProgress(id object.ID) bool { return w.Only != nil || !w.result.Deferred(id) }

func (w *watcher) step() *status.Step {
	name := "waiting for dependencies"
	if w.Health {
		name = "waiting for health"
	}
	total := cmp.Or(len(w.Only), len(w.result.Desired.Items))
	return &status.Step{Name: name, Since: w.began, Done: total - len(w.pending), Total: total}
}

// follow has the wait go on with the objects of a newer pass.
func (w *watcher) follow(result *engine.Result) {
	old := w.pending
	maps.Copy(old, w.unknown)
	w.result, w.pending, w.unknown = result, map[object.ID]*rollout{}, map[object.ID]*rollout{}
	items := result.Desired.Items
	if w.Only != nil {
		items = nil
		for _, id := range w.Only {
			if item := result.Desired.Get(id); item != nil {
				items = append(items, item)
			}
		}
	}
	for _, item := range items {
		action, _ := result.ActionOf(item.ID)
		if action == status.Waiting || w.Health && action != status.Failed && action != status.Skipped && item.Hook == nil {
			w.pending[item.ID] = cmp.Or(old[item.ID], &rollout{})
		}
	}
}

// assess returns an object's health, and whether more waiting is pointless. Asks is the number of requests left.
func (w *watcher) assess(ctx context.Context, id object.ID, r *rollout, asks *int) (found object.Health, over bool) {
	if action, detail := w.result.ActionOf(id); action == status.Waiting {
		found = object.Health{Condition: object.Progressing, Reason: detail, Retrying: w.result.AwaitsRetry(id)}
		return found, r.patience.exhausted(found, w.Patient) || w.result.Doomed(id) || w.Hopeless != nil && w.Hopeless()
	}
	asking := *asks > 0 && time.Since(r.asked) > askEvery
	seen := w.observe(ctx, id, r, asking)
	if seen.Generation != r.generation && seen.Err == nil {
		r.restart(seen.Generation)
	}
	if release, known := w.session.releaseHealth(id, seen.State); known {
		release = health.WithFailingContainer(release)
		return release, r.patience.exhausted(release, w.Patient) || release.Condition == object.Unknown
	}
	own := seen.Health.Condition
	if own != object.Healthy && (asking || own == object.Failing && r.health.Condition != object.Failing) {
		*asks--
		r.asked = time.Now()
		r.trouble = w.session.spec.Client.Diagnose(ctx, seen.State).Trouble()
	}
	found = w.session.Engine.Health(ctx, id, seen.WithTrouble(r.trouble))
	switch {
	case seen.Err != nil:
		found = object.Health{Condition: object.Progressing, Reason: "cannot be read: " + seen.Err.Error()}
	case w.result.Desired.Get(id).Expires && seen.Gone && seen.UID == "":
		return object.Health{Condition: object.Unknown, Reason: "its TTL removed it before its end was seen"}, true
	case seen.Gone:
		found = object.Health{Condition: object.Progressing, Reason: "it does not exist"}
	case seen.NeverReports():
		r.silent = true
		return found, true
	}
	return found, r.patience.exhausted(found, w.Patient)
}

// restart forgets what was true of an earlier spec, since the new one may be the fix.
func (r *rollout) restart(generation int64) {
	r.generation, r.trouble, r.patience = generation, health.Trouble{}, patience{}
}

// observe returns an object's live state from the watches. A sync with no --name has no watch, so it goes by the answer
// to its own apply, and gets the object if that was not healthy.
func (w *watcher) observe(ctx context.Context, id object.ID, r *rollout, asking bool) engine.Observation {
	state, known := w.session.Engine.State(id)
	switch {
	case w.session.Engine.Watched(id):
		return w.session.Engine.LiveState(ctx, id)
	case known && !state.Gone && state.Health.Condition == object.Healthy && !w.session.Engine.HasRule(id):
		return engine.Observation{State: state}
	case asking:
		r.seen = w.session.Engine.LiveState(ctx, id)
	case r.asked.IsZero():
		return engine.Observation{State: kube.State{Health: object.Health{
			Condition: object.Progressing, Reason: "not looked at yet",
		}}}
	}
	return r.seen
}

// warnings name the objects that the wait has passed without knowing them to be healthy.
func (w *watcher) warnings() []object.Problem {
	var warnings []object.Problem
	for _, id := range slices.SortedFunc(maps.Keys(w.unknown), object.ID.Compare) {
		warnings = append(warnings, object.Problem{
			Severity: object.Warning, Origin: w.result.Desired.Get(id).Origin, ID: w.result.Desired.Names.Of(id),
			Message: "is applied, and its health is unknown: " + w.unknown[id].health.Reason,
		})
	}
	return warnings
}

func (w *watcher) problem(id object.ID) object.Problem {
	r, item := w.pending[id], w.result.Desired.Get(id)
	problem := object.Problem{Severity: object.Error, Origin: item.Origin, ID: w.result.Desired.Names.Of(id)}
	waited := time.Since(w.began).Round(time.Second)
	switch action, detail := w.result.ActionOf(id); {
	case action == status.Waiting && r.over:
		problem.Message = "is not applied: it " + detail
	case action == status.Waiting:
		problem.Message = fmt.Sprintf("is not applied after %s: it %s", waited, detail)
	case r.health.Condition == object.Failing:
		problem.Message = "is applied, and has failed: " + r.health.Reason
	default:
		problem.Message = fmt.Sprintf("is applied, and not healthy after %s: %s", waited,
			cmp.Or(r.health.Reason, "not looked at yet"))
	}
	return problem
}
