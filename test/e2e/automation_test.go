package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weir-gitops/weir/internal/status"
	"github.com/weir-gitops/weir/test/testbed"
)

func TestAPushedImageIsCommittedAppliedAndRolledOut(t *testing.T) {
	w := newWorld(t)
	w.useDistribution("")
	w.pushImages("web:1.0.0", "web:2.0.0")
	const source = "# Ours.\r\napiVersion: apps/v1\r\nkind: Deployment\r\nmetadata:\r\n   name: web\r\n\r\n   annotations:\r\n" +
		"       fluxcd.io/automated: 'true'\r\n       filter.fluxcd.io/main: semver:~1   # not 2 yet\r\n" +
		"spec:\r\n   selector: {matchLabels: {app: web}}\r\n   template:\r\n      metadata: {labels: {app: web}}\r\n      spec:\r\n" +
		"         containers:\r\n         -   name: main\r\n             image:   \"$REG/web:1.0.0\"  # web:1.0.0"
	w.commit(files{"web.yaml": source})
	d := w.automate("--git-user", "Release Bot", "--git-email", "bot@example.com", "--git-ci-skip")

	w.pushImages("web:1.1.0")
	d.awaitAllStages()
	equal(t, "image", w.image("web"), "web:1.1.0")
	equal(t, "file", w.pulled("web.yaml"), w.expand(strings.Replace(source, "web:1.0.0", "web:1.1.0", 1)))
	equal(t, "commit", w.onServer("log", "-1", "--format=%an <%ae>%n%B"), w.expand(
		"Release Bot <bot@example.com>\nAuto-release $REG/web:1.1.0 to $NS:deployment/web\n\n"+
			"$NS:deployment/web\n  main: $REG/web:1.0.0 → $REG/web:1.1.0\n\n[ci skip]"))
	d.weir("history").exits(0).says("automatic", "✓ committed", "✓ applied", "✓ healthy")
	d.weir("status").exits(0).says("Images    1 automated", w.registry.Host+": 1 image, all scanned in the last")
	d.weir("doctor").says("the git credentials may write")
	d.weir("images").exits(0).says("= 1.1.0", "not newer than 1.1.0", "does not match the filter")
	d.weir("images", "--limit", "1").exits(0).says("--limit 0 shows them")
	d.weir("images", "--limit", "-1").exits(1).says("it must be a number such as 20, or 0 for all")
	contains(t, d.metrics(), `weir_release_stages_total{kind="automatic",result="success",stage="healthy"} 1`,
		"weir_registry_scan_age_seconds{")
	w.awaitKubectl("Released", "get", "events")
}

func TestCredentialsComeFromPullSecretsAndTheDockerConfig(t *testing.T) {
	w := newWorld(t)
	const password, wrong = "s3cr3t-of-the-registry", "n0t-the-passw0rd"
	w.useDistribution(password)
	w.pushImages("pod:1", "pod:2", "account:1", "account:2", "helped:1", "helped:2")
	for name, secret := range map[string]string{"right": password, "wrong": wrong} {
		w.kubectl("create", "secret", "docker-registry", name, "--docker-server=$REG",
			"--docker-username", testbed.RegistryUser, "--docker-password", secret)
	}
	pulling := func(name, extra string) string {
		return strings.Replace(app(name, name+":1", automated), "spec: {containers", "spec: {"+extra+", containers", 1)
	}
	w.commit(files{"apps.yaml": pulling("pod", "imagePullSecrets: [{name: wrong}, {name: right}]") +
		pulling("account", "serviceAccountName: puller") +
		pulling("helped", "imagePullSecrets: [{name: wrong}, {name: absent}]") +
		manifest("v1", "ServiceAccount", "puller", "imagePullSecrets: [{name: right}]")})
	config := w.file("config.json", "{}")
	helper := fmt.Sprintf("#!/bin/sh\n[ \"$1 $(cat)\" = 'get %s' ] && echo '{\"Username\":%q,\"Secret\":%q}'\n",
		w.registry.Host, testbed.RegistryUser, password)
	check(t, os.WriteFile(filepath.Join(w.dir, "docker-credential-vault"), []byte(helper), 0o700))
	w.env = []string{"PATH=" + w.dir + string(os.PathListSeparator) + os.Getenv("PATH")}
	d := w.automate("--docker-config", config)

	w.awaitImage("pod", "pod:2")
	w.awaitImage("account", "account:2")
	d.awaitProblem("401 Unauthorized")
	said := d.weir("status").says("deployment/helped", w.expand("tried: $NS:secret/wrong, no credentials"),
		"secret/absent", "--docker-config").text()
	lacks(t, said+d.weir("images").exits(1).text()+d.Log(), password, wrong)

	w.file("config.json", w.expand(`{"credHelpers": {"$REG": "vault"}}`))
	w.awaitImage("helped", "helped:2")
	d.await("the problem is gone", func(s status.Source) bool { return len(s.Problems) == 0 })
}

