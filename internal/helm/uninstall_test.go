package helm

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/helm/sdk"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/redact"
)

// refusingCluster answers every request with an error that has a message.
func refusingCluster(t *testing.T, message string) *sdk.Cluster {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusBadRequest)
		_, _ = fmt.Fprintf(w, `{"apiVersion":"v1","kind":"Status","status":"Failure","code":400,"message":%q}`, message)
	}))
	t.Cleanup(server.Close)
	client, err := kube.Connect(kube.Config{Given: &clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"test": {Server: server.URL}},
		Contexts:       map[string]*clientcmdapi.Context{"test": {Cluster: "test"}},
		CurrentContext: "test",
	}})
	if err != nil {
		t.Fatal(err)
	}
	return &sdk.Cluster{Client: client}
}

func TestAFailedUninstallStaysMaskedDuringItsBackoff(t *testing.T) {
	const password = "hunter2-of-the-chart"
	cluster := refusingCluster(t, "cannot log in with "+password)
	host := &Host{
		Publish:     func(News) {},
		SecretPaths: func(object.ID) []object.Path { return nil },
		Wanted:      func(object.ID) engine.Wanted { return engine.Wanted{} },
	}
	live, err := kube.LiveOf(object.Fields{"metadata": map[string]any{"name": "web"}})
	if err != nil {
		t.Fatal(err)
	}
	w := &worker{memory: memory{hr: &helmRelease{}}}
	name := sdk.Name{Namespace: "shop", Name: "web"}

	// Only the reconcile that runs Helm's action reads the release's Secrets.
	for i, read := range []redact.Secrets{{password}, nil} {
		r := &reconciliation{worker: w, memory: &w.memory, host: host, live: live, release: cluster.Release(name)}
		release := cluster.Release(name)
		release.Secrets = read
		err := r.uninstall(t.Context(), release, Unasked)
		if err == nil {
			t.Fatal("the uninstall has succeeded")
		}
		if text := r.explain(err); !strings.Contains(text, "cannot log in with "+redact.Mask) {
			t.Errorf("reconcile %d reports: %s", i+1, text)
		}
	}
}
