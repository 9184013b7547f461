package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	core "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-gitops/weir/test/testbed"
)

// runInstall runs the pod of an install, and gives that pod's name.
func (w *world) runInstall() (*running, string) {
	w.t.Helper()
	w.commit(files{"a.yaml": configMap("$NS:a", "1")})
	server := w.overSSH()
	check(w.t, server.AllowWrites())
	w.install("--apply", "--git-key-file", server.KeyFile, "--git-known-hosts", server.KnownHosts).exits(0)
	d := w.runPod().awaitPass()
	return d, w.kubectl("get", "pods", "-n", "$NS-weir", "-o", "jsonpath={.items[0].metadata.name}")
}

// runNextPod runs the pod that replaces a deleted one, on the node that runPod has made.
func (w *world) runNextPod() *running {
	w.t.Helper()
	ctx, pods := w.t.Context(), cluster.Client.CoreV1().Pods(w.ns+"-weir")
	var unbound *core.PodList
	eventually(w.t, "the next pod is admitted", func() bool {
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

// startInCluster is inCluster for a command that runs while the test goes on. It returns once that has printed a text.
func (w *world) startInCluster(text string, args ...string) (exits func(code int) string) {
	w.t.Helper()
	args = append(args, "--kubeconfig", cluster.Kubeconfig(), "--state-namespace", "$NS-weir")
	command := exec.Command("weir", w.expandAll(args)...)
	command.Env = append(os.Environ(), w.environment()...)
	p, err := testbed.Start(command, filepath.Join(w.t.TempDir(), "log"))
	check(w.t, err)
	w.t.Cleanup(func() { p.Stop(syscall.SIGKILL) })
	check(w.t, p.Await(w.t.Context(), func() bool { return strings.Contains(p.Log(), text) }))
	return func(code int) string {
		w.t.Helper()
		// The signal 0 only waits.
		if got := p.Stop(0); got != code {
			w.t.Fatalf("weir %s exited %d, and not %d:\n%s", args[0], got, code, p.Log())
		}
		return p.Log()
	}
}

// startSlowPods lets the rollout of the Deployment web finish.
func (w *world) startSlowPods() {
	w.t.Helper()
	eventually(w.t, "web is rolled out", func() bool {
		w.kubectlWith("", "label", "pods", "--all", "--overwrite", testbed.Released+"=true") // A pod may go meanwhile.
		return w.kubectlWith("", "rollout", "status", "deployment/web", "--timeout=1s").code == 0
	})
}

func statusFromPage(ctx context.Context, address string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address+"api/v1/status", nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("the page answered %s: %s", response.Status, body)
	}
	return err
}

func TestCommandsAndThePageFollowTheLeaderToItsNextPod(t *testing.T) {
	w := newWorld(t)
	first, pod := w.runInstall()
	page := w.servePageWith("--kubeconfig", cluster.Kubeconfig(), "--state-namespace", "$NS-weir")
	commit := w.commit(files{"web.yaml": deployment("$NS:web", testbed.SlowImage, "")})
	syncExits := w.startInCluster("… "+w.ns+":deployment/web", "sync", "--wait")

	w.kubectl("delete", "pod", "-n", "$NS-weir", pod, "--wait=false")
	first.Stop(syscall.SIGTERM)
	answered := make(chan error, 1)
	go func() { answered <- statusFromPage(t.Context(), page) }()
	statusExits := w.startInCluster("Waiting for a pod to lead", "status")

	w.runNextPod()
	statusExits(0)
	check(t, <-answered)
	w.startSlowPods()
	contains(t, syncExits(0), commit[:7]+": 1 created")
}

func TestAReleaseIsFollowedToTheNextLeaderAndARollbackIsNotRepeated(t *testing.T) {
	w := newWorld(t)
	w.useRegistry("web:1-slow", "web:2-slow")
	leader, pod := w.runInstall()
	replaceLeader := func() {
		w.kubectl("delete", "pod", "-n", "$NS-weir", pod, "--wait=false")
		leader.Stop(syscall.SIGTERM)
		leader = w.runNextPod().awaitPass()
		pod, _, _ = strings.Cut(w.kubectl("get", "leases", "-n", "$NS-weir", "-o", "jsonpath={..holderIdentity}"), " ")
	}
	w.commit(files{"web.yaml": app("$NS:web", "web:1-slow")})
	w.inCluster("sync").exits(0)
	w.startSlowPods()

	releaseExits := w.startInCluster("✓ applied", "release", "-w", "$NS:deployment/web", "-i", "$REG/web:2-slow", "--wait")
	replaceLeader()
	w.startSlowPods()
	said := releaseExits(0)
	for _, stage := range []string{"✓ committed", "✓ applied", "✓ healthy"} {
		equal(t, "lines with "+stage, strings.Count(said, stage), 1)
	}

	rollbackExits := w.startInCluster("✓ applied", "rollback", "-w", "$NS:deployment/web", "--wait")
	replaceLeader()
	contains(t, rollbackExits(1), "the daemon stopped")
	w.inCluster("sync").exits(0)
	equal(t, "image", w.image("web"), "web:1-slow")
}

func TestACommandNamesThePodThatWasKilledForMemory(t *testing.T) {
	w := newWorld(t)
	d, pod := w.runInstall()
	w.commit(files{"web.yaml": deployment("$NS:web", testbed.SlowImage, "")})
	syncExits := w.startInCluster("… "+w.ns+":deployment/web", "sync", "--wait")

	d.Stop(syscall.SIGKILL)
	w.kubectl("patch", "pod", "-n", "$NS-weir", pod, "--subresource=status", "--type=json", "-p", `[
		{"op": "replace", "path": "/status/containerStatuses/0/ready", "value": false},
		{"op": "replace", "path": "/status/containerStatuses/0/state",
		 "value": {"terminated": {"reason": "OOMKilled", "exitCode": 137}}}]`)
	for _, said := range []string{syncExits(1), w.inCluster("status").exits(1).text()} {
		contains(t, said, "pod/"+pod, "killed for memory (OOMKilled) at its limit of 1Gi", "Raise the memory limit")
		lacks(t, said, "EOF", "the right to")
	}
	w.inCluster("suspend", "-m", "it needs no daemon").exits(0)
}

func TestInstallingAgainKeepsResourcesThatWereSetByHand(t *testing.T) {
	w := newWorld(t)
	w.url = "https://git.example.com/fleet.git"
	w.install("--apply").exits(0)
	lacks(t, w.install("--apply", "--prune").exits(0).says("deployment/weir configured").text(), "keeps")
	resources := func() string {
		return w.kubectl("get", "deployment", "weir", "-n", "$NS-weir", "-o", "jsonpath={..containers[0].resources}")
	}

	w.kubectl("set", "resources", "deployment/weir", "-n", "$NS-weir", "--limits", "memory=3Gi", "--requests", "cpu=1")
	byHand := resources()
	equal(t, "changes", w.install("--apply", "--prune").exits(0).stdout, "")
	w.install("--apply", "--prune", "--replicas", "2").exits(0).says("configured: keeps", "limits.memory=3Gi")
	equal(t, "the resources", resources(), byHand)

	w.kubectl("patch", "deployment", "weir", "-n", "$NS-weir", "--type=json", "-p",
		`[{"op": "remove", "path": "/spec/template/spec/containers/0/resources/limits"}]`)
	w.install("--apply", "--prune", "--replicas", "2").exits(0)
	lacks(t, resources(), "limits")
}
