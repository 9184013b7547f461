package e2e

import (
	"testing"

	"github.com/weir-gitops/weir/internal/status"
)

func TestHookNeverRunsAtAMomentThatItDoesNotName(t *testing.T) {
	w := newWorld(t)
	hook := func(name, annotation string) string { return job(name, "1", "", annotation) }
	hooks := hook("post-delete", "argocd.argoproj.io/hook: PostDelete") + hook("sync-fail", "argocd.argoproj.io/hook: SyncFail") +
		hook("skip", "argocd.argoproj.io/hook: Skip") + hook("pre-delete", "helm.sh/hook: pre-delete") + hook("test", "helm.sh/hook: test") +
		hook("sync", "argocd.argoproj.io/hook: Sync") + hook("post-sync", "argocd.argoproj.io/hook: PostSync")
	w.commit(files{"hooks.yaml": hooks, "web.yaml": deployment("web", "1", "paused: true")})
	w.try("--timeout", "5s").says("job/post-delete", "is not applied", "depends on "+w.ns+":deployment/web")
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
			configMap("merged", value, flux+"ssa: Merge") + configMap("live", value) + configMap("kept", value, "helm.sh/resource-policy: keep")}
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
