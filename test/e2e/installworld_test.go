package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	core "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// anyNamespace lets kubectl take objects of other namespaces than the world's.
const anyNamespace = "--namespace="

// install puts weir in a namespace of its own, which enforces the restricted level.
func (w *world) install(args ...string) ran {
	w.t.Helper()
	w.byHand(manifest("v1", "Namespace", "$NS-weir", "  labels: {pod-security.kubernetes.io/enforce: restricted}"), "apply")
	return w.weir(append([]string{"install", "-n", "$NS-weir", "--image", "weir:1", "--git-url", w.url}, args...)...)
}

// runPod starts the world's node, and runs the install's first pod on it.
func (w *world) runPod() *running {
	w.t.Helper()
	w.startNode()
	return w.runNextPod()
}

// runNextPod waits for a pod of the install that has no node yet, and runs it on the world's.
func (w *world) runNextPod() *running {
	w.t.Helper()
	ctx, pods := w.t.Context(), cluster.Client.CoreV1().Pods(w.ns+"-weir")
	var unbound *core.PodList
	eventually(w.t, "a pod of weir's is admitted", func() bool {
		var err error
		unbound, err = pods.List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName="})
		check(w.t, err)
		return len(unbound.Items) > 0
	})
	pod := &unbound.Items[0]
	binding := &core.Binding{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, Target: core.ObjectReference{Name: w.ns}}
	check(w.t, pods.Bind(ctx, binding, metav1.CreateOptions{}))

	program, err := exec.LookPath("weir")
	check(w.t, err)
	dir := w.t.TempDir()
	check(w.t, os.Chmod(filepath.Dir(dir), 0o755))
	d, err := cluster.RunPod(ctx, pod, w.proxy.Access, program, dir)
	check(w.t, err)
	return w.watch(d, nil)
}

// asAdminOfInstall adds the flags with which the cluster's admin finds the installed daemon.
func asAdminOfInstall(args ...string) []string {
	return append(args, "--kubeconfig", cluster.Kubeconfig(), "--state-namespace", "$NS-weir")
}

// inCluster runs a command that has to find the installed daemon.
func (w *world) inCluster(args ...string) ran {
	w.t.Helper()
	return w.weir(asAdminOfInstall(args...)...)
}

// startInCluster is inCluster for a command that runs while the test goes on. It returns once that has printed a text.
func (w *world) startInCluster(text string, args ...string) (exits func(code int) string) {
	w.t.Helper()
	p := w.startWeir(text, asAdminOfInstall(args...)...)
	return func(code int) string {
		w.t.Helper()
		// The signal 0 only waits.
		if got := p.Stop(0); got != code {
			w.t.Fatalf("weir %s exited %d, and not %d:\n%s", args[0], got, code, p.Log())
		}
		return p.Log()
	}
}

// servePageWith runs weir ui, and gives the address that it prints.
func (w *world) servePageWith(args ...string) string {
	w.t.Helper()
	ui := w.startWeir("until Ctrl-C", append([]string{"ui", "--no-browser"}, args...)...)
	address, _, _ := strings.Cut(ui.Log(), "\n")
	return address
}
