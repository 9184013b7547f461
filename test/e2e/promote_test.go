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

// hasty is an app whose rollout has failed for good after a moment.
func hasty(name, image string, annotations ...string) string {
	return strings.Replace(app(name, image, annotations...), "spec:\n", "spec:\n  progressDeadlineSeconds: 2\n", 1)
}

// nightly is a CronJob of an image in the world's registry.
func nightly(name, image string, annotations ...string) string {
	pod := "{restartPolicy: Never, containers: [{name: main, image: '$REG/" + image + "'}]}"
	return manifest("batch/v1", "CronJob", name,
		"spec: {schedule: '0 3 29 2 *', jobTemplate: {spec: {template: {spec: "+pod+"}}}}", annotations...)
}

// awaitPromotion waits until that of a workload is in a phase, with a detail that has a text.
func (d *running) awaitPromotion(name string, phase status.PromotionPhase, detail string) (found status.PromotionState) {
	d.w.t.Helper()
	d.await(fmt.Sprintf("the promotion of %s is %s: %s", name, phase, detail), func(s status.Source) bool {
		return slices.ContainsFunc(s.Automation.Promotions, func(p status.PromotionState) bool {
			found = p
			return strings.HasSuffix(p.ID, "/"+name) && p.Phase == phase && strings.Contains(p.Detail, detail)
		})
	})
	return found
}

func (w *world) awaitInGit(file, text string) {
	w.t.Helper()
	eventually(w.t, file+" has "+text, func() bool { return strings.Contains(w.onServer("show", "main:"+file), w.expand(text)) })
}

func TestAHealthyImageIsPromotedOnRequest(t *testing.T) {
	w := newWorld(t)
	w.useRegistry("web:1.0")
	_, productionKey := newAgeKey(t)
	sealed := encrypt(t, "secret.yaml", secret("db", "a password"), "^(data|stringData)$", productionKey)
	const overlay = "namespace: shop\nresources: [../base, secret.yaml]\nimages:\n- name: $REG/web\n  newTag: '%s' # ours\n"
	variable := strings.Replace(app("web", "web:1.0", substitute), "$REG", "${REGISTRY}", 1)
	w.commit(files{
		"staging/web.yaml": app("web", "web:1.1"), "staging/twin.yaml": app("twin", "web:1.0"),
		"base/kustomization.yaml": "resources: [web.yaml]", "base/web.yaml": app("web", "web:0.1"),
		"prod/kustomization.yaml": fmt.Sprintf(overlay, "1.0"), "prod/secret.yaml": sealed,
		"edge/web.yaml": variable,
		"held/web.yaml": app("web", "web:1.0", `weir.dev/locked: "true"`) + app("other", "other:1.0") +
			app("narrow", "web:1.0", filter("semver:~1.0")) + app("burnt", "web:1.0", `weir.dev/rolled-back.main: "1.1"`),
	})
	d := w.start("--git-path", "staging", "--drift", "report")
	d.weir("sync", "--wait").exits(0)
	promote := func(args ...string) ran {
		return d.weir(append([]string{"promote", "-w", "deployment/web"}, args...)...)
	}

	promote().exits(1).says("has no weir.dev/promote-to", "--to-path")
	promote("--to-path", "../prod").exits(1).says("is not a path from the root of the repo")
	promote("--to-path", "pord").exits(1).says("cannot read pord")
	promote("--to-path", "staging").exits(1).says("this app itself deploys staging/web.yaml")
	promote("--to-path", "prod", "--wait").exits(1).says("this app does not deploy prod")
	promote("--to-path", "held").exits(1).says("held/web.yaml", "is locked", "--force")
	promote("--to-path", "held", "--to", "deployment/other").exits(1).says("have no image in common", "/other")
	promote("--to-path", "held", "--to", "deployment/narrow").exits(1).says("semver:~1.0", "does not take 1.1")
	promote("--to-path", "held", "--to", "deployment/burnt").exits(1).says("was rolled back from 1.1")
	promote("--to-path", "prod", "--dry-run").exits(0).says("+  newTag: '1.1' # ours")
	equal(t, "commits", w.subjects(), "A change")

	promote("--to-path", "./prod/").exits(0).says("shop:deployment/web in prod", "✓ committed", "whatever deploys prod")
	equal(t, "overlay", w.pulled("prod/kustomization.yaml"), w.expand(fmt.Sprintf(overlay, "1.1")))
	contains(t, w.subjects(), "Promote $REG/web:1.1 to shop:deployment/web in prod")
	promote("--to-path", "prod").exits(0).says("git has it already")
	promote("--to-path", "edge").exits(0).says("${…}/web:1.0 → ${…}/web:1.1")
	equal(t, "with a variable", w.pulled("edge/web.yaml"), strings.Replace(variable, "web:1.0", "web:1.1", 1))
	promote("--to-path", "held", "--to", "deployment/burnt", "--force").exits(0).says("rolled-back.main removed")
	promote("--to", "deployment/twin", "--wait").exits(0).says("✓ applied", "✓ healthy")
	equal(t, "within the app", w.image("twin"), "web:1.1")

	// Neither an image that is only in git, nor one that is only in the cluster, nor one that is not healthy.
	check(t, w.repo.Pull())
	d.push(files{"staging/web.yaml": app("web", "web:1.2-"+testbed.CrashingImage)})
	eventually(t, "the refusal has the cause", func() bool {
		return strings.Contains(promote("--to-path", "prod", "--force").exits(1).says("is not promoted").text(),
			"CrashLoopBackOff")
	})
	d.released(files{"staging/web.yaml": app("web", "web:1.3")})
	w.kubectl("set", "image", "deployment/twin", "main=$REG/web:9.9")
	d.weir("promote", "-w", "deployment/twin", "--to-path", "prod", "--to", "deployment/web").exits(1).
		says("the cluster has another image")

	d.Stop(syscall.SIGTERM)
	d = w.start("--git-path", "staging", "--git-push-branch", "review")
	promote("--to-path", "prod").exits(0).says("to review; it is applied once that is merged")
	contains(t, w.onServer("show", "review:prod/kustomization.yaml"), "'1.3'")
	contains(t, w.onServer("show", "main:prod/kustomization.yaml"), "'1.1'")
}

