package api

import (
	"context"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/server/access"
	"github.com/weir-gitops/weir/internal/status"
)

func TestTheKeyIsAskedForAndSentOverTLSWithAPrivateAuthority(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "Bearer key-of-weir/default" {
			writeJSON(w, http.StatusOK, status.Source{Leading: true})
			return
		}
		w.Header().Set(access.KeyHeader, "weir/default")
		w.WriteHeader(http.StatusUnauthorized)
	}))
	defer server.Close()
	caFile := filepath.Join(t.TempDir(), "ca.pem")
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	if err := os.WriteFile(caFile, authority, 0o600); err != nil {
		t.Fatal(err)
	}
	client, err := NewClient(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	if err := client.Trust(caFile); err != nil {
		t.Fatal(err)
	}
	client.UseKeys(func(_ context.Context, owner object.Owner) (string, error) { return "key-of-" + owner.String(), nil })

	if !client.NeedsKey(t.Context()) {
		t.Error("the client has not seen that the daemon asks for its key")
	}
	if report, err := client.Status(t.Context()); err != nil || !report.Leading {
		t.Errorf("the request with the key has failed: %v", err)
	}
}
