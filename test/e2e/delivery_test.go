package e2e

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weir-gitops/weir/internal/status"
	"github.com/weir-gitops/weir/test/testbed"
)

// always is a window that covers every moment.
const always = "* * * * * for 1h"

func (d *running) awaitPending(commit string, awaits status.Wait) {
	d.w.t.Helper()
	d.await(commit+" waits for "+string(awaits), func(s status.Source) bool {
		return slices.ContainsFunc(s.Pending, func(p status.Pending) bool { return p.Commit == commit && p.Awaits == awaits })
	})
}

func TestCommitWaitsForApprovalAndExactlyThatIsApplied(t *testing.T) {
	w := newWorld(t)
	first := w.commit(files{"app.yaml": configMap("a", "1") + secret("db", "the-first-password")})
	d := w.start("--approval=manual")
	d.awaitPending(first, status.ApprovalWait)
	w.absent("configmap/a")
	d.weir("approve").exits(1).says("+  key: \"1\"", "Confirm with --yes")
	d.weir("pin", first).exits(0)
	d.weir("sync", "--wait").exits(1).says("it needs approval")
	w.absent("configmap/a")
	d.weir("resume").exits(0)
	d.weir("approve", "--yes", "--wait").exits(0).says("configmap/a created")

	// One that changes nothing needs none.
	w.commit(files{"README.md": "hello"})
	d.weir("sync", "--wait").exits(0)
	d.weir("approve").exits(0).says("No commit waits for approval")

	second := w.commit(files{"app.yaml": configMap("a", "2") + secret("db", "the-second-password")})
	w.proxy.Take()
	shown := d.weir("sync", "--dry-run").exits(0).says("-  key: \"1\"", "+  key: \"2\"", "secret/db", "it needs approval")
	lacks(t, shown.text(), "password", "cGFzc3dvcmQ")
	for _, request := range w.writes() {
		equal(t, "dryRun of "+request.String(), request.URL.Query().Get("dryRun"), "All")
	}
	d.weir("sync").exits(0).says("commit "+second[:7]+" waits", "weir approve "+second[:7])
	d.weir("sync", "--wait").exits(1)
	contains(t, d.metrics(), `weir_waiting_commits{for="approval"} 1`)

	// Drift is repaired to what was approved, after a restart too.
	d = d.restart(syscall.SIGKILL).awaitPass()
	w.edit("a", "by hand")
	w.awaitValue("a", "1")

	third := w.commit(files{"app.yaml": configMap("a", "3")})
	d.weir("approve", second, "--yes", "--wait", "-m", "change 1042").exits(0)
	equal(t, "value", w.value("a"), "2")
	w.exist("secret/db")
	d.awaitPending(third, status.ApprovalWait)
	d.weir("history").says("approved " + second[:7] + ": change 1042")

	// A pin goes back with no approval, and is no way forward.
	d.weir("pin", first).exits(0)
	w.awaitValue("a", "1")
	d.weir("sync", "--wait").exits(1).says("the head, " + third[:7] + ", is not applied")
	d.weir("pin", third).exits(0)
	d.awaitPending(third, status.ApprovalWait)
	d.weir("resume").exits(0)
	d.weir("sync").exits(0)
	equal(t, "value after the pin", w.value("a"), "1")

	w.git("checkout", "-b", "unmerged")
	w.git("commit", "--allow-empty", "-m", "not merged")
	w.git("push", "origin", "unmerged")
	d.weir("approve", "unmerged", "--yes").exits(1).says("is not in the history of what weir follows")
}