func TestAnImageIsPromotedOnceItHasSoaked(t *testing.T) {
	w := newWorld(t)
	w.useRegistry("web:1.0")
	const long = "weir.dev/promote-after: 1h"
	w.commit(files{
		"staging/web.yaml": app("web", "web:1.1"), "prod/web.yaml": app("web", "web:1.0"),
		"staging/api.yaml": app("api", "api:c0ffee"), "prod/api.yaml": app("api", "api:c0ffee"),
		"staging/slow.yaml": app("slow", "slow:1.1", long) + nightly("report", "slow:1.1"),
		"prod/slow.yaml":    app("slow", "slow:1.0") + nightly("report", "slow:1.0"),
		"staging/own.yaml":  app("own", "own:1.0"),
	})
	d := w.start("--git-path", "staging", "--promote-to", "prod", "--promote-after", "1s")
	push := func(changes files) {
		check(t, w.repo.Pull())
		d.push(changes)
	}
	d.awaitPromotion("web", status.Promoted, "by commit")
	contains(t, w.subjects(), "Auto-promote $REG/web:1.1 to deployment/web in prod")
	d.awaitPromotion("own", status.PromotionHeld, "is not among the workloads in prod")
	d.awaitPromotion("report", status.PromotionHeld, "deployment/slow has the same images")
	first := d.awaitPromotion("slow", status.Soaking, "")
	equal(t, "problems", len(d.status().Problems), 0)
	d.weir("status").says("deployment/slow → prod: soaking until " + first.Until.Local().Format(time.DateTime))
	d.weir("workloads").says("promotes to prod", "deployment/slow → prod: soaking until")

	// A crash begins the soak again, and so does a restart.
	w.kubectl("label", "pods", "-l", "app=slow", testbed.Crashing+"=yes")
	d.awaitPromotion("slow", status.AwaitsHealth, "failed")
	recovered := time.Now()
	w.kubectl("label", "pods", "-l", "app=slow", testbed.Crashing+"-")
	equal(t, "a whole soak after the crash",
		d.awaitPromotion("slow", status.Soaking, "").Until.After(recovered.Add(time.Hour)), true)
	restarted := time.Now()
	d = d.restart(syscall.SIGTERM).awaitPass()
	equal(t, "a whole soak after the restart",
		d.awaitPromotion("slow", status.Soaking, "").Until.After(restarted.Add(time.Hour)), true)

	// A bad image stays in staging while a good one goes on, whose tag only the history of git can order.
	push(files{"staging/web.yaml": app("web", "web:1.2-"+testbed.CrashingImage), "staging/api.yaml": app("api", "api:beef")})
	w.awaitInGit("prod/api.yaml", "api:beef")
	d.awaitPromotion("web", status.AwaitsHealth, "")
	contains(t, w.pulled("prod/web.yaml"), "web:1.1")

	push(files{
		"staging/web.yaml": app("web", "web:1.3"), "prod/web.yaml": app("web", "web:1.4"),
		"staging/api.yaml": app("api", "api:cafe"), "prod/api.yaml": app("api", "api:hotfix"),
	})
	d.awaitPromotion("web", status.PromotionHeld, "has 1.4, and 1.3 is not newer")
	d.awaitPromotion("api", status.PromotionHeld, "has hotfix, which may be newer than cafe")
	push(files{"staging/web.yaml": app("web", "web:1.5"), "prod/web.yaml": app("web", "web:1.4", `weir.dev/locked: "true"`)})
	d.awaitPromotion("web", status.PromotionHeld, "the target is locked")

	d.weir("suspend", "-m", "an incident").exits(0)
	w.commit(files{"prod/web.yaml": app("web", "web:1.4")})
	d.trySync()
	d.awaitPromotion("web", status.PromotionHeld, "an incident")
	contains(t, w.pulled("prod/web.yaml"), "web:1.4")
	d.weir("resume").exits(0)
	w.awaitInGit("prod/web.yaml", "web:1.5")

	// A revert leaves no annotation, and stands all the same.
	push(files{"prod/web.yaml": app("web", "web:1.4")})
	d = d.restart(syscall.SIGTERM)
	d.awaitPromotion("web", status.PromotionHeld, "someone has taken that back")
	lacks(t, w.pulled("prod/slow.yaml"), "slow:1.1")
}

