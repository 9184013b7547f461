package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	core "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// TestCommands runs the scripts in testdata. Each has a namespace of its own, $NS, as its context's.
func TestCommands(t *testing.T) {
	t.Parallel()
	testscript.Run(t, testscript.Params{Dir: "testdata", Setup: func(env *testscript.Env) error {
		access := cluster.Weir
		access.Namespace = fmt.Sprintf("t%03d", worlds.Add(1))
		kubeconfig := filepath.Join(env.WorkDir, ".kubeconfig")
		env.Vars = append(env.Vars, isolated(env.Getenv("TMPDIR"))...)
		env.Vars = append(env.Vars, "NS="+access.Namespace, "KUBECONFIG="+kubeconfig, "HOME="+env.Getenv("TMPDIR"),
			"PATH="+strings.Join([]string{cluster.Tools, env.Getenv("PATH")}, string(os.PathListSeparator)))
		if _, err := cluster.Client.CoreV1().Namespaces().Create(t.Context(), &core.Namespace{ObjectMeta: metav1.ObjectMeta{Name: access.Namespace}}, metav1.CreateOptions{}); err != nil {
			return err
		}
		return access.WriteKubeconfig(kubeconfig)
	}})
}
