package helmrelease

import (
	"context"
	"slices"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/redact"
	"github.com/weir-gitops/weir/internal/status"
)

// Flux calls a release ready for good once it is deployed, and so does weir in the HelmRelease's status. Its own status
// also tells of a workload that fails later. That takes one watch for each of these kinds, which all releases share.
var workloadKinds = []object.GroupKind{object.Deployment, object.StatefulSet, {Group: "apps", Kind: "DaemonSet"}}

// workloads are the Deployments, StatefulSets and DaemonSets of a release. The value does not change.
type workloads struct {
	store *kube.Store
	ids   []object.ID
	// secrets are those in the current values, and in the previous ones, which a pod may still have. It is nil until
	// the values have been read.
	secrets *valueSecrets
}

type valueSecrets struct{ current, earlier redact.Secrets }

// then returns the secrets after a new reading of the values. The receiver may be nil.
func (s *valueSecrets) then(current redact.Secrets) *valueSecrets {
	current = slices.Compact(slices.Sorted(slices.Values(current)))
	switch {
	case s == nil:
		return &valueSecrets{current: current}
	case slices.Equal(current, s.current):
		return s
	}
	return &valueSecrets{current: current, earlier: s.current}
}

// knownSecrets reports false if the values have not been read, as for a release that is suspended. The receiver may be nil.
func (w *workloads) knownSecrets() (redact.Secrets, bool) {
	if w == nil || w.secrets == nil {
		return nil, false
	}
	return slices.Concat(w.secrets.current, w.secrets.earlier), true
}

// watchWorkloads watches the workloads that the status lists. The store has only objects with this release's labels, so
// an edited inventory shows nothing of another release.
func (r *reconciliation) watchWorkloads(ctx context.Context, hasValues bool) {
	next := &workloads{}
	versions := map[object.GroupKind]string{}
	for _, o := range objectsIn(r.hr.Status.Inventory) {
		if slices.Contains(workloadKinds, o.GroupKind) {
			next.ids, versions[o.GroupKind] = append(next.ids, o.ID), o.Version
		}
	}
	if last := r.m.workloads.Load(); last != nil {
		next.store, next.secrets = last.store, last.secrets
	} else {
		next.store = r.m.cluster.workloads.Open(nameOf(r.m.id), func(object.ID, kube.Change) {})
	}
	if hasValues {
		next.secrets = next.secrets.then(r.secrets)
	}
	next.store.EnsureKinds(ctx, versions, true)
	r.m.workloads.Store(next)
}

func (m *member) unwatchWorkloads() {
	if last := m.workloads.Swap(nil); last != nil {
		last.store.Close()
	}
}

// inTrouble lists the workloads that have failed, or whose containers keep failing. The receiver may be nil.
func (w *workloads) inTrouble(app string) (troubled []status.Rollout) {
	if w == nil {
		return nil
	}
	for _, id := range w.ids {
		state, _ := w.store.Get(id)
		if state.Gone || !state.Health.InTrouble() {
			continue
		}
		shown := state.Health.WithoutReason()
		if secrets, known := w.knownSecrets(); known {
			shown.Reason = secrets.Redact(state.Health.Reason)
		}
		troubled = append(troubled, status.Rollout{App: app, ID: id.String(), Health: shown})
	}
	return troubled
}
