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

// workloads are those of a release. They do not change.
type workloads struct {
	store   *kube.Store
	ids     []object.ID
	secrets redact.Secrets
}

// watchWorkloads follows those that the status lists. The store has only objects with this release's labels, so an
// inventory that someone has edited shows nothing of another's.
func (r *reconciliation) watchWorkloads(ctx context.Context) {
	next := &workloads{secrets: slices.Clone(r.secrets)}
	versions := map[object.GroupKind]string{}
	for _, o := range objectsIn(r.hr.Status.Inventory) {
		if slices.Contains(workloadKinds, o.GroupKind) {
			next.ids, versions[o.GroupKind] = append(next.ids, o.ID), o.Version
		}
	}
	if last := r.m.workloads.Load(); last != nil {
		next.store = last.store
	} else {
		next.store = r.m.cluster.workloads.Open(nameOf(r.m.id), func(object.ID, kube.Change) {})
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
func (w *workloads) inTrouble() (troubled []status.Rollout) {
	if w == nil {
		return nil
	}
	for _, id := range w.ids {
		if state, _ := w.store.Get(id); !state.Gone && state.Health.InTrouble() {
			state.Health.Reason = w.secrets.From(state.Health.Reason)
			troubled = append(troubled, status.Rollout{ID: id.String(), Health: state.Health})
		}
	}
	return troubled
}
