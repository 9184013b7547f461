package kustomization

import (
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

// Question names the objects and sources that a follower needs a parent's Facts about.
type Question struct {
	Objects []object.ID
	// Sources are those that the parent may fail to build from, or that the leader may be fetching.
	Sources []object.ID
}

type parentQuestion struct {
	Parent object.ID
	Question
}

// parentSnapshot is the leader's answer to a Question.
type parentSnapshot struct {
	Unbuilt, Lends bool
	Objects        []objectSnapshot
	// Failing and Unsettled are subsets of the Question's sources.
	Failing, Unsettled []object.ID
	Suspensions        []status.Suspension
	Versions           toolkit.Versions
}

type objectSnapshot struct {
	ID object.ID
	// JSON is the object's manifest, or nil if the parent's build has none.
	JSON                      []byte
	SecretPaths               []object.Path
	Dropped, Unapplied, Stuck bool
}

var askParent = replica.Method[parentQuestion, parentSnapshot]{Name: "parent"}

// Ask is ParentOf for any replica. A follower gets a snapshot of the facts that the question names, and waits until its
// watches have caught up with the leader's. After an error, the parent appears to have no objects.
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
		parent.Facts = remoteParent{answer, localParent{k, parent.ID}}
	}
	return parent, err
}

func (k *Kustomizations) answerParent(_ context.Context, q parentQuestion) (parentSnapshot, error) {
	parent := localParent{k, q.Parent}
	// A change is first built and then applied. Reading the states in that order sees it in at least one of them.
	answer := parentSnapshot{Unbuilt: parent.Building(), Lends: parent.lends()}
	for _, id := range q.Objects {
		unapplied, stuck := parent.Unapplied([]object.ID{id})
		snapshot := objectSnapshot{ID: id, Dropped: parent.HasDropped(id), Unapplied: unapplied == id, Stuck: stuck}
		if manifest := parent.Manifest(id); manifest != nil {
			snapshot.JSON, snapshot.SecretPaths = manifest.JSON, manifest.SecretPaths
		}
		answer.Objects = append(answer.Objects, snapshot)
	}
	for _, id := range q.Sources {
		if parent.FailsToBuild(id) {
			answer.Failing = append(answer.Failing, id)
		}
		if source := k.sources.Find(id); source != nil && source.IsUnsettled() {
			answer.Unsettled = append(answer.Unsettled, id)
		}
	}
	var err error
	answer.Suspensions, err = parent.suspensions()
	answer.Versions = k.env.Informers.Versions()
	return answer, err
}

// remoteParent implements Facts on a follower, from the leader's snapshot.
type remoteParent struct {
	snapshot parentSnapshot
	// own is asked only for what every replica knows: the parent's spec, and the suspensions of all apps.
	own localParent
}

func (p remoteParent) find(id object.ID) objectSnapshot {
	for _, o := range p.snapshot.Objects {
		if o.ID == id {
			return o
		}
	}
	return objectSnapshot{}
}

func (p remoteParent) Manifest(id object.ID) *object.Object {
	if o := p.find(id); o.JSON != nil {
		return &object.Object{ID: id, JSON: o.JSON, SecretPaths: o.SecretPaths}
	}
	return nil
}

func (p remoteParent) Vouches(h *toolkit.Head, same func(manifest []byte) bool) bool {
	manifest := p.Manifest(h.ID())
	return p.snapshot.Lends && manifest != nil && same(manifest.JSON)
}

func (p remoteParent) Building() bool { return p.snapshot.Unbuilt }

func (p remoteParent) FailsToBuild(from object.ID) bool {
	return slices.Contains(p.snapshot.Failing, from)
}

func (p remoteParent) HasDropped(id object.ID) bool { return p.find(id).Dropped }

func (p remoteParent) Unapplied(ids []object.ID) (_ object.ID, stuck bool) {
	for _, id := range ids {
		if o := p.find(id); o.Unapplied {
			return id, o.Stuck
		}
	}
	return object.ID{}, false
}

func (p remoteParent) UsesSecrets() bool { return p.own.UsesSecrets() }

func (p remoteParent) Forbids(id object.ID) string {
	return p.own.k.suspensionOf(id, p.snapshot.Suspensions)
}

func (p remoteParent) Expects(source object.ID) bool {
	return slices.Contains(p.snapshot.Unsettled, source)
}
