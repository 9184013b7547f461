package engine

import (
	"context"
	"sync"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
)

// HealthRules are a user's own, which take the place of weir's for some kinds.
type HealthRules interface {
	Covers(object.GroupKind) bool
	Judge(context.Context, object.GroupKind, object.Fields) object.Health
}

// judgements keeps what the rules have made of the newest version of each object. The live cache keeps too little of an
// object to judge it, and all apps share its watches, which one app's slow rule must not hold up. So each version is
// read once, when its health is first wanted. The zero value is ready to use.
type judgements struct {
	mu   sync.Mutex
	last map[object.ID]judgement
}

type judgement struct {
	version string
	health  object.Health
}

// HasRule reports whether a user's rule says what the health of an object is.
func (r *Reconciler) HasRule(id object.ID) bool {
	return r.config.HealthRules != nil && r.config.HealthRules.Covers(id.GroupKind)
}

// judged gives a state with the health that a user's rule gives it, if there is one.
func (r *Reconciler) judged(ctx context.Context, id object.ID, state kube.State) kube.State {
	if !r.HasRule(id) || state.Gone || state.Terminating {
		return state
	}
	last, known := r.judgements.get(id)
	if known && last.version == state.Version {
		return state.WithHealth(last.health)
	}

	_, live, err := r.Find(ctx, id)
	switch {
	case err != nil:
		return state.WithHealth(object.Health{Condition: object.Progressing, Reason: "cannot be read: " + err.Error()})
	case live == nil:
		return state.WithHealth(object.Health{Condition: object.Progressing, Reason: "it does not exist"})
	}
	last = judgement{state.Version, r.config.HealthRules.Judge(ctx, id.GroupKind, live.Fields())}
	if ctx.Err() == nil {
		r.judgements.keep(id, last)
	}
	return state.WithHealth(last.health)
}

// Judge has a user's rule, if there is one, look at the newest version of an object that is watched.
func (r *Reconciler) Judge(ctx context.Context, id object.ID) {
	if state, seen := r.State(id); seen {
		r.judged(ctx, id, state)
	}
}

// LastHealth is an object's health by the watches, or by the last verdict of a user's rule. It makes no request.
func (r *Reconciler) LastHealth(id object.ID) object.Health {
	state, _ := r.State(id)
	if !r.HasRule(id) || state.Gone || state.Terminating {
		return state.Health
	}
	if last, known := r.judgements.get(id); known {
		return last.health
	}
	return object.Health{Condition: object.Progressing}
}

func (j *judgements) get(id object.ID) (judgement, bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	last, known := j.last[id]
	return last, known
}

func (j *judgements) keep(id object.ID, verdict judgement) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.last == nil {
		j.last = map[object.ID]judgement{}
	}
	j.last[id] = verdict
}

func (j *judgements) forget(id object.ID) {
	j.mu.Lock()
	defer j.mu.Unlock()
	delete(j.last, id)
}
