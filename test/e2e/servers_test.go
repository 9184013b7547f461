package e2e

import (
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/test/testbed"
)

// Each server that is started here listens on loopback, and stops when the test ends.

// startCluster starts a control plane apart from the shared one. It has no controllers.
func startCluster(t *testing.T) *testbed.Cluster {
	t.Helper()
	started, err := testbed.StartCluster(t.Context(), t.TempDir())
	check(t, err)
	t.Cleanup(started.Stop)
	return started
}

func connect(t *testing.T, kubeconfig string) *kube.Client {
	client, err := kube.Connect(kube.Config{Kubeconfig: kubeconfig})
	check(t, err)
	return client
}

// startDistribution starts a real registry, with a password unless that is empty.
func startDistribution(t *testing.T, password string) *testbed.Registry {
	t.Helper()
	registry, err := testbed.StartDistribution(t.Context(), t.TempDir(), password)
	check(t, err)
	t.Cleanup(registry.Close)
	return registry
}

func startMemoryRegistry(t *testing.T) *testbed.MemoryRegistry {
	registry := testbed.StartMemoryRegistry()
	t.Cleanup(registry.Close)
	return registry
}

// newRepo makes an empty repo apart from the world's own.
func newRepo(t *testing.T) *testbed.Repo {
	t.Helper()
	repo, err := testbed.NewRepo(t.TempDir())
	check(t, err)
	return repo
}

func commitTo(t *testing.T, repo *testbed.Repo, changes files) string {
	t.Helper()
	commit, err := repo.Commit("A change", changes)
	check(t, err)
	return commit
}

func serveOverHTTP(t *testing.T, repo *testbed.Repo) *testbed.GitServer {
	t.Helper()
	server, err := repo.ServeOverHTTP()
	check(t, err)
	t.Cleanup(server.Close)
	return server
}

func serveOverSSH(t *testing.T, repo *testbed.Repo) *testbed.SSHServer {
	t.Helper()
	server, err := repo.ServeOverSSH(t.Context(), t.TempDir())
	check(t, err)
	t.Cleanup(server.Close)
	return server
}

// overHTTP serves the repo, and makes that the URL which weir is given.
func (w *world) overHTTP() *testbed.GitServer {
	server := serveOverHTTP(w.t, w.repo)
	w.url = server.URL
	return server
}

// overSSH does the same with a read-only key.
func (w *world) overSSH() *testbed.SSHServer {
	server := serveOverSSH(w.t, w.repo)
	w.url = server.URL
	return server
}

// hungServer is another server of the repo, which never answers.
func (w *world) hungServer() *testbed.GitServer {
	hung := serveOverHTTP(w.t, w.repo)
	hung.Set(testbed.Hang)
	return hung
}

func serve(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}

// certificateOf gives that of a TLS server as PEM.
func certificateOf(server *httptest.Server) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
}

func freeAddress(t *testing.T) string {
	t.Helper()
	address, err := testbed.FreeAddress()
	check(t, err)
	return address
}

// startNode adds the node $NS, which serves the logs of its pods and forwards their ports.
func (w *world) startNode() {
	w.t.Helper()
	stop, err := cluster.StartNode(w.t.Context(), w.ns)
	check(w.t, err)
	w.t.Cleanup(stop)
}
