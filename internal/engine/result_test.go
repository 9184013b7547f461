package engine

import (
	"testing"
	"time"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/render"
)

// A retry that stayed due, and that no pass would make, would have the daemon spin.
func TestNoRetryIsDueForAnObjectThatThePlanDecides(t *testing.T) {
	owner := object.Owner{Namespace: "a", Name: "b"}
	item := &Item{Object: &object.Object{Digest: "new"}, ID: object.ID{GroupKind: object.ConfigMap, Namespace: "a", Name: "c"}}
	state := kube.State{Terminating: true, Health: object.Health{Reason: "terminating"}}
	r := newReconciler(Clients{}, Config{Owner: owner})
	r.store = kube.NewLiveCache(nil, kube.Applied()).Open(owner.Route(), nil)
	r.Ledger().Edit(item.ID, func(e *ledger.Entry) { e.Digest = "old" })
	r.memory.keep(item.ID, waiting(terminating("terminating")).retried(), inputsOf("new", state), 0)

	x := r.newRun(Pass{Render: &render.Result{}, Retry: RetryDue})
	x.desired = &Desired{Items: []*Item{item}, index: map[object.ID]int32{item.ID: 0}}
	pl := x.planner()
	pl.live = func(object.ID) (kube.State, bool) { return state, true }
	pl.now = pl.now.Add(time.Hour)
	x.outcomes = pl.planAll().outcomes
	if result := x.result(); len(result.Waiting) != 1 || !result.Due.IsZero() {
		t.Errorf("%d waiting, and a retry due at %s", len(result.Waiting), result.Due)
	}
}
