package engine

import (
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/render"
	"github.com/weir-gitops/weir/internal/status"
)

// An app with waves applies several times in one pass.
func TestAPassThatHasGivenUpAppliesNoLaterWave(t *testing.T) {
	var requests atomic.Int32
	client := clientOf(t, func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		w.WriteHeader(http.StatusForbidden)
	})
	r := newReconciler(Clients{Target: client}, Config{})
	r.store = kube.NewLiveCache(nil, kube.Applied()).Open("", nil)
	x := r.newRun(Pass{Render: &render.Result{}, Guard: Unguarded{}, Observer: func(status.Event) {}})
	x.breaker.cancel = func(error) {}
	for x.breaker.tripped() == nil {
		x.breaker.note(&kube.UnreachableError{})
	}

	role := objectFromYAML(t, `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: a}}`)
	x.desired = Resolver{}.Resolve(t.Context(), []*object.Object{role})
	err := x.applyAll(t.Context(), x.admit([]*step{{Item: x.desired.Items[0], known: &unlisted, why: changed}}))
	if action := x.outcomeOf(role.ID).action; err != nil || action != untried || requests.Load() > 0 {
		t.Errorf("got %q and error %v after %d requests", action, err, requests.Load())
	}
}
