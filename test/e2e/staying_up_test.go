package e2e

import (
	"encoding/json"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/weir-gitops/weir/internal/status"
	"github.com/weir-gitops/weir/test/testbed"
)

func TestStandbyAnswersTruthfullyAndTakesOver(t *testing.T) {
	w := newWorld(t)
	first := w.commit(files{"a.yaml": configMap("a", "1")})
	leader := w.start("--lease-duration", "5s")
	standby := w.launch("", "--lease-duration", "5s")
	s := standby.await("it knows the leader", func(s status.Source) bool { return s.Leader != "" })
	equal(t, "leading", s.Leading, false)
	equal(t, "applied", s.Applied.Commit, first)
	contains(t, s.Leader, leader.Address)
	standby.weir("sync").exits(1).says("standby", leader.Address)
	equal(t, "/readyz", standby.Probe("/readyz"), http.StatusOK)
	contains(t, standby.metrics(), "weir_leader 0")

	// A frozen leader is the hard case: it wakes up believing that it leads.
	second := w.commit(files{"a.yaml": configMap("a", "2")})
	leader.Signal(syscall.SIGSTOP)
	standby.awaitApplied(second)
	leader.Signal(syscall.SIGCONT)
	leader.await("it has stood down", func(s status.Source) bool {
		return !s.Leading && strings.Contains(s.Leader, standby.Address)
	})
	equal(t, "value", w.value("a"), "2")
	lacks(t, leader.Log(), "msg=repaired")

	third := w.commit(files{"a.yaml": configMap("a", "3")})
	standby.Stop(syscall.SIGKILL)
	leader.awaitApplied(third)
}

func TestRestartedDaemonResumesItsOwnLease(t *testing.T) {
	w := newWorld(t)
	w.commit(files{"a.yaml": stay})
	w.start("--lease-duration", "1h").restart(syscall.SIGKILL).awaitPass()
}

func TestDaemonWaitsOutAClusterThatIsDown(t *testing.T) {
	w := newWorld(t)
	commit := w.commit(files{"a.yaml": stay})
	w.proxy.Set(testbed.Answer(http.StatusBadGateway))
	d := w.launch("", "--lease-duration", "3s")
	d.awaitProblem("the cluster cannot be reached")
	equal(t, "probes", [2]int{d.Probe("/healthz"), d.Probe("/readyz")}, [2]int{http.StatusOK, http.StatusServiceUnavailable})
	d.weir("sync").exits(1).says("the cluster cannot be reached")
	w.proxy.Set(nil)
	d.awaitApplied(commit)
	equal(t, "/readyz", d.Probe("/readyz"), http.StatusOK)
}

func TestLogsAreJSONOnRequest(t *testing.T) {
	w := newWorld(t)
	w.commit(files{
		"k/kustomization.yaml": "resources: [a.yaml]\ncommonLabels: {deprecated: field}", "k/a.yaml": stay,
		"bad.yaml": "kind: [broken",
	})
	d := w.start("--log-format", "json")
	w.awaitKubectl("bad.yaml:1", "get", "events")
	d.trySync()
	d.Stop(syscall.SIGTERM)
	for line := range strings.Lines(d.Log()) {
		if !json.Valid([]byte(line)) {
			t.Errorf("not JSON: %s", line)
		}
	}
	contains(t, d.Log(), "commonLabels")
	equal(t, "lines for one lasting problem", strings.Count(d.Log(), `"file":"bad.yaml:1"`), 1)
}
