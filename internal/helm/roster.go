package helm

import (
	"context"
	"slices"
	"strings"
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
	record  string
	members []*member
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
	t.roster, t.look = roster{}, time.Time{}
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
		if fresh = fresh || len(manifests) != len(t.roster.members); fresh {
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
	t.roster, t.looks = roster{record: record.UID}, 0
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
		if t.due = pace.Earliest(t.due, m.repairAt); m.trouble != "" {
			warnings = append(warnings, m.ID().String()+" "+m.trouble)
		}
	}
	t.with(func() { t.view.drift, t.view.warnings = drift, warnings })
}

// noteHealth puts the worst of the objects in the status. No watch shows a workload's pods, so they are asked about, less and less often.
func (t *turn) noteHealth(ctx context.Context) {
	worst, of := t.worst(ctx)
	if of == nil {
		t.look, t.looks = time.Time{}, 0
		t.status.noteHealth(t.hr.release(), worst)
		return
	}
	if t.look.IsZero() || !time.Now().Before(t.look) {
		if t.podTrouble = ""; t.looks > 0 || t.status.get(isDeployed).Reason != string(deployed) {
			t.podTrouble = t.host.Client.PodTrouble(ctx, of.Ref)
		}
		t.looks++
		t.look = time.Now().Add(pace.Doubling(2*time.Second, 30*time.Second, t.looks))
	}
	worst.Reason = of.ID().String() + ": " + t.secrets.From(strings.Trim(worst.Reason+"; "+t.podTrouble, "; "))
	t.status.noteHealth(t.hr.release(), worst)
}

func (t *turn) worst(ctx context.Context) (worst object.Health, of *member) {
	worst.Condition = object.Healthy
	for _, m := range t.roster.members {
		health := m.health
		if state, _ := t.members.store.Get(m.ID()); !state.Gone {
			health = t.host.Client.Health(ctx, state)
		}
		if health.Condition == object.Failing {
			return health, m
		} else if health.Condition == object.Progressing && of == nil {
			worst, of = health, m
		}
	}
	return worst, of
}

// CheckPods looks at the pods of the releases' workloads that are not healthy, until ctx ends.
func (c *Controller) CheckPods(ctx context.Context) { c.members.store.CheckPods(ctx, c.host.Client) }