func TestAFailedReleaseIsRolledBackUnasked(t *testing.T) {
	w := newWorld(t)
	in := newInbox(t)
	const bad, optIn = "1.1-" + testbed.CrashingImage, `weir.dev/auto-rollback: "true"`
	w.useRegistry("web:1.0", "app:1.0", "app:"+bad)
	w.commit(files{
		"web.yaml":                hasty("web", "web:1.0", optIn, automated, filter("semver:>=1.0.0-0")),
		"late/all.yaml":           hasty("late", "app:0", optIn) + nightly("report", "app:0", optIn),
		"late/kustomization.yaml": "resources: [all.yaml]\nimages: [{name: '$REG/app', newTag: '1.0'}]\n",
		"mine.yaml":               hasty("mine", "app:1.0", optIn),
		"locked.yaml":             hasty("locked", "app:1.0", optIn, `weir.dev/locked: "true"`),
		"plain.yaml":              hasty("plain", "app:1.0"),
	})
	d := w.automate("--notify-json-file", w.file("json-url", in.URL+"/json\n"))
	d.await("all are healthy", func(s status.Source) bool { return s.Health.Healthy == 6 })

	d.push(files{"mine.yaml": hasty("mine", "app:"+bad, optIn)})
	d.release("locked", "app:"+bad, "-w", "deployment/plain", "--force").exits(0)
	w.pushImages("web:" + bad)
	w.awaitInGit("web.yaml", "weir.dev/rolled-back.main: ")
	w.awaitImage("web", "web:1.0")
	contains(t, w.subjects(), "Auto-roll back $NS:deployment/web to $REG/web:1.0")
	in.await("/json", "Auto-roll back", "deployment/web failed after commit")
	d.weir("history").says("auto-rollback", "deployment/web failed after commit")
	contains(t, d.Log(), "rolled back")
	w.awaitKubectl("RolledBack", "get", "events")
	d.awaitProblem("is not a release of weir's")
	d.awaitProblem("fails, and is not rolled back: it is locked")
	d.awaitRound()
	equal(t, "images", fmt.Sprint(w.image("web"), w.image("mine"), w.image("locked"), w.image("plain")),
		"web:1.0"+strings.Repeat("app:"+bad, 3))

	// The daemon that applies a release need not be the one that has pushed it. What shares its entry goes back too.
	d.weir("suspend", "-m", "so that it is applied later").exits(0)
	d.release("late", "app:"+bad, "-w", "cronjob/report").exits(1).says("✓ committed", "✗ applied")
	d = d.restart(syscall.SIGTERM).awaitPass()
	d.weir("resume").exits(0)
	w.awaitInGit("late/kustomization.yaml", "newTag: '1.0'")
	d.sync()
	equal(t, "after the restart", w.image("late"), "app:1.0")
	lacks(t, w.kubectl("get", "cronjob", "report", "-o", "jsonpath={.spec}"), bad)
}