func TestEachKindOfWorkloadIsUpdatedInOneCommit(t *testing.T) {
	w := newWorld(t)
	w.useRegistry("a:main-9", "a:main-63", "b:new", "b:old-but-later", "init:1.0", "init:1.1", "chart:1.2", "chart:1.10")
	old := w.pushImages("pinned:1.0")
	next := w.pushImages("pinned:1.1")
	const open = "x-kubernetes-preserve-unknown-fields: true"
	natural, pod := filter("natural:main-*"), "{containers: [{name: main, image: '$REG/a:main-9'}]"
	asHelmReleases := strings.NewReplacer("Widget", "HelmRelease", "widgets", "helmreleases")
	withInit := strings.Replace(app("web", "b:new", automated, filter("regexp:^(new|old)"), "weir.dev/tag.setup: semver:1.x"),
		"spec: {containers", "spec: {initContainers: [{name: setup, image: '$REG/init:1.0'}], containers", 1)
	w.commit(files{
		"crds.yaml": widgets("runner: {type: object, "+open+"}") +
			asHelmReleases.Replace(widgets("values: {type: object, "+open+"}")),
		"apps.yaml": withInit +
			app("pinned", "pinned:1.0@"+old, automated, filter("semver:*")) +
			strings.Replace(app("db", "a:main-9", automated, natural), "Deployment", "StatefulSet", 1) +
			strings.Replace(app("agent", "a:main-9", `flux.weave.works/automated: "true"`, natural),
				"Deployment", "DaemonSet", 1) +
			manifest("batch/v1", "CronJob", "report",
				"spec: {schedule: '0 0 1 1 *', jobTemplate: {spec: {template: {spec: "+pod+", restartPolicy: Never}}}}}",
				automated, natural) +
			manifest("$NS.example.com/v1", "Widget", "custom", "spec: {runner: {template: {spec: "+pod+"}}}}",
				automated, natural) +
			manifest("$NS.example.com/v1", "HelmRelease", "chart",
				"spec: {values: {image: {repository: '$REG/chart', tag: 1.2}}}", automated,
				"fluxcd.io/tag.chart-image: semver:*") +
			app("locked", "a:main-9", automated, natural, `fluxcd.io/locked: "true"`) + app("manual", "a:main-9", natural),
	})
	d := w.automate()

	w.awaitImage("web", "b:old-but-later")
	d.awaitRound()
	equal(t, "commits", w.subjects(), "Auto-release 5 images to 7 workloads\nA change")
	equal(t, "digest", w.image("pinned"), "pinned:1.1@"+next)
	apps := w.pulled("apps.yaml")
	equal(t, "workloads at main-63", strings.Count(apps, "a:main-63"), 4)
	contains(t, apps, "init:1.1", `tag: "1.10"`)
	equal(t, "locked", w.image("locked"), "a:main-9")
	equal(t, "not automated", w.image("manual"), "a:main-9")
	d.weir("workloads").exits(0).says("widget/custom", "chart-image", "automated, locked")
	d.weir("workloads", "-w", "deploy/web,$NS:sts/db,ds/agent,cj/report,hr/chart").exits(0).
		says("deployment/web", "statefulset/db", "daemonset/agent", "cronjob/report", "helmrelease/chart")
	d.weir("lock", "-w", "sts/db", "--dry-run").exits(0).says("statefulset/db")
	d.weir("release", "--all", "--update-all-images", "--exclude", "deploy/manual", "--dry-run").exits(0).
		says("deployment/manual: excluded")
}

