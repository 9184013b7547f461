package engine

import (
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/weir-gitops/weir/internal/cluster/kube"
)

// clientOf gives a client whose API server is a handler.
func clientOf(t *testing.T, handler http.HandlerFunc) *kube.Client {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	client, err := kube.Connect(kube.Config{Context: "test", Given: &clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{"test": {Server: server.URL}},
		Contexts: map[string]*clientcmdapi.Context{"test": {Cluster: "test"}},
	}})
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func TestTakingSharedFieldsGivesUpOnAnObjectThatKeepsChanging(t *testing.T) {
	const shared = `{"metadata": {"managedFields": [
		{"manager": "weir", "operation": "Apply", "fieldsV1": {"f:data": {"f:a": {}}}},
		{"manager": "kubectl-create", "operation": "Update", "fieldsV1": {"f:data": {"f:a": {}}}}]}}`
	var writes atomic.Int32
	client := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPatch && writes.Add(1) < 100 {
			w.WriteHeader(http.StatusConflict)
			return
		}
		_, _ = io.WriteString(w, shared)
	})
	ref := kube.ConfigMaps.At("shop", "a")
	live, err := client.Get(t.Context(), ref)
	if err != nil {
		t.Fatal(err)
	}
	a := &application{
		run:    &run{client: client},
		step:   &step{Item: &Item{Object: objectFromYAML(t, `{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}`)}},
		ref:    ref,
		writer: kube.Writer{Client: client, Manager: "weir"},
	}
	if got := a.ownSharedFieldsAfterApply(t.Context(), live); got == nil || writes.Load() != conflictRetries {
		t.Errorf("got %v after %d writes, want the object after %d", got, writes.Load(), conflictRetries)
	}
}
