package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/weir-gitops/weir/internal/server/api"
	"github.com/weir-gitops/weir/internal/status"
	"github.com/weir-gitops/weir/test/testbed"
)

func (d *running) release(name, image string, args ...string) ran {
	d.w.t.Helper()
	return d.weir(append([]string{"release", "-w", "deployment/" + name, "-i", "$REG/" + image}, args...)...)
}

// beforeFirstPush has a git server run a command as the next push begins, so that the push loses a race.
// The command returns its error, since it runs in the server's goroutine, which must not end the test.
func beforeFirstPush(t *testing.T, command func() (string, error)) testbed.Fault {
	once := sync.OnceFunc(func() {
		if _, err := command(); err != nil {
			t.Error(err)
		}
	})
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.URL.Query().Get("service") == "git-receive-pack" {
			once()
		}
		next.ServeHTTP(w, r)
	}
}

func TestAReleaseReportsEachStage(t *testing.T) {
	w := newWorld(t)
	w.useRegistry("web:1", "web:2", "web:4-crashes")
	digest := w.pushImages("web:3")
	w.commit(files{"web.yaml": app("web", "web:1")})
	d := w.start("--git-set-author")

	d.release("web", "web:9").exits(1).says("web:9: the registry has no such image", "✗ committed")
	d.release("web", "web:9", "--force").exits(1).says("no such image")
	d.release("web", "web:9@"+digest).exits(1).says("web:9: the registry has no such image")
	d.release("web", "web:2@"+digest).exits(1).says("not to that digest")
	d.release("web", "other:1").exits(1).says("does not run")
	d.release("wbe", "web:2").exits(1).says("is not among the workloads in git")
	d.release("web", "web:2", "--dry-run").exits(0).
		says("--- a/web.yaml", "+    spec: {containers: [{name: main, image: '"+w.registry.Host+"/web:2'")
	equal(t, "commits", w.subjects(), "A change")

	const message = "--amend $(touch x) `y` \x1b[31m%s"
	d.release("web", "web:2", "--wait", "-m", message, "--user", "On Call\n<call@example.com>").exits(0).
		says("✓ committed", "✓ applied", "✓ healthy")
	equal(t, "commit", w.onServer("log", "-1", "--format=%an|%ae|%cn|%s"),
		"On Call|call@example.com|weir|--amend $(touch x) `y` [31m%s")
	d.release("web", "web:2", "--wait").exits(0).says("git has it already", "✓ healthy")

	report := decode[status.ImageUpdate](d.release("web", "web:3", "-o", "json").exits(0))
	equal(t, "without --wait", stagesOf(report.Stages), "committed ok, applied ok")
	equal(t, "commit", report.Revision.Commit, w.onServer("rev-parse", "main"))
	equal(t, "image", w.image("web"), "web:3")
	d.awaitAllStages()

	failed := d.weir("release", "-w", "deployment/web", "-i", "$REG/web:4-crashes", "--wait", "--timeout", "20s")
	failed.exits(1).says("✓ applied", "✗ healthy", "CrashLoopBackOff", "weir rollback $NS:deployment/web")
	equal(t, "history", d.stages(), "committed ok, applied ok, healthy error")
}

func TestACommitThatDoesNotApplyIsNoRelease(t *testing.T) {
	w := newWorld(t)
	w.useRegistry("web:1", "web:2", "web:3", "web:4")
	w.commit(files{"web.yaml": app("web", "web:1")})
	d := w.start()

	d.weir("suspend", "-m", "an incident").exits(0)
	d.release("web", "web:2").exits(1).says("✓ committed", "✗ applied", "an incident")
	d.weir("workloads").exits(0).says("web:2 (running 1)", "not applied")
	d.weir("resume").exits(0)
	w.awaitImage("web", "web:2")

	d.weir("pin", "HEAD").exits(0)
	d.release("web", "web:3").exits(1).says("✓ committed", "✗ applied", "pinned at")
	d.weir("resume").exits(0)

	w.commit(files{"web.yaml": strings.Replace(w.pulled("web.yaml"), "selector:", "replicaz: 1\n  selector:", 1)})
	said := d.release("web", "web:4", "--wait").exits(1).says("✓ committed", "✗ applied", "spec.replicaz: unknown field").text()
	lacks(t, said, "healthy")
}