func TestAutomationEditsTheOverlayAndNotItsBase(t *testing.T) {
	w := newWorld(t)
	w.useRegistry("web:1.0", "web:1.1")
	base, overlay := app("web", "web:1.0", automated, filter("semver:1.x")), "resources:\n- ../base\n"
	w.commit(files{
		"base/web.yaml": base, "base/kustomization.yaml": "resources: [web.yaml]", "prod/kustomization.yaml": overlay,
		"staging/kustomization.yaml": overlay,
	})
	d := w.automate("--git-path", "prod")

	w.awaitImage("web", "web:1.1")
	withImage := w.expand(overlay + "images:\n- name: $REG/web\n  newTag: \"1.1\"\n")
	equal(t, "overlay", w.pulled("prod/kustomization.yaml"), withImage)
	d.weir("lock", "-w", "deployment/web", "-m", "a freeze").exits(0)
	equal(t, "reason", w.get("deployment/web").Text("metadata", "annotations", "weir.dev/locked_msg"), "a freeze")
	d.weir("unlock", "-w", "deployment/web").exits(0)
	equal(t, "overlay", w.pulled("prod/kustomization.yaml"), withImage)
	equal(t, "base", w.pulled("base/web.yaml"), w.expand(base))
}

func TestAutomationWaitsForWhatHoldsItBack(t *testing.T) {
	w := newWorld(t)
	w.useRegistry("web:1.0")
	w.commit(files{"apps.yaml": app("web", "web:1.0", automated, filter("semver:*")) +
		app("aged", "web:1.0", automated, filter("semver:*"), "weir.dev/min-age: 24h") +
		app("broken", "web:1.0", automated, filter("regexp:("))})
	d := w.automate()
	d.awaitProblem("weir.dev/tag.main")

	d.weir("suspend", "-m", "an incident").exits(0)
	w.pushImages("web:1.1")
	d.awaitRound()
	equal(t, "commits while suspended", w.subjects(), "A change")

	d.weir("pin", "HEAD").exits(0)
	d.weir("resume", "--keep-pin").exits(0)
	d.awaitRound()
	equal(t, "commits while pinned", w.subjects(), "A change")

	_, err := w.registry.Push(t.Context(), "web:1.2", time.Now())
	check(t, err)
	d.weir("resume").exits(0)
	w.awaitImage("web", "web:1.2")
	w.awaitImage("aged", "web:1.1")
	d.weir("images", "-w", "deployment/aged").exits(0).says("waits for min-age until")
	equal(t, "with an invalid filter", w.image("broken"), "web:1.0")
}

func TestABadRegistryHoldsUpOnlyItself(t *testing.T) {
	w := newWorld(t)
	hung, refusing := startMemoryRegistry(t), startMemoryRegistry(t)
	hung.Set(testbed.Hang)
	refusing.Set(testbed.Answer(http.StatusTooManyRequests))
	w.useRegistry("web:1", "web:2")
	elsewhere := func(name, host string) string {
		return strings.Replace(app(name, name+":1", automated), "$REG", host, 1)
	}
	w.commit(files{
		"apps.yaml": app("web", "web:1", automated) + elsewhere("a", hung.Host) + elsewhere("b", refusing.Host) +
			elsewhere("c", refusing.Host),
	})
	d := w.automate("--registry-timeout", "1h")

	w.awaitImage("web", "web:2")
	check(t, w.repo.Pull())
	d.push(files{"c.yaml": configMap("c", "1")})
	d.awaitOutput("2 failing", "status")
	said := d.weir("status").says(hung.Host + ": 1 image, not all scanned yet").text()
	equal(t, "problems", strings.Count(said, "429 Too Many Requests"), 1)

	d.Stop(syscall.SIGTERM)
	w.automate("--registry-timeout", "300ms").awaitProblem("cannot read registry " + hung.Host + ": no answer in 300ms")
}

func TestOneContainersTroubleStopsNoOther(t *testing.T) {
	w := newWorld(t)
	registry := w.useRegistry("web:1.0", "web:1.1", "web:dev-a", "side:1", "side:2")
	readsDevTag := func(r testbed.Request) bool { return strings.HasSuffix(r.URL.Path, "/dev-a") }
	registry.Set(testbed.Only(readsDevTag, testbed.Answer(http.StatusInternalServerError)))
	web := app("web", "web:1.0", automated, filter("semver:*"), substitute)
	w.commit(files{
		"apps.yaml": strings.Replace(web, "}]}", "}, {name: side, image: '$REG/side:${SIDE:=1}'}]}", 1) +
			app("dev", "web:dev-0", automated, filter("dev-*")),
	})
	d := w.automate()

	w.awaitImage("web", "web:1.1")
	d.awaitProblem("comes from a variable")
	d.awaitProblem("deployment/dev: cannot read")
}

