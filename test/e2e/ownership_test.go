package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/weir-gitops/weir/internal/status"
)

func twoKeys(name string) string {
	return manifest("v1", "ConfigMap", name, "data: {key: '1', extra: x}")
}

func TestFieldLeavesAnObjectAdoptedFromKubectl(t *testing.T) {
	for name, command := range map[string][]string{
		"apply": {"apply"}, "server-side": {"apply", "--server-side"}, "create": {"create"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			container := func(fields string) string {
				return manifest("apps/v1", "Deployment", "web", workload("web", "1", "", fields))
			}
			withEnv := twoKeys("a") + container("env: [{name: DEBUG, value: 'on'}]")
			w.byHand(withEnv, command...)
			uid := w.uid("configmap/a")
			w.push(files{"a.yaml": withEnv})
			w.settled()
			w.push(files{"a.yaml": configMap("a", "1") + container("")})
			equal(t, "data", fmt.Sprint(w.get("configmap/a").Map("data")), "map[key:1]")
			lacks(t, fmt.Sprint(w.get("deployment/web").Map("spec")), "DEBUG")
			equal(t, "uid", w.uid("configmap/a"), uid)
		})
	}
}

func TestDiffOfATakeoverShowsWhatItRemoves(t *testing.T) {
	w := newWorld(t)
	w.byHand(twoKeys("a")+
		manifest("apps/v1", "Deployment", "web", workload("web", "1", "replicas: 4", "env: [{name: DEBUG, value: 'on'}]")), "apply")
	w.kubectl("label", "configmap", "a", "by=controller", "--field-manager=controller")
	w.commit(files{"a.yaml": configMap("a", "1") + deployment("web", "1", "")})
	diff := w.weir("diff", "--name", "default").exits(1).
		says("-  extra: x", "-  replicas: 4", "+  replicas: 1", "- name: DEBUG", "found no ledger").stdout
	lacks(t, diff, "-    by: controller", "-  revisionHistoryLimit", "-        terminationMessagePath")
	equal(t, "replicas after a diff", w.replicas("web"), 4)

	w.apply()
	equal(t, "data", fmt.Sprint(w.get("configmap/a").Map("data")), "map[key:1]")
	equal(t, "replicas", w.replicas("web"), 1)
	equal(t, "another manager's label", w.get("configmap/a").Text("metadata", "labels", "by"), "controller")
	w.weir("diff", "--name", "default").exits(0)
}

func TestTakeoverKeepsTheReplicasOfAnAutoscaler(t *testing.T) {
	w := newWorld(t)
	w.byHand(deployment("web", "1", "replicas: 4")+autoscaler("web"), "apply")
	w.commit(files{"a.yaml": deployment("web", "1", "")})
	lacks(t, w.weir("diff", "--name", "default").exits(1).stdout, "-  replicas")
	w.apply()
	equal(t, "replicas", w.replicas("web"), 4)
}

func TestObjectOfAnotherToolIsRefusedUntilAdopted(t *testing.T) {
	for _, tool := range []struct{ manager, marks, owner string }{
		{
			"kustomize-controller",
			"labels: {kustomize.toolkit.fluxcd.io/name: apps, kustomize.toolkit.fluxcd.io/namespace: flux-system}",
			"Flux Kustomization flux-system/apps",
		},
		{"argocd-controller", `annotations: {argocd.argoproj.io/tracking-id: "shop:/ConfigMap:x/a"}`, "Argo CD application shop"},
		{"argocd-controller", "labels: {app.kubernetes.io/instance: shop}", "Argo CD application shop"},
		{
			"helm", "annotations: {meta.helm.sh/release-name: shop, meta.helm.sh/release-namespace: prod}",
			"Helm release prod/shop",
		},
	} {
		t.Run(tool.owner, func(t *testing.T) {
			w := newWorld(t)
			w.byHand(strings.ReplaceAll(twoKeys("a")+twoKeys("b"), "metadata:\n", "metadata:\n  "+tool.marks+"\n"),
				"create", "--field-manager", tool.manager)
			w.commit(files{"a.yaml": configMap("a", "2") + configMap("b", "2", adopt)})
			w.try().exits(1).says("configmap/a", "belongs to "+tool.owner, "--adopt", "1 configured, 1 failed")
			equal(t, "the refused object", w.value("a"), "1")

			w.push(files{"a.yaml": configMap("b", "2", adopt)})
			equal(t, "the refused object, once it has left git", w.value("a"), "1")

			w.push(files{"a.yaml": configMap("a", "2") + configMap("b", "2")}, "--adopt")
			equal(t, "the adopted object", fmt.Sprint(w.get("configmap/a").Map("data")), "map[key:2]")
			w.push(files{"a.yaml": configMap("a", "3") + configMap("b", "3")})
		})
	}
}

func TestOldSourceNeitherTakesBackNorPrunesWhatWasAdopted(t *testing.T) {
	w := newWorld(t)
	w.commit(files{
		"old/a.yaml": configMap("a", "old", adopt), "old/keep.yaml": configMap("keep", "1"),
		"new/a.yaml": configMap("a", "new"),
	})
	old := w.start("--git-path", "old")
	newer := []string{"apply", "--git-url", w.url, "--git-path", "new", "--name", "new"}
	w.weir(newer...).exits(1).says("belongs to weir source " + w.ns + "/default")
	w.weir("apply", "new").exits(1).says("--name default --state-namespace " + w.ns)
	w.weir(append(newer, "--adopt")...).exits(0)

	old.awaitProblem("has been adopted by weir source " + w.ns + "/new")
	old.weir("sync").exits(1)
	equal(t, "value", w.value("a"), "new")
	equal(t, "counts", old.push(files{"old/a.yaml": deleted}).Counts, status.Counts{Abandoned: 1, Unchanged: 1})
	equal(t, "value", w.value("a"), "new")
}

func TestTwoWritersOfOneSourceAreKeptApart(t *testing.T) {
	w := newWorld(t)
	w.commit(files{"a.yaml": configMap("a", "1")})
	w.start()
	w.commit(files{"a.yaml": configMap("a", "2")})
	w.try().exits(1).says("is being synced by", "weir sync")
	equal(t, "value", w.value("a"), "1")
}
