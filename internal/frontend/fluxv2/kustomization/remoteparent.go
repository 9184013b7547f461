package kustomization

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/replica"
	"github.com/weir-gitops/weir/internal/status"
)

// LeaderTimeout is how long a follower waits for what the leader has in memory.
const LeaderTimeout = 5 * time.Second

// Question says what a follower will want to know of a parent.
type Question struct {
	Objects []object.ID
	// Sources are those that the parent may fail to build from, or that the leader may be fetching.
	Sources []object.ID
}

type parentQuestion struct {
	Parent object.ID
	Question
}

// briefing is the leader's answer.
type briefing struct {
	Unbuilt, Lends bool
	Objects        []briefedObject
	// Failing and Unsettled are among its sources.
	Failing, Unsettled []object.ID
	Suspensions        []status.Suspension
	Versions           toolkit.Versions
}

type briefedObject struct {
	ID object.ID
	// JSON is its manifest, unless it has been dropped.
	JSON                      []byte
	SecretPaths               []object.Path
	Dropped, Unapplied, Stuck bool
}

var askParent = replica.Method[parentQuestion, briefing]{Name: "parent"}

// Ask is ParentOf on any replica. A follower gets the facts that a question is about, as they are now, and has seen all
// that the leader has of Flux's objects. After an error the parent seems to have nothing.
func (k *Kustomizations) Ask(ctx context.Context, labels map[string]string, question Question) (Parent, error) {
	parent := k.ParentOf(labels)
	if !k.env.Follows() {
		return parent, nil
	}
	ctx, cancel := context.WithTimeout(ctx, LeaderTimeout)
	defer cancel()
	answer, err := askParent.Ask(ctx, k.env.Replicas.Leader(), parentQuestion{parent.ID, question})
	if err == nil {
		err = k.env.Informers.CatchUp(ctx, answer.Versions)
	}
	if err == nil {
		parent.Facts = briefedParent{answer, parent.Facts}
	}
	return parent, err
}

func (k *Kustomizations) brief(_ context.Context, q parentQuestion) (briefing, error) {
	parent := ownParent{k, q.Parent}
	// Each is read before the state that follows it, so that a change on its way is seen in one of them.
	answer := briefing{Unbuilt: parent.Building(), Lends: parent.lends()}
	for _, id := range q.Objects {
		unapplied, stuck := parent.Unapplied([]object.ID{id})
		briefed := briefedObject{ID: id, Dropped: parent.HasDropped(id), Unapplied: unapplied == id, Stuck: stuck}
		if manifest := parent.Manifest(id); manifest != nil {
			briefed.JSON, briefed.SecretPaths = manifest.JSON, manifest.SecretPaths
		}
		answer.Objects = append(answer.Objects, briefed)
	}
	for _, id := range q.Sources {
		if parent.FailsToBuild(id) {
			answer.Failing = append(answer.Failing, id)
		}
		if source := k.sources.Find(id); source != nil && source.IsUnsettled() {
			answer.Unsettled = append(answer.Unsettled, id)
		}
	}
	if r := parent.run(); r != nil && r.app.Load() != nil {
		answer.Suspensions = r.app.Load().Controls().Suspensions
	}
	answer.Versions = k.env.Informers.Versions()
	return answer, nil
}

// briefedParent has the Facts of a briefing.
type briefedParent struct {
	briefing briefing
	// own knows the suspensions of all apps.
	own Facts
}

func (p briefedParent) find(id object.ID) briefedObject {
	for _, briefed := range p.briefing.Objects {
		if briefed.ID == id {
			return briefed
		}
	}
	return briefedObject{}
}

func (p briefedParent) Manifest(id object.ID) *object.Object {
	if briefed := p.find(id); briefed.JSON != nil {
		return &object.Object{ID: id, JSON: briefed.JSON, SecretPaths: briefed.SecretPaths}
	}
	return nil
}

func (p briefedParent) Vouches(h *toolkit.Head, same func(manifest []byte) bool) bool {
	manifest := p.Manifest(h.ID())
	return p.briefing.Lends && manifest != nil && same(manifest.JSON)
}

func (p briefedParent) Building() bool { return p.briefing.Unbuilt }

func (p briefedParent) FailsToBuild(from object.ID) bool {
	return slices.Contains(p.briefing.Failing, from)
}

func (p briefedParent) HasDropped(id object.ID) bool { return p.find(id).Dropped }

func (p briefedParent) Unapplied(ids []object.ID) (_ object.ID, stuck bool) {
	for _, id := range ids {
		if briefed := p.find(id); briefed.Unapplied {
			return id, briefed.Stuck
		}
	}
	return object.ID{}, false
}

func (p briefedParent) Forbids(id object.ID) string {
	var parents string
	if suspension, found := (status.Controls{Suspensions: p.briefing.Suspensions}).Suspends(id, time.Now()); found {
		parents = suspension.String()
	}
	return cmp.Or(parents, p.own.Forbids(id))
}

func (p briefedParent) Expects(source object.ID) bool {
	return slices.Contains(p.briefing.Unsettled, source)
}