func TestLocksAndFiltersHoldUnlessForced(t *testing.T) {
	w := newWorld(t)
	w.useRegistry("web:1.0", "web:1.1", "web:2.0")
	source := app("a", "web:1.0") + app("b", "web:1.0") + app("c", "web:1.0") + app("d", "web:1.0")
	w.commit(files{"apps.yaml": source})
	d := w.start()
	images := func() string {
		return fmt.Sprint(w.image("a"), " ", w.image("b"), " ", w.image("c"), " ", w.image("d"))
	}

	const reason = "it's: \"down\" #1\n- x"
	d.weir("lock", "-w", "deployment/a", "-m", reason, "--user", "On Call").exits(0)
	d.weir("lock", "-w", "deployment/a").exits(0).says("Nothing to commit")
	d.weir("policy", "-w", "deployment/b", "--tag", "main=semver:~1", "--min-age", "1d").exits(0)
	d.weir("policy", "-w", "deployment/b", "--tag", "mian=1.*").exits(1).says("has no container mian, only main")
	listed := decode[api.Workloads](d.weir("workloads", "-o", "json").exits(0)).Workloads
	equal(t, "lock", listed[0].LockedBy+"|"+listed[0].LockReason, "On Call|"+reason)
	equal(t, "policy", listed[1].Containers[0].Filter+" "+listed[1].MinAge, "semver:~1 1d")

	d.release("a", "web:2.0", "-w", "deployment/c").exits(1).says("is locked by On Call", "--force")
	d.release("b", "web:2.0").exits(1).says("semver:~1, does not take 2.0")
	d.weir("release", "--all", "-i", "$REG/web:2.0", "--exclude", "deployment/e").exits(1).
		says("--exclude deployment/e is not among")
	equal(t, "after refusals", images(), "web:1.0 web:1.0 web:1.0 web:1.0")
	d.weir("release", "--all", "--update-all-images", "--exclude", "deployment/d").exits(0).
		says("deployment/a: locked", "deployment/d: excluded")
	equal(t, "after a release to all", images(), "web:1.0 web:1.1 web:2.0 web:1.0")
	d.weir("release", "-w", "deployment/a,deployment/b", "-i", "$REG/web:2.0", "--force").exits(0)
	equal(t, "after force", images(), "web:2.0 web:2.0 web:2.0 web:1.0")

	d.weir("unlock", "-w", "deployment/a").exits(0)
	d.weir("policy", "-w", "deployment/b", "--tag-all", "*", "--min-age", "0").exits(0)
	d.weir("deautomate", "-w", "deployment/b").exits(0).says("Nothing to commit")
	equal(t, "file", w.pulled("apps.yaml"), w.expand(strings.Replace(source, "web:1.0", "web:2.0", 3)))
	d.weir("automate", "-w", "deployment/d").exits(0).says("has no filter")
	w.awaitImage("d", "web:2.0")
	d.release("d", "web:1.0").exits(0).says("automation will move container main on to 2.0")
}

func TestARollbackIsNotUndoneByAutomation(t *testing.T) {
	w := newWorld(t)
	w.useRegistry("web:0.9", "web:1.0")
	w.commit(files{"web.yaml": app("web", "web:0.9")})
	w.commit(files{"web.yaml": app("web", "web:1.0", automated, filter("semver:*"))})
	d := w.automate()
	d.weir("suspend", "-m", "so that 1.1 never runs").exits(0)
	w.pushImages("web:1.1", "web:1.2")
	d.awaitRound()
	d.weir("resume").exits(0)
	w.awaitImage("web", "web:1.2")

	d.weir("rollback", "-w", "deployment/web", "--wait").exits(0).says("✓ healthy")
	d.awaitRound()
	equal(t, "after one", w.image("web"), "web:1.0")
	d.weir("images").says("was rolled back")
	d.weir("rollback", "-w", "deployment/web").exits(0)
	d.awaitRound()
	equal(t, "after two", w.image("web"), "web:0.9")
	d.weir("rollback", "-w", "deployment/web").exits(1).says("has no earlier image")

	w.pushImages("web:1.3")
	w.awaitImage("web", "web:1.3")
	equal(t, "commits", w.subjects(),
		strings.ReplaceAll("Auto-release $REG/web:1.3 to ID\nRoll back ID to $REG/web:0.9\nRoll back ID to $REG/web:1.0\n"+
			"Auto-release $REG/web:1.2 to ID\nA change\nA change", "ID", "$NS:deployment/web"))
}

