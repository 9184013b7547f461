package e2e

import (
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
	"github.com/weir-gitops/weir/test/testbed"
)

func TestSuspendStopsEveryWrite(t *testing.T) {
	w := newWorld(t)
	w.commit(files{"a.yaml": configMap("a", "1") + configMap("old", "1"), "b.yaml": configMap("b", "1")})
	d := w.start()
	d.weir("suspend").exits(1).says("-m")
	d.weir("suspend", "-m", "an incident").exits(0)
	commit := w.commit(files{"a.yaml": configMap("a", "2") + configMap("new", "1")})
	w.edit("b", "by hand")
	w.wroteNothing(func() {
		d.weir("sync").exits(1).says("an incident", "weir resume")
		d.weir("prune", "--yes")
		d = d.restart(syscall.SIGTERM).awaitPass()
		d.weir("status").exits(0).says("suspended by", "an incident")
		d.awaitDrift("configmap/b: changed")
		contains(t, d.metrics(), "weir_suspensions 1", "weir_up_to_date 0")
	})
	equal(t, "values", w.value("a")+w.value("old")+w.value("new")+w.value("b"), "11by hand")

	d.weir("resume").exits(0)
	d.awaitApplied(commit)
	equal(t, "values", w.value("a")+w.value("old")+w.value("new")+w.value("b"), "211")
}

func TestTheCommandThatAMessageSuggestsEndsOnlyItsControl(t *testing.T) {
	w := newWorld(t)
	first := w.commit(files{"a.yaml": configMap("a", "1")})
	d := w.start()
	d.weir("suspend", "-m", "a restore", "--for", "2h").exits(0)
	d.weir("suspend", "-m", "an incident", "--for", "1h").exits(0)
	d.weir("suspend", "-m", "a migration", "-n", w.ns).exits(0)
	d.weir("pin", first, "-m", "a bad release").exits(0)
	reasons := []string{"a restore", "a bad release", "a migration", "an incident"}
	for i, reason := range reasons {
		problems := decode[status.Sync](d.weir("sync", "-o", "json")).Problems
		at := slices.IndexFunc(problems, func(p object.Problem) bool { return strings.Contains(p.Message, reason) })
		if at < 0 {
			t.Fatalf("no problem names %q: %v", reason, problems)
		}
		_, command, _ := strings.Cut(problems[at].Hint, ": weir ")
		d.weir(strings.Fields(command)...).exits(0)
		lacks(t, d.weir("resume", "--dry-run").exits(0).says(reasons[i+1:]...).text(), reason)
	}
}

func TestControlsWorkWhileTheDaemonIsDown(t *testing.T) {
	w := newWorld(t)
	w.weir("suspend", "-m", "too early").exits(1).says("no daemon answers")
	w.weir("suspend", "-m", "a slip", "--name", "nosuch").exits(1).says(`found no ledger for "nosuch"`)
	first := w.commit(files{"a.yaml": configMap("a", "1")})
	d := w.start()
	d.push(files{"a.yaml": configMap("a", "2")})
	d.Stop(syscall.SIGTERM)

	d.weir("suspend", "-m", "while it is down").exits(0).says("no daemon answers", "source "+w.ns+"/default")
	d.weir("history").exits(0).says(first[:7])
	w.commit(files{"a.yaml": configMap("a", "3")})
	w.try().exits(1).says("while it is down")
	w.weir("pin", "HEAD~1", "--name", "default").exits(1).says("needs a commit's ID")
	w.weir("pin", first[:7], "--name", "default").exits(0)
	w.weir("resume", "--keep-pin").exits(0)
	w.try().exits(1).says("pinned at " + first[:7])
	equal(t, "value", w.value("a"), "2")

	d = d.restart(syscall.SIGTERM)
	w.awaitValue("a", "1")
	w.weir("resume", "--name", "default").exits(0)
	w.awaitValue("a", "3")
	lacks(t, d.weir("status").exits(0).stdout, "pinned")

	w.weir("apply", "--name", "second", t.TempDir()).exits(0)
	w.weir("suspend", "-m", "which one?").exits(1).says("several sources", "--name second")
}

func TestSuspensionIsObeyedEvenIfNoWatchTellsOfIt(t *testing.T) {
	w := newWorld(t)
	w.commit(files{"a.yaml": configMap("a", "1")})
	w.proxy.Set(testbed.Only(testbed.Request.IsWatch, testbed.Hang))
	d := w.start()
	w.weir("suspend", "-m", "now", "--name", "default").exits(0)
	w.commit(files{"a.yaml": configMap("a", "2")})
	d.weir("sync").exits(1)
	equal(t, "value", w.value("a"), "1")
}

