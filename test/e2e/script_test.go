package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// TestCommands runs the scripts in testdata. Each has a namespace of its own, $NS, as its context's.
func TestCommands(t *testing.T) {
	t.Parallel()
	testscript.Run(t, testscript.Params{Dir: "testdata", Setup: func(env *testscript.Env) error {
		ns, err := newNamespace(t.Context())
		if err != nil {
			return err
		}
		access := cluster.Weir
		access.Namespace = ns
		kubeconfig := filepath.Join(env.WorkDir, ".kubeconfig")
		env.Vars = append(env.Vars, isolated(env.Getenv("TMPDIR"))...)
		env.Vars = append(env.Vars, "NS="+access.Namespace, "KUBECONFIG="+kubeconfig, "HOME="+env.Getenv("TMPDIR"),
			"PATH="+strings.Join([]string{cluster.Tools, env.Getenv("PATH")}, string(os.PathListSeparator)))
		return access.WriteKubeconfig(kubeconfig)
	}})
}
