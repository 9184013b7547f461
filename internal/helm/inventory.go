package helm

import (
	"context"
	"slices"
	"time"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/helm/sdk"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/status"
)

// inventory is the little that is kept of the objects of the deployed revision. Their manifests stay in its record.
type inventory struct {
	// record is that record's UID.
	record string
	// deployed is when Helm finished that revision.
	deployed time.Time
	members  []*member
}

type member struct {
	kube.Ref
	// fingerprint is that of the object as it was last looked at, or absent. It is empty if a look is due.
	fingerprint string
	// health is as it was then, for an object that no watch shows.
	health  object.Health
	drift   *status.Drift
	trouble string
	fight   pace.Fight
	// repairAt is when a repair that was put off is due.
	repairAt time.Time
	failures int
}

const absent = "absent"

func (m *member) edited(store *kube.Store) bool {
	state, known := store.Get(m.ID())
	if state.Gone {
		return known && m.fingerprint != absent
	}
	return state.Fingerprint != m.fingerprint
}

func (r inventory) edited(store *kube.Store) bool {
	return slices.ContainsFunc(r.members, func(m *member) bool { return m.edited(store) })
}

// untrack stops following the objects of a release that is in no state to be repaired.
func (r *reconciliation) untrack() {
	r.memory.inventory = inventory{}
	r.controller.members.track(r.worker, nil)
	r.worker.locked(func() { r.worker.view.drift, r.worker.view.warnings = nil, nil })
}

// inspect looks at the objects that are new or have changed, and repairs them.
func (r *reconciliation) inspect(ctx context.Context) error {
	last := r.records.Back(0)
	if !last.Deployed() {
		r.untrack()
		return nil
	}
	due := func(m *member) bool {
		return m.edited(r.controller.members.store) || !m.repairAt.IsZero() ||
			r.triggers&pollVersions != 0 && !r.controller.members.store.Follows(m.ID())
	}
	if fresh := r.memory.inventory.record != last.UID; fresh || slices.ContainsFunc(r.memory.inventory.members, due) {
		stored, err := r.release.Read(ctx, last)
		if err != nil {
			return err
		}
		manifests, err := r.release.Members(ctx, stored.Manifest)
		if err != nil {
			return err
		}
		manifests = lastOfEach(manifests)
		fresh = fresh || len(manifests) != len(r.memory.inventory.members)
		if fresh {
			r.track(last, manifests)
		}
		for i, m := range r.memory.inventory.members {
			if fresh || due(m) {
				r.examine(ctx, m, manifests[i], sdk.ServerSide(stored))
			}
		}
		r.showDrift()
	}
	r.noteHealth(ctx)
	return context.Cause(ctx)
}

// lastOfEach keeps the definition that Helm applied last, where a chart has an object twice.
func lastOfEach(manifests []sdk.Member) []sdk.Member {
	seen := map[object.ID]bool{}
	slices.Reverse(manifests)
	manifests = slices.DeleteFunc(manifests, func(m sdk.Member) bool {
		repeated := seen[m.ID()]
		seen[m.ID()] = true
		return repeated || m.Name == ""
	})
	slices.Reverse(manifests)
	return manifests
}

func (r *reconciliation) track(record sdk.Record, manifests []sdk.Member) {
	r.memory.inventory = inventory{record: record.UID, deployed: record.Written}
	refs := make([]kube.Ref, len(manifests))
	for i, m := range manifests {
		refs[i], r.memory.inventory.members = m.Ref, append(r.memory.inventory.members, &member{Ref: m.Ref})
	}
	r.controller.members.track(r.worker, refs)
}

func (r *reconciliation) showDrift() {
	var drift []status.Drift
	var warnings []string
	for _, m := range r.memory.inventory.members {
		if m.drift != nil {
			drift = append(drift, *m.drift)
		}
		r.memory.due = pace.Earliest(r.memory.due, m.repairAt)
		if m.trouble != "" {
			warnings = append(warnings, m.ID().String()+" "+m.trouble)
		}
	}
	r.worker.locked(func() { r.worker.view.drift, r.worker.view.warnings = drift, warnings })
}