func TestKustomizationsPromoteAndRollBackByAnnotation(t *testing.T) {
	w := newFluxWorld(t)
	w.useRegistry()
	w.addTenant("guest")
	// The bad image starts only where its pods are let, which is in staging.
	const good, bad = "web:1.1", "web:1.2-" + testbed.SlowImage
	stage := func(name, annotations string, spec ...string) string {
		return withMetadata(kustomization(name, spec...), "annotations: {"+annotations+"}")
	}
	prod := stage("prod", `weir.dev/auto-rollback: "true"`, "nameSuffix: -prod")
	production := strings.ReplaceAll(hasty("web", "web:1.0"), "app: web", "app: prod")
	w.startWith(files{"staging/web.yaml": app("web", good), "prod/web.yaml": production, "guest/web.yaml": app("web", good)},
		kustomization("staging")+prod+
			stage("$NS-guest:guest", "weir.dev/promote-to: prod", "targetNamespace: $NS-guest", "serviceAccountName: deployer"))
	w.allReady(3)
	w.d.await("all are healthy", func(s status.Source) bool { return s.Health.Healthy == 3 })
	promote := func(app string) ran { return w.d.weir("promote", "-w", "deployment/web", "--app", app) }

	promote("staging").exits(1).says("makes no commits", "weir.dev/promote-to")
	promote("guest").exits(1).says("makes no commits")
	w.d.awaitProblem("is in another namespace")
	w.d.weir("promote", "-w", "deployment/web").exits(1).says("--app")

	w.declare(stage("staging", "weir.dev/promote-to: prod"))
	eventually(t, "the annotation counts", func() bool { return promote("staging").code == 0 })
	w.awaitImage("web-prod", good)
	w.d.weir("sync", "--wait", "--app", "prod").exits(0)

	w.declare(stage("staging", "weir.dev/promote-to: prod, weir.dev/promote-after: 1s"))
	w.d.awaitPromotion("web", status.Promoted, "")
	check(t, w.repo.Pull())
	w.publish(files{"staging/web.yaml": app("web", bad)})
	eventually(t, "it starts in staging", func() bool {
		w.kubectlWith("", "label", "--overwrite", "pods", "-l", "app=web", testbed.Released+"=yes")
		return strings.Contains(w.subjects(), "Auto-promote $REG/"+bad)
	})
	w.awaitInGit("prod/web.yaml", "weir.dev/rolled-back.main: ")
	w.awaitImage("web-prod", good)
	eventually(t, "Events tell of both", func() bool {
		events := w.kubectl("get", "events")
		return strings.Contains(events, "Promoted") && strings.Contains(events, "RolledBack")
	})

	w.declare(stage("staging", "weir.dev/promote-to: prod, weir.dev/promote-after: 1s, weir.dev/push-branch: review"))
	w.d.awaitPromotion("web", status.PromotionHeld, "was rolled back from 1.2-slow")
	check(t, w.repo.Pull())
	w.publish(files{"staging/web.yaml": app("web", "web:1.3")})
	w.d.awaitPromotion("web", status.PromotionHeld, "it waits for review")
	contains(t, w.onServer("show", "review:prod/web.yaml"), "web:1.3")
	contains(t, w.pulled("prod/web.yaml"), good)
	w.onServer("update-ref", "refs/heads/main", "review")
	w.d.sync()
	w.awaitImage("web-prod", "web:1.3")
	w.d.awaitPromotion("web", status.Promoted, "git has its images there")
}

func TestAnImageIsPromotedOnlyOnceItsSmokeTestAndItsRuleAgree(t *testing.T) {
	w := newWorld(t)
	rules := w.file("rules.yaml", "- {apiVersion: apps/v1, kind: Deployment, current: \"has(metadata.labels.proven)\"}\n")
	w.commit(files{"staging/a.yaml": deployment("web", "2.0.0", ""), "prod/a.yaml": deployment("web", "1.0.0", "")})
	d := w.start("--git-path", "staging", "--promote-to", "prod", "--promote-after", "0s", "--health-rules", rules)
	d.awaitPromotion("web", status.AwaitsHealth, "its health is progressing")

	d.push(files{"staging/smoke.yaml": job("smoke", testbed.FailingImage, "", postSync)})
	w.kubectl("label", "deployment/web", "proven=true")
	d.awaitPromotion("web", status.PromotionHeld, "a hook or a wave of the app has failed")
	d.weir("promote", "-w", "deployment/web").exits(1).says("a hook or a wave of the app has failed")

	d.push(files{"staging/smoke.yaml": job("smoke", "1", "", postSync)})
	w.awaitInGit("prod/a.yaml", ":2.0.0")
}
