package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/weir-gitops/weir/internal/status"
	"github.com/weir-gitops/weir/test/testbed"
)

func (w *world) deleteAndAwaitState(parts ...string) {
	w.t.Helper()
	w.kubectl("delete", "secrets", "--wait=false", "-l", "weir.dev/state-of=default")
	for _, part := range parts {
		w.awaitExists("secret/weir.default." + part)
	}
}

func TestDeletedStateIsWrittenAgain(t *testing.T) {
	w := newWorld(t)
	first := w.commit(files{"a.yaml": configMap("a", "1"), "stay.yaml": stay})
	d := w.start()
	w.deleteAndAwaitState("ledger", "ledger-0", "history")
	d.awaitProblem("has been written again")
	w.awaitKubectl("StateRestored", "get", "events")
	contains(t, d.Log(), "weir.default.ledger-0", "has been written again")

	d.Stop(syscall.SIGTERM)
	w.weir("history").exits(0).says(first[:7])
	w.push(files{"a.yaml": deleted})
	w.absent("configmap/a")
}

func TestSuspensionOutlivesTheDeletionOfItsSecret(t *testing.T) {
	w := newWorld(t)
	w.commit(files{"a.yaml": configMap("a", "1")})
	d := w.start()
	d.weir("suspend", "-m", "an incident").exits(0)
	w.commit(files{"a.yaml": configMap("a", "2")})
	d.trySync()
	w.deleteAndAwaitState("controls", "ledger", "ledger-0", "history")
	d.awaitProblem("weir.default.controls")
	d = d.restart(syscall.SIGKILL).awaitPass()
	d.weir("sync").exits(1).says("an incident")
	equal(t, "value", w.value("a"), "1")

	d.weir("resume").exits(0)
	w.awaitValue("a", "2")
}

func TestControlsThatWereDeletedWithNoDaemonAreReported(t *testing.T) {
	w := newWorld(t)
	w.push(files{"a.yaml": stay})
	w.weir("suspend", "-m", "an incident").exits(0)
	w.kubectl("delete", "secret", "weir.default.controls")
	d := w.start()
	d.weir("status").says("was deleted while no daemon", "an incident")
	contains(t, d.Log(), "was deleted while no daemon")
	d.weir("resume").exits(0)
	lacks(t, d.weir("status").exits(0).text(), "was deleted while no daemon")
}

func TestDeletingDamagedStateRecoversWithNoRestart(t *testing.T) {
	w := newWorld(t)
	w.push(files{"a.yaml": configMap("a", "1")})
	w.weir("suspend", "-m", "an incident").exits(0)
	for _, part := range []string{"controls", "ledger-0", "history"} {
		w.kubectl("patch", "secret", "weir.default."+part, "-p", `{"stringData":{"state.json.gz":"not gzip"}}`)
	}
	w.commit(files{"a.yaml": configMap("a", "2")})
	d := w.launch("")
	d.awaitProblem("must be restored or deleted")
	w.kubectl("delete", "secret", "weir.default.controls")
	w.awaitValue("a", "2")

	d.awaitProblem("this part of the ledger cannot be read")
	w.kubectl("delete", "secret", "weir.default.ledger-0", "weir.default.history")
	d.await("no damage is reported", func(s status.Source) bool {
		problems := fmt.Sprint(s.Problems)
		return !strings.Contains(problems, "cannot be read") && !strings.Contains(problems, "damaged")
	})
}

func TestAHistoryThatCouldNotBeWrittenIsTriedAgain(t *testing.T) {
	w := newWorld(t)
	w.commit(files{"a.yaml": configMap("a", "0")})
	d := w.start("--sync-interval", "1h", "--git-poll-interval", "1h")
	isHistory := func(r testbed.Request) bool { return r.Writes() && strings.HasSuffix(r.URL.Path, ".history") }
	var commits []string
	for i, fault := range []testbed.Fault{testbed.Answer(http.StatusServiceUnavailable), testbed.LoseAnswer} {
		w.proxy.Set(testbed.Only(isHistory, fault))
		commits = append(commits, w.commit(files{"a.yaml": configMap("a", fmt.Sprint(i+1))}))
		d.weir("sync").exits(0).says("cannot write the history")
		w.proxy.Set(nil)
		d.await("the warning has ended", func(s status.Source) bool { return len(s.Problems) == 0 })
	}

	d.Stop(syscall.SIGKILL)
	records := map[string]int{}
	for _, record := range decode[status.History](w.weir("history", "-o", "json").exits(0)).Records {
		records[record.Revision.Commit]++
	}
	equal(t, "the records of a write that was refused", records[commits[0]], 1)
	equal(t, "the records of a write whose answer was lost", records[commits[1]], 1)
}

func TestARestartListsOnlyTheLedgersThatHaveSeveralShards(t *testing.T) {
	w := newFluxWorld(t)
	first := w.startWith(files{
		"small/x.yaml": configMap("a", "1"), "small/y.yaml": configMap("b", "1"),
		"large/x.yaml": configMap("c", "1"), "large/y.yaml": configMap("d", "1"),
	}, kustomization("small")+kustomization("large"))
	w.ready("small", first)
	w.ready("large", first)
	w.d.Stop(syscall.SIGTERM)

	// A copy of the first shard stands for one that a ledger keeps from a time when it was larger.
	large := "ks." + w.ns + ".large"
	data := w.get("secret/weir."+large+".ledger-0").Text("data", "state.json.gz")
	shard := "weir." + large + ".ledger-2"
	w.byHand(manifest("v1", "Secret", shard, "type: weir.dev/state\ndata: {state.json.gz: "+data+"}"), "create")
	w.kubectl("label", "secret", shard, "weir.dev/state-of="+large, "weir.dev/part=ledger-2")
	w.commit(files{"small/y.yaml": deleted, "large/y.yaml": deleted})
	w.proxy.Take()
	w.launchFlux()
	w.awaitGone("configmap/b")
	w.awaitGone("configmap/d")

	var listed []string
	for _, request := range w.proxy.Take() {
		if owner, found := strings.CutPrefix(request.URL.Query().Get("labelSelector"), "weir.dev/state-of=ks."); found {
			listed = append(listed, owner)
		}
	}
	equal(t, "the ledgers that were listed", strings.Join(listed, " "), w.ns+".large")
}
