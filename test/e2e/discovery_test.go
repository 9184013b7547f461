package e2e

import (
	"net/http"
	"testing"

	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/test/testbed"
)

func TestFailedDiscoveryStopsNoRunningWatch(t *testing.T) {
	w := newWorld(t)
	w.push(files{"a.yaml": configMap("a", "1")})
	client := connect(t, w.kubeconfig)
	reconciler, err := engine.Open(t.Context(), engine.Clients{Target: client, State: client},
		engine.Config{Owner: object.Owner{Namespace: w.ns, Name: "default"}})
	check(t, err)
	defer reconciler.Close()
	reconciler.Follow(func(bool) {})
	reconciler.EnsureWatches(t.Context())

	isDiscovery := func(r testbed.Request) bool { return r.URL.Path == "/api/v1" }
	w.proxy.Set(testbed.Only(isDiscovery, testbed.Answer(http.StatusServiceUnavailable)))
	client.ForgetGroup("")
	reconciler.EnsureWatches(t.Context())
	equal(t, "watches", len(reconciler.Watches()), 1)
}
