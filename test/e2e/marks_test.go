package e2e

import (
	"testing"

	"github.com/weir-gitops/weir/internal/status"
	"github.com/weir-gitops/weir/test/testbed"
)

func TestHookNeverRunsAtAMomentThatItDoesNotName(t *testing.T) {
	w := newWorld(t)
	hook := func(name, annotation string) string { return job(name, "1", "", annotation) }
	hooks := hook("post-delete", "argocd.argoproj.io/hook: PostDelete") + hook("sync-fail", "argocd.argoproj.io/hook: SyncFail") +
		hook("skip", "argocd.argoproj.io/hook: Skip") + hook("pre-delete", "helm.sh/hook: pre-delete") +
		hook("test", "helm.sh/hook: test") +
		hook("sync", "argocd.argoproj.io/hook: Sync") + hook("post-sync", "argocd.argoproj.io/hook: PostSync")
	w.commit(files{"hooks.yaml": hooks, "web.yaml": deployment("web", "1", "paused: true")})
	w.try("--timeout", "5s").says("job/test", "is not applied", "job/post-sync", "waits for "+w.ns+":deployment/web")
	w.exist("job/sync")
	w.absent("job/post-sync")

	w.push(files{"web.yaml": deployment("web", "1", "")}, "--wait")
	w.exist("job/post-sync")
	w.absent("job/post-delete", "job/sync-fail", "job/skip", "job/pre-delete", "job/test")
	w.settled()
}

func TestObjectMarkedIfNotPresentIsOnlyCreated(t *testing.T) {
	w := newWorld(t)
	const mark = "kustomize.toolkit.fluxcd.io/ssa: IfNotPresent"
	w.byHand(configMap("theirs", "real"), "apply")
	w.push(files{"a.yaml": configMap("theirs", "placeholder", mark) + configMap("ours", "placeholder", mark)})
	equal(t, "the one that existed", w.value("theirs"), "real")
	equal(t, "the one that did not", w.value("ours"), "placeholder")

	w.edit("ours", "real")
	w.apply("--drift", "strict")
	w.push(files{"a.yaml": configMap("theirs", "other", mark) + configMap("ours", "other", mark)}, "--reapply")
	equal(t, "the one that existed, after a commit", w.value("theirs"), "real")
	equal(t, "the one that was filled in", w.value("ours"), "real")
	w.settled()

	w.kubectl("delete", "configmap", "ours")
	w.apply()
	equal(t, "the one that was deleted", w.value("ours"), "other")

	w.push(files{"a.yaml": configMap("keep", "1")})
	w.exist("configmap/theirs")
	w.absent("configmap/ours")
}

func TestAnotherToolsMarkProtectsAnObject(t *testing.T) {
	w := newWorld(t)
	const flux = "kustomize.toolkit.fluxcd.io/"
	w.byHand(configMap("ignored", "real")+configMap("disabled", "real")+twoKeys("merged"), "apply")
	inGit := func(value string) files {
		return files{"a.yaml": configMap("ignored", value, flux+"ssa: Ignore") +
			withMetadata(configMap("disabled", value), "labels: {"+flux+"reconcile: disabled}") +
			configMap("merged", value, flux+"ssa: Merge") + configMap("live", value) +
			configMap("kept", value, "helm.sh/resource-policy: keep")}
	}
	equal(t, "counts", w.push(inGit("1"), "--drift", "strict").Counts, status.Counts{Created: 2, Configured: 1, Skipped: 2})
	equal(t, "kubectl's field", w.get("configmap/merged").Text("data", "extra"), "x")

	w.kubectl("annotate", "configmap", "live", flux+"reconcile=disabled")
	w.commit(inGit("2"))
	w.try()
	w.push(files{"a.yaml": configMap("other", "1")})
	for name, want := range map[string]string{"ignored": "real", "disabled": "real", "live": "1", "kept": "2"} {
		equal(t, name, w.value(name), want)
	}
}

func TestMarksProtectAChartsObjects(t *testing.T) {
	w := newWorld(t)
	all := func(value string) string {
		return configMap("once", value, "kustomize.toolkit.fluxcd.io/ssa: IfNotPresent") + configMap("paused", value) +
			configMap("drifts", value, "helm.toolkit.fluxcd.io/driftDetection: disabled") + configMap("plain", value)
	}
	w.commit(w.charted("app", all("1"), ""))
	d := w.withHelm()
	d.weir("sync", "--wait").exits(0)
	w.kubectl("annotate", "configmap/paused", "kustomize.toolkit.fluxcd.io/reconcile=disabled")
	for _, name := range []string{"once", "paused", "drifts", "plain"} {
		w.edit(name, "real")
	}
	w.awaitValue("plain", "1")
	equal(t, "after a repair", w.value("once")+w.value("paused")+w.value("drifts"), "realrealreal")
	d.released(files{templateOf("app"): all("2")})
	equal(t, "after an upgrade", w.value("once")+w.value("paused")+w.value("drifts"), "realreal2")
}

func TestHookForAnInstallRunsOnce(t *testing.T) {
	w := newWorld(t)
	hook := func(tag string) files {
		return files{"hook.yaml": job("seed", tag, "", "helm.sh/hook: post-install", recreate)}
	}
	w.push(hook("1"), "--wait")
	uid := w.uid("job/seed")
	w.push(hook("2"))
	equal(t, "the Job, after a commit", w.uid("job/seed"), uid)
	w.kubectl("delete", "job/seed")
	w.apply()
	w.absent("job/seed")
}

func TestHookForAfterTheSyncWaitsForTheOneBefore(t *testing.T) {
	w := newWorld(t)
	w.commit(files{"hooks.yaml": job("before", testbed.FailingImage, "", "argocd.argoproj.io/hook: PreSync") +
		job("after", "1", "", "argocd.argoproj.io/hook: PostSync") +
		job("skipped", "1", "", "helm.sh/hook: pre-rollback") +
		configMap("a", "1", "config.kubernetes.io/depends-on: batch/Job/skipped"),
	})
	w.try().exits(1).says("job/before, which failed", "has failed as a PreSync hook")
	w.absent("job/after", "configmap/a")

	w.commit(files{
		"hooks.yaml": job("skipped", "1", "", "helm.sh/hook: pre-rollback") +
			configMap("a", "1", dependsOn("batch", "Job", "skipped")),
	})
	w.try().exits(1).says("job/skipped, which is a hook that does not run in a sync")
	w.absent("configmap/a")
}