func TestAPushThatLosesARaceIsRedoneOnTheNewHead(t *testing.T) {
	w := newWorld(t)
	w.useRegistry("web:1", "web:2", "web:3", "web:4")
	first := w.commit(files{"apps.yaml": app("web", "web:1") + app("a", "web:1") + app("b", "web:1") + app("c", "web:1")})
	server := w.overHTTP()
	d := w.start()

	server.Set(beforeFirstPush(t, func() (string, error) {
		return w.repo.Commit("A change", files{"c.yaml": configMap("c", "theirs")})
	}))
	d.release("web", "web:2").exits(0)
	equal(t, "their change", w.value("c"), "theirs")
	equal(t, "commits", w.subjects(), "Release $REG/web:2 to $NS:deployment/web\nA change\nA change")

	server.Set(beforeFirstPush(t, func() (string, error) {
		return w.repo.Git("-C", w.repo.Bare, "update-ref", "refs/heads/main", first)
	}))
	d.release("web", "web:3").exits(0)
	equal(t, "commits after a rewind", w.subjects(), "Release $REG/web:3 to $NS:deployment/web\nA change")

	pushes := func(r testbed.Request) bool { return strings.HasSuffix(r.URL.Path, "/git-receive-pack") }
	server.Set(testbed.Only(pushes, testbed.LoseAnswer))
	d.weir("rollback", "-w", "deployment/web").exits(0)
	equal(t, "commits after a lost answer", w.onServer("rev-list", "--count", "main"), "3")

	server.Set(nil)
	var releases sync.WaitGroup
	results := make([]ran, 3)
	for i, name := range []string{"a", "b", "c"} {
		releases.Go(func() { results[i] = d.release(name, "web:4") })
	}
	releases.Wait()
	for _, result := range results {
		result.exits(0)
	}
	equal(t, "releases at once", strings.Count(w.onServer("show", "main:apps.yaml"), "web:4"), 3)
}

func TestARefusedPushReportsTheServersWords(t *testing.T) {
	w := newWorld(t)
	w.useRegistry("web:1")
	w.commit(files{"web.yaml": app("web", "web:1", automated)})
	server := w.overSSH()
	d := w.automate("--git-key-file", server.KeyFile, "--git-known-hosts", server.KnownHosts, "--automation-interval", "1s")

	d.weir("lock", "-w", "deployment/web").exits(1).says("This key is read-only.", "✗ committed")
	d.weir("doctor").exits(1).says("This key is read-only.")
	check(t, w.repo.Hook("pre-receive", "echo 'main is protected: open a pull request' >&2; exit 1"))
	check(t, server.AllowWrites())
	w.pushImages("web:2")
	d.awaitProblem("main is protected: open a pull request")

	check(t, w.repo.Hook("pre-receive", "exit 0"))
	w.awaitImage("web", "web:2")
	d.await("the problem is gone", func(s status.Source) bool { return len(s.Problems) == 0 })
}

func TestWhatCannotBeEditedSafelyIsRefused(t *testing.T) {
	w := newWorld(t)
	w.useRegistry("web:1", "web:2")
	w.kubectl("create", "secret", "generic", "vars", "--from-literal=HIDDEN=a-hidden-name")
	w.commit(files{
		"sealed.yaml": strings.Replace(app("sealed", "web:1", automated), "\n---\n",
			"\nsops: {mac: 'ENC[AES256_GCM,data:x]'}\n", 1),
		"twice.yaml":  app("twice", "web:1") + app("twice", "web:1"),
		"hidden.yaml": app("hidden", "${HIDDEN}:1", automated, substitute),
		"theirs.yaml": app("theirs", "web:1", "weir.dev/ignore-fields: /spec/template/spec/containers/0/image"),
		"fine.yaml":   app("fine", "web:1", automated),
	})
	d := w.automate("--vars-from", "secret/vars")

	w.awaitImage("fine", "web:2")
	d.awaitProblem("sealed.yaml is encrypted with SOPS")
	d.release("sealed", "web:2").exits(1).says("is encrypted with SOPS")
	d.release("theirs", "web:2").exits(1).says("a new image would never be applied")
	d.release("twice", "web:2").exits(1).says("defined more than once")
	said := d.release("hidden", "web:2").exits(1).says("comes from a secret variable").text()
	lacks(t, said+d.weir("workloads").text()+d.weir("images", "-o", "json").text()+d.Log(), "a-hidden-name")
	equal(t, "commits", w.subjects(), "Auto-release $REG/web:2 to $NS:deployment/fine\nA change")
}
