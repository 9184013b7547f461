package helm

import (
	"context"
	"slices"
	"time"

	"github.com/weir-gitops/weir/internal/helm/sdk"
	"github.com/weir-gitops/weir/internal/kube"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/status"
)

// roster is the little that is kept of the objects of the deployed revision. Their manifests stay in its record.
type roster struct {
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

func (r roster) edited(store *kube.Store) bool {
	return slices.ContainsFunc(r.members, func(m *member) bool { return m.edited(store) })
}

// dismiss stops following the objects of a release that is in no state to be repaired.
func (t *turn) dismiss() {
	t.roster = roster{}
	t.members.enrol(t.follower, nil)
	t.with(func() { t.view.drift, t.view.warnings = nil, nil })
}

// inspect looks at the objects that are new or have changed, and repairs them.
func (t *turn) inspect(ctx context.Context) error {
	last := t.records.Back(0)
	if !last.Deployed() {
		t.dismiss()
		return nil
	}
	due := func(m *member) bool {
		return m.edited(t.members.store) || !m.repairAt.IsZero() || t.calls&pollVersions != 0 && !t.members.store.Follows(m.ID())
	}
	if fresh := t.roster.record != last.UID; fresh || slices.ContainsFunc(t.roster.members, due) {
		stored, err := t.release.Read(ctx, last)
		if err != nil {
			return err
		}
		manifests, err := t.release.Members(ctx, stored.Manifest)
		if err != nil {
			return err
		}
		manifests = lastOfEach(manifests)
		fresh = fresh || len(manifests) != len(t.roster.members)
		if fresh {
			t.enrol(last, manifests)
		}
		for i, m := range t.roster.members {
			if fresh || due(m) {
				t.examine(ctx, m, manifests[i], sdk.ServerSide(stored))
			}
		}
		t.showDrift()
	}
	t.noteHealth(ctx)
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

func (t *turn) enrol(record sdk.Record, manifests []sdk.Member) {
	t.roster = roster{record: record.UID, deployed: record.Written}
	refs := make([]kube.Ref, len(manifests))
	for i, m := range manifests {
		refs[i], t.roster.members = m.Ref, append(t.roster.members, &member{Ref: m.Ref})
	}
	t.members.enrol(t.follower, refs)
}

func (t *turn) showDrift() {
	var drift []status.Drift
	var warnings []string
	for _, m := range t.roster.members {
		if m.drift != nil {
			drift = append(drift, *m.drift)
		}
		t.due = pace.Earliest(t.due, m.repairAt)
		if m.trouble != "" {
			warnings = append(warnings, m.ID().String()+" "+m.trouble)
		}
	}
	t.with(func() { t.view.drift, t.view.warnings = drift, warnings })
}