func TestTwoClustersWriteOneFileAndSettle(t *testing.T) {
	w := newWorld(t)
	w.useRegistry("web:1.0")
	other := newSerialWorld(t)
	other.url, other.registry = w.url, w.registry
	w.commit(files{"web.yaml": app("web", "web:1.0", automated, filter("semver:*"))})
	one, two := w.automate(), other.automate()

	for _, tag := range []string{"1.1", "1.2", "1.3"} {
		w.pushImages("web:" + tag)
		w.awaitImage("web", "web:"+tag)
		other.awaitImage("web", "web:"+tag)
	}
	one.awaitRound()
	two.awaitRound()
	equal(t, "commits", w.onServer("rev-list", "--count", "main"), "4")
	equal(t, "problems", fmt.Sprint(one.status().Problems, two.status().Problems), "[] []")
}

func TestAutomationProposesOnABranchForReview(t *testing.T) {
	w := newWorld(t)
	w.useRegistry("web:1.0")
	w.commit(files{"web.yaml": app("web", "web:1.0", automated, filter("semver:*")), "db.yaml": app("db", "web:1.0")})
	d := w.automate("--git-push-branch", "updates")
	proposes := func(tag string) {
		w.pushImages("web:" + tag)
		eventually(t, tag+" is proposed", func() bool {
			text, _ := w.repo.Git("-C", w.repo.Bare, "show", "updates:web.yaml")
			return strings.Contains(text, "web:"+tag)
		})
		d.awaitRound()
	}

	proposes("1.1")
	d.push(files{"c.yaml": configMap("c", "1")})
	d.weir("lock", "-w", "deployment/db").exits(0).says("to updates; it is applied once that is merged")
	proposes("1.2")
	equal(t, "commits to review", w.onServer("rev-list", "--count", "--no-merges", "main..updates"), "3")
	equal(t, "before the merge", w.image("web"), "web:1.0")

	w.git("fetch")
	w.git("merge", "--squash", "origin/updates")
	d.push(nil)
	equal(t, "after the merge", w.image("web"), "web:1.2")
	d.push(files{"db.yaml": app("db", "web:1.0")}) // which undoes a part of what was merged
	proposes("1.3")
	equal(t, "commits to review", w.onServer("rev-list", "--count", "main..updates"), "1")
	d.weir("images").says("waits for review on branch updates")
	d.weir("rollback", "-w", "deployment/web", "--dry-run").says("this only withdraws 1.3")

	d.push(files{"web.yaml": app("web", "web:1.1", automated, filter("semver:*"))})
	d.awaitProblem("branch updates conflicts with main")
}

func TestAGlobWithATagIsRefusedOrInFluxModeToldOf(t *testing.T) {
	w := newWorld(t)
	w.commit(files{"a.yaml": configMap("a", "1")})
	const flag, says = "--registry-exclude-image=*/web:1.*", "--registry-exclude-image has a glob with a tag"
	w.weir("run", "--git-url", w.url, "--listen=127.0.0.1:0", flag).exits(1).says(says)
	w.weir("install", "--git-url", "https://127.0.0.1:1/fleet.git", "--image", "weir:1", flag).exits(1).says(says)
	contains(t, w.asFlux(flag).Log(), says)
}

func TestNothingIsScannedOrPushedWhereThatIsOff(t *testing.T) {
	w := newWorld(t)
	registry := w.useRegistry("web:1", "web:2")
	w.commit(files{"web.yaml": app("web", "web:1", automated)})
	for flag, says := range map[string]string{
		"--registry-disable-scanning":          "--registry-disable-scanning",
		"--registry-exclude-image=*/web":       "matches --registry-exclude-image",
		"--registry-include-image=docker.io/*": "matches no --registry-include-image",
	} {
		d := w.automate(flag)
		d.weir("images").exits(0).says(says)
		d.weir("release", "-w", "deployment/web", "-i", "$REG/web:2").exits(1).says(says, "--force")
		d.Stop(syscall.SIGTERM)
	}
	d := w.automate("--git-readonly")
	d.await("it has seen the workload", func(s status.Source) bool { return s.Automation.Workloads == 1 })
	d.weir("status").says("1 workload marked as automated, but weir runs with --git-readonly")
	d.weir("lock", "-w", "deployment/web").exits(1).says("--git-readonly")
	equal(t, "requests", len(registry.Take()), 0)
	d.weir("release", "--all", "--update-all-images", "--dry-run").exits(0).says("+++ b/web.yaml", "web:2")
	equal(t, "commits", w.subjects(), "A change")
}
