package cli

import (
	"path/filepath"
	"testing"

	"github.com/weir-gitops/weir/internal/object"
)

// noKubeconfig keeps a test from finding any cluster.
func noKubeconfig(t *testing.T) {
	t.Helper()
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "none"))
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
}

func TestWhereADaemonIsLookedFor(t *testing.T) {
	const fromFlag, fromEnv, inCluster = "http://127.0.0.1:1", "http://127.0.0.1:2", ""
	t.Setenv("WEIR_URL", fromEnv)
	for name, c := range map[string]struct {
		flags   daemonFlags
		want    string
		refused bool
	}{
		"no flag":          {want: fromEnv},
		"--url":            {flags: daemonFlags{url: fromFlag}, want: fromFlag},
		"--name":           {flags: daemonFlags{cluster: clusterFlags{name: "prod"}}, want: inCluster},
		"--url and --name": {flags: daemonFlags{url: fromFlag, cluster: clusterFlags{name: "prod"}}, refused: true},
	} {
		got, err := c.flags.address(t.Context())
		if got != c.want || (err != nil) != c.refused {
			t.Errorf("with %s: got %q and %v, want %q", name, got, err, c.want)
		}
	}
}

func TestReadingTheAPIKeyDoesNotCountAsSelectingACluster(t *testing.T) {
	noKubeconfig(t)
	flags := daemonFlags{url: "http://127.0.0.1:1"}
	if _, err := flags.keyOfNamed(t.Context(), object.Owner{Namespace: "weir", Name: "default"}); err == nil {
		t.Fatal("a key was read with no cluster")
	}
	if got, err := flags.address(t.Context()); got != flags.url || err != nil {
		t.Errorf("the next request goes to %q: %v", got, err)
	}
}