func TestSuspensionOfANamespaceRunsOut(t *testing.T) {
	w := newWorld(t)
	all := func(value string) files {
		return files{"a.yaml": namespace("$NS-a") + configMap("$NS-a:a", value) + configMap("b", value)}
	}
	w.commit(all("1"))
	d := w.start()
	d.weir("suspend", "-m", "only there", "-n", "$NS-a").exits(0)
	commit := w.commit(all("2"))
	d.weir("sync").exits(0).says("1 configured", "1 skipped", "only there")
	equal(t, "values", w.get("$NS-a:configmap/a").Text("data", "key")+w.value("b"), "12")
	equal(t, "applied", d.status().Applied.Commit == commit, false)

	d.weir("suspend", "-m", "a colleague", "-n", "$NS-a", "--for", "1ms").exits(0).says("only there")
	d.weir("suspend", "-m", "a slip", "-n", "nosuch", "--for", "1ms").exits(0).says("check its spelling")
	d.weir("sync").exits(0).says("1 skipped")

	d.weir("resume", "-n", "$NS-a").exits(0)
	d.awaitApplied(commit)
	d.weir("suspend", "-m", "briefly", "-n", "$NS-a", "--for", "2s").exits(0).says("until")
	commit = d.push(all("3")).Revision.Commit
	d.awaitApplied(commit)
	equal(t, "suspensions", len(d.status().Suspensions), 0)
}

func TestPinHoldsAnEarlierCommit(t *testing.T) {
	w := newWorld(t)
	first := w.commit(files{"a.yaml": configMap("a", "1")})
	d := w.start()
	d.push(files{"a.yaml": configMap("a", "2") + configMap("b", "1")})
	d.weir("pin", "0000000").exits(1).says("no such commit")
	d.weir("pin", "HEAD~9").exits(1).says("no commit HEAD~9")
	d.weir("pin", "HEAD~1", "-m", "bad release").exits(0).says("pinned at " + first[:7])
	d.awaitApplied(first)
	w.absent("configmap/b")

	head := w.commit(files{"a.yaml": configMap("a", "3")})
	d.weir("sync").exits(0).says("newer commits are not applied", "bad release")
	s := d.restart(syscall.SIGKILL).awaitPass().status()
	equal(t, "fetched and applied", s.Fetched.Commit+s.Applied.Commit, head+first)
	w.edit("a", "by hand")
	w.awaitValue("a", "1")

	d.weir("resume").exits(0)
	w.awaitValue("a", "3")
}

func TestPinAndResumeDoNotWaitForAGitServerThatHangs(t *testing.T) {
	w := newWorld(t)
	server := w.overHTTP()
	w.commit(files{"a.yaml": configMap("a", "1")})
	d := w.start("--git-timeout", "1h")
	d.push(files{"a.yaml": configMap("a", "2")})
	server.Set(testbed.Answer(http.StatusBadGateway))
	d.weir("sync").exits(1)
	server.Set(testbed.Hang)
	d.await("a fetch hangs", func(s status.Source) bool { return len(s.Running) > 0 })

	d.weir("pin", "HEAD~1").exits(0)
	w.awaitValue("a", "1")
	d.weir("status").says("502")
	d.weir("resume").exits(0)
	w.awaitValue("a", "2")
}

func TestHistoryAndExplainTellWhatChanged(t *testing.T) {
	w := newWorld(t)
	first := w.commit(files{"a.yaml": configMap("a", "1") + configMap("b", "1")})
	d := w.start()
	second, err := w.repo.Commit("Change \x1b[31mb", files{
		"a.yaml": configMap("a", "1") + configMap("b", "2"), "bad.yaml": deployment("web", "1", "replicaz: 1"),
	})
	check(t, err)
	d.trySync()
	d.trySync()
	d = d.restart(syscall.SIGTERM).awaitPass()

	history := decode[status.History](d.weir("history", "-o", "json"))
	equal(t, "records", len(history.Records), 2)
	equal(t, "commits", history.Records[0].Revision.Commit+history.Records[1].Revision.Commit+history.Applied.Commit,
		second+first+first)
	lacks(t, d.weir("history").says(`Change \x1b[31mb`, "configmap/b configured", "spec.replicaz").text(), "\x1b")
	d.weir("explain", "$NS:configmap/b").exits(0).says("a.yaml:7", second[:7], "healthy")
	d.weir("explain", "configmap/a").exits(0).says("a.yaml:1", first[:7])
	d.weir("explain", "deployment.apps/web").exits(0).says("bad.yaml:1", "failed", "spec.replicaz: unknown field")
	d.weir("explain", "configmap/nosuch").exits(1).says("is not among")
}