func TestRightToApproveIsApartFromTheRightToOperate(t *testing.T) {
	w := newWorld(t)
	for account, verbs := range map[string]string{"operator": "get, update", "approver": "get, approve"} {
		w.byHand(manifest("v1", "ServiceAccount", account, "")+
			manifest("rbac.authorization.k8s.io/v1", "Role", account,
				"rules: [{apiGroups: [weir.dev], resources: [sources], verbs: ["+verbs+"]}]"), "apply")
		w.kubectl("create", "rolebinding", account, "--role", account, "--serviceaccount", "$NS:"+account)
	}
	as := func(account string) { w.env = []string{"WEIR_TOKEN=" + w.kubectl("create", "token", account)} }
	w.commit(files{"app.yaml": configMap("a", "1")})
	d := w.start("--approval=manual")

	as("operator")
	d.weir("approve", "--yes").exits(1).says("operator may not approve")
	d.weir("sync", "--override", "I am in a hurry").exits(0)
	w.absent("configmap/a")
	as("approver")
	d.weir("approve", "--yes").exits(0)
	w.exist("configmap/a")
	d.weir("history").says("by system:serviceaccount:"+w.ns+":approver", "approved")
}

func TestClosedWindowAndFreezeKeepNewCommitsWaiting(t *testing.T) {
	w := newWorld(t)
	first := w.commit(files{"app.yaml": configMap("a", "1")})
	d := w.start()

	d.weir("freeze").exits(1).says("a freeze needs a reason")
	d.weir("freeze", "-m", "the launch").exits(0).says("frozen", "the launch")
	second := w.commit(files{"app.yaml": configMap("a", "2")})
	d.weir("sync", "--wait").exits(1).says("the app is frozen", "the launch", "--override")
	d.weir("resume").exits(0).says("weir unfreeze")
	w.edit("a", "by hand")
	w.awaitValue("a", "1")
	d.weir("sync", "--wait", "--override", "the fix for the outage").exits(0)
	equal(t, "value", w.value("a"), "2")
	d.weir("history").says("let " + second[:7] + " through a closed window or a freeze: the fix for the outage")

	// The override was for that commit alone. A commit that came during a suspension waits too.
	d.weir("unfreeze").exits(0).says("The freeze has ended")
	d.weir("suspend", "-m", "debugging").exits(0)
	third := w.commit(files{"app.yaml": configMap("a", "3")})
	d.weir("sync").exits(1)
	d.weir("freeze", "-m", "again").exits(0)
	d.weir("resume").exits(0)
	d.weir("sync").exits(0)
	d.awaitPending(third, status.FreezeWait)
	equal(t, "value in the second freeze", w.value("a"), "2")

	// A window holds it across a restart, but for going back.
	d.Stop(syscall.SIGTERM)
	w.weir("unfreeze", "--name", "default").exits(0)
	d = w.start("--deny-window", always)
	d.weir("status").says(`it is in the deny window "` + always + `"`)
	d.weir("pin", first).exits(0)
	w.awaitValue("a", "1")
	d.weir("resume").exits(0)
	d.awaitPending(third, status.WindowWait)

	// When it opens the commit goes ahead, with no fetch or request to wake the daemon.
	d.Stop(syscall.SIGTERM)
	w.weir("freeze", "--name", "default", "-m", "a moment",
		"--until", time.Now().Add(4*time.Second).Format(time.RFC3339)).exits(0)
	w.start("--allow-window", always).awaitApplied(third)
}

func TestTagMovesToACommitThatHasBeenHealthy(t *testing.T) {
	w := newWorld(t)
	app := func(tag string) files {
		return files{"staging/web.yaml": deployment("staging", tag, ""), "prod/web.yaml": configMap("prod", tag)}
	}
	good := w.commit(app("1"))
	staging := w.start("--git-path", "staging", "--promote-tag", "proven", "--promote-tag-after", "1s")
	w.awaitTag("proven", good)
	prod := w.start("--name", "prod", "--git-path", "prod", "--git-tag", "proven")
	w.awaitValue("prod", "1")

	staging.push(app(testbed.CrashingImage))
	staging.await("the tag stays", func(s status.Source) bool {
		return strings.Contains(s.Promotion.Waiting, "CrashLoopBackOff")
	})
	equal(t, "the tag", w.tagged("proven"), good)

	fixed := w.commit(app("2"))
	staging.sync()
	w.awaitTag("proven", fixed)
	prod.sync()
	equal(t, "production", w.value("prod"), "2")
	staging.awaitHistory("moved the tag proven to " + fixed[:7])
}

