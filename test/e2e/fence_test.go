package e2e

import (
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/weir-gitops/weir/internal/status"
	"github.com/weir-gitops/weir/test/testbed"
)

// pauseBeforeDeleting stops a leader while it reads configmap/a in order to prune it. The object then returns
// to git, and a standby syncs that. The leader's read is answered once answer is called.
func pauseBeforeDeleting(w *world) (leader, standby *running, answer func()) {
	w.commit(files{"a.yaml": configMap("a", "1"), "stay.yaml": stay})
	leader = w.start("--lease-duration", "5s")

	var reading atomic.Bool
	answered := make(chan struct{})
	answer = sync.OnceFunc(func() { close(answered) })
	w.t.Cleanup(answer)
	isRead := func(r testbed.Request) bool {
		return r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, "/configmaps/a")
	}
	w.proxy.Set(testbed.Only(isRead, func(reply http.ResponseWriter, r *http.Request, next http.Handler) {
		if !reading.Swap(true) {
			<-answered
		}
		next.ServeHTTP(reply, r)
	}))
	w.commit(files{"a.yaml": deleted})
	leader.weir("sync", "--timeout", "1ms")
	eventually(w.t, "the leader reads what it is about to delete", reading.Load)
	leader.Signal(syscall.SIGSTOP)

	reverted := w.commit(files{"a.yaml": configMap("a", "1")})
	standby = w.launch("", "--lease-duration", "5s")
	standby.awaitApplied(reverted)
	return leader, standby, answer
}

func TestPausedLeaderDeletesNothingWhenItWakes(t *testing.T) {
	w := newWorld(t)
	leader, standby, answer := pauseBeforeDeleting(w)
	uid := w.uid("configmap/a")
	answer()
	leader.Signal(syscall.SIGCONT)
	leader.await("it has stood down", func(s status.Source) bool { return !s.Leading && s.Leader != "" })
	standby.sync()
	equal(t, "UID", w.uid("configmap/a"), uid)

	leader.weir("suspend", "-m", "by a standby").exits(0)
	standby.weir("history").exits(0).says("by a standby")
}

func TestPausedLeaderDropsItsOldWorkEvenIfItGetsTheLeaseBack(t *testing.T) {
	w := newWorld(t)
	leader, standby, answer := pauseBeforeDeleting(w)
	uid := w.uid("configmap/a")
	standby.Stop(syscall.SIGTERM)
	leader.Signal(syscall.SIGCONT)
	eventually(t, "the first leader has the Lease again", func() bool {
		return strings.Contains(w.get("lease/weir.default.lease").Text("spec", "holderIdentity"), leader.Address)
	})
	answer()
	leader.awaitPass().trySync()
	equal(t, "UID", w.uid("configmap/a"), uid)
}
