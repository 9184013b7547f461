package e2e

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"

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

// statusFromPage returns an error and does not fail the test, since it runs in a goroutine.
func statusFromPage(address string) error {
	response, err := httpClient.Get(address + "api/v1/status")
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
	page := w.servePageWith(asAdminOfInstall()...)
	commit := w.commit(files{"web.yaml": deployment("$NS:web", testbed.SlowImage, "")})
	syncExits := w.startInCluster("… "+w.ns+":deployment/web", "sync", "--wait")

	w.kubectl("delete", "pod", "-n", "$NS-weir", pod, "--wait=false")
	first.Stop(syscall.SIGTERM)
	answered := make(chan error, 1)
	go func() { answered <- statusFromPage(page) }()
	statusExits := w.startInCluster("Waiting for a pod to lead", "status")

	w.runNextPod()
	statusExits(0)
	check(t, <-answered)
	w.finishRollout()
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
	w.finishRollout()

	releaseExits := w.startInCluster("✓ applied", "release", "-w", "$NS:deployment/web", "-i", "$REG/web:2-slow", "--wait")
	replaceLeader()
	w.finishRollout()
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