func TestHealthRuleOfOnesOwnDecidesTheWaitAndTheNextWave(t *testing.T) {
	w := newWorld(t)
	rules := w.file("rules.yaml", "- apiVersion: v1\n  kind: ConfigMap\n  current: 'data.(state'\n")
	w.weir("run", "--git-url", w.url, "--health-rules", rules).exits(1).says("rules.yaml:3")
	w.file("rules.yaml", `- apiVersion: v1
  kind: ConfigMap
  current: metadata.name != 'gate' || data.?state.orValue('') == 'open'
  failed: data.?state.orValue('') == 'broken'
`)
	w.commit(files{"app.yaml": configMap("gate", "1") + configMap("after", "1", inWave(1))})
	d := w.start("--health-rules", rules)
	d.awaitWaiting("its expression for current is false")

	report := func(state string) {
		w.kubectl("patch", "configmap/gate", "--field-manager", "operator", "-p", fmt.Sprintf(`{"data": {"state": %q}}`, state))
	}
	report("broken")
	d.weir("sync", "--wait").exits(1).says("its expression for failed is true")
	report("open")
	w.awaitValue("after", "1")
	d.weir("sync", "--wait").exits(0)
}

func TestKustomizationIsDeliveredByItsAnnotations(t *testing.T) {
	w := newFluxWorld(t)
	annotated := func(name, annotations string) string {
		return withMetadata(kustomization(name), "annotations: {"+annotations+"}")
	}
	app := func(value string) files {
		return files{
			"staging/a.yaml": configMap("staging", value), "prod/a.yaml": configMap("prod", value),
			"free/a.yaml": configMap("free", value),
		}
	}
	first := w.startWith(app("1"), kustomization("free")+annotated("prod", "weir.dev/approval: manual")+
		annotated("staging", "weir.dev/promote-tag: proven, weir.dev/promote-tag-after: 1s")+
		annotated("typo", "weir.dev/deny-window: weekends"))
	w.fails("typo", "InvalidAnnotation", `weir.dev/deny-window: "weekends" is not a window`)
	w.kubectl("delete", "kustomization/typo")
	w.awaitCondition("kustomization/prod", "CommitWaiting", "True ApprovalNeeded", first[:7], "weir approve --app $NS/prod")
	w.d.weir("sync", "--wait").exits(1).says("it needs approval")
	w.d.weir("approve", "--yes", "--wait").exits(0).says("configmap/prod created")
	w.ready("prod", first)
	w.awaitTag("proven", first)
	w.kubectl("patch", "gitrepository/repo", "--type=merge", "-p", `{"spec": {"suspend": true}}`)
	w.d.awaitOutput("it stays, since its source is suspended", "status", "--app", "staging")
	w.kubectl("patch", "gitrepository/repo", "--type=merge", "-p", `{"spec": {"suspend": false}}`)
	eventually(t, "the source is resumed", func() bool { return !w.d.status().Sources[0].Suspended })

	// A dry run deploys nothing. An object that moves to an app which waits is not deleted meanwhile.
	w.declare(annotated("staging", "weir.dev/deny-window: '"+always+"'"))
	changes := app("2")
	changes["free/a.yaml"], changes["prod/moved.yaml"] = configMap("other", "1"), configMap("free", "2")
	second := w.commit(changes)
	w.d.weir("sync", "--dry-run").says("["+w.ns+"/prod] "+second[:7], "+  key: \"2\"")
	w.absent("configmap/other")
	w.d.weir("sync").says("it needs approval", "it is in the deny window", "whose newest commit is held back")
	w.awaitCondition("kustomization/staging", "CommitWaiting", "True WindowClosed")
	w.ready("prod", first)
	equal(t, "values", w.value("staging")+w.value("prod")+w.value("free")+w.value("other"), "1111")

	w.d.weir("freeze", "-m", "the launch").exits(0)
	w.d.weir("approve", "--app", "prod", "--yes").exits(0).says("the app is frozen")
	w.d.weir("sync", "--app", "staging", "--override", "a fix").exits(0)
	equal(t, "values after an override", w.value("staging")+w.value("prod"), "21")
	w.d.weir("unfreeze").exits(0)
	w.ready("prod", second)
	w.d.weir("sync", "--wait").exits(0)
	equal(t, "values at the end", w.value("prod")+w.value("free"), "22")
}

