package app

import (
	"context"
	"time"

	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// Explain tells all that a pass and the ledger know of one object.
func (s *Session) Explain(ctx context.Context, result *engine.Result, pattern object.Pattern) (status.Explanation, error) {
	id, err := pattern.Pick(s.candidates(result, pattern), "the objects that this source manages")
	if err != nil {
		return status.Explanation{}, err
	}
	entry, _ := s.Engine.Ledger().Get(id)
	e := status.Explanation{ID: result.Desired.Names.Of(id), Unit: entry.Unit, State: "applied"}
	action, detail := result.ActionOf(id)
	if item := result.Desired.Get(id); item != nil {
		e.Origin, e.Unit = item.Origin, item.Unit
		for _, dependency := range item.DependsOn {
			e.DependsOn = append(e.DependsOn, result.Desired.Names.Of(dependency))
		}
	}
	if action.State() != e.State {
		e.State, e.Detail = action.State(), detail
	}
	addWrites(&e, entry)
	e.Problems, e.Drift = result.TroublesOf(id)
	e.Health = s.healthNow(ctx, id)
	s.Recall(&e)
	return e, nil
}

// ExplainStored tells what the ledger and the history have of one object, for an app that has no session.
func (s *Spec) ExplainStored(ctx context.Context, pattern object.Pattern) (status.Explanation, error) {
	stored, err := ledger.Load(ctx, s.State, s.Owner)
	if err != nil {
		return status.Explanation{}, err
	}
	var ids []object.ID
	for id := range stored.All() {
		ids = append(ids, id)
	}
	id, err := pattern.Pick(ids, "the objects that this app has applied")
	if err != nil {
		return status.Explanation{}, err
	}

	entry, _ := stored.Get(id)
	e := status.Explanation{
		ID: id.String(), Origin: object.Origin{File: entry.Unit}, Unit: entry.Unit, State: "applied",
		Health: object.Health{Condition: object.Unknown, Reason: "its app is not running"},
	}
	addWrites(&e, entry)
	history, err := ledger.History(s.State, s.Owner).Read(ctx)
	recall(stored, history, &e)
	return e, err
}

func addWrites(e *status.Explanation, entry ledger.Entry) {
	if change := entry.LastChange(); change.Time != 0 {
		e.LastApplied = status.Reached{Revision: status.Revision{Commit: change.Revision}, At: time.Unix(change.Time, 0).UTC()}
	}
	if entry.Changed != nil {
		e.LastRepaired = time.Unix(entry.Time, 0).UTC()
	}
}

// Knows reports whether Explain would find anything.
func (s *Session) Knows(pattern object.Pattern) bool {
	latest := s.Latest()
	return latest != nil && len(s.candidates(latest, pattern)) > 0
}

func (s *Session) candidates(result *engine.Result, pattern object.Pattern) []object.ID {
	var ids []object.ID
	for _, item := range result.Desired.Items {
		if pattern.Matches(item.ID) {
			ids = append(ids, item.ID)
		}
	}
	for id := range s.Engine.Ledger().All() {
		if pattern.Matches(id) && result.Desired.Get(id) == nil {
			ids = append(ids, id)
		}
	}
	return ids
}

func (s *Session) healthNow(ctx context.Context, id object.ID) object.Health {
	seen := s.Engine.LiveState(ctx, id)
	switch {
	case seen.Err != nil:
		return object.Health{Condition: object.Unknown, Reason: "cannot be read: " + seen.Err.Error()}
	case seen.Gone:
		return object.Health{Condition: object.Unknown, Reason: "no such object in the cluster carries this source's label"}
	}
	return s.Engine.Health(ctx, id, s.spec.Client.Diagnose(ctx, seen.State))
}