func TestApprovalNeverTakesAnAppBack(t *testing.T) {
	w := newWorld(t)
	w.commit(files{"app.yaml": configMap("a", "1")})
	d := w.start("--approval=manual")
	overtaken := w.commit(files{"app.yaml": configMap("a", "2")})
	w.commit(files{"app.yaml": configMap("a", "3")})
	d.weir("approve", "--yes", "--wait").exits(0)
	d.weir("approve", overtaken, "--yes").exits(1).says("nothing was approved", "weir pin "+overtaken[:7])

	// An approval lapses once the app moves, and can be given again.
	d.weir("freeze", "-m", "the launch", "--for", "2d").exits(0)
	frozen := w.commit(files{"app.yaml": configMap("a", "4")})
	d.weir("approve", "--yes", "--wait").exits(1).says("the app is frozen")
	d.weir("approve", "--yes", "--wait").exits(1).says("the app is frozen")
	d.push(files{"app.yaml": configMap("a", "3")})
	d.weir("approve", frozen, "--yes").exits(1).says("nothing was approved")
	d.weir("unfreeze").exits(0)
	equal(t, "the value", w.value("a"), "3")
}

func TestRepairApprovesNothingWhenTheApprovedCommitIsLost(t *testing.T) {
	w := newWorld(t)
	app := func(value string) files { return files{"app.yaml": configMap("a", value) + configMap("b", "1")} }
	w.commit(app("0"))
	w.commit(app("1"))
	d := w.start("--approval=manual")
	d.weir("approve", "--yes", "--wait").exits(0)
	d.Stop(syscall.SIGTERM)
	w.git("reset", "--hard", "HEAD~1")
	w.git("push", "--force", "origin", "HEAD")
	head := w.commit(app("unapproved"))
	w.git("-C", w.url, "reflog", "expire", "--expire=now", "--all")
	w.git("-C", w.url, "gc", "--prune=now")
	w.env = append(w.env, "HOME="+t.TempDir(), "TMPDIR="+t.TempDir(), "XDG_CACHE_HOME="+t.TempDir())

	d = w.launch("", "--approval=manual")
	d.awaitWaiting("is in a commit that is held back")
	w.edit("b", "by hand")
	w.awaitValue("b", "1")
	d = d.restart(syscall.SIGTERM).awaitPass()
	d.awaitPending(head, status.ApprovalWait)
	equal(t, "the value", w.value("a"), "1")
}

func TestCommitThatWaitedForAnotherAppMustStillPassTheGate(t *testing.T) {
	w := newFluxWorld(t)
	app := func(value string) files {
		return files{"infra/a.yaml": configMap("infra", value), "apps/a.yaml": configMap("apps", value)}
	}
	first := w.startWith(app("1"), withMetadata(kustomization("infra"), "annotations: {weir.dev/approval: manual}")+
		kustomization("apps", "dependsOn: [{name: infra}]"))
	w.awaitCondition("kustomization/infra", "CommitWaiting", "True ApprovalNeeded", first[:7])
	w.d.weir("approve", "--yes", "--wait").exits(0)
	w.ready("apps", first)

	second := w.commit(app("2"))
	w.d.weir("sync").says("it needs approval")
	w.d.weir("freeze", "--app", "apps", "-m", "the launch").exits(0)
	w.d.weir("approve", "--app", "infra", "--yes", "--wait").exits(0)
	w.d.weir("sync", "--app", "apps", "--wait").exits(1).says("the app is frozen")
	equal(t, "the value in the freeze", w.value("apps"), "1")
	w.d.weir("unfreeze", "--app", "apps").exits(0)
	w.ready("apps", second)

	w.declare(withMetadata(kustomization("typo"), "annotations: {weir.dev/approvals: manual}"))
	w.fails("typo", "InvalidAnnotation", "weir.dev/approvals is not an annotation that weir knows")
}
